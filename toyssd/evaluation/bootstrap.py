"""Confidence intervals of mAP, from resampling the images with replacement."""

import numpy as np

from toyssd.evaluation.metrics import Matches, compute_weighted_map

RESAMPLE_COUNT = 200
CONFIDENCE_LEVEL = 0.95


def bootstrap_map(matches: Matches) -> np.ndarray:
    """Return mAP50 and mAP50-95 of `matches` on each resample, with shape (RESAMPLE_COUNT, 2).

    The resamples depend only on the number of images, so the results of two models on the same images are paired.
    """
    image_count = matches.table.image_count
    weights = np.random.default_rng(0).multinomial(image_count, np.full(image_count, 1 / image_count), RESAMPLE_COUNT)
    map_by_iou = compute_weighted_map(matches, weights.astype(np.int32))
    return np.column_stack([map_by_iou[:, 0], map_by_iou.mean(axis=1)])


def compute_interval(resampled_values: np.ndarray, estimate: float) -> tuple[float, float]:
    """Return the percentile interval of `resampled_values`, centered on `estimate`: repeated images inflate mAP."""
    quantiles = [(1 - CONFIDENCE_LEVEL) / 2, 0.5, (1 + CONFIDENCE_LEVEL) / 2]
    low, median, high = np.nanquantile(resampled_values, quantiles)
    return float(estimate + low - median), float(estimate + high - median)
