"""Large images in overlapping tiles."""

import numpy as np
from helpers import ColorPatchEngine, draw_patches
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd.detector import Detector
from toyssd.inference import tiling
from toyssd.modeling.model_info import Pyramid


@given(st.integers(0, 860), st.integers(0, 580))
def test_tiles_find_small_objects_once(x, y):
    detector, image = Detector(ColorPatchEngine()), draw_patches((888, 600), small := [x, y, x + 20, y + 16, 1])
    np.testing.assert_allclose(detector.predict(image, tile=96, bgr=False).boxes, [small[:4]], atol=0.01)
    assert not len(detector.predict(image, bgr=False))


@given(st.integers(0, 600), st.integers(0, 400), st.integers(30, 150))
def test_fragments_are_merged_across_tile_borders(x, y, width):
    """The object is too thin to be detected in the whole image, and wider than the tiles' overlap."""
    box = [x, y, x + width, y + 14, 2]
    detections = toyssd.Detector(ColorPatchEngine()).predict(draw_patches((888, 600), box), tile=96, bgr=False)
    np.testing.assert_allclose(detections.boxes, [box[:4]], atol=0.01)


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([64, 128, 448]))
def test_each_grid_cell_is_in_the_core_of_one_tile_with_context(columns, rows, crop):
    width, height = 32 * columns, 32 * rows
    core_counts = np.zeros((4 * rows, 4 * columns), int)
    for x, y in tiling.compute_input_tiles(width, height, Pyramid(strides=[8, 32], anchor_sides=[], crop=crop)):
        assert (x.end - x.start) * (y.end - y.start) <= tiling.MAX_INPUT_SIDE**2
        for span, length in ((x, width), (y, height)):
            assert span.start % 32 == 0 and 0 <= span.start < span.end <= length
            assert span.start == 0 or span.core_start - span.start >= crop / 2
            assert span.end == length or span.end - span.core_end >= crop / 2
        core_counts += y.is_in_core(np.arange(4, height, 8))[:, None] & x.is_in_core(np.arange(4, width, 8))
    assert (core_counts == 1).all()
