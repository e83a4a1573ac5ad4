"""Every format of the same annotations gives the same dataset."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from dataset_helpers import (
    ANNOTATIONS,
    NAMES,
    WRITERS,
    create_task,
    write_dataset,
)
from helpers import (
    generate_noise_image,
    get_annotations,
    save_image,
    write_file,
)
from hypothesis import given
from hypothesis import strategies as st

import toyssd

box_strategy = st.builds(
    lambda n, x, y, w, h: (n, x, y, x + w, y + h),
    st.sampled_from(NAMES),
    *[st.integers(low, high) for low, high in ((0, 50), (0, 25), (2, 50), (2, 25))],
)


def format_coco(**annotation):
    content = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "cat"}]}
    return "labels.json", json.dumps(content | {"annotations": [{"image_id": 1, "category_id": 1, **annotation}]})


def format_cvat(shape):
    return "annotations.xml", f'<annotations><image name="a.jpg">{shape}</image></annotations>'


def format_label_studio(**value):
    return "export.json", json.dumps([create_task("a", value | {"labels": ["cat"]})])


SHAPES = {  # each is the box (40, 10, 60, 40)
    "coco corners": format_coco(bbox=[40, 10, 60, 40], bbox_mode=0),
    "coco polygons": format_coco(segmentation=[[40, 10, 50, 10, 45, 20], [55, 30, 60, 40, 50, 40]]),
    "coco rotated": format_coco(bbox=[35, 15, 30, 20], attributes={"rotation": 90}),
    "detectron rotated": format_coco(bbox=[50, 25, 30, 20, -90], bbox_mode=4),
    "cvat rotated": format_cvat('<box label="cat" xtl="35" ytl="15" xbr="65" ybr="35" rotation="270"/>'),
    "cvat polygon": format_cvat('<polygon label="cat" points="40,10;60,20;50,40"/>'),
    "cvat ellipse": format_cvat('<ellipse label="cat" cx="50" cy="25" rx="15" ry="10" rotation="90"/>'),
    "studio rotated about its corner": format_label_studio(x=60, y=20, width=30, height=40, rotation=90),
    "studio polygon": format_label_studio(points=[[40, 20], [60, 30], [50, 80]]),
    "studio minimal": (
        "a.json",
        json.dumps(
            [
                {
                    "id": 1,
                    "annotation_id": 1,
                    "image": "/data/local-files/?d=x/a.jpg",
                    "label": [{"x": 40, "y": 20, "width": 20, "height": 60, "rectanglelabels": ["cat"]}],
                }
            ]
        ),
    ),
    "keypoints with visibility": ("a.txt", "0 .5 .5 .2 .6 .45 .3 2 .55 .7 1"),
    "voc rotated": (
        "a.xml",
        "<annotation><object><name>cat</name><robndbox><cx>50</cx><cy>25</cy><w>30</w><h>20</h>"
        "<angle>1.5707963</angle></robndbox></object></annotation>",
    ),
}


@pytest.mark.parametrize("format", WRITERS)
def test_format_loads_without_modifying_files(tmp_path, format):
    directory = write_dataset(tmp_path / "mes données", format)
    for garbage in (".DS_Store", "images/._a.JPG", "images/Thumbs.db", "__MACOSX/a.xml", "Annotations/._a.xml"):
        write_file(directory / garbage, b"\0\5\x16")
    before = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    directory.chmod(0o555)
    dataset = toyssd.load_dataset(directory)
    assert (get_annotations(dataset), dataset.classes, dataset.problems) == (ANNOTATIONS, NAMES, [])
    assert before == {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@given(
    st.sampled_from(list(WRITERS)),
    st.lists(box_strategy, min_size=1, max_size=5, unique=True),
    st.lists(box_strategy, max_size=3, unique=True),
)
def test_random_boxes_load_from_any_format(format, first, second):
    with tempfile.TemporaryDirectory() as directory:
        assert (
            get_annotations(
                toyssd.load_dataset(write_dataset(Path(directory), format, expected := {"a": first, "b": second}))
            )
            == expected
        )


@given(st.sampled_from(list(WRITERS)), st.floats(0, 1), st.binary(max_size=4))
def test_corrupt_file_loads_or_raises_input_error(format, position, garbage):
    with tempfile.TemporaryDirectory() as directory:
        file = max(
            (path for path in write_dataset(Path(directory), format).rglob("*.*") if path.suffix != ".JPG"),
            key=lambda p: p.stat().st_size,
        )
        content = file.read_bytes()
        file.write_bytes(content[: (offset := int(position * len(content)))] + garbage + content[offset + 2 :])
        try:
            assert all(((s.boxes >= 0) & (s.boxes <= 1)).all() for s in toyssd.load_dataset(directory).samples)
        except toyssd.InputError as error:
            assert directory in str(error)


@pytest.mark.parametrize("case", SHAPES)
def test_shape_becomes_its_bounding_box(tmp_path, case):
    save_image(tmp_path / "a.jpg", 0), write_file(tmp_path / "classes.txt", "cat")
    write_file(tmp_path / SHAPES[case][0], SHAPES[case][1])
    assert get_annotations(toyssd.load_dataset(tmp_path)) == {"a": [("cat", 40, 10, 60, 40)]}


def test_cancelled_label_studio_task_is_skipped(tmp_path):
    tasks = json.loads((write_dataset(tmp_path, "label studio") / "project-3.json").read_text())
    tasks[1]["annotations"][0]["was_cancelled"] = True
    write_file(tmp_path / "project-3.json", json.dumps(tasks))
    assert sorted(get_annotations(toyssd.load_dataset(tmp_path))) == ["a", "c"]


def test_sequences_and_gluoncv_datasets_load(tmp_path):
    from toyssd._runtime import gluoncv

    items = [
        (np.array(generate_noise_image(seed)), [[*box, name] for name, *box in boxes])
        for seed, boxes in enumerate(ANNOTATIONS.values())
    ]
    dataset = toyssd.load_dataset({"train": items[:1], "valid": items[1:]})
    assert list(get_annotations(dataset).values()) == list(ANNOTATIONS.values()) and len(dataset.val) == 2
    directory = toyssd.save_dataset(dataset, tmp_path / "packed", "recordio")
    reloaded = toyssd.load_dataset(gluoncv.data.RecordFileDetection(str(directory / "train.rec")), classes=NAMES)
    assert list(get_annotations(reloaded).values()) == [ANNOTATIONS["a"]]


def test_difficult_boxes_train_and_crowds_do_not(tmp_path):
    voc, coco = write_dataset(tmp_path / "voc", "voc"), write_dataset(tmp_path / "coco", "coco")
    write_file(
        file := voc / "Annotations/b.xml", file.read_text().replace("</object>", "<difficult>1</difficult></object>")
    )
    content = json.loads((coco / "labels.json").read_text())
    content["annotations"][2]["iscrowd"] = 1
    write_file(coco / "labels.json", json.dumps(content))
    difficult, crowd = (toyssd.load_dataset(directory, val_fraction=0).train[1] for directory in (voc, coco))
    assert difficult.ignored.all() and crowd.ignored.all() and (len(difficult.labels), len(crowd.labels)) == (1, 0)


def load_sample(directory, name, content):
    save_image(directory / "a.jpg", 0), write_file(directory / "classes.txt", "cat")
    write_file(directory / name, content if isinstance(content, str) else json.dumps(content))
    return toyssd.load_dataset(directory).train[0]


def format_labelme(*shapes):
    shapes = [{"label": name, "group_id": group_id, "points": points} for name, group_id, points in shapes]
    return "a.json", {"imagePath": "a.jpg", "shapes": shapes}


def create_minimal_task(annotation_id, x, **fields):
    region = {"x": x, "y": 20, "width": 20, "height": 60}
    return {"id": 1, "annotation_id": annotation_id, "image": "a.jpg", "label": [region | {"labels": ["cat"]}]} | fields


VERTICES = [{"x": 40, "y": 20}, {"x": 60, "y": 30}, {"x": 50, "y": 80}]
SINGLE_OBJECT_FILES = {  # each is the box (40, 10, 60, 40)
    "cvat mask": format_coco(bbox=[40, 10, 20, 30], iscrowd=1, segmentation={}, attributes={"occluded": False}),
    "cvat group": format_cvat(
        '<polygon label="cat" group_id="1" points="40,10;45,10;45,20"/>'
        '<polygon label="cat" group_id="1" points="55,30;60,30;60,40"/>'
    ),
    "labelme group": format_labelme(
        ("cat", 0, [[40, 10], [45, 10], [45, 20]]), ("cat", 0, [[55, 30], [60, 40], [60, 30]])
    ),
    "label studio vector": format_label_studio(vertices=VERTICES, closed=True),
    "newest annotation": ("a.json", [create_minimal_task(9, 40), create_minimal_task(2, 10)]),
    "separate labels": ("a.json", [create_minimal_task(1, 40, bbox=[{"x": 40, "y": 20, "width": 20, "height": 60}])]),
    "yolo track id": ("a.txt", "0 .5 .5 .2 .6 7"),
    "csv list": ("a.csv", "fname,bbox\na.jpg,\"[{'xmin': 40, 'ymin': 10, 'xmax': 60, 'ymax': 40}]\""),
}


@pytest.mark.parametrize("case", SINGLE_OBJECT_FILES)
def test_export_variant_is_one_training_object(tmp_path, case):
    sample = load_sample(tmp_path, *SINGLE_OBJECT_FILES[case])
    np.testing.assert_allclose(sample.labels, [[0, 0.4, 0.2, 0.6, 0.8]])


def test_ignore_flags_become_ignored_regions(tmp_path):
    assert load_sample(tmp_path / "coco", *format_coco(bbox=[40, 10, 20, 30], ignore=1)).crowd.tolist() == [True]
    shapes = [(name, None, [[1, 1], [9, 9 + index]]) for index, name in enumerate(["cat", "dog", "__ignore__"])]
    sample = load_sample(tmp_path / "labelme", *format_labelme(*shapes))
    assert sample.class_ids.tolist() == [0, 1, 0, 1] and sample.crowd.tolist() == [False, False, True, True]


def test_label_studio_task_without_annotation_is_skipped(tmp_path):
    save_image(tmp_path / "b.jpg", 1)
    load_sample(tmp_path, "a.json", [create_minimal_task(1, 40), {"id": 2, "annotation_id": None, "image": "b.jpg"}])
    assert list(get_annotations(toyssd.load_dataset(tmp_path))) == ["a"]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (format_label_studio(imageDataURL="data:image/png;base64,"), "bitmask"),
        (("a.txt", "0 .5 .5 .2 .6 0.81 3"), "with scores"),
        (("a.txt", "20,30,60,40,1,4,0,0"), "columns"),
        (("metadata.jsonl", "{}"), r"metadata\.jsonl"),
    ],
)
def test_unusable_annotation_raises_with_its_cause(tmp_path, file, message):
    save_image(tmp_path / "a.jpg", 0), write_file(tmp_path / file[0], file[1])
    with pytest.raises(toyssd.InputError, match=message):
        toyssd.load_dataset(tmp_path)
