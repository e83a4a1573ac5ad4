import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd.config.input_geometry import InputGeometry
from toyssd.config.schema import AugmentConfig
from toyssd.training.data.augmentations import SourceImage, augment_images, paste_window, rotate_input


@pytest.mark.parametrize("crop", ["zoom", "ssd", "slight", "none"])
@given(seed=st.integers(0, 10**6), keep_aspect=st.booleans(), count=st.sampled_from([1, 4]))
def test_boxes_match_their_pixels(crop, seed, keep_aspect, count):
    image = np.zeros((120, 200, 3), np.uint8)
    image[50:70, 80:100] = 255
    labels = np.array([[0, 0.4, 50 / 120, 0.5, 70 / 120]])
    sources = [SourceImage(image, labels, focus_box=labels[0, 1:])] * count
    result, labels = augment_images(
        sources,
        InputGeometry(128, keep_aspect),
        AugmentConfig(crop=crop, zoom=1.5, color=False, degrade=0),
        np.random.default_rng(seed),
    )
    assert ((labels[:, 1:] >= 0) & (labels[:, 1:] <= 1)).all() and len(labels) == count
    for x1, y1, x2, y2 in (labels[:, 1:] * 128).round().astype(int):
        assert (result[y1 + 2 : y2 - 2, x1 + 2 : x2 - 2] > 200).all()
        if count == 1:
            assert (result[..., 0] > 200).sum() <= (x2 - x1 + 2) * (y2 - y1 + 2)


@pytest.mark.parametrize(
    ("box", "kept"),
    [([38, 10, 58, 30], [[38, 10, 50, 30]]), ([42, 10, 62, 30], []), ([5, 5, 100, 100], [[5, 5, 50, 50]])],
)
def test_clipped_box_is_kept_if_mostly_visible_or_covering_the_window(box, kept):
    image, region = np.zeros((100, 100, 3), np.uint8), np.zeros((50, 50, 3), np.uint8)
    labels = paste_window(image, np.array([[0, *box]]) / 100, np.array([0, 0, 0.5, 0.5]), region, False, 0.5)
    assert labels[:, 1:].round().tolist() == kept


@pytest.mark.parametrize(("min_visibility", "expected"), [(0.5, []), (0.25, [[0, 58 / 64, 0, 1, 20 / 64]])])
def test_min_visibility_selects_the_clipped_boxes_that_train(min_visibility, expected):
    labels = np.array([[0, 58 / 128, 0, 78 / 128, 20 / 128]])  # 30% of it is in the top left 64 px
    config = AugmentConfig(crop="none", flip=False, min_visibility=min_visibility)
    source = SourceImage(np.zeros((128, 128, 3), np.uint8), labels)
    _, labels = augment_images([source], InputGeometry(64, True, scale=128), config, np.random.default_rng(0))
    assert labels.tolist() == expected


@given(st.integers(0, 3), st.integers(0, 20), st.integers(0, 20))
def test_boxes_match_their_pixels_after_rotation(rotation_count, x, y):
    image = np.zeros((32, 32, 3), np.uint8)
    image[y : y + 4, x : x + 10] = 255
    result, labels = rotate_input(image, np.array([[2, x, y, x + 10, y + 4]]) / (1, 32, 32, 32, 32), rotation_count)
    rows, columns = np.nonzero(np.rot90(image[..., 0], -rotation_count))
    assert (result == np.rot90(image, -rotation_count)).all()
    assert (labels * (1, 32, 32, 32, 32)).tolist() == [
        [2, columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    ]


def test_disabled_augmentation_returns_the_image_unchanged():
    sample = toyssd.generate(2, size=64).train[0]
    plain = AugmentConfig(crop="none", flip=False, color=False, degrade=0)
    for seed in range(8):
        image, labels = augment_images(
            [SourceImage(sample.read(), sample.labels)], InputGeometry(64), plain, np.random.default_rng(seed)
        )
        assert (image == sample.read()).all() and np.allclose(labels, sample.labels)
