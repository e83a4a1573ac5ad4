"""Selection of the annotation files among the files of a directory."""

import json

import pytest
from dataset_helpers import (
    CATS,
    ROW,
    summarize_splits,
    write_yolo,
)
from helpers import (
    format_voc_xml,
    save_image,
    write_file,
    write_voc_dataset,
)

import toyssd

UNRELATED_FILES = {
    "app/tsconfig.json": "{ // a comment",
    "results/eval.json": "",
    "log.json": '{"file": "a.jpg"}\n{"file": "b.jpg"}',
    "docker-compose.yml": "x: &a {}\ny: *a",
    ".idea/a.xml": "<",
    "environment.yml": "names: 3",
    "pom.xml": "<project>",
    "captions/a.txt": "a cat on a mat",
    "notes.txt": "café".encode("cp1252"),
    "history.csv": "epoch,x,y,w,h\n1,2,3,4,5",
    "other.json": json.dumps({"images": [{"id": 1, "file_name": "far.jpg"}], "annotations": [], "categories": []}),
    "out/labels/a.txt": "0 .5 .5 .2 .2 0.61",
    "runs/detect/predict/labels/a.txt": "0 .5 .5 .2 .2",
    "found.csv": "filename,class,score,xmin,ymin,xmax,ymax\n" + "".join(f"{n}.jpg,dog,.9,1,1,9,9\n" for n in "abc"),
}

BOMB = '<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><annotation>&y;</annotation>'

INVALID_FILES = {
    "pixels for normalized": ({"a.txt": "0 .5 .5 .2 .2\n0 50 25 20 10"}, r"a\.txt, line 2.*normalized"),
    "normalized for pixels": ({"a.xml": format_voc_xml(("cat", 0.1, 0.1, 0.5, 0.5))}, r"a\.xml, object 1.*in pixels"),
    "class beyond names": ({"a.txt": "2 .5 .5 .2 .2", "classes.txt": "cat\ndog"}, r"a\.txt, line 1.*no class 2"),
    "nan": ({"a.csv": "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,nan,1,9,9"}, r"a\.csv, line 2.*NaN"),
    "nan in the first row": ({"a.csv": "a.jpg,nan,1,9,9,cat\na.jpg,1,1,9,9,cat"}, r"a\.csv, line 1.*NaN"),
    "class under another name": ({"a.csv": 'image,species,bbox\na,cat,"[1,1,9,9]"'}, "may be in species"),
    "thousands": ({"a.csv": "a.jpg;1;1;1.300;9,5;cat"}, r"a\.csv, line 1: 1\.300 could be"),
    "missing column": ({"a.csv": "filename,xmin,ymin,xmax,ymax\na.jpg,1,1,9,9"}, r"a\.csv, line 1.*class"),
    "xml": ({"a.xml": "<annotation>\n<object>"}, r"a\.xml is not valid XML.*line 2"),
    "json": ({"a.json": '{"images": [}'}, r"a\.json is not valid JSON.*line 1"),
    "yaml": ({"a.txt": "0 .5 .5 .2 .2", "data.yaml": "names: [cat"}, r"data\.yaml is not valid YAML.*line 1"),
    "encoding": ({"a.csv": "a.jpg,1,1,9,9,café".encode("cp1252")}, r"a\.csv is not UTF-8"),
    "no boxes": ({"a.xml": format_voc_xml()}, "no usable boxes"),
    "no labels": ({}, "Found no labels"),
    "entities": ({"a.xml": BOMB}, "entities"),
    "deep xml": ({"a.xml": "<a>" * 100_000}, "limit of 64"),
    "deep json": ({"a.json": "[" * 1_000_000}, "nested past the limit"),
    "deep yaml": ({"a.txt": "0 .5 .5 .2 .2", "data.yaml": "[" * 100_000}, "limit of 64"),
    "large file": ({"a.txt": " " * 9 * 2**20}, "limit of 8 MB"),
    "many boxes": ({"a.txt": "0 .5 .5 .2 .2\n" * 5001}, "limit of 5,000 boxes"),
    "short record": ({"a.rec": bytes.fromhex("0a23d7ce40000000")}, "truncated"),
}


@pytest.mark.parametrize("name", UNRELATED_FILES)
def test_unrelated_file_is_ignored(tmp_path, name):
    write_file(write_yolo(tmp_path, "train/a", "train/b", "val/c") / "classes.txt", "cat")
    write_file(tmp_path / name, UNRELATED_FILES[name])
    assert summarize_splits(tmp_path) == CATS


def test_malformed_yolo_file_raises(tmp_path):
    write_file(write_yolo(tmp_path, "a", "b") / "b.txt", "cat .25 .3 .3 .4")
    with pytest.raises(toyssd.InputError, match=r"b\.txt"):
        toyssd.load_dataset(tmp_path)


def test_truncated_validation_file_raises(tmp_path):
    directory = toyssd.save_dataset(toyssd.generate(4, size=32), tmp_path / "set")
    write_file(file := directory / "annotations/instances_val.json", file.read_text()[:-30])
    with pytest.raises(toyssd.InputError, match=r"instances_val\.json is not valid JSON"):
        toyssd.load_dataset(directory)


def test_malformed_file_raises_despite_second_format(tmp_path):
    write_file(write_voc_dataset(tmp_path) / "some.csv", "0.jpg,10,5,40,25,cat")
    write_file(tmp_path / "log.json", "{}\n{}")
    assert len(toyssd.load_dataset(tmp_path).samples) == 10
    write_file(tmp_path / "3.xml", "<annotation>")
    with pytest.raises(toyssd.InputError, match=r"3\.xml"):
        toyssd.load_dataset(tmp_path)


def test_format_with_splits_is_selected(tmp_path):
    write_voc_dataset(tmp_path, 4)
    for split, numbers in (("train_", (0, 1, 2)), ("test_", (3,)), ("all_", range(4))):
        write_file(tmp_path / f"{split}labels.csv", "".join(f"{n}.jpg,10,5,40,25,cat\n" for n in numbers))
    dataset = toyssd.load_dataset(tmp_path)
    assert [s.name for s in dataset.val] == ["3.jpg"] and len(dataset.train) == 3 and "Read CSV" in str(dataset)
    assert "Read Pascal VOC" in str(toyssd.load_dataset(tmp_path, format="voc"))


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("label_2/a.txt", "Car 0.00 0 1.5 20 30 80 70 1.5 1.6 3.9 1.0 1.7 20.0 1.5", "KITTI"),
        ("Label/a.txt", "Hot dog 20.0 30.0 80.0 40.0", "OID"),
        ("a.txt", "1 1 9 1 9 9 1 9 plane 0", "DOTA"),
        ("_annotations.txt", "a.jpg 20,30,80,40,0", "Keras"),
        ("result.csv", '"annotation_id","annotator","image"\n1,1,a.jpg', "Label Studio's CSV"),
        ("via.json", '{"a.jpg1": {"regions": [{"shape_attributes": {}}]}}', "VGG"),
        ("train.tfrecord", "", "TFRecord"),
    ],
)
def test_unsupported_format_is_named(tmp_path, name, content, title):
    save_image(tmp_path / "a.jpg", 0), write_file(tmp_path / name, content), write_file(tmp_path / "package.json", "{}")
    with pytest.raises(
        toyssd.InputError, match=rf"(?s){name}: it is [^\n]*{title}.*package\.json: it is not in an annotation"
    ):
        toyssd.load_dataset(tmp_path)


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_input_raises_with_location(tmp_path, case):
    save_image(tmp_path / "a.jpg", 0)
    for name, content in INVALID_FILES[case][0].items():
        write_file(tmp_path / name, content)
    with pytest.raises(toyssd.InputError, match=INVALID_FILES[case][1]):
        toyssd.load_dataset(tmp_path)


def test_training_file_with_scores_raises(tmp_path):
    write_yolo(tmp_path, "train/a", "train/b", row=f"{ROW} 0.9"), write_yolo(tmp_path, "val/c", "val/d")
    with pytest.raises(toyssd.InputError, match=r"(?s)a\.txt has a score.*data\.train\.labels"):
        toyssd.load_dataset(tmp_path)
    assert len(toyssd.load_dataset(tmp_path, train="train", val="val").train) == 2
