"""Matching detections to ground truth. mAP, the confusion matrix, error analysis and label review all use it.

The D detections and G ground-truth boxes of all images are concatenated, and only overlapping pairs are stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toyssd.boxes import compute_box_area, compute_intersection_area
from toyssd.datasets.dataset import Sample
from toyssd.inference.detections import Detections

MATCH_IOU = 0.5  # the minimum IoU of a true positive
LOCALIZATION_IOU = 0.1  # the minimum IoU of a localization error, and of a stored pair
MAX_MATRIX_SIZE = 2**16  # elements of one intersection matrix, which then fits the CPU cache


@dataclass(frozen=True)
class BoxTable:
    """The detections and ground truth of a dataset, and their P overlapping pairs."""

    image_count: int
    image_indices: np.ndarray  # (D,)
    class_ids: np.ndarray  # (D,)
    scores: np.ndarray  # (D,)
    gt_image_indices: np.ndarray  # (G,)
    gt_class_ids: np.ndarray  # (G,)
    gt_ignored: np.ndarray  # (G,) bool: crowd regions and difficult boxes
    pair_detections: np.ndarray  # (P,) indices into D, by descending score
    pair_gts: np.ndarray  # (P,) indices into G; for one detection, ignored boxes last, and by descending IoU
    pair_ious: np.ndarray  # (P,); for a crowd region, the fraction of the detection that is inside it

    @classmethod
    def from_samples(cls, samples: Sequence[Sample], detections: Sequence[Detections]) -> Self:
        """Build the table from `samples` and one item of `detections` per sample."""

        def concatenate(items: Sequence[object], name: str, dtype: type) -> np.ndarray:
            return np.concatenate([np.zeros(0, dtype), *(getattr(item, name) for item in items)])

        pairs, start, gt_start = [np.zeros((0, 3))], 0, 0
        for sample, image_detections in zip(samples, detections, strict=True):
            pairs.append(_find_overlaps(image_detections.boxes, sample) + np.array([start, gt_start, 0]))
            start, gt_start = start + len(image_detections), gt_start + len(sample.boxes)
        table = np.concatenate(pairs)
        (rows, columns), ious = table[:, :2].T.astype(int), table[:, 2]
        scores, gt_ignored = concatenate(detections, "scores", float), concatenate(samples, "ignored", bool)
        order = np.lexsort((-columns, -ious, gt_ignored[columns], rows, -scores[rows]))  # ties as in pycocotools
        return cls(
            image_count=len(samples),
            image_indices=np.repeat(np.arange(len(samples)), [len(item) for item in detections]),
            class_ids=concatenate(detections, "class_ids", int),
            scores=scores,
            gt_image_indices=np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
            gt_class_ids=concatenate(samples, "class_ids", int),
            gt_ignored=gt_ignored,
            pair_detections=rows[order],
            pair_gts=columns[order],
            pair_ious=ious[order],
        )

    @property
    def pair_same_class(self) -> np.ndarray:
        """(P,) bool: whether the detection and the ground-truth box of a pair have the same class."""
        return self.class_ids[self.pair_detections] == self.gt_class_ids[self.pair_gts]

    def match(self, *pair_masks: np.ndarray, exclusive: bool = True) -> np.ndarray:
        """Match greedily by descending score, and return each detection's ground-truth index, or -1: shape (D,).

        Each of the (P,) `pair_masks` selects the pairs of one pass over the detections that are still unmatched.
        With `exclusive`, a ground-truth box matches at most one detection, unless it is ignored.
        """
        pairs = np.concatenate([np.flatnonzero(mask) for mask in pair_masks])
        is_reusable = (self.gt_ignored | (not exclusive)).tolist()
        matches, used_gts = dict[int, int](), set[int]()
        for detection, gt in zip(self.pair_detections[pairs].tolist(), self.pair_gts[pairs].tolist()):
            if detection not in matches and (is_reusable[gt] or gt not in used_gts):
                matches[detection] = gt
                used_gts.add(gt)
        matched_gts = np.full(len(self.scores), -1, np.int32)
        matched_gts[list(matches)] = list(matches.values())
        return matched_gts

    def is_ignored(self, matched_gts: np.ndarray) -> np.ndarray:
        """Return whether each index in `matched_gts` refers to an ignored box. False for -1."""
        return np.append(self.gt_ignored, False)[matched_gts]

    def split_detections(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the (D,) `values` into one array per image."""
        return np.split(values, np.searchsorted(self.image_indices, np.arange(1, self.image_count)))

    def split_gts(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the (G,) `values` into one array per image."""
        return np.split(values, np.searchsorted(self.gt_image_indices, np.arange(1, self.image_count)))


def _find_overlaps(boxes: np.ndarray, sample: Sample) -> np.ndarray:
    """Return (P, 3) rows of an index into the xyxy pixel `boxes`, an index into `sample.boxes`, and their IoU."""
    # Rounding removes the error of normalized coordinates, which would move an IoU of exactly 0.75 below that value.
    boxes, gt_boxes = boxes.astype(float), sample.pixel_boxes.round(9)
    areas, gt_areas, pairs = compute_box_area(boxes), compute_box_area(gt_boxes), [np.zeros((0, 3))]
    block_size = MAX_MATRIX_SIZE // max(len(gt_boxes), 1) + 1
    for start in range(0, len(boxes), block_size):
        matrix = compute_intersection_area(boxes[start : start + block_size], gt_boxes)
        rows, columns = np.nonzero(matrix > 0)
        intersections, rows = matrix[rows, columns], rows + start
        unions = np.where(sample.crowd[columns], areas[rows], areas[rows] + gt_areas[columns] - intersections)
        ious = intersections / unions
        pairs.append(np.column_stack([rows, columns, ious])[ious >= LOCALIZATION_IOU])
    return np.concatenate(pairs)
