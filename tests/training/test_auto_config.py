from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd.training.auto_config import resolve_config
from toyssd.training.trainer import prepare_network


def generate_squares(side, image=(1000, 750), count=20):
    """A set of squares of `side` px, four to an image. It has no pixels."""
    corners = np.random.default_rng(0).random((count, 4, 2)) * np.subtract(image, side)
    flags = np.zeros(4, bool)
    boxes = np.concatenate([corners, corners + side], axis=2) / np.tile(image, 2)
    return toyssd.Dataset(["a"], {"train": [toyssd.Sample("", None, image, b, flags * 0, flags, flags) for b in boxes]})


def resolve_geometry(dataset, **settings):
    config = resolve_config(toyssd.load_config(**settings), dataset)
    return config.scale, config.size, config.keep_aspect


@given(st.integers(4, 700), st.sampled_from([None, 10, 300, 5000]))
def test_objects_are_detectable_and_fit_the_crop(side, time_limit):
    scale, size, _ = resolve_geometry(generate_squares(side), time_limit=time_limit)
    assert 12 <= side * scale / 1000 <= size <= scale


def test_small_objects_are_upscaled_and_large_objects_use_whole_images():
    assert resolve_geometry(generate_squares(10))[0] > 2000 and resolve_geometry(generate_squares(10))[1] <= 160
    scale, size, _ = resolve_geometry(generate_squares(740))
    assert scale == size


@pytest.mark.parametrize(("time_limit", "size"), [(100, 256), (500, 320)])
def test_a_crop_for_stride_32_fills_the_budget(time_limit, size):
    """At a scale of 640 px the objects span 128 px, which a crop of 160 px would contain."""
    assert resolve_geometry(generate_squares(200), time_limit=time_limit, scale=640) == (640, size, True)


def test_the_median_object_spans_120_px():
    assert resolve_geometry(generate_squares(375), time_limit=500)[0] == 320


@pytest.mark.parametrize(
    ("side", "settings", "expected"),
    [
        (500, {"time_limit": 30}, (3, 2e-3, 0.2, 0.25)),
        (500, {"time_limit": 100}, (2, 2e-3, 0.2, 0.25)),
        (500, {"time_limit": 2000}, (1, 2e-3, 0.2, 0.25)),
        (500, {"time_limit": 100, "weights": "imagenet"}, (2, 4e-3, 0.25, 0.5)),
        (500, {"time_limit": 100, "weights": "imagenet", "finetune": "run"}, (2, 2e-3, 0.2, 0.25)),
        (10, {"time_limit": 100}, (1, 4e-3, 0.25, 0.5)),
        (500, {"time_limit": 100, "lr": 0.1, "backbone_lr": 1, "augment.mosaic": 0}, (2, 0.1, 1, 0)),
    ],
)
def test_a_trained_detector_adapts_less_except_to_small_objects(side, settings, expected):
    config = resolve_config(toyssd.load_config(**settings), generate_squares(side))
    assert (config.frozen, config.lr, config.backbone_lr, config.augment.mosaic) == expected


def test_random_weights_get_a_smaller_crop_budget():
    mixed = toyssd.Dataset(
        ["a"], {"train": generate_squares(40).train + generate_squares(385).train}
    )  # a crop holds half an image
    assert resolve_geometry(mixed, time_limit=100) == (512, 256, True)
    assert resolve_geometry(mixed, time_limit=100, weights="random") == (384, 192, True)


@pytest.mark.parametrize(
    ("side", "settings", "backbone"),
    [
        (10, {}, "mobilenetv4_stride16"),
        (500, {}, "mobilenetv4"),
        (500, {"weights": "imagenet"}, "mobilenetv4_short"),
        (10, {"neck": [64, 96, 128]}, "mobilenetv4"),
        (10, {"size": 128}, "mobilenetv4"),
        (10, {"frozen": 4}, "mobilenetv4"),
        (10, {"backbone": "mobilenetv4"}, "mobilenetv4"),
    ],
)
def test_backbone_depth_follows_the_object_size(side, settings, backbone):
    assert resolve_config(toyssd.load_config(**settings), generate_squares(side)).backbone == backbone


@pytest.mark.parametrize(("larger", "class_id", "zoom"), [(169, 0, 1.3), (169, 1, 1.2), (100, 0, 1.2), (600, 0, 1.8)])
def test_zoom_follows_the_size_spread_within_a_class(larger, class_id, zoom):
    """Equally many objects of 100 and 169 px are 1.3 times from their geometric mean."""
    others = [replace(sample, class_ids=sample.class_ids + class_id) for sample in generate_squares(larger).train]
    dataset = toyssd.Dataset(["a", "b"], {"train": generate_squares(100).train + others})
    assert resolve_config(toyssd.load_config(augment={"flip": True, "color": True}), dataset).augment.zoom == zoom
    assert (
        resolve_config(toyssd.load_config(augment={"zoom": 2, "flip": True, "color": True}), dataset).augment.zoom == 2
    )


@pytest.mark.parametrize(
    ("side", "settings", "flip"),
    [
        (10, {}, "all"),
        (500, {}, True),
        (10, {"size": 128}, True),
        (10, {"augment.flip": False}, False),
        (500, {"augment.flip": "all"}, "all"),
    ],
)
def test_only_small_crops_get_rotations(side, settings, flip):
    assert resolve_config(toyssd.load_config(**settings), generate_squares(side)).augment.flip == flip


@pytest.mark.parametrize(
    ("side", "count", "settings", "average"),
    [
        (500, 20, {"time_limit": 1000}, "long"),
        (500, 200, {"epochs": 1000}, "long"),
        (500, 20, {"time_limit": 300}, True),
        (500, 10000, {"time_limit": 1000}, True),
        (10, 20, {"time_limit": 1000}, True),
        (500, 20, {"time_limit": 1000, "weights": "random"}, True),
        (500, 20, {"time_limit": 1000, "average": False}, False),
    ],
)
def test_only_runs_that_may_overfit_get_a_long_ema(side, count, settings, average):
    assert resolve_config(toyssd.load_config(**settings), generate_squares(side, count=count)).average == average


def test_size_without_scale_selects_a_fixed_square():
    small = generate_squares(20)
    assert resolve_geometry(small, size=320) == (None, 320, False) and resolve_geometry(
        small, size=320, keep_aspect=True
    ) == (None, 320, True)
    assert resolve_geometry(small, keep_aspect=False)[::2] == (None, False) and resolve_geometry(
        small, scale=640, size=96
    ) == (640, 96, True)
    with pytest.raises(toyssd.InputError, match="with a neck"):
        resolve_geometry(small, backbone="toy", scale=640)


@pytest.mark.parametrize("side", [6, 30, 200])
def test_auto_never_advises_another_scale(side, caplog):
    prepare_network(toyssd.load_config("scratch", time_limit=5), generate_squares(side))
    assert "median object spans" in caplog.text and "would do" not in caplog.text


def test_backbone_without_pretrained_weights_is_never_frozen():
    from toyssd.training.trainer import prepare_network

    dataset = toyssd.generate(4)
    assert prepare_network(toyssd.load_config("fast", backbone="plain", size=64), dataset)[0].frozen == 0
    with pytest.raises(toyssd.InputError, match="random weights"):
        prepare_network(toyssd.load_config("fast", backbone="plain", size=64, frozen=1), dataset)
