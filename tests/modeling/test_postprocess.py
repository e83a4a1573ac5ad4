"""NMS and box voting."""

import numpy as np
import pytest
from helpers import ColorPatchEngine
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd.boxes import batched_nms
from toyssd.inference.options import resolve_options
from toyssd.modeling.postprocess import select_detections


def test_voting_stays_within_a_class():
    person_and_coat = np.float32([[0.1, 0.1, 0.5, 0.9], [0.1, 0.25, 0.5, 0.9]])
    voted, _, _ = select_detections(
        np.float32([[0.9, 0], [0, 0.8]]), person_and_coat, resolve_options(ColorPatchEngine().info, 0.1)
    )
    np.testing.assert_allclose(voted, person_and_coat, atol=1e-5)


def test_voting_weights_are_squared_scores():
    """The second box overlaps the first by 9/11, and votes with a quarter of its weight. The third is too weak."""
    boxes = np.float32([[0.1, 0.1, 0.3, 0.3], [0.12, 0.1, 0.32, 0.3], [0.1, 0.12, 0.3, 0.32], [0.6, 0.6, 0.9, 0.9]])
    voted, scores, _ = select_detections(
        np.float32([[0.8], [0.4], [0.05], [0.5]]), boxes, resolve_options(ColorPatchEngine().info, 0)
    )
    np.testing.assert_allclose(voted, [[0.104, 0.1, 0.304, 0.3], boxes[3]], atol=1e-5)
    assert scores.tolist() == pytest.approx([0.8, 0.5])


@given(st.integers(0, 2**16), st.integers(1, 40))
def test_nms_with_a_limit_matches_greedy_nms(seed, limit):
    rng = np.random.default_rng(seed)
    corners, scores, class_ids = rng.uniform(0, 0.3, (200, 2)), rng.uniform(0.1, 1, 200), rng.integers(2, size=200)
    boxes = np.hstack([corners, corners + 0.3])
    conflicts, kept = (toyssd.box_iou(boxes, boxes) > 0.5) & (class_ids == class_ids[:, None]), []
    for index in np.argsort(-scores):
        if not conflicts[index, kept].any():
            kept.append(index)
    assert batched_nms(boxes, scores, class_ids, 0.5, limit).tolist() == kept[:limit]
