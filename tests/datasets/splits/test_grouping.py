"""Related images stay in one split, and every class is validated."""

from pathlib import Path

import numpy as np
import pytest
from helpers import (
    format_voc_xml,
    generate_noise_image,
    write_file,
    write_voc_dataset,
)
from PIL import Image

import toyssd
from toyssd.datasets.similarity import cluster_near_duplicates, normalize_thumbnails
from toyssd.datasets.warnings import find_warnings


def write_sample(path, image, name="cat"):
    write_file(path.with_suffix(".xml"), format_voc_xml((name, 10, 5, 40, 25)))
    image.save(path)


def get_groups(samples):
    """Return the part of each file name before the first underscore."""
    return {Path(sample.name).name.partition("_")[0] for sample in samples}


def assert_groups_are_disjoint(dataset):
    assert dataset.val and dataset.train and not get_groups(dataset.train) & get_groups(dataset.val)


def test_flipped_and_rotated_copies_share_a_split(tmp_path):
    for index in range(10):
        for method in Image.Transpose:
            write_sample(
                tmp_path / f"{index}_{method.name}.jpg", generate_noise_image(index, (64, 64)).transpose(method)
            )
    assert_groups_are_disjoint(toyssd.load_dataset(tmp_path))


@pytest.mark.parametrize("is_declared", [False, True])
def test_roboflow_copies_share_a_split(tmp_path, is_declared):
    for index in range(30):
        split = "valid" if is_declared and index < 2 else "train"
        write_sample(tmp_path / split / f"{index % 10}_jpg.rf.{index:032x}.jpg", generate_noise_image(index))
    assert_groups_are_disjoint(dataset := toyssd.load_dataset(tmp_path))
    assert len(dataset.train) == 24


def test_frames_of_a_panning_video_share_a_split(tmp_path):
    for clip in range(5):
        for frame in range(9):
            image = generate_noise_image(clip, (200, 50)).crop((8 * frame, 0, 8 * frame + 100, 50))
            write_sample(tmp_path / f"{'abcde'[clip]}_{frame:04d}.jpg", image)
    assert_groups_are_disjoint(dataset := toyssd.load_dataset(tmp_path))
    assert len(dataset.val) == 9


def test_class_of_a_merged_dataset_is_validated(tmp_path):
    write_voc_dataset(tmp_path / "old/train", 6), write_voc_dataset(tmp_path / "old/val", 3, first=6)
    for index in range(10):
        write_sample(tmp_path / f"new/{index}.jpg", generate_noise_image(50 + index), "dog")
    dataset = toyssd.load_dataset([tmp_path / "old", tmp_path / "new"])
    assert [dataset.classes[sample.class_ids[0]] for sample in dataset.val] == ["cat"] * 3 + ["dog"] * 2


def test_every_class_of_a_sampled_split_is_validated(tmp_path):
    for index in range(40):
        write_sample(tmp_path / f"{index}.jpg", generate_noise_image(index), f"class{index % 10}")
    dataset = toyssd.load_dataset(tmp_path)
    for split in (dataset.train, dataset.val):
        assert {sample.class_ids[0] for sample in split} == set(range(10))


def test_near_duplicates_across_declared_splits_are_counted(tmp_path):
    for index in range(12):
        image = generate_noise_image(index % 8).point(lambda value, index=index: value * (0.7 if index > 8 else 1))
        write_sample(
            tmp_path / ("train" if index < 8 else "val") / f"{index}.jpg",
            image if index != 8 else generate_noise_image(99),
        )
    assert "3 of 4 validation images are near-duplicates" in str(find_warnings(toyssd.load_dataset(tmp_path)))


def test_clustering_agrees_with_all_pairs_comparison():
    from scipy.sparse.csgraph import connected_components

    rng = np.random.default_rng(0)
    scenes = rng.normal(size=(600, 256))[np.minimum(rng.integers(800, size=2000), 599)]
    vectors = normalize_thumbnails(scenes + rng.normal(0, 0.12, scenes.shape))
    expected = connected_components(vectors @ vectors.T > 0.97)[1]
    actual = cluster_near_duplicates(vectors, np.arange(2000))
    assert len(set(zip(expected, actual))) == len(set(expected)) == len(set(actual))
