import numpy as np
import pytest

import toyssd
from toyssd._runtime import mx, nd
from toyssd.modeling.roles import NetworkPart, ParameterRole
from toyssd.training.optimizer import Optimizer, orthogonalize_matrices


def test_orthogonalize_keeps_singular_vectors_and_normalizes_singular_values():
    matrix = np.random.default_rng(0).normal(size=(16, 72)) * np.geomspace(1, 30, 16)[:, None]
    result = orthogonalize_matrices(mx.sym.var("x")).eval(x=nd.array(matrix[None]))[0].asnumpy()[0]
    u, _, v = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(u.T @ result @ v.T, np.eye(16), atol=0.35)


@pytest.mark.parametrize(
    ("name", "expected"), [("sgd", 2 - 0.1 * (-3 + 0.5 * 2)), ("adamw", 2 * (1 - 0.1 * 0.5) + 0.1)]
)
def test_first_step_matches_the_update_formula(name, expected):
    weights = nd.full(4, 2)
    Optimizer(
        toyssd.load_config(optimizer=name, weight_decay=0.5),
        {"w": (2, 2)},
        {"w": ParameterRole(NetworkPart.NECK)},
        mx.cpu(),
    ).step(weights, nd.full(4, -3), 0.1, 1)
    np.testing.assert_allclose(weights.asnumpy(), expected, rtol=1e-5)


def compute_muon_update(gradient, part, **settings):
    """Return the first update of a zero kernel with the 2-D `gradient`, at a learning rate of 1."""
    shape, weights = (*gradient.shape, 1, 1), nd.zeros(gradient.size)
    optimizer = Optimizer(toyssd.load_config(**settings), {"w": shape}, {"w": ParameterRole(part)}, mx.cpu())
    optimizer.step(weights, nd.array(gradient.ravel()), 1, 1)
    return -weights.asnumpy().reshape(gradient.shape)


@pytest.mark.parametrize(
    ("part", "expected_rms"), [(NetworkPart.NECK, 0.2), (NetworkPart.BOX_HEAD, 0.2), (NetworkPart.CLASS_HEAD, 1.2)]
)
def test_muon_update_has_the_rms_of_its_part(part, expected_rms):
    update = compute_muon_update(np.random.default_rng(0).normal(size=(8, 64)), part)
    assert np.sqrt(np.mean(update**2)) == pytest.approx(expected_rms, rel=0.3)


def test_muon_keeps_a_tenth_of_a_filters_mean():
    """Orthogonalization only rescales a matrix of rank one, so the update is proportional to the centred gradient."""
    update = compute_muon_update(np.array([[11, 9, 11, 9], [0, 0, 0, 0]]), NetworkPart.CLASS_HEAD)
    np.testing.assert_allclose(update / update[0, 0], [[1, 0, 1, 0], [0, 0, 0, 0]], atol=1e-3)


@pytest.mark.parametrize(("part", "expected"), [(NetworkPart.NECK, 9 / 11), (NetworkPart.CLASS_HEAD, 1)])
def test_random_weights_get_uncentred_muon_in_the_neck_and_adam_in_the_heads(part, expected):
    """Adam's first update is the sign of the gradient."""
    update = compute_muon_update(np.array([[11, 9, 11, 9], [0, 0, 0, 0]]), part, weights="random")
    assert update[0, 1] / update[0, 0] == pytest.approx(expected, abs=1e-3)
