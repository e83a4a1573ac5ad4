"""A trained model and its file."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from toyssd.config.coco import COCO_MODEL_FILE, COCO_NAME
from toyssd.errors import InputError
from toyssd.modeling.model_info import ModelInfo
from toyssd.storage.arrays import read_arrays, write_arrays

MODEL_FILE = "model.safetensors"
UNSAFE_OPERATORS = ("Custom", "_Native", "_NDArray")  # the operators that call out of MXNet


@dataclass
class Model:
    """The graph, the weights and the settings that prediction, export and fine-tuning need."""

    info: ModelInfo
    graph: str  # MXNet's JSON, from `data` to class logits and box offsets
    weights: dict[str, np.ndarray]
    anchors: np.ndarray  # (A, 4) xyxy, normalized to the square training input
    network: dict[str, Any]  # the settings that built the graph, and the anchors' sizes and ratios
    split_manifest_json: bytes = b""  # the JSON of a `SplitManifest` without names

    def with_fixed_input(self) -> Model:
        """Return the model for a single input shape. A model with a pyramid then takes a letterboxed square."""
        pyramid, size = self.info.pyramid, self.info.size
        if pyramid is None:
            return self
        if pyramid.pad_length(size) != size:
            raise InputError(f"A fixed input needs a scale that is a multiple of {max(pyramid.strides)}, not {size}")
        info = self.info.model_copy(update={"pyramid": None})
        return replace(self, info=info, anchors=pyramid.generate_anchors(size, size) / size)

    def save(self, path: Path) -> None:
        """Write the model to the file `path`."""
        metadata = {"info": self.info.model_dump(), "graph": self.graph, "network": self.network}
        other_arrays = {"anchors": self.anchors, "history": np.frombuffer(self.split_manifest_json, np.uint8)}
        write_arrays(path, "model", self.weights | other_arrays, metadata)

    @classmethod
    def load(cls, source: Path | str) -> Model:
        """Load `source`: a model file, a run directory, or the string "coco" for the bundled detector."""
        path = COCO_MODEL_FILE if source == COCO_NAME else Path(source)
        file = path / MODEL_FILE if path.is_dir() else path
        if not file.exists():
            raise InputError(
                f"{file} does not exist", f"Name coco, a run directory, its {MODEL_FILE}, or an .onnx file"
            )
        arrays, metadata = read_arrays(file, "model")
        check_graph_operators(json.loads(metadata["graph"]), file)
        anchors, manifest = arrays.pop("anchors"), bytes(arrays.pop("history", b""))
        weights = {name: values.astype(np.float32, copy=False) for name, values in arrays.items()}  # from float16
        return cls(
            ModelInfo.parse(metadata["info"], file), metadata["graph"], weights, anchors, metadata["network"], manifest
        )


def check_graph_operators(graph: dict[str, Any], path: Path) -> None:
    """Raise InputError if `graph`, the parsed JSON of the file `path`, could run code."""
    if any(node["op"] in UNSAFE_OPERATORS or "subgraphs" in node for node in graph["nodes"]):
        raise InputError(f"{path} contains a custom operator or a nested graph, which could run code")
