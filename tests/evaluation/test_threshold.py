import numpy as np
import pytest

from toyssd.evaluation.threshold import ScoredDetections, select_threshold


def test_the_threshold_is_centered_in_a_gap_between_scores():
    detections = ScoredDetections(np.repeat([0.1, 0.9], 200), np.repeat([False, True], 200), 200)
    assert select_threshold(detections) == pytest.approx(0.5, abs=0.03)


def test_one_low_scoring_true_positive_does_not_decide_the_threshold():
    scores, is_true_positive = np.array([0.9] * 8 + [0.07, 0.03, 0.03]), np.array([True] * 9 + [False] * 2)
    assert 0.2 < select_threshold(ScoredDetections(scores, is_true_positive, 10)) < 0.5


def test_precision_and_recall_at_each_threshold():
    detections = ScoredDetections(np.array([0.9, 0.6, 0.3]), np.array([True, False, True]), 4)
    precision, recall = detections.compute_curves(np.array([0.3, 0.5, 0.9, 1]))
    np.testing.assert_allclose(precision, [2 / 3, 1 / 2, 1, np.nan])
    assert recall.tolist() == [0.5, 0.25, 0.25, 0]
