import pytest
from helpers import initialize_block

import toyssd
from toyssd._runtime import nd


@pytest.mark.parametrize(("head", "channels"), [(toyssd.cls_predictor(5, 10), 55), (toyssd.box_predictor(5), 20)])
def test_output_shape(head, channels):
    assert initialize_block(head)(nd.zeros((2, 3, 40, 24))).shape == (2, channels, 40, 24)


def test_flatten_pred_moves_channels_last():
    assert toyssd.flatten_pred(nd.arange(4).reshape(1, 2, 1, 2)).asnumpy().tolist() == [[0, 2, 1, 3]]
