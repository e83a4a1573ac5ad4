"""Samples and detections for the evaluation tests. Boxes are xyxy in the pixels of a 1024 px square."""

import numpy as np

import toyssd

CLASSES = ["a", "b"]
WHITE_IMAGE = np.full((1024, 1024, 3), 255, np.uint8)
FIRST, SECOND, ELSEWHERE = [0, 0, 20, 20], [50, 50, 90, 90], [30, 0, 45, 20]


def make_sample(boxes, class_ids=0, difficult=False, crowd=False):
    columns = [np.full(len(boxes), class_ids, int), *(np.full(len(boxes), flags, bool) for flags in (difficult, crowd))]

    return toyssd.Sample("x", lambda: WHITE_IMAGE, (1024, 1024), np.reshape(boxes, (-1, 4)) / 1024, *columns)


def make_detections(boxes, scores, class_ids=0):
    boxes, class_ids = np.reshape(boxes, (-1, 4)), np.full(len(boxes), class_ids, int)
    return toyssd.Detections(boxes, np.array(scores, float), class_ids, CLASSES, (1024, 1024))


def evaluate_image(sample, detections, repeat_count=1):
    return toyssd.Evaluation(CLASSES, [sample] * repeat_count, [detections] * repeat_count, 0.5)


def generate_noisy_results(seed, image_count=12, error=6.0):
    """Return fixed samples, and two detections per object that are `error` px off, some with the wrong class."""
    data_rng, model_rng, samples, detections = np.random.default_rng(0), np.random.default_rng(seed), [], []
    for _ in range(image_count):
        origins, class_ids = data_rng.uniform(0, 900, (3, 2)), data_rng.integers(2, size=3)
        boxes = np.hstack([origins, origins + 60])
        samples.append(make_sample(boxes, class_ids, difficult=data_rng.random(3) < 0.1))
        predicted_boxes = np.tile(boxes, (2, 1)) + model_rng.normal(0, error, (6, 4))
        scores = np.sort(model_rng.random(6))[::-1]
        detections.append(make_detections(predicted_boxes, scores, np.tile(class_ids, 2) ^ (model_rng.random(6) < 0.1)))
    return samples, detections
