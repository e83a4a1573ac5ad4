import json
from dataclasses import replace
from pathlib import Path

import pytest
from evaluation.builders import CLASSES, FIRST, SECOND, generate_noisy_results, make_detections, make_sample
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import toyssd


def test_pycocotools_reproduces_the_map_from_the_written_json():
    samples, detections = generate_noisy_results(0)
    samples = [replace(sample, difficult=sample.crowd) for sample in samples]
    result = toyssd.Evaluation(CLASSES, samples, detections, 0.5)
    Path("truth.json").write_text(json.dumps(result.to_coco()))
    Path("results.json").write_text(json.dumps(result.to_coco_results()))
    reference = COCOeval(coco := COCO("truth.json"), coco.loadRes("results.json"), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    assert reference.stats[:2] == pytest.approx([result.map50_95, result.map50]) and result.map50 > 0.3


def convert_with_ids(file_names, category_name="a"):
    samples = [replace(make_sample([FIRST]), name=f"val/{camera}/1.jpg") for camera in ("left", "cafe\u0301")]
    detections = [make_detections([SECOND, FIRST], [0.9, 0.1], [0, 1]), make_detections([FIRST], [0.2])]
    images = [{"id": 70 + index, "file_name": name} for index, name in enumerate(file_names)]
    Path("ids.json").write_text(json.dumps({"images": images, "categories": [{"id": 18, "name": category_name}]}))
    return toyssd.Evaluation(CLASSES, samples, detections, 0.5).to_coco_results("ids.json")


def test_ids_come_from_the_annotation_file():
    assert convert_with_ids(["café/1.jpg", "C:\\data\\left\\1.jpg"]) == [
        {"image_id": 71, "category_id": 18, "bbox": [50, 50, 40, 40], "score": 0.9},
        {"image_id": 70, "category_id": 18, "bbox": [0, 0, 20, 20], "score": 0.2},
    ]


@pytest.mark.parametrize(
    ("file_names", "category_name", "message"),
    [
        (["2.jpg"], "a", "got 0"),
        (["x/1.jpg", "y/1.jpg"], "a", "got 2"),
        (["1.jpg"], "a", "matches both"),
        (["left/1.jpg", "café/1.jpg"], "other", "no categories named"),
    ],
)
def test_ids_are_never_guessed(file_names, category_name, message):
    with pytest.raises(toyssd.InputError, match=message):
        convert_with_ids(file_names, category_name)
