import numpy as np
import pytest
from helpers import generate_noise_image
from PIL import ImageDraw

import toyssd
from toyssd.training.data.label_safety import sample_patches, select_color_jitter, select_flip

ARROW = np.array([(0, 0.35), (0.5, 0.35), (0.5, 0), (1, 0.5), (0.5, 1), (0.5, 0.65), (0, 0.65)])
HOOK = np.array([(0, 0), (0.3, 0), (0.3, 0.7), (0.7, 0.7), (0.7, 1), (0, 1)])  # an L, which has no symmetry
BAR = np.array([(0, 0.35), (1, 0.35), (1, 0.65), (0, 0.65)])
DIAMOND = np.array([(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1)])


def generate_dataset(first, second, colors=("black", "black")):
    """40 images, each with one of two polygons at a random position and size."""
    rng, items = np.random.default_rng(0), []
    for index in range(40):
        image, class_id = generate_noise_image(index, (96, 96)), index % 2
        points = (first, second)[class_id] * rng.uniform(24, 44, 2).mean() + rng.uniform(4, 48, 2)
        ImageDraw.Draw(image).polygon(points.ravel().tolist(), colors[class_id])
        items.append((np.array(image), [[*points.min(axis=0), *points.max(axis=0), "ab"[class_id]]]))
    return toyssd.load_dataset(items)


@pytest.mark.parametrize(
    ("first", "second", "expected", "cause"),
    [
        (ARROW, (1, 0) + ARROW * (-1, 1), False, "a horizontal flip turns `a` into `b`"),
        (HOOK, (1, 0) + HOOK * (-1, 1), False, "a horizontal flip turns `a` into `b`"),
        (HOOK, 1 - HOOK, True, "a 180-degree rotation turns `a` into `b`"),
        (HOOK, (0, 1) + HOOK * (1, -1), True, "a vertical flip turns `a` into `b`"),
        (BAR, BAR[:, ::-1], True, "a 90-degree rotation turns `a` into `b`"),
        (ARROW, HOOK, "all", "change no class"),
        (BAR, DIAMOND, "all", "change no class"),
    ],
)
def test_flip_is_limited_to_transforms_that_keep_the_classes(first, second, expected, cause, caplog):
    assert select_flip(sample_patches(generate_dataset(first, second)), try_rotations=True) == expected
    assert cause in caplog.text


def test_rotations_are_not_selected_unless_requested():
    assert select_flip(sample_patches(generate_dataset(ARROW, HOOK)), try_rotations=False) is True


def test_equal_shapes_in_different_colors_keep_all_transforms():
    assert select_flip(sample_patches(generate_dataset(ARROW, ARROW, ("red", "blue"))), try_rotations=True) == "all"


@pytest.mark.parametrize(
    ("second", "colors", "expected"),
    [
        (DIAMOND, ("#909090", "#b0b0b0"), False),
        (DIAMOND, ("#c02020", "#a01818"), False),
        (DIAMOND, ("red", "blue"), True),
        (DIAMOND, ("gray", "gray"), True),
        (BAR, ("#909090", "#b0b0b0"), True),
    ],
)
def test_color_jitter_is_off_only_if_a_shade_alone_tells_classes_apart(second, colors, expected, caplog):
    assert select_color_jitter(sample_patches(generate_dataset(DIAMOND, second, colors))) is expected
    assert ("without color jitter" in caplog.text) is not expected


@pytest.mark.slow
def test_default_run_tells_left_arrows_from_right_arrows():
    dataset = generate_dataset(ARROW, (1, 0) + ARROW * (-1, 1))
    detector = toyssd.fit("scratch", dataset, epochs=50, size=64, neck=24)
    assert detector.history[-1]["map50"] > 0.85
