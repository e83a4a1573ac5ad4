"""Selecting a score threshold that generalizes to new images.

On a small validation split the maximum of the F1 curve is noisy, so the curve is smoothed first.
"""

from typing import NamedTuple

import numpy as np

from toyssd.modeling.model_info import DEFAULT_THRESHOLD

CANDIDATE_THRESHOLDS = np.linspace(0.02, 0.98, 97)
SMOOTHING_SIGMA = 0.03  # of the Gaussian kernel, in units of score
PLATEAU_TOLERANCE = 0.005  # relative to the maximum F1; the effect of half an object is added to it
PRIOR_OBJECT_COUNT = 5  # with this many objects, the data and DEFAULT_THRESHOLD have equal weight


class ScoredDetections(NamedTuple):
    """N detections matched at IoU 0.5, without those on ignored boxes."""

    scores: np.ndarray  # (N,)
    is_true_positive: np.ndarray  # (N,)
    gt_count: int

    def count_above(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of true positives and of all detections that reach each of the score `thresholds`."""
        true_positive_counts, detection_counts = (
            len(scores) - np.searchsorted(np.sort(scores), thresholds)
            for scores in (self.scores[self.is_true_positive], self.scores)
        )
        return true_positive_counts, detection_counts

    def compute_curves(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return precision and recall at each of the score `thresholds`. Precision is NaN without detections."""
        true_positive_counts, detection_counts = self.count_above(thresholds)
        with np.errstate(invalid="ignore"):
            return true_positive_counts / detection_counts, true_positive_counts / self.gt_count


def compute_f1_curve(detections: ScoredDetections) -> np.ndarray:
    """Return the F1 of `detections` at each of `CANDIDATE_THRESHOLDS`."""
    true_positive_counts, detection_counts = detections.count_above(CANDIDATE_THRESHOLDS)
    return 2 * true_positive_counts / (detections.gt_count + detection_counts)


def select_threshold(detections: ScoredDetections) -> float | None:
    """Return the median of the smoothed F1 curve's plateau, shrunk towards `DEFAULT_THRESHOLD` within that plateau.

    Returns None if `detections` has no true positive.
    """
    if not detections.is_true_positive.any():
        return None
    kernel = np.exp(-0.5 * ((CANDIDATE_THRESHOLDS[:, None] - CANDIDATE_THRESHOLDS) / SMOOTHING_SIGMA) ** 2)
    smoothed = kernel @ compute_f1_curve(detections) / kernel.sum(axis=1)
    plateau = CANDIDATE_THRESHOLDS[smoothed >= smoothed.max() * (1 - PLATEAU_TOLERANCE - 0.5 / detections.gt_count)]
    weight = detections.gt_count / (detections.gt_count + PRIOR_OBJECT_COUNT)
    return float(np.clip(weight * np.median(plateau) + (1 - weight) * DEFAULT_THRESHOLD, plateau.min(), plateau.max()))
