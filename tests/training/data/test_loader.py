from dataclasses import replace

import numpy as np
import pytest
from helpers import ColorPatchEngine, draw_patches

import toyssd
from toyssd.config.input_geometry import InputGeometry
from toyssd.config.schema import AugmentConfig
from toyssd.modeling.ignored_regions import IGNORED_CLASS
from toyssd.training.data.image_cache import ImageCache
from toyssd.training.data.loader import BatchLoader


@pytest.mark.parametrize(
    ("flip", "epoch", "progress", "fraction"),
    [("all", 0, 0, 0), ("all", 10, 0.5, 0.25), ("all", 50, 0.5, 0.5), ("all", 50, 0.9, 0), (True, 50, 0.5, 0)],
)
def test_rotation_probability_warms_up_and_ends_early(flip, epoch, progress, fraction):
    samples = toyssd.load_dataset([(np.zeros((32, 32, 3), np.uint8), [[8, 0, 24, 4, "a"]])]).train
    config = AugmentConfig(crop="none", flip=flip, color=False, degrade=0, mosaic=0)
    loader = BatchLoader(samples, ImageCache(InputGeometry(32), 1), 300, config, (0, 0, 0), (1, 1, 1), 0, 1)
    labels = np.concatenate(loader.load_batch(epoch, progress, range(300))[1])
    assert np.mean(labels[:, 2] > 0) == pytest.approx(fraction, rel=0.25)  # the box has left the top edge


def test_epoch_contains_every_image_for_any_thread_count():
    samples, plain = (
        toyssd.generate(10, size=32).train,
        AugmentConfig(crop="none", flip=False, color=False, degrade=0, mosaic=0),
    )

    def load_epoch(config, threads):
        loader = BatchLoader(samples, ImageCache(InputGeometry(32), 1), 4, config, (0, 0, 0), (1, 1, 1), 0, threads)
        return np.concatenate([loader.load_batch(step, 0, range(4))[0] for step in range(3)])

    assert {image.transpose(1, 2, 0).astype(np.uint8).tobytes() for image in load_epoch(plain, 1)} == {
        s.read().tobytes() for s in samples
    }
    augmented = AugmentConfig(zoom=1.5, mosaic=0.5)
    assert (load_epoch(augmented, 1) == load_epoch(augmented, 3)).all()


def test_most_crops_contain_an_object_at_the_scale():
    dataset = toyssd.load_dataset([(draw_patches((1000, 500), [700, 100, 710, 120, 0]), [[700, 100, 710, 120, "a"]])])
    cache, plain = (
        ImageCache(InputGeometry(64, True, 2000), 99),
        AugmentConfig(zoom=1, color=False, degrade=0, mosaic=0),
    )
    images, labels = BatchLoader(dataset.train, cache, 200, plain, (0, 0, 0), (1, 1, 1), 0, 1).load_batch(
        0, 0, range(200)
    )
    assert 120 < sum(map(len, labels)) < 160
    for image, rows in zip(images, labels):
        if len(rows):
            actual = ColorPatchEngine().detect_patches(image.transpose(1, 2, 0))[0]
            np.testing.assert_allclose(rows[:, 1:] * 64, actual * 64, atol=1)
    assert np.median([rows[0, 4] - rows[0, 2] for rows in labels if len(rows)]) * 64 == pytest.approx(40, abs=1)


def test_crowd_region_reaches_the_batch_as_an_ignored_row():
    (sample,) = toyssd.load_dataset(
        [(np.zeros((32, 32, 3), np.uint8), [[0, 0, 8, 8, "a"], [8, 16, 32, 32, "a"]])]
    ).train
    sample = replace(sample, crowd=np.array([False, True]))
    config = AugmentConfig(crop="none", flip=False, color=False, degrade=0, mosaic=0)
    loader = BatchLoader([sample], ImageCache(InputGeometry(32), 1), 1, config, (0, 0, 0), (1, 1, 1), 0, 1)
    assert loader.load_batch(0, 0, [0])[1][0].tolist() == [[0, 0, 0, 0.25, 0.25], [IGNORED_CLASS, 0.25, 0.5, 1, 1]]
