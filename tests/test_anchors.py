import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd._runtime import nd

SIZES = st.lists(st.floats(0.01, 0.5), min_size=1, max_size=3)
RATIOS = st.lists(st.floats(0.25, 4), min_size=1, max_size=3)


@given(st.integers(1, 7), SIZES, RATIOS)
def test_numpy_anchors_with_half_cell_offset_equal_multibox_prior(grid_size, sizes, ratios):
    actual = toyssd.sample_one_feature(np.zeros((grid_size, grid_size, 1)), sizes, ratios, offset=0.5)
    expected = toyssd.multibox_prior(nd.zeros((2, 1, grid_size, grid_size)), np.array(sizes), np.array(ratios))
    np.testing.assert_allclose(actual.reshape(1, -1, 4), expected.asnumpy(), atol=1e-5)


def test_sample_one_pixel():
    anchors = toyssd.sample_one_pixel([0.5, 0.1], [1, 4], (4, 4), (10, 10, 3))
    np.testing.assert_allclose(anchors, [[0.15, 0.15, 0.65, 0.65], [0.35, 0.35, 0.45, 0.45], [-0.1, 0.275, 0.9, 0.525]])


def test_anchors_of_a_non_square_feature_map():
    # 18 cells at a ratio of 2 are 6 by 3, here around (5, 2) of a feature map that is 20 wide and 10 high.
    np.testing.assert_allclose(toyssd.sample_anchor(18, 2, (5, 2), (10, 20, 3)), [0.1, 0.05, 0.4, 0.35])
    anchors = toyssd.sample_one_feature(np.zeros((2, 8, 3)), [0.5, 0.25], [1, 4])
    assert anchors.shape == (2, 8, 3, 4)
    expected = [[2, 0, 4, 2], [2.5, 0.5, 3.5, 1.5], [1, 0.5, 5, 1.5]]
    np.testing.assert_allclose(anchors[1, 3] * (8, 2, 8, 2), expected)


@pytest.mark.parametrize(("sizes", "ratios"), [([0.5], [0]), ([0.5], [-1]), ([], [1]), ([np.nan], [1])])
def test_non_positive_sizes_and_ratios_raise(sizes, ratios):
    with pytest.raises(ValueError, match="greater than 0"):
        toyssd.multibox_prior(nd.zeros((1, 1, 2, 2)), sizes, ratios)


def test_draw_one_pixel_draws_column_x_of_row_y():
    from matplotlib.figure import Figure

    feature = np.zeros((4, 8, 1))
    ax = toyssd.draw_one_pixel(
        feature, (5, 1), toyssd.sample_one_feature(feature, [0.5, 0.2], [1, 2]), Figure().subplots()
    )
    np.testing.assert_allclose([patch.get_center() for patch in ax.patches], [[5, 1]] * 3)
