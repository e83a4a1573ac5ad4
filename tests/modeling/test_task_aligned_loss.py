import numpy as np
import pytest
from scipy.special import log_softmax

import toyssd
from toyssd._runtime import nd

ANCHORS = [[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]]
LABEL, PADDING = [1, 0.55, 0.5, 1, 0.9], [-1] * 5


def compute_aligned_loss(logits, labels, grids=(2,), hybrid=False):
    loss = toyssd.AlignedLoss(grids)
    loss.hybridize(hybrid)
    return [
        value.asscalar()
        for value in loss(nd.array([ANCHORS]), nd.array([logits]), nd.zeros((1, 16)), nd.array([labels]))
    ]


@pytest.mark.parametrize("hybrid", [False, True])
def test_loss_equals_its_closed_form(hybrid):
    """Only the last cell's center is inside the box. Its anchor contains the box, with an IoU and GIoU of 0.72."""
    logits = np.random.default_rng(0).normal(size=(4, 3))
    loss = -log_softmax(logits, axis=1)
    cls_loss = loss[:3, 0].sum() + 0.28 * loss[3, 0] + 0.72 * loss[3, 2]
    assert compute_aligned_loss(logits, [PADDING, LABEL], hybrid=hybrid) == pytest.approx(
        [cls_loss, 4 * 0.72 * 0.28], 1e-4
    )
    assert compute_aligned_loss(logits, [PADDING], hybrid=hybrid) == pytest.approx([loss[:, 0].sum(), 0], 1e-4)


def test_anchor_inside_two_boxes_is_assigned_to_the_higher_iou():
    logits, competing_label = np.random.default_rng(0).normal(size=(4, 3)), [0, 0.6, 0.6, 0.9, 0.9]
    assert (
        compute_aligned_loss(logits, [competing_label, LABEL])
        == compute_aligned_loss(logits, [LABEL, competing_label])
        == pytest.approx(compute_aligned_loss(logits, [LABEL]))
    )
