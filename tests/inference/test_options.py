"""Overriding a model's settings at prediction and export."""

from functools import partial

import numpy as np
import pytest
from prediction_helpers import DETECTOR, JPEG, build_collage, build_pyramid_detector, replace_info

import toyssd

OVERRIDES = [{"classes": ["square"]}, {"nms_iou": 0.9}, {"max_detections": 3}, {"scale": 384}]


@pytest.fixture(scope="module")
def source(detector):
    return build_pyramid_detector(detector)


@pytest.fixture(scope="module")
def predict_collage(shapes):
    image = build_collage(shapes)
    return lambda detector, **overrides: detector.predict(image, 0.1, bgr=False, **overrides)


def test_overrides_apply_to_one_call(source, predict_collage):
    default = predict_collage(source)
    assert predict_collage(source, classes="square").to_list() == default.only("square").to_list() != []
    top = predict_collage(source, max_detections=3)
    assert top.to_list() == default[:3].to_list() and top.limit_reached and not default.limit_reached
    assert predict_collage(source, classes=["star"], max_detections=2).to_list() == default.only("star")[:2].to_list()
    assert len(default) < len(predict_collage(source, nms_iou=0.9))
    assert predict_collage(source, scale=384).to_list() == predict_collage(replace_info(source, size=384)).to_list()
    assert predict_collage(source).to_list() == default.to_list()


def test_max_detections_can_exceed_the_limit_of_the_model(source, predict_collage):
    limited = replace_info(source, max_detections=5)
    detections = predict_collage(limited, max_detections=1000)
    assert len(predict_collage(limited)) == 5 < len(detections) and not detections.limit_reached


@pytest.mark.parametrize("overrides", OVERRIDES, ids=str)
def test_export_builds_overrides_in(source, predict_collage, overrides):
    actual = predict_collage(toyssd.load(source.export("model.onnx", **overrides)))
    expected = predict_collage(source, **overrides)
    assert actual.labels == expected.labels != predict_collage(source).labels
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.1)


def test_static_export_zeroes_other_classes_and_stores_the_threshold(detector, shapes):
    exported = toyssd.load(detector.export("model.onnx", static=True, classes=["star"], threshold=0.05))
    labels = {label for result in exported.predict(shapes / "images/val") for label in result.labels}
    assert labels == {"star"} and exported.threshold == 0.05


def test_onnx_graph_is_filtered_but_keeps_its_nms(exported, shapes):
    predict = partial(toyssd.load(exported).predict, build_collage(shapes)[:96, :96], 0.01, bgr=False)
    assert predict(classes=["star"], max_detections=1).to_list() == predict().only("star")[:1].to_list() != []
    with pytest.raises(toyssd.InputError, match="Export the run again"):
        predict(nms_iou=0.1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("nms_iou", 2),
        ("max_detections", 0),
        ("max_detections", 1.5),
        ("scale", 128),
        ("frame_stride", 0),
        ("classes", ["cat"]),
    ],
)
def test_invalid_option_is_named(name, value):
    with pytest.raises(toyssd.InputError, match="no class `cat`" if name == "classes" else name):
        DETECTOR.predict(JPEG, **{name: value})
