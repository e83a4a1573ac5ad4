import numpy as np

import toyssd
from toyssd._runtime import nd


def test_default_prior_box():
    priors = toyssd.default_prior_box()
    assert [p.shape for p in priors] == [(38, 38, 16), (19, 19, 24), (10, 10, 24), (5, 5, 24), (3, 3, 16), (1, 1, 16)]
    sqrt2 = 2**0.5
    sides = [[30, 30], [30 * sqrt2, 30 * sqrt2], [30 * sqrt2, 30 / sqrt2], [30 / sqrt2, 30 * sqrt2]]
    np.testing.assert_allclose(priors[0][0, 1].reshape(4, 4) * 300, [[12, 4, *pair] for pair in sides])
    assert max(p.max() for p in priors) == 1


def test_ssd300_has_the_published_shapes_and_parameter_count():
    (net := toyssd.SSD300(20)).initialize()
    anchors, logits, offsets = net(nd.zeros((1, 3, 300, 300)))
    assert (anchors.shape, logits.shape, offsets.shape) == ((1, 8732, 4), (1, 8732, 21), (1, 4 * 8732))
    assert sum(p.data().size for p in net.collect_params().values()) - 4 * 8732 == 26_285_486  # the well-known count
