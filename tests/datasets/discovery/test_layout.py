"""Splits are declared by image lists, directory names and settings."""

import json
import shutil
from pathlib import Path

import pytest
from dataset_helpers import (
    ANNOTATIONS,
    CATS,
    SPLITS,
    get_stems,
    summarize_splits,
    write_dataset,
    write_yolo,
)
from helpers import (
    format_voc_xml,
    get_annotations,
    save_image,
    write_file,
    write_voc_dataset,
)

import toyssd


def test_undeclared_images_train_beside_val_split(tmp_path):
    write_yolo(tmp_path, "pics/a", "pics/b", "holdout/c")
    assert summarize_splits(tmp_path, val="holdout", classes=["cat"]) == CATS
    assert summarize_splits(write_file(tmp_path / "val.txt", "c.jpg").parent, classes=["cat"]) == CATS


def test_class_directory_is_not_a_split(tmp_path):
    write_voc_dataset(tmp_path / "beaker"), write_voc_dataset(tmp_path / "test_tube", first=10)
    assert len(toyssd.load_dataset(tmp_path).val) == 4


@pytest.mark.parametrize("word", ["val", "valid", "Validation", "test"])
def test_split_aliases_are_recognized(tmp_path, word):
    write_voc_dataset(tmp_path / "train", 4), write_voc_dataset(tmp_path / word, 2, first=4)
    assert [s.name for s in toyssd.load_dataset(tmp_path).val] == [f"{word}/4.jpg", f"{word}/5.jpg"]


def test_voc_image_lists_declare_splits(tmp_path):
    for number in range(6):
        save_image(tmp_path / f"JPEGImages/{number}.jpg", number)
        write_file(tmp_path / f"Annotations/{number}.xml", format_voc_xml(("cat", 10, 5, 40, 25)))
    for name, members in (SPLITS | {"trainval": SPLITS["train"] + SPLITS["val"]}).items():
        write_file(tmp_path / f"ImageSets/Main/{name}.txt", "\r\n".join(members))
    write_file(tmp_path / "ImageSets/Segmentation/val.txt", "0")
    write_file(tmp_path / "test.csv", "".join(f"{n}.jpg,10,5,40,25,cat\n" for n in range(6)))
    assert get_stems(toyssd.load_dataset(tmp_path)) == SPLITS


@pytest.mark.parametrize("described", [False, True])
def test_yolo_image_lists_declare_splits(tmp_path, described):
    for number in range(6):
        save_image(tmp_path / f"obj/{number}.jpg", number)
        write_file(tmp_path / f"obj/{number}.txt", "0 .5 .5 .2 .2")
    files = dict(zip(SPLITS, ["a.txt", "b.txt", "c.txt"] if described else ["train.txt", "valid.txt", "test.txt"]))
    for name, members in SPLITS.items():
        write_file(tmp_path / files[name], "".join(f"/home/me/data/obj/{member}.jpg\n" for member in members))
    if described:
        write_file(tmp_path / "data.yaml", json.dumps(files | {"names": ["cat"]}))
    assert get_stems(toyssd.load_dataset(tmp_path)) == SPLITS


@pytest.mark.parametrize("format", ["voc", "coco", "darknet"])
def test_explicit_label_and_image_paths_are_used(tmp_path, format):
    write_dataset(tmp_path / "notes", format)
    (tmp_path / "notes/images").rename(tmp_path / "photos")
    assert get_annotations(toyssd.load_dataset(tmp_path, train={"labels": "notes", "images": "photos"})) == ANNOTATIONS


def test_zip_archive_is_extracted(tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "export", "zip", write_dataset(tmp_path / "set", "coco")))
    assert get_annotations(toyssd.load_dataset(archive)) == ANNOTATIONS
    with pytest.raises(toyssd.InputError, match="Cannot unpack"):
        toyssd.load_dataset(write_file(tmp_path / "half.zip", archive.read_bytes()[:999]))
