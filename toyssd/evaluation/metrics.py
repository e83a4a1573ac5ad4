"""Mean average precision: COCO's, equal to that of pycocotools, and VOC 2007's through GluonCV."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toyssd.datasets.dataset import Sample
from toyssd.evaluation.matching import BoxTable
from toyssd.evaluation.threshold import ScoredDetections, select_threshold
from toyssd.inference.detections import Detections

COCO_MAX_DETECTIONS = 100  # per image and class
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
MAX_BLOCK_ELEMENTS = 2**22  # rows of weights times detections, at a time


@dataclass(frozen=True)
class Matches:
    """The result of matching the D detections of `table` at T IoU thresholds."""

    table: BoxTable
    matched_gts: np.ndarray  # (T, D): the index of the matched ground-truth box, or -1
    is_counted: np.ndarray  # (T, D): False for a match with an ignored box, and beyond the detection limit


@dataclass(frozen=True)
class CocoScores:
    """The result of `coco_scores`."""

    precision: np.ndarray  # (10 IoU thresholds, 101 recall levels, C); NaN for a class without ground truth
    max_detections: int  # per image and class; above 100 if an image has more than 100 objects of one class
    matches: Matches

    @property
    def scored_detections(self) -> ScoredDetections:
        """The detections that count at IoU 0.5."""
        table, is_counted = self.matches.table, self.matches.is_counted[0]
        is_true_positive = self.matches.matched_gts[0, is_counted] >= 0
        return ScoredDetections(table.scores[is_counted], is_true_positive, int((~table.gt_ignored).sum()))

    @property
    def best_threshold(self) -> float | None:
        """The score threshold with the best expected F1 at IoU 0.5, or None without a true positive."""
        return select_threshold(self.scored_detections)

    @property
    def map50(self) -> float:
        """The mean average precision at IoU 0.5."""
        return _compute_mean(self.precision[0])

    @property
    def map50_95(self) -> float:
        """The mean average precision over the IoU thresholds from 0.5 to 0.95."""
        return _compute_mean(self.precision)


def coco_scores(samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str]) -> CocoScores:
    """Compute COCO's metrics. Crowd regions and difficult boxes are ignored.

    `found` has the detections of each of the `samples`. The class ids of both are indices into `classes`.
    """
    table = BoxTable.from_samples(samples, found)
    max_gt_count = max((np.bincount(sample.class_ids, minlength=1).max() for sample in samples), default=0)
    max_detections = COCO_MAX_DETECTIONS if max_gt_count <= COCO_MAX_DETECTIONS else 2 * int(max_gt_count)
    is_kept = _rank_detections(table, len(classes)) < max_detections
    is_candidate = table.pair_same_class & is_kept[table.pair_detections]
    matched_gts = np.array([table.match(is_candidate & (table.pair_ious >= iou)) for iou in IOU_THRESHOLDS])
    matches = Matches(table, matched_gts, is_kept & ~table.is_ignored(matched_gts))

    precision = np.full((len(IOU_THRESHOLDS), len(RECALL_LEVELS), len(classes)), np.nan)
    for class_id, iou_index, values, level_counts in _interpolate_precision(matches, np.ones((1, len(samples)), int)):
        curve = values[0].repeat(level_counts[0])
        precision[iou_index, :, class_id] = 0
        precision[iou_index, : len(curve), class_id] = curve
    return CocoScores(precision, max_detections, matches)


def compute_weighted_map(matches: Matches, weights: np.ndarray) -> np.ndarray:
    """Return COCO's mAP with shape (R, T), where image i occurs `weights[r, i]` times in row r.

    `matches` are the matched detections of all images.
    """
    table, blocks = matches.table, []
    max_class_size = np.bincount(table.class_ids, minlength=1).max()
    for block in np.array_split(weights, len(weights) * max_class_size // MAX_BLOCK_ELEMENTS + 1):
        totals = np.zeros((len(block), len(matches.matched_gts)))
        for _, iou_index, values, level_counts in _interpolate_precision(matches, block):
            totals[:, iou_index] += (values * level_counts).sum(axis=1) / len(RECALL_LEVELS)
        is_present = (block > 0)[:, table.gt_image_indices] & ~table.gt_ignored
        class_counts = np.array([np.count_nonzero(np.bincount(table.gt_class_ids[row])) for row in is_present])
        with np.errstate(invalid="ignore"):
            blocks.append(totals / class_counts[:, None])
    return np.concatenate(blocks)


def voc07_map(samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str]) -> float:
    """Compute VOC 2007's 11-point mAP at IoU 0.5. The parameters are those of `coco_scores`."""
    from toyssd._runtime import gluoncv

    metric = gluoncv.utils.metrics.VOC07MApMetric(iou_thresh=0.5, class_names=list(classes))
    for sample, detections in zip(samples, found, strict=True):
        # GluonCV adds 1 to each box side, so the boxes must be in pixels.
        predicted = detections.boxes, detections.class_ids, detections.scores
        metric.update(*[array[None] for array in (*predicted, sample.pixel_boxes, sample.class_ids, sample.ignored)])
    with np.errstate(all="ignore"):
        return float(metric.get()[1][-1])


def _rank_detections(table: BoxTable, class_count: int) -> np.ndarray:
    """Return each detection's rank by descending score, from 0, within its image and class."""
    groups = table.image_indices * class_count + table.class_ids
    order = np.lexsort((-table.scores, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _interpolate_precision(matches: Matches, weights: np.ndarray) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Yield a precision-recall curve for each class with ground truth, each IoU threshold and each row of `weights`.

    An item is the class id, the threshold's index, and two (R, true positives) arrays: the maximum precision from
    each true positive on, and the number of `RECALL_LEVELS` at which that value applies.
    """
    table = matches.table
    for class_id in np.unique(table.gt_class_ids[~table.gt_ignored]).tolist():
        members = np.flatnonzero(table.class_ids == class_id)
        members = members[np.argsort(-table.scores[members], kind="stable")]
        gt_images = table.gt_image_indices[~table.gt_ignored & (table.gt_class_ids == class_id)]
        gt_counts = np.maximum(weights[:, gt_images].sum(axis=1, keepdims=True), 1)
        member_weights = weights[:, table.image_indices[members]]
        detection_counts = member_weights.cumsum(axis=1)
        for iou_index, (gts, is_counted) in enumerate(zip(matches.matched_gts, matches.is_counted)):
            # False positives are the majority, and need no work beyond `detection_counts`.
            columns = np.flatnonzero((gts[members] >= 0) | ~is_counted[members])
            is_true_positive = is_counted[members[columns]]
            ignored_counts = (member_weights[:, columns] * ~is_true_positive).cumsum(axis=1)[:, is_true_positive]
            columns = columns[is_true_positive]
            true_positive_counts = member_weights[:, columns].cumsum(axis=1)
            precision = true_positive_counts / np.maximum(detection_counts[:, columns] - ignored_counts, 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached_levels = np.searchsorted(RECALL_LEVELS, true_positive_counts / gt_counts, side="right")
            yield class_id, iou_index, envelope, np.diff(reached_levels, axis=1, prepend=0)


def _compute_mean(values: np.ndarray) -> float:
    return float("nan") if np.isnan(values).all() else float(np.nanmean(values))
