"""The exported ONNX graph."""

import json

import numpy as np
import pytest
from prediction_helpers import IMAGE, build_collage, build_pyramid_detector, find_best_sample

import toyssd
from toyssd._runtime import cv2
from toyssd.backends.onnx import graph as onnx_graph
from toyssd.backends.onnx.engine import open_session
from toyssd.inference.options import resolve_options
from toyssd.modeling.postprocess import select_detections


@pytest.fixture(scope="module")
def sample(detector, shapes):
    return find_best_sample(detector, shapes)


def test_nms_is_per_class_and_keeps_300_objects(detector):
    boxes = np.float32([[x, y, x + 0.04, y + 0.04] for x in np.arange(20) / 20 for y in np.arange(15) / 15]).repeat(
        9, axis=0
    )
    scores = np.random.default_rng(0).uniform(0.3, 0.5, (len(boxes), 3)).astype(np.float32) * np.float32([1, 1, 0])
    import onnx

    nms_model = onnx.helper.make_model(
        onnx.parser.parse_graph("g (float[b,A,4] x, float[b,A,C] y) => () {boxes = Identity(x)\nscores = Identity(y)}"),
        opset_imports=[onnx.helper.make_opsetid("", 13)],
        ir_version=8,
    )
    onnx_graph.add_nms(nms_model, detector.model)
    in_onnx = [
        output[0]
        for output in open_session(nms_model.SerializeToString()).run(None, {"x": boxes[None], "y": scores[None]})
    ]
    for detections, _, class_ids in (select_detections(scores, boxes, resolve_options(detector.info, 0.1)), in_onnx):
        assert (
            np.bincount(class_ids[class_ids >= 0]).tolist() == [300, 300]
            and toyssd.box_iou(boxes, detections).max(axis=1).min() > 0.99
        )


def test_inputs_outputs_and_metadata(exported, detector, sample):
    session = open_session(exported.read_bytes())
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        ("images", "tensor(uint8)", ["batch", "height", "width", 3])
    ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == detector.classes
    sidecar = json.loads(exported.with_suffix(".json").read_text())
    assert (sidecar["classes"], sidecar["threshold"]) == (detector.classes, detector.threshold)
    boxes, scores, class_ids = session.run(
        ["boxes", "scores", "class_ids"], {"images": np.stack([sample.read() * 0, *[sample.read()] * 2])}
    )
    detections = detector.predict(sample.source)
    np.testing.assert_allclose(boxes[2, : len(detections)] * 96, detections.boxes, atol=0.05)
    assert (
        scores.shape == (3, 1000)
        and (np.diff(scores) <= 0).all()
        and (scores[:, -1] == 0).all()
        and (class_ids[:, -1] == -1).all()
    )


@pytest.mark.parametrize("zoom", [1, 5])
def test_graph_resizes_an_image_of_any_size(detector, shapes, zoom):
    pyramid_detector, collage = build_pyramid_detector(detector), build_collage(shapes)
    image = collage[:250].repeat(zoom, axis=0).repeat(zoom, axis=1)
    session = toyssd.load(pyramid_detector.export("model.onnx")).engine.session
    boxes = session.run(None, {"images": image[None]})[0][0] * np.tile(image.shape[1::-1], 2)
    assert (
        np.quantile(toyssd.box_iou(pyramid_detector.predict(image, 0.2, bgr=False).boxes, boxes).max(axis=1), 0.05)
        > 0.95
    )


def test_opencv_cannot_run_the_default_export(exported):
    with pytest.raises(cv2.error):
        net = cv2.dnn.readNetFromONNX(str(exported))
        net.setInput(IMAGE[None, :50])
        net.forward(["boxes", "scores"])
