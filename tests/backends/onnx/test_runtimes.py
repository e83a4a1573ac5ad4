"""Exports in other runtimes. OpenVINO and ncnn run in the environment that TOYSSD_RUNTIMES names."""

from functools import partial

import numpy as np
import pytest
from helpers import ROOT, require_env_path, run_process
from prediction_helpers import build_collage, build_pyramid_detector

import toyssd
from toyssd._runtime import cv2
from toyssd.backends.onnx.engine import open_session
from toyssd.inference.options import resolve_options
from toyssd.modeling.postprocess import select_detections


def run_externally(runtime, network_input):
    executable = require_env_path("TOYSSD_RUNTIMES", "a Python with openvino, ncnn and pnnx")
    np.save("input.npy", network_input)
    run_process([executable, ROOT / "benchmarks/runtimes.py", runtime, "model.onnx", "input.npy", "outputs.npz"])
    outputs = np.load("outputs.npz")
    return outputs["boxes"][0], outputs["scores"][0]


def run_opencv(network_input):
    net = cv2.dnn.readNetFromONNX("model.onnx")
    net.setInput(network_input)
    return [output[0] for output in net.forward(["boxes", "scores"])]


@pytest.mark.parametrize(
    "run_model",
    [
        pytest.param(run_opencv, id="opencv"),
        pytest.param(partial(run_externally, "openvino"), id="openvino"),
        pytest.param(partial(run_externally, "ncnn"), id="ncnn"),
    ],
)
def test_static_export_gives_the_detections_of_its_source(detector, shapes, run_model):
    source, image = build_pyramid_detector(detector), np.ascontiguousarray(build_collage(shapes)[:, :288])
    source.export("model.onnx", static=True, scale=288)
    blob = cv2.dnn.blobFromImage(image[..., ::-1].copy(), 1 / 255, (288, 288), swapRB=True)
    boxes, scores = run_model(blob)
    boxes, scores, class_ids = select_detections(scores, boxes, resolve_options(source.info, 0.2))
    for reference in (source, toyssd.load("model.onnx")):
        expected = reference.predict(image, 0.2, bgr=False, scale=288)
        assert class_ids.tolist() == expected.class_ids.tolist() and len(expected) > 3
        np.testing.assert_allclose(
            np.column_stack([boxes * 288, scores * 100]),
            np.column_stack([expected.boxes, expected.scores * 100]),
            atol=0.1,
        )


@pytest.mark.parametrize("nms", [True, False])
def test_uint8_exports_run_in_openvino(detector, shapes, nms):
    image = build_collage(shapes)[None, :250, :700] if nms else build_collage(shapes)[None, :96, :96]
    path = (build_pyramid_detector(detector) if nms else detector).export("model.onnx", nms=nms)
    expected = open_session(path.read_bytes()).run(["boxes", "scores"], {"images": image})
    for actual, reference in zip(run_externally("openvino", image), expected):
        np.testing.assert_allclose(actual[:5], reference[0, :5], atol=0.01)
