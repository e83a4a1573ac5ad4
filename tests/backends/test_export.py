"""Export formats, and their verification."""

import os

import numpy as np
import pytest
from prediction_helpers import build_collage, build_pyramid_detector, find_best_sample

import toyssd
from toyssd._runtime import cv2, mx, nd
from toyssd.backends.onnx import graph as onnx_graph
from toyssd.errors import ExportError
from toyssd.inference.options import resolve_options
from toyssd.modeling.postprocess import select_detections


@pytest.fixture(scope="module")
def sample(detector, shapes):
    return find_best_sample(detector, shapes)


def test_export_without_nms_runs_in_opencv(detector, sample):
    net = cv2.dnn.readNetFromONNX(str(detector.export("bare.onnx", nms=False)))
    net.setInput(sample.read()[None])
    boxes, scores = (output[0] for output in net.forward(["boxes", "scores"]))
    expected = detector.predict(sample.source)
    np.testing.assert_allclose(
        select_detections(scores, boxes, resolve_options(detector.info))[0] * 96, expected.boxes, atol=0.05
    )
    np.testing.assert_allclose(toyssd.load("bare.onnx").predict(sample.source).boxes, expected.boxes, atol=0.05)


def test_mxnet_files_load_as_a_symbol_block(detector, sample):
    detector.export("out/shapes", "mxnet")
    net = mx.gluon.SymbolBlock.imports("out/shapes-symbol.json", "data", "out/shapes-0000.params")
    anchors, logits, offsets = net(nd.array(sample.read().transpose(2, 0, 1)[None]))
    best = nd.contrib.MultiBoxDetection(logits.softmax().transpose((0, 2, 1)), offsets, anchors).asnumpy()[0, 0]
    assert best[1] == pytest.approx(detector.predict(sample.source).scores[0], abs=1e-3)


def test_fixed_size_export_of_a_pyramid_model_matches_its_source(detector, shapes):
    pyramid_detector, collage = build_pyramid_detector(detector), build_collage(shapes)
    square = np.vstack([collage, collage, collage[:192]])
    detections, expected = (
        d.predict(square, 0.2, bgr=False)
        for d in (toyssd.load(pyramid_detector.export("bare.onnx", nms=False)), pyramid_detector)
    )
    np.testing.assert_allclose(np.sort(detections.scores), np.sort(expected.scores), atol=1e-3)
    assert pyramid_detector.export("files", "mxnet").exists()


def test_export_that_fails_verification_is_not_written(detector, monkeypatch):
    monkeypatch.setattr(onnx_graph, "VARIANCES", (0.1, 0.1, 0.1, 0.1))
    with pytest.raises(ExportError, match="boxes differ"):
        detector.export("wrong.onnx")
    assert not os.listdir()
