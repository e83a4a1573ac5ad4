import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd._runtime import nd
from toyssd.modeling.anchor_fitting import AnchorLevel, compute_best_iou

coordinate, side = st.floats(0, 0.5), st.floats(0.01, 0.5)


box = st.builds(lambda x, y, w, h: [x, y, x + w, y + h], coordinate, coordinate, side, side)


boxes = st.lists(box, min_size=1, max_size=6).map(np.array)


sizes, ratios = st.lists(side, min_size=1, max_size=3), st.lists(st.floats(0.25, 4), min_size=1, max_size=3)


@given(boxes, st.integers(1, 9), sizes, ratios)
def test_best_iou_matches_the_multibox_prior_grid(boxes, cells, sizes, ratios):
    grid = toyssd.multibox_prior(nd.zeros((1, 1, cells, cells)), sizes, ratios).asnumpy()
    np.testing.assert_allclose(
        compute_best_iou(boxes, AnchorLevel(cells, sizes, ratios)), toyssd.box_iou(boxes, grid).max(axis=1), atol=1e-4
    )


def generate_boxes(width, height):
    corners = np.random.default_rng(0).uniform(0, 1 - max(width, height), (200, 2))
    return np.hstack([corners, corners + np.array([width, height])])


def test_fitted_anchors_cover_narrow_boxes_in_the_real_network():
    fit = toyssd.fit_anchors(boxes := generate_boxes(0.06, 0.3))
    (net := toyssd.ToySSD(1, fit.sizes, fit.ratios)).initialize()
    covered = toyssd.box_iou(boxes, net(nd.zeros((1, 3, 256, 256)))[0].asnumpy()).max(axis=1) >= 0.5
    assert fit.fitted and fit.coverage_before < 0.1 and not fit.advice
    assert covered.mean() == pytest.approx(fit.coverage, abs=0.01) and fit.coverage > 0.9


def test_fit_without_improvement_keeps_the_default_anchors():
    fit = toyssd.fit_anchors([[0.06, 0.06, 0.94, 0.94]])
    assert not fit.fitted and fit.sizes[0] == [0.2, 0.272]


def test_advice_for_tiny_boxes_names_the_input_size():
    assert "input size is the limit" in toyssd.fit_anchors(generate_boxes(0.02, 0.02)).advice
