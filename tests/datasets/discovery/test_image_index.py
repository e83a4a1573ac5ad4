"""Each annotation is linked to its own image."""

from pathlib import Path

from dataset_helpers import (
    CAT,
    ROW,
    summarize_splits,
)
from helpers import (
    format_voc_xml,
    get_annotations,
    save_image,
    write_file,
    write_voc_dataset,
)

import toyssd
from toyssd.datasets.dataset import ProblemKind


def test_escaped_file_names_resolve(tmp_path):
    save_image(tmp_path / "images/écran 1.jpg", 0), write_file(tmp_path / "labels/%C3%A9cran%201.txt", ROW)
    assert summarize_splits(tmp_path)["train"] == "écran 1:0"


def test_image_of_another_split_is_not_substituted(tmp_path):
    write_voc_dataset(tmp_path / "train", 3), write_voc_dataset(tmp_path / "val", 2, first=3)
    write_file(tmp_path / "val/0.xml", format_voc_xml(("dog", 1, 1, 9, 9)))
    dataset = toyssd.load_dataset(tmp_path)
    assert get_annotations(dataset)["0"] == [CAT] and [p.kind for p in dataset.problems] == [ProblemKind.NO_IMAGE]


def test_equal_names_resolve_within_their_split(tmp_path):
    for seed, split in enumerate(("train", "val")):
        save_image(tmp_path / f"bananas_{split}/images/0.png", seed)
        write_file(
            tmp_path / f"bananas_{split}/label.csv", f"img_name,label,xmin,ymin,xmax,ymax\n0.png,0,{seed},5,40,25"
        )
    dataset = toyssd.load_dataset(tmp_path, classes=["banana"])
    assert [(s.name, s.pixel_boxes[0, 0]) for s in dataset.samples] == [
        ("bananas_train/images/0.png", 0),
        ("bananas_val/images/0.png", 1),
    ]
    assert dataset.classes == ["banana"] and toyssd.load_dataset(tmp_path).classes == ["0"]


def test_image_of_another_directory_is_not_substituted(tmp_path):
    save_image(tmp_path / "cam1/1.jpg", 1), save_image(tmp_path / "cam2/0.jpg", 2)
    write_file(tmp_path / "labels.csv", "cam1/0.jpg,10,5,40,25,cat\ncam1/1.jpg,10,5,40,25,cat")
    assert [Path(sample.name).as_posix() for sample in toyssd.load_dataset(tmp_path).samples] == ["cam1/1.jpg"]


def test_mask_is_not_substituted(tmp_path):
    for index in range(4):
        save_image(tmp_path / f"JPEGImages/{index}.jpg", index), save_image(tmp_path / f"masks/{index}.png", 9 + index)
        write_file(tmp_path / f"Annotations/{index}.xml", format_voc_xml(("cat", 10, 5, 40, 25)))
    (tmp_path / "JPEGImages/0.jpg").unlink()
    assert sorted(get_annotations(toyssd.load_dataset(tmp_path))) == ["1", "2", "3"]


def test_name_sanitized_by_label_studio_resolves(tmp_path):
    save_image(tmp_path / "IMG (1).jpg", 0), write_file(tmp_path / "labels.csv", "0a1b2c3d-IMG_1.jpg,10,5,40,25,cat")
    assert list(get_annotations(toyssd.load_dataset(tmp_path))) == ["IMG (1)"]
