import numpy as np
import pytest

import toyssd
from toyssd._runtime import mx, nd
from toyssd.modeling.ignored_regions import IGNORED_CLASS, find_ignored_anchors, mask_class_logits

ANCHORS = np.array([[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]])
OBJECT, RIGHT_HALF = [1, 0.55, 0.5, 1, 0.9], [IGNORED_CLASS, 0.5, 0, 1, 1]


def test_anchors_in_a_region_are_ignored_unless_they_are_in_an_object():
    labels = [np.array([RIGHT_HALF]), np.array([OBJECT, RIGHT_HALF]), np.array([OBJECT]), np.zeros((0, 5))]
    assert find_ignored_anchors(ANCHORS, labels).astype(int).tolist() == [[0, 1, 0, 1], [0, 1, 0, 0], [0] * 4, [0] * 4]


@pytest.mark.parametrize("kind", ["aligned", "mining", "focal"])
def test_ignored_anchor_has_no_gradient_and_does_not_affect_the_loss(kind):
    loss = toyssd.AlignedLoss([2]) if kind == "aligned" else toyssd.MultiBoxLoss(kind)
    is_ignored, values = np.array([[False, True, False, False]]), []
    for ignored_logit in (0, 9):
        logits = nd.zeros((1, 4, 3))
        logits[0, 1, 2] = ignored_logit
        logits.attach_grad()
        with mx.autograd.record():
            masked = mask_class_logits(logits, is_ignored)
            cls_loss, _ = loss(nd.array([ANCHORS]), masked, nd.zeros((1, 16)), nd.array([[OBJECT]]))
        cls_loss.backward()
        values.append(cls_loss.asscalar())
        assert logits.grad.asnumpy().any(axis=2).tolist() == [[True, False, True, True]]
    assert values[0] == values[1]
