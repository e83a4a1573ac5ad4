import json

import numpy as np
import pytest
from helpers import initialize_block
from scipy.special import log_softmax

import toyssd
from toyssd._runtime import mx, nd, nn

LABEL, PADDING = [1, 0.55, 0.5, 1, 0.9], [-1] * 5


def test_focal_loss_excludes_ignored_anchors():
    logits = np.random.default_rng(0).normal(size=(1, 4, 3))
    log_p = log_softmax(logits[0], axis=1)[[0, 1, 2], [0, 2, 1]]
    expected = (-0.25 * (1 - np.exp(log_p)) ** 2 * log_p).sum() / 4
    assert toyssd.FocalLoss()(nd.array(logits), nd.array([[0, 2, 1, -1]])).asscalar() == pytest.approx(expected, 1e-5)


def test_focal_loss_gradient_is_finite_for_saturated_logits():
    (logits := nd.array([[[200, -200], [-200, 200]]])).attach_grad()
    with mx.autograd.record():
        loss = toyssd.FocalLoss(gamma=0.5)(logits, nd.zeros((1, 2)))
    loss.backward()
    assert loss.asscalar() == pytest.approx(50) and np.isfinite(logits.grad.asnumpy()).all()


def test_smooth_l1():
    loss = toyssd.SmoothL1Loss()(nd.array([[0.5, -3, 9, 0]]), nd.zeros((1, 4)), nd.array([[1, 1, 0, 1]]))
    assert loss.asscalar() == pytest.approx((0.125 + 2.5) / 4)


def test_mining_keeps_three_hard_negatives_per_positive():
    logits = np.random.default_rng(0).normal(size=(1, 30, 3))
    target, loss = np.array([[1, 2, -1] + [0] * 27]), -log_softmax(logits[0], axis=1)
    expected = (loss[0, 1] + loss[1, 2] + np.sort(loss[3:, 0])[-6:].sum()) / 2
    assert toyssd.HardNegativeMiningLoss()(nd.array(logits), nd.array(target)).asscalar() == pytest.approx(
        expected, 1e-5
    )


def test_mining_on_empty_and_crowded_images():
    is_selected = toyssd.hard_negatives(nd.ones((2, 30)), nd.array([[0] * 30, [1] * 28 + [0, -1]]))
    assert is_selected.sum(axis=1).asnumpy().tolist() == [16, 1]
    assert toyssd.HardNegativeMiningLoss()(nd.zeros((1, 30, 2)), nd.zeros((1, 30))).asscalar() == pytest.approx(
        16 * np.log(2), 1e-4
    )


class NetworkWithLoss(nn.HybridBlock):
    def __init__(self, kind):
        super().__init__()
        self.net, self.loss = toyssd.ToySSD(2), toyssd.MultiBoxLoss(kind)

    def hybrid_forward(self, F, images, labels):
        cls_loss, box_loss, *_ = self.loss(*self.net(images), labels)
        return cls_loss + box_loss


@pytest.mark.parametrize("kind", ["mining", "focal", "tutorial"])
def test_hybridized_network_and_loss_match_imperative_mode(kind):
    mx.random.seed(0)
    network, results = initialize_block(NetworkWithLoss(kind)), []
    inputs = nd.random.normal(shape=(2, 3, 64, 64)), nd.array([[PADDING, LABEL], [PADDING, PADDING]])
    for active in (False, True):
        network.hybridize(active, static_alloc=True, static_shape=True)
        with mx.autograd.record():
            loss = network(*inputs)
        loss.backward()
        gradients = [p.grad().asnumpy().ravel() for p in network.collect_params(".*weight").values()]
        results.append(np.concatenate([loss.asnumpy(), *gradients]))
    assert np.abs(results[0][2:]).max() > 1e-3
    np.testing.assert_allclose(*results, atol=1e-5, rtol=1e-3)
    operators = {node["op"] for node in json.loads(network(mx.sym.var("x"), mx.sym.var("y")).tojson())["nodes"]}
    assert "_contrib_MultiBoxTarget" in operators and "Custom" not in operators
