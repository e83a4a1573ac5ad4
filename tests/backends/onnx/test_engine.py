"""Running an export in onnxruntime."""

import json

import numpy as np
import pytest
from helpers import ROOT, run_python

import toyssd


@pytest.mark.slow
def test_export_has_the_map_of_its_source_without_mxnet(exported, detector, shapes):
    code = f"import sys, toyssd; result = toyssd.load({str(exported)!r}).evaluate({str(shapes)!r})"
    code += "; print(result.map50_95, 'mxnet' in sys.modules)"
    score, loaded = run_python(code).split()
    assert float(score) == pytest.approx(detector.evaluate().map50_95, abs=1e-3) and loaded == "False"


def test_format_1_export_loads():
    detections = toyssd.load(ROOT / "tests/fixtures/format_1.onnx").predict(
        ROOT / "tests/fixtures/format_1/picture.png", threshold=0
    )
    best = json.loads((ROOT / "tests/fixtures/format_1/expected.json").read_text())[0]
    np.testing.assert_allclose([*detections.boxes[0], detections.scores[0], detections.class_ids[0]], best, atol=0.02)
