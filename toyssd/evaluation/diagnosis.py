"""Error analysis: the mAP50 that each type of error costs (after Bolya et al., TIDE, 2020), and recall by size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from toyssd.boxes import compute_box_area
from toyssd.datasets.dataset import Sample
from toyssd.evaluation.matching import MATCH_IOU, BoxTable
from toyssd.evaluation.metrics import Matches, compute_weighted_map

ERROR_DESCRIPTIONS = {
    "missed": "a false negative that no other error explains",
    "confused": "a classification error: an IoU of at least 0.5, with the wrong class",
    "loose": "a localization error: the correct class, with an IoU of 0.1 to 0.5",
    "duplicate": "a second detection of an object",
    "background": "any other false positive",
}
SIZE_BINS = {"under 16 px": 16, "16 to 32 px": 32, "32 to 96 px": 96, "over 96 px": np.inf}  # and their upper bounds


class Recall(NamedTuple):
    """The number of `objects` in one size bin, and the number of those that are `found`."""

    objects: int
    found: int


def compute_error_costs(matches: Matches) -> dict[str, float]:
    """Return, for each error type in `matches`, the mAP50 gained by correcting it alone."""
    table, matched_gts, is_counted = matches.table, matches.matched_gts[0], matches.is_counted[0]

    def compute_map50(table: BoxTable, matched_gts: np.ndarray, is_counted: np.ndarray) -> float:
        corrected = Matches(table, matched_gts[None], is_counted[None])
        return float(compute_weighted_map(corrected, np.ones((1, table.image_count), int))[0, 0])

    error_types, target_gts = _classify_false_positives(table)
    error_types[(matched_gts >= 0) | ~is_counted] = ""
    gt_indices = np.arange(len(table.gt_ignored))
    is_detected = np.isin(gt_indices, matched_gts)
    is_missed = ~is_detected & ~np.isin(gt_indices, target_gts[np.isin(error_types, ("confused", "loose"))])

    # A class whose objects are all missed is removed with them, and counts as perfect.
    reduced = replace(table, gt_ignored=table.gt_ignored | is_missed)
    class_count, reduced_count = (len(np.unique(item.gt_class_ids[~item.gt_ignored])) for item in (table, reduced))
    reduced_total = np.nan_to_num(compute_map50(reduced, matched_gts, is_counted)) * reduced_count
    corrected_map50 = {"missed": (reduced_total + class_count - reduced_count) / max(class_count, 1)}
    for error_type in list(ERROR_DESCRIPTIONS)[1:]:
        # The best such detection of an undetected object becomes a true positive, and the others are removed.
        candidates = np.flatnonzero((error_types == error_type) & ~np.append(is_detected, True)[target_gts])
        candidates = candidates[np.argsort(-table.scores[candidates], kind="stable")]
        best = candidates[np.unique(target_gts[candidates], return_index=True)[1]]
        class_ids, gts, is_kept = table.class_ids.copy(), matched_gts.copy(), is_counted & (error_types != error_type)
        class_ids[best], gts[best], is_kept[best] = table.gt_class_ids[target_gts[best]], target_gts[best], True
        corrected_map50[error_type] = compute_map50(replace(table, class_ids=class_ids), gts, is_kept)
    baseline = compute_map50(table, matched_gts, is_counted)
    return {error_type: max(float(map50) - baseline, 0) for error_type, map50 in corrected_map50.items()}


def compute_recall_by_size(
    samples: Sequence[Sample], is_false_negative: np.ndarray, side: int | None
) -> dict[str, Recall]:
    """Bin the boxes of `samples` by the square root of their area; `is_false_negative` has one item per box.

    With `side`, boxes are measured after scaling the longer side of their image to that many pixels.
    """
    sizes = [
        np.sqrt(compute_box_area(sample.pixel_boxes)) * (side / max(sample.size) if side else 1) for sample in samples
    ]
    is_counted = np.concatenate([~sample.ignored for sample in samples])
    bins = np.searchsorted(list(SIZE_BINS.values()), np.concatenate(sizes)[is_counted], side="right")
    is_detected = ~is_false_negative[is_counted]
    return {
        name: Recall(int((bins == index).sum()), int(is_detected[bins == index].sum()))
        for index, name in enumerate(SIZE_BINS)
        if index in bins
    }


def _classify_false_positives(table: BoxTable) -> tuple[np.ndarray, np.ndarray]:
    """Return each detection's error type if it is a false positive, and the related ground-truth index or -1."""
    is_counted, same_class = ~table.gt_ignored[table.pair_gts], table.pair_same_class
    is_aligned = table.pair_ious >= MATCH_IOU
    masks = {"duplicate": same_class & is_aligned, "confused": ~same_class & is_aligned, "loose": same_class}
    target_gts = [table.match(mask & is_counted, exclusive=False) for mask in masks.values()]
    conditions = [gts >= 0 for gts in target_gts]
    return np.select(conditions, list(masks), "background"), np.select(conditions, target_gts, -1)
