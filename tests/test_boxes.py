import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

import toyssd

COORDINATE, SIDE = st.floats(0, 0.5), st.floats(0.01, 0.5)
BOX = st.builds(lambda x, y, w, h: [x, y, x + w, y + h], COORDINATE, COORDINATE, SIDE, SIDE)
BOXES = st.lists(BOX, min_size=1, max_size=6).map(np.array)


@given(BOXES, BOXES)
def test_iou_agrees_with_pycocotools(first, second):
    a, b = (np.hstack([x[:, :2], x[:, 2:] - x[:, :2]]) for x in (first, second))
    np.testing.assert_allclose(toyssd.box_iou(first, second), mask.iou(a, b, [0] * len(b)), atol=1e-9)


def test_iou_of_empty_input_and_zero_area_boxes():
    assert toyssd.box_iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    assert toyssd.box_iou([[1, 1, 1, 1]], [[1, 1, 1, 1]]) == 0


@given(BOX, BOX)
def test_decode_inverts_encode(target, anchor):
    np.testing.assert_allclose(toyssd.decode_boxes(toyssd.encode_boxes(target, anchor), anchor), target, atol=1e-9)


def test_encode_raises_for_zero_area_box():
    with pytest.raises(ValueError, match="no area"):
        toyssd.encode_boxes([1, 1, 1, 2], [0, 0, 1, 1])
