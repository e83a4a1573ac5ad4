"""Training images are in no other split."""

from dataset_helpers import (
    QUICK_SETTINGS,
    recompress_image,
)
from helpers import write_voc_dataset

import toyssd
from toyssd.datasets.dataset import ProblemKind


def test_validation_copy_of_training_is_replaced(tmp_path):
    write_voc_dataset(tmp_path / "train"), write_voc_dataset(tmp_path / "val")
    dataset = toyssd.load_dataset(tmp_path)
    assert (len(dataset.train), len(dataset.val)) == (8, 2) and "is a copy" in str(dataset)


def test_recompressed_validation_image_does_not_train(tmp_path):
    write_voc_dataset(tmp_path / "train", 6), write_voc_dataset(tmp_path / "val", 2, first=5)
    recompress_image(tmp_path / "val/5.jpg", "other")
    assert [(p.kind, p.source_location) for p in toyssd.load_dataset(tmp_path).problems] == [
        (ProblemKind.LEAKED, "train/5.jpg")
    ]


def test_test_split_used_for_validation_is_reported(tmp_path):
    write_voc_dataset(tmp_path / "train", 4), write_voc_dataset(tmp_path / "test", 2, first=4)
    assert "not a test score" in str(toyssd.fit("scratch", tmp_path, **QUICK_SETTINGS).evaluate())


def test_single_image_dataset_has_no_validation_split(tmp_path):
    dataset = toyssd.load_dataset(write_voc_dataset(tmp_path, 1))
    assert (len(dataset.train), len(dataset.val)) == (1, 0)
