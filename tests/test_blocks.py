import pytest
from helpers import initialize_block

import toyssd
from toyssd._runtime import nd


@pytest.mark.parametrize(
    ("block", "expected_shape"),
    [
        (toyssd.downsample_block(10), (10, 20, 12)),
        (toyssd.bottleneck_block(16), (16, 20, 12)),
        (toyssd.body_block(), (64, 5, 3)),
    ],
)
def test_output_shape(block, expected_shape):
    assert initialize_block(block)(nd.zeros((2, 3, 40, 24))).shape[1:] == expected_shape
