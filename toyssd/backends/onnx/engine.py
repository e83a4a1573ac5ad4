"""Running an exported model in onnxruntime, without MXNet."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toyssd._runtime import get_thread_count, import_optional
from toyssd.errors import InputError
from toyssd.modeling.model_info import ModelInfo, PredictionOptions
from toyssd.modeling.postprocess import DetectionArrays, select_detections
from toyssd.storage.arrays import parse_format_version


def open_session(content: bytes) -> Any:
    """Return an onnxruntime CPU session for the serialized model `content`, with toyssd's thread count."""
    runtime = import_optional("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = get_thread_count(), 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores for image decoding
    return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def run_session(session: Any, images: np.ndarray) -> list[np.ndarray]:
    """Return the outputs of `session` for uint8 RGB `images` (B, H, W, 3), whichever input its export takes."""
    if session.get_inputs()[0].type == "tensor(uint8)":
        return session.run(None, {"images": images})
    planes = images.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255  # a static export has batch size 1
    return [np.concatenate(parts) for parts in zip(*(session.run(None, {"images": image[None]}) for image in planes))]


class OnnxEngine:
    """Runs `source`, the path or content of an ONNX export with or without NMS."""

    def __init__(self, source: Path | bytes) -> None:
        import_optional("onnxruntime")
        path = source if isinstance(source, Path) else Path("the model")
        try:
            self.content = source if isinstance(source, bytes) else path.read_bytes()
            self.session = open_session(self.content)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"Cannot open {path} as an ONNX model: {getattr(error, 'strerror', error)}") from error
        metadata = self.session.get_modelmeta().custom_metadata_map
        if "toyssd" not in metadata:
            raise InputError(f"{path} was not exported by toyssd")
        self.split_manifest_json = metadata.get("split_manifest", "")
        parse_format_version(metadata["toyssd"], path)
        values = {key: json.loads(metadata.get(key, "null")) for key in ModelInfo.model_fields}
        self.info = ModelInfo.parse(values, path)
        self.has_nms = len(self.session.get_outputs()) == 3

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxEngine, (self.content,)

    def __call__(self, images: Sequence[np.ndarray], options: PredictionOptions) -> list[DetectionArrays]:
        if not self.has_nms:
            outputs = run_session(self.session, np.stack(images))
            return [select_detections(scores, boxes, options) for boxes, scores in zip(*outputs)]
        info = options.info
        if (info.size, info.nms_iou) != (
            self.info.size,
            self.info.nms_iou,
        ) or info.max_detections > self.info.max_detections:
            raise InputError(
                f"This ONNX graph has scale={self.info.size}, nms_iou={self.info.nms_iou} and "
                f"max_detections={self.info.max_detections} built in",
                "Export the run again with --scale, --nms-iou or --max-detections",
            )
        results = []
        for boxes, scores, class_ids in zip(*run_session(self.session, np.stack(images))):
            kept = (scores >= info.threshold) & (class_ids >= 0)
            results.append((boxes[kept], scores[kept], class_ids[kept]))
        return results
