"""Static int8 quantization of an ONNX graph, and a report of its speed and accuracy."""

import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from toyssd._runtime import import_optional
from toyssd.backends.onnx.engine import OnnxEngine
from toyssd.config.backbones import BACKBONES
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.errors import ExportError
from toyssd.evaluation.scoring import evaluate_samples, select_evaluation_samples
from toyssd.inference.predictor import Predictor, prepare_input
from toyssd.modeling.model_info import PredictionOptions
from toyssd.storage.model import Model

log = logging.getLogger(__name__)

CALIBRATION_IMAGE_COUNT = 64
FLOAT_CONVOLUTION_COUNT = 3  # the first convolutions stay in float, because quantizing them costs the most mAP
MIN_MAP_FRACTION = 0.7  # an int8 model below this fraction of the float mAP50 is rejected


def quantize_model(onnx_model: Any, model: Model, dataset: Dataset) -> Any:
    """Return an int8 copy of `onnx_model`, the graph of `model` without NMS, calibrated on `dataset.train`."""
    onnx, quantization = import_optional("onnx"), import_optional("onnxruntime.quantization")
    images = dataset.train[:: max(len(dataset.train) // CALIBRATION_IMAGE_COUNT, 1)][:CALIBRATION_IMAGE_COUNT]
    feeds = ({"images": prepare_input(sample.read(), model.info)[0][None]} for sample in images)
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda self: next(feeds, None)})()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        onnx.save(onnx_model, path)
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)  # folds BatchNorm into the convolutions
        convolutions = [node for node in onnx.load(path).graph.node if node.op_type == "Conv"]
        quantization.quantize_static(
            path,
            path,
            reader,
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize", "MaxPool"],
            nodes_to_exclude=[node.name for node in _select_float_nodes(convolutions, model)],
            per_channel=True,
            reduce_range=True,  # 7-bit weights: without VNNI, 8 bits overflow
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},  # the mean of the images' ranges, which an outlier cannot widen
        )
        return onnx.load(path)


def report_int8(original: bytes, quantized: bytes, dataset: Dataset, manifest: SplitManifest | None) -> None:
    """Log the latency and mAP of `original` and `quantized` on `dataset`. Raise ExportError if mAP50 collapses.

    `manifest` identifies the training images, which are not scored.
    """
    engines = OnnxEngine(original), OnnxEngine(quantized)
    samples, notes = select_evaluation_samples(dataset, manifest, None)
    before, after = (evaluate_samples(Predictor(engine), samples, notes, dataset.classes) for engine in engines)
    image = prepare_input(samples[0].read(), engines[0].info)[0]
    float_ms, int8_ms = np.median([[_time_engine(engine, image) for engine in engines] for _ in range(15)], axis=0)
    log.info("int8 is %.2f times as fast on this CPU: from %.1f ms to %.1f ms", float_ms / int8_ms, float_ms, int8_ms)
    for name, old, new in (("mAP50", before.map50, after.map50), ("mAP50-95", before.map50_95, after.map50_95)):
        log.info("int8 costs %.1f points of %s: from %.1f to %.1f", 100 * (old - new), name, 100 * old, 100 * new)
    for note in notes:
        log.info("%s", note)
    if after.map50 < MIN_MAP_FRACTION * before.map50 - 0.02:
        raise ExportError(f"int8 keeps under {MIN_MAP_FRACTION:.0%} of the mAP50, so nothing was written")


def _select_float_nodes(convolutions: list[Any], model: Model) -> list[Any]:
    """Return the `convolutions` of `model` that stay in float: the first ones, and its backbone's `float_stage`."""
    nodes, spec = convolutions[:FLOAT_CONVOLUTION_COUNT], BACKBONES.get(model.network.get("backbone", ""))
    if spec and spec.float_stage is not None:
        nodes += [node for node in convolutions if f"backbone.stages.{spec.float_stage}." in node.input[1]]
    return nodes


def _time_engine(engine: OnnxEngine, image: np.ndarray) -> float:
    """Return the milliseconds that `engine` takes for `image`."""
    start_time = time.perf_counter()
    engine([image], PredictionOptions(engine.info))
    return 1000 * (time.perf_counter() - start_time)
