"""Drawing detections with the ground truth of their samples."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from toyssd.boxes import normalize_boxes
from toyssd.datasets.dataset import Sample
from toyssd.inference.detections import Detections
from toyssd.utils.image_transforms import resize_longer_side
from toyssd.visualization.drawing import IGNORED_COLOR, draw_boxes, make_image_grid

TRUE_POSITIVE_COLOR, FALSE_POSITIVE_COLOR, FALSE_NEGATIVE_COLOR = "#2ca02c", "#e6194b", "#1f77f4"


def draw_errors(
    sample: Sample, detections: Detections, is_false_positive: np.ndarray, is_false_negative: np.ndarray, side: int
) -> np.ndarray:
    """Return the RGB image of `sample`, with a longer side of `side` pixels, and boxes colored by outcome.

    `is_false_positive` is a mask of `detections`, and `is_false_negative` is a mask of `sample.boxes`.
    """
    image, classes = resize_longer_side(sample.read(side), side), detections.classes
    for mask, color in ((~is_false_positive, TRUE_POSITIVE_COLOR), (is_false_positive, FALSE_POSITIVE_COLOR)):
        boxes = normalize_boxes(detections.boxes[mask], sample.size)
        image = draw_boxes(image, boxes, detections.class_ids[mask], classes, detections.scores[mask], color)
    boxes, class_ids = sample.boxes[is_false_negative], sample.class_ids[is_false_negative]
    return draw_boxes(image, boxes, class_ids, classes, color=FALSE_NEGATIVE_COLOR)


def draw_ground_truth_and_detections(
    samples: Sequence[Sample], detections: Sequence[Detections], side: int
) -> Image.Image:
    """Return a grid that shows each of the `samples` twice: with its ground truth, and with its `detections`.

    Each image has a longer side of `side` pixels. Crowd regions and difficult boxes are gray.
    """
    images = []
    for sample, image_detections in zip(samples, detections, strict=True):
        annotated = image = resize_longer_side(sample.read(side), side)
        for mask, color in ((sample.ignored, IGNORED_COLOR), (~sample.ignored, None)):
            boxes, class_ids = sample.boxes[mask], sample.class_ids[mask]
            annotated = draw_boxes(annotated, boxes, class_ids, image_detections.classes, color=color)
        images += [annotated, image_detections.draw(image)]
    return make_image_grid(images, ["ground truth", "detections"] * len(samples))
