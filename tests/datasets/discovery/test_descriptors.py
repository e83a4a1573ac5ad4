"""Dataset descriptors define the class names and the splits."""

import pytest
from dataset_helpers import (
    CATS,
    ROW,
    SPLITS,
    get_stems,
    summarize_splits,
    write_yolo,
)
from helpers import save_image, write_file, write_voc_dataset

import toyssd


@pytest.mark.parametrize(
    "paths",
    [
        "train: images/train\nval: images/val",
        "path: /content/drive/cats\ntrain: images/train\nval: images/val",
        "train: C:\\Users\\me\\cats\\images\\train\\\nval: ../images/val",
        "train: images/train\nval: images/valid  # mistyped",
        "train: imgs/trian\nval: imgs/vall",
        "",
    ],
)
@pytest.mark.parametrize("named", ["", "mine", "mine/cats.yaml"])
def test_unrelated_descriptor_supplies_no_names(tmp_path, paths, named):
    write_yolo(tmp_path / "mine", "images/train/a", "images/train/b", "images/val/c")
    write_file(tmp_path / "mine/cats.yaml", f"{paths}\nnames: [cat]")
    write_file(tmp_path / "clone/data/data.yaml", "path: ../datasets/voc\ntrain: images/train\nnames: [person]")
    write_file(tmp_path / "clone/data/coco.names", "person")
    assert summarize_splits(tmp_path / named) == CATS
    assert "cats.yaml defines the class names" in str(toyssd.load_dataset(tmp_path / named))


def test_class_ids_are_names_without_a_class_file(tmp_path):
    write_yolo(tmp_path / "mine", "a")
    write_file(tmp_path / "darknet/classes.txt", "person"), write_file(tmp_path / "cfg/coco.names", "person")
    write_file(tmp_path / "VOC.yaml", "path: ../datasets/VOC\ntrain: images/train\nnames: [person]")
    assert toyssd.load_dataset(tmp_path).classes == ["0"]


def test_explicit_descriptor_overrides_standard_one(tmp_path):
    write_yolo(tmp_path, "images/x/a", "images/y/b", "images/z/c")
    write_file(tmp_path / "data.yaml", "train: images/z\nval: images/x\nnames: [old]")
    write_file(tmp_path / "configs/fold.yaml", "path: ..\ntrain: [images/x, images/y]\nval: images/z\nnames: [cat]")
    assert summarize_splits(tmp_path / "configs/fold.yaml") == CATS
    assert summarize_splits(tmp_path) == {"train": "c:old", "val": "a:old"}


def test_conflicting_descriptors_raise(tmp_path):
    write_yolo(tmp_path, "x/a", "y/b")
    (
        write_file(tmp_path / "one.yaml", "train: x\nval: y\nnames: [cat]"),
        write_file(tmp_path / "two.yaml", "train: y\nval: x\nnames: [cat]"),
    )
    with pytest.raises(toyssd.InputError, match=r"one\.yaml and .*two\.yaml"):
        toyssd.load_dataset(tmp_path)


def test_unlisted_images_are_excluded(tmp_path):
    write_yolo(tmp_path, "train/images/a", "train/images/b", "train/images/c", "old/images/d", "test/images/e")
    write_file(tmp_path / "list.txt", "./train/images/a.jpg\n./train/images/b.jpg")
    write_file(tmp_path / "data.yaml", "train: list.txt\nnames: [cat]")
    splits = summarize_splits(tmp_path)
    assert sorted([splits["train"], splits["val"]]) == ["a:cat", "b:cat"] and splits["test"] == "e:cat"


@pytest.mark.parametrize("file", ["data.yaml", "classes.txt"])
def test_sibling_datasets_keep_their_class_names(tmp_path, file):
    for name, stems in (("crab", "ab"), ("squid", "cd")):
        write_yolo(tmp_path / name, f"train/images/{stems[0]}", f"valid/images/{stems[1]}")
        write_file(
            tmp_path / name / file,
            f"train: ../train/images\nval: ../valid/images\nnames: [{name}]" if "yaml" in file else name,
        )
    assert summarize_splits(tmp_path) == {"train": "a:crab c:squid", "val": "b:crab d:squid"}


def test_darknet_obj_data_is_read(tmp_path):
    write_yolo(tmp_path, "obj/a", "obj/b", "obj/c")
    (
        write_file(tmp_path / "first.txt", "data/obj/a.jpg\ndata/obj/b.jpg"),
        write_file(tmp_path / "2007_test.txt", "data/obj/c.jpg"),
    )
    write_file(tmp_path / "pets.txt", "cat")
    write_file(
        tmp_path / "obj.data", "classes = 1\ntrain = data/first.txt\nvalid = data/2007_test.txt\nnames = data/pets.txt"
    )
    assert summarize_splits(tmp_path) == summarize_splits(tmp_path / "obj.data") == CATS


@pytest.mark.parametrize(
    ("row", "files"),
    [
        ("1 .25 .3 .3 .4", {"data.yaml": "names: {1: cat, 3: dog}"}),
        (ROW, {"labels.txt": "cat\ndog"}),
        (
            ROW,
            {
                "classes.txt": "dog\ncat",
                "notes.json": '{"categories": [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]}',
            },
        ),
        (f"{ROW} .2 .2 .3 .3", {"data.yaml": "names: [cat]\nkpt_shape: [2, 2]"}),
    ],
)
def test_class_name_sources_are_read(tmp_path, row, files):
    for name, content in files.items():
        write_file(write_yolo(tmp_path, "images/a", row=row) / name, content)
    assert summarize_splits(tmp_path)["train"] == "a:cat"


def test_descriptor_that_excludes_most_images_raises(tmp_path):
    write_yolo(tmp_path, "samples/images/a", *(f"mine/images/{number}" for number in range(8)))
    write_file(tmp_path / "clone/tiny.yaml", "train: ../samples/images\nnames: [person]")
    with pytest.raises(toyssd.InputError, match=r"tiny\.yaml lists 1 images, and excludes 8"):
        toyssd.load_dataset(tmp_path)


def test_format_setting_selects_unlisted_images(tmp_path):
    write_voc_dataset(write_yolo(tmp_path, "train/a", "train/b", "val/c") / "originals")
    write_file(tmp_path / "data.yaml", "train: train\nval: val\nnames: [cat]")
    assert summarize_splits(tmp_path) == CATS and len(toyssd.load_dataset(tmp_path, format="voc").samples) == 10


@pytest.mark.parametrize(
    "paths", ["train: ../datasets/pets/train\nval: ../datasets/pets/val", "path: pets\ntrain: train\nval: val"]
)
def test_paths_resolve_from_trainer_root(tmp_path, paths):
    write_yolo(tmp_path / "datasets/pets", "train/a", "train/b", "val/c")
    file = write_file(tmp_path / "trainer/data/custom.yaml", f"{paths}\nnames: [cat]")
    assert summarize_splits(tmp_path) == summarize_splits(file) == CATS


def test_nearer_class_file_overrides_descriptor(tmp_path):
    write_file(write_yolo(tmp_path / "mine", "train/a", "train/b", "val/c") / "classes.txt", "cat")
    write_file(tmp_path / "data.yaml", "train: /content/street/train2\nnames: [person]")
    assert summarize_splits(tmp_path) == CATS


def test_yaml_class_names_remain_strings(tmp_path):
    names = ["007", "no", "猫", "Red Cell", "1.0"]
    save_image(tmp_path / "a.jpg", 0)
    write_file(tmp_path / "a.txt", "0 .5 .5 .2 .2")
    write_file(tmp_path / "data.yaml", f"names: [{', '.join(names)}]")
    assert toyssd.load_dataset(tmp_path).classes == names


def test_omitted_test_directory_remains_test_split(tmp_path):
    for directory, members in zip(("train", "valid", "test"), SPLITS.values()):
        for member in members:
            save_image(tmp_path / directory / f"images/{member}.jpg", int(member))
            write_file(tmp_path / directory / f"labels/{member}.txt", "0 .5 .5 .2 .2")
    write_file(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\nnc: 1\nnames: [cat]")
    assert get_stems(toyssd.load_dataset(tmp_path)) == SPLITS


def test_parent_path_resolves_from_trainer_root(tmp_path):
    write_yolo(tmp_path / "dataset", "train/a", "train/b", "val/c")
    write_file(tmp_path / "trainer/data/mine.yaml", "path: ../dataset\ntrain: train\nval: val\nnames: [cat]")
    assert summarize_splits(tmp_path) == CATS


def test_descriptor_selects_the_standard_label_directory(tmp_path):
    write_yolo(tmp_path, "train/images/a", "train/images/b", "val/images/c")
    write_file(tmp_path / "train/labels_old/a.txt", "0 .5 .5 .1 .1")
    write_file(tmp_path / "data.yaml", "train: train/images\nval: val/images\nnames: [cat]")
    assert summarize_splits(tmp_path) == CATS and "labels_old" in str(toyssd.load_dataset(tmp_path))


def test_empty_descriptor_raises(tmp_path):
    write_file(write_yolo(tmp_path, "a") / "data.yaml", "")
    with pytest.raises(toyssd.InputError, match=r"data\.yaml is empty"):
        toyssd.load_dataset(tmp_path)
