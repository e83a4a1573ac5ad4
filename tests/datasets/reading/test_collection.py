"""Images without annotations."""

from dataset_helpers import (
    write_yolo,
)
from helpers import get_annotations, save_image, write_file

import toyssd
from toyssd.datasets.dataset import ProblemKind


def test_image_annotated_in_another_split_is_skipped(tmp_path):
    write_yolo(tmp_path, "train/images/a", "train/images/b", "val/images/c")
    (tmp_path / "train/labels/b.txt").rename(tmp_path / "val/labels/b.txt")
    dataset = toyssd.load_dataset(tmp_path)
    assert sorted(get_annotations(dataset)) == ["a", "c"] and ProblemKind.MISPLACED in [
        p.kind for p in dataset.problems
    ]


def test_yolo_image_without_file_is_background(tmp_path):
    (
        save_image(tmp_path / "a.jpg", 0),
        save_image(tmp_path / "b.jpg", 1),
        write_file(tmp_path / "a.txt", "0 .5 .5 .2 .2"),
    )
    assert get_annotations(toyssd.load_dataset(tmp_path))["b"] == []


def test_unlabelled_majority_of_small_yolo_dataset_is_skipped(tmp_path):
    write_yolo(tmp_path, "a", "b", "c")
    for index in range(5):
        save_image(tmp_path / f"{index}.jpg", index)
    assert sorted(get_annotations(toyssd.load_dataset(tmp_path))) == ["a", "b", "c"]
