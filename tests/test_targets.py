import numpy as np
import pytest

import toyssd
from toyssd._runtime import nd

ANCHORS = [[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]]
LABEL, PADDING = [1, 0.55, 0.5, 1, 0.9], [-1] * 5


def compute_targets(*images, dtype="float32"):
    labels = nd.array(np.array(images), dtype=dtype)
    return [t.asnumpy() for t in toyssd.training_targets(nd.array([ANCHORS]), nd.zeros((len(images), 4, 3)), labels)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_targets_of_one_box(dtype):
    box_target, box_mask, cls_target = compute_targets([LABEL], dtype=dtype)
    assert cls_target.tolist() == [[0, 0, 0, 2]] and box_mask.tolist() == [[0] * 12 + [1] * 4]
    np.testing.assert_allclose(box_target[0, 12:], [0.5, -1, 5 * np.log(0.9), 5 * np.log(0.8)], atol=1e-5)


def test_an_image_without_objects_is_background():
    assert compute_targets([PADDING], [LABEL])[2].tolist() == [[0, 0, 0, 0], [0, 0, 0, 2]]
    assert compute_targets(*toyssd.pad_labels([[], []]))[2].tolist() == [[0] * 4] * 2


def test_boxes_after_a_padding_row_are_matched():
    assert compute_targets([PADDING, LABEL, [-1, 0, 0, 0, 0], [0, *ANCHORS[0]]])[2].tolist() == [[1, 0, 0, 2]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, 10, 10, 50, 50], "pixels"),
        ([0, 0.5, 0.5, 0.1, 0.9], "swapped"),
        ([0, np.nan, 0, 1, 1], "NaN"),
        ([2, 0, 0, 1, 1], "class"),
    ],
)
def test_invalid_labels_raise(row, message):
    with pytest.raises(ValueError, match=message):
        compute_targets([row])
