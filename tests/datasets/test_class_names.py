"""Spellings of class names, and the files that list them."""

import json

import pytest
from dataset_helpers import ANNOTATIONS, write_dataset, write_yolo
from helpers import format_voc_xml, get_annotations, write_file, write_voc_dataset

import toyssd
from toyssd.datasets.warnings import find_warnings

COMPOSED, DECOMPOSED = "caf\xe9", "cafe\u0301"


def write_classes(directory, *names):
    write_voc_dataset(directory, len(names))
    for index, name in enumerate(names):
        write_file(directory / f"{index}.xml", format_voc_xml((name, 10, 5, 40, 25)))
    return directory


def test_composed_and_decomposed_accents_are_one_class(tmp_path):
    assert toyssd.load_dataset(write_classes(tmp_path, COMPOSED, DECOMPOSED)).classes == [COMPOSED]
    assert toyssd.load_dataset(tmp_path, rename={DECOMPOSED: "bar"}).classes == ["bar"]


@pytest.mark.parametrize("name", ["cat.", "\uff43\uff41\uff54"])
def test_similar_spelling_is_a_warning(tmp_path, name):
    assert "use data.rename" in find_warnings(toyssd.load_dataset(write_classes(tmp_path, "cat", name)))[0]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [("classes.txt", "", "is empty"), ("notes.json", '{"categories": [{"id": 0, "name": null}]}', "has no class")],
)
def test_file_without_names_raises(tmp_path, file, content, message):
    write_file(write_yolo(tmp_path, "images/a", "images/b") / file, content)
    with pytest.raises(toyssd.InputError, match=message):
        toyssd.load_dataset(tmp_path)


def test_quoted_path_in_darknet_data_is_read(tmp_path):
    write_file(write_yolo(tmp_path, "images/a") / "obj.data", 'names = "my.list"')
    write_file(tmp_path / "my.list", "ant")
    assert toyssd.load_dataset(tmp_path).classes == ["ant"]


def test_coco_ids_may_have_a_decimal_point(tmp_path):
    content = json.loads((path := write_dataset(tmp_path, "coco") / "labels.json").read_text())
    content["annotations"] = json.loads(json.dumps(content["annotations"]), parse_int=float)
    write_file(path, json.dumps(content))
    assert get_annotations(toyssd.load_dataset(tmp_path)) == ANNOTATIONS
