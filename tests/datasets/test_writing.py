"""Conversion between formats."""

from pathlib import Path

import numpy as np
import pytest
from dataset_helpers import (
    ANNOTATIONS,
    NAMES,
    write_dataset,
)
from helpers import generate_noise_image, get_annotations, write_voc_dataset

import toyssd
from toyssd.cli import convert


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "recordio"])
def test_conversion_preserves_boxes_and_splits(tmp_path, format):
    expected = ANNOTATIONS | {"a": [("cat", 0, 5, 41, 25), ("hot dog", 50, 10, 90, 50)]}  # VOC stores integers
    dataset = toyssd.load_dataset(write_dataset(tmp_path / "in", "voc", expected), classes=NAMES[::-1])
    reloaded = toyssd.load_dataset(toyssd.save_dataset(dataset, tmp_path / "out", format))
    assert get_annotations(reloaded) == expected and len(reloaded.val) == 1
    assert [sample.digest for sample in reloaded.samples] == [sample.digest for sample in dataset.samples]
    assert format == "voc" or reloaded.classes == NAMES[::-1]
    with pytest.raises(toyssd.InputError, match="not empty"):
        toyssd.save_dataset(dataset, tmp_path / "in", format)


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "recordio"])
def test_line_break_in_class_name_keeps_class_ids(tmp_path, format):
    dataset = toyssd.load_dataset([(np.array(generate_noise_image(0)), [[1, 1, 9, 9, "a\nb"], [5, 5, 20, 20, "c"]])])
    reloaded = toyssd.load_dataset(toyssd.save_dataset(dataset, tmp_path / "out", format))
    assert reloaded.classes == dataset.classes == ["a b", "c"] and reloaded.train[0].class_ids.tolist() == [0, 1]


@pytest.mark.parametrize("splits", [["train"], ["test", "train"], ["val"]])
def test_convert_keeps_declared_splits(tmp_path, splits):
    for index, split in enumerate(splits):
        write_voc_dataset(tmp_path / split, 5, first=5 * index)
    convert.main([str(tmp_path), "--format", "coco", "--output", "out"])
    assert {path.name: len(list(path.iterdir())) for path in Path("out/images").iterdir()} == dict.fromkeys(splits, 5)


def test_yolo_writer_reports_lost_difficult_flags(caplog):
    dataset = toyssd.load_dataset([(np.array(generate_noise_image(0)), [[1, 1, 9, 9, "cat", 1]])])
    toyssd.save_dataset(dataset, "out", "yolo")
    assert "1 difficult boxes" in caplog.text
