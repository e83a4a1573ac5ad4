"""Recognition of unchecked pre-labels."""

import shutil
from pathlib import Path

import pytest
from helpers import format_voc_xml, write_file, write_voc_dataset

import toyssd
from toyssd.datasets.config import DataConfig
from toyssd.datasets.loading import read_dataset
from toyssd.datasets.prelabels import Prelabel, format_record


@pytest.fixture
def record():
    """The record of four pre-labels, which have been exported to downloads/task/export without it."""
    dataset = toyssd.generate(4, size=64)
    for sample in dataset.train:
        sample.prelabel = True
    toyssd.save_dataset(dataset, "drafts")
    shutil.copytree("drafts", "downloads/task/export", ignore=shutil.ignore_patterns(".*"))
    return Path("drafts/.prelabels.json")


def test_relocated_prelabels_are_recognized_from_the_run(record):
    assert toyssd.load_dataset("downloads/task/export").prelabels == 0
    assert read_dataset("downloads/task/export", DataConfig(), prelabel_records=[record]).prelabels == 4
    write_file(Path("runs/first/prelabels/1.json"), record.read_bytes())
    assert toyssd.load_dataset("downloads/task/export").prelabels == 4


def test_corrupt_record_raises(record):
    record.write_bytes(record.read_bytes()[:100])
    with pytest.raises(toyssd.InputError, match="pre-labels"):
        toyssd.load_dataset("drafts")
    assert len(toyssd.load_dataset("drafts", prelabels_checked=True).samples) == 6


def test_prelabel_that_rounding_leaves_without_area_stays_unchecked():
    boxes = [[0.1, 0.1, 0.4, 0.5], [0.599, 0.2, 0.602, 0.4]]
    prelabels = [Prelabel(name=f"{index}.jpg", digest="", labels=["cat"] * 2, boxes=boxes) for index in range(2)]
    write_file(write_voc_dataset(Path("data")) / ".prelabels.json", format_record(prelabels))
    write_file(Path("data/0.xml"), format_voc_xml(("cat", 10, 5, 40, 25), ("cat", 60, 10, 60, 20)))
    write_file(Path("data/1.xml"), format_voc_xml(("cat", 10, 5, 40, 25), ("cat", 60, 10, 80, 20)))
    assert [sample.name for sample in toyssd.load_dataset("data").samples if sample.prelabel] == ["0.jpg"]
