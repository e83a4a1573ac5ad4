"""int8 quantization."""

import re
from pathlib import Path

import pytest
from helpers import run_cli

import toyssd
from toyssd._runtime import import_optional
from toyssd.backends.onnx.quantization import quantize_model


@pytest.mark.slow
def test_int8_export_is_smaller_and_reports_its_accuracy(run, exported):
    output = run_cli("export", run, "--format", "onnx", "--int8", "--output", "small.onnx").stderr
    assert "int8 costs" in output and "times as fast" in output
    assert Path("small.onnx").stat().st_size < 0.6 * exported.stat().st_size


@pytest.mark.slow
def test_int8_keeps_the_stride_16_stage_of_mobilenetv4_in_float():
    onnx, model = import_optional("onnx"), toyssd.load("coco").model
    graph = onnx.load(toyssd.load("coco").export("float.onnx", nms=False))
    quantized = quantize_model(graph, model, toyssd.generate(5, size=64))
    kernels = [tensor for tensor in quantized.graph.initializer if len(tensor.dims) == 4 and tensor.dims[0] > 1]
    float_names = [tensor.name for tensor in kernels if tensor.data_type == onnx.TensorProto.FLOAT]
    assert {re.search(r"backbone\.stages\.\d", name)[0] for name in float_names} == {
        "backbone.stages.0",
        "backbone.stages.2",
    }
    assert len(kernels) > 2 * len(float_names)
