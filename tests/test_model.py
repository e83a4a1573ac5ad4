import numpy as np
import pytest
from helpers import initialize_block

import toyssd
from toyssd._runtime import nd


@pytest.mark.parametrize(("classes", "count"), [(1, 1_012_360), (3, 1_012_360 + 2 * 20_756)])
def test_parameter_count(classes, count):
    (net := initialize_block(toyssd.ToySSD(classes)))(nd.zeros((1, 3, 64, 64)))
    assert sum(parameter.data().size for parameter in net.collect_params().values()) == count


def test_container_and_forward(capsys):
    model, net = initialize_block(toyssd.ssd_model(4, 2)), toyssd.ToySSD(2)
    assert [len(part) for part in model] == [3, 5, 5, 3]
    outputs = toyssd.ssd_forward(model, nd.zeros((1, 3, 256, 256)), net.sizes, net.ratios)
    assert [output.shape for output in outputs] == [(1, 5444, 4), (1, 5444 * 3), (1, 5444 * 4)]
    assert "(1, 64, 32, 32), 4096 anchors" in capsys.readouterr().out


def test_every_anchor_of_toyssd_at_256_px():
    scales = {32: (0.2, 0.272), 16: (0.37, 0.447), 8: (0.54, 0.619), 4: (0.71, 0.79), 1: (0.88, 0.961)}
    expected = []
    for grid_size, (small, large) in scales.items():
        for row, column in np.ndindex(grid_size, grid_size):
            x, y, sqrt2 = (column + 0.5) / grid_size, (row + 0.5) / grid_size, 2**0.5
            for w, h in (
                (small, small),
                (large, large),
                (small * sqrt2, small / sqrt2),
                (small / sqrt2, small * sqrt2),
            ):
                expected.append([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
    (net := toyssd.ToySSD(1)).initialize()
    assert len(expected) == 5444
    np.testing.assert_allclose(net(nd.zeros((1, 3, 256, 256)))[0].asnumpy()[0], expected, atol=1e-6)


def test_square_anchors_stay_square_on_a_wide_image():
    anchors = initialize_block(toyssd.ToySSD(1))(nd.zeros((1, 3, 64, 128)))[0].asnumpy()[0, ::4] * (128, 64, 128, 64)
    np.testing.assert_allclose(anchors[:, 2] - anchors[:, 0], anchors[:, 3] - anchors[:, 1], rtol=1e-4)
