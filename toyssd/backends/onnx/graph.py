"""Building one ONNX graph from a model: resizing, normalization, the network, box decoding and optional NMS."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toyssd._runtime import import_optional, mx, nd
from toyssd.backends.mxnet.engine import build_scoring_symbol
from toyssd.boxes import SELF_VOTE_WEIGHT, VARIANCES, VOTE_IOU, corners_to_centers
from toyssd.errors import InputError
from toyssd.modeling import postprocess
from toyssd.storage.model import Model
from toyssd.utils.image_transforms import PAD_VALUE
from toyssd.utils.migrations import FORMAT_VERSION

OPSET = 13
IR_VERSION = 8


class GraphBuilder:
    """Collects the nodes and initializers of an ONNX graph."""

    def __init__(self) -> None:
        self.onnx = import_optional("onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_constant(self, name: str, values: ArrayLike) -> str:
        """Add `values` as a float32 initializer, and return `name`."""
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def add_node(self, operator: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        """Add a node of type `operator`, and return the name of its `output`."""
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_template(self, template: str, inputs: Sequence[str], **values: object) -> list[str]:
        """Add `template`.onnxtxt with `values` substituted, connect its `inputs`, and return its output names."""
        graph = self.onnx.compose.add_prefix_graph(_parse_template(template, values), f"{template}{len(self.nodes)}_")
        input_names = {placeholder.name: name for placeholder, name in zip(graph.input, inputs, strict=True)}
        for node in graph.node:
            node.input[:] = [input_names.get(name, name) for name in node.input]
        self.nodes += graph.node
        return [output.name for output in graph.output]

    def build_model(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Return the ModelProto with these `inputs` and `outputs`, without unused initializers."""
        helper, used_names = self.onnx.helper, {name for node in self.nodes for name in node.input}
        for node in self.nodes:
            node.name = node.output[0]
        constants = [constant for constant in self.constants if constant.name in used_names]
        graph = helper.make_graph(self.nodes, "toyssd", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def to_onnx(model: Model, dynamic_size: bool, static: bool = False, class_ids: list[int] | None = None) -> Any:
    """Return `model` as a graph from uint8 `images` to normalized xyxy `boxes` (B, A, 4) and `scores` (B, A, C).

    With `dynamic_size` the graph accepts any height and width and resizes the images, which a pyramid model requires.
    With `static` its input is instead float (1, 3, size, size) in [0, 1], and every shape is constant. With
    `class_ids`, the scores of all other classes are 0.
    """
    graph, info, pyramid = GraphBuilder(), model.info, model.info.pyramid
    if dynamic_size:
        max_stride = max(pyramid.strides) if pyramid else info.size
        values = {"size": info.size, "keep_aspect": int(info.keep_aspect), "stride": max_stride, "pad_value": PAD_VALUE}
        padded, extent, padded_size = graph.add_template("resize", ["images"], **values)
    else:
        padded, extent = "images", graph.add_constant("extent", np.full((1, 4, 1), info.size))

    mean, std = np.reshape([info.mean, info.std], (2, 1, 3, 1, 1))
    if static:
        pixels, mean, std = "images", mean / 255, std / 255
    else:
        planes = graph.add_node("Transpose", [padded], "planes", perm=[0, 3, 1, 2])
        pixels = graph.add_node("Cast", [planes], "pixels", to=graph.onnx.TensorProto.FLOAT)
    centered = graph.add_node("Sub", [pixels, graph.add_constant("mean", mean)], "centered")
    graph.add_node("Mul", [centered, graph.add_constant("inverse_std", 1 / std)], "data")
    network = _convert_network(model)
    graph.nodes += network.node
    graph.constants += network.initializer
    scores, offsets = (output.name for output in network.output)

    if pyramid:
        level_anchors = []
        for stride, sides in zip(pyramid.strides, pyramid.anchor_sides):
            rows = graph.add_constant(f"sides_{stride}", np.hstack([np.zeros_like(sides), sides]))
            level_anchors += graph.add_template("anchors", [padded_size, rows], stride=stride, first_center=stride / 2)
        graph.add_node("Concat", level_anchors, "anchors", axis=1)
        rows = graph.add_node("Transpose", ["anchors"], "anchor_rows", perm=[0, 2, 1])
        anchors = ["anchor_centers", "anchor_sides"]
        graph.nodes.append(graph.onnx.helper.make_node("Split", [rows], anchors, axis=1))
    else:
        centers, sizes = np.split(corners_to_centers(model.anchors).T[None] * info.size, 2, axis=1)
        anchors = [graph.add_constant("anchor_centers", centers), graph.add_constant("anchor_sides", sizes)]
    variances = {"shift_variance": VARIANCES[0], "size_variance": VARIANCES[2]}
    graph.add_node("Identity", graph.add_template("decode", [offsets, *anchors, extent], **variances), "boxes")
    if class_ids is not None:
        class_mask = graph.add_constant("class_mask", [[_build_class_mask(model, class_ids)]])
        scores = graph.add_node("Mul", [scores, class_mask], "masked_scores")
    graph.add_node("Identity", [scores], "scores")

    make_info, types = graph.onnx.helper.make_tensor_value_info, graph.onnx.TensorProto
    height, width, count = ("height", "width", "A") if dynamic_size else (info.size, info.size, len(model.anchors))
    column_counts = {"boxes": 4, "scores": len(info.classes)}
    batch = 1 if static else "batch"
    outputs = [make_info(name, types.FLOAT, [batch, count, columns]) for name, columns in column_counts.items()]
    if static:
        return _fold_constants(graph.build_model([make_info("images", types.FLOAT, [1, 3, height, width])], outputs))
    return graph.build_model([make_info("images", types.UINT8, [batch, height, width, 3])], outputs)


def _fold_constants(onnx_model: Any) -> Any:
    """Return `onnx_model` with its shape arithmetic evaluated and BatchNorm folded, in standard operators only."""
    onnx, runtime = import_optional("onnx"), import_optional("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC, 3
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "model.onnx"))
        runtime.InferenceSession(onnx_model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        onnx_model.graph.CopyFrom(onnx.load(options.optimized_model_filepath).graph)
    return onnx_model


def add_nms(onnx_model: Any, model: Model, class_ids: list[int] | None = None) -> None:
    """Append NMS to `onnx_model` in place. Its outputs become `boxes`, `scores` and `class_ids`, padded.

    With `class_ids`, only those classes are reported, but all classes take part in box voting.
    `model` supplies the NMS IoU and the detection limit.
    """
    values = {
        "row_count": model.info.max_detections,
        "class_count": len(model.info.classes),
        "class_mask": ", ".join(map(str, _build_class_mask(model, class_ids))),
        "nms_iou": model.info.nms_iou,
        "min_score": postprocess.MIN_SCORE,
        "vote_score": postprocess.VOTE_SCORE,
        "vote_iou": VOTE_IOU,
        "self_vote_weight": SELF_VOTE_WEIGHT,
    }
    nms_graph, graph = _parse_template("postprocess", values), onnx_model.graph
    for node in graph.node:
        node.output[:] = [f"anchor_{name}" if name in ("boxes", "scores") else name for name in node.output]
    graph.node.extend(nms_graph.node)
    del graph.output[:]
    graph.output.extend(nms_graph.output)


def add_metadata(onnx_model: Any, model: Model, dynamic_size: bool) -> dict[str, Any]:
    """Store `model.info` as JSON values in `onnx_model`, and the preprocessing as text in `resize`. Return both.

    The record of the training images is stored too, in `split_manifest`.
    `dynamic_size` says whether the graph resizes its own input.
    """
    size = model.info.size
    if dynamic_size:
        resize = "none: give the image at its own height and width"
    elif model.info.keep_aspect:
        resize = f"scale the longer side to {size}; pad right and below with {PAD_VALUE}"
    else:
        resize = f"stretch to {size}x{size}"
    if not dynamic_size:
        resize += "; bilinear, after halving for as long as the image is over twice the target both ways"
    metadata = {"toyssd": FORMAT_VERSION, **model.info.model_dump()}
    values = {key: json.dumps(value) for key, value in metadata.items()}
    onnx_model.producer_name = "toyssd"
    values |= {"resize": resize, "split_manifest": model.split_manifest_json.decode()}
    import_optional("onnx").helper.set_model_props(onnx_model, values)
    return metadata | {"resize": resize}


def _build_class_mask(model: Model, class_ids: list[int] | None) -> list[int]:
    return [int(class_ids is None or class_id in class_ids) for class_id in range(len(model.info.classes))]


def _parse_template(template: str, values: Mapping[str, object]) -> Any:
    text = Template(Path(__file__).with_name(f"{template}.onnxtxt").read_text()).substitute(values)
    return import_optional("onnx").parser.parse_model(text).graph


def _convert_network(model: Model) -> Any:
    """Convert the network of `model` with MXNet's ONNX converter."""
    onnx = import_optional("onnx")
    dtypes = map(np.dtype, ("f2", "f4", "f8", "i4", "i8", "?"))
    codes = {dtype: onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in dtypes}
    mapping = SimpleNamespace(NP_TYPE_TO_TENSOR_TYPE=codes, TENSOR_TYPE_TO_NP_TYPE=dict(zip(codes.values(), codes)))
    vars(onnx).setdefault("mapping", mapping)  # the converter reads this module, which onnx 1.19 removed
    weights = {name: nd.array(values) for name, values in model.weights.items()}
    side = model.info.pyramid.crop if model.info.pyramid else model.info.size
    convert = mx.onnx.mx2onnx._export_onnx.MXNetGraph().create_onnx_graph_proto
    options = {"opset_version": OPSET, "dynamic": True, "dynamic_input_shapes": [(None, 3, None, None)]}
    try:
        graph = convert(build_scoring_symbol(model), weights, [(1, 3, side, side)], [onnx.TensorProto.FLOAT], **options)
    except (AttributeError, NotImplementedError) as error:
        raise InputError(f"This backbone has a layer that MXNet cannot convert to ONNX: {error}") from error
    # For integer factors these attributes give the same values as the defaults, and ncnn accepts only these.
    attributes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    for node in graph.node:
        if node.op_type == "Resize" and any(attribute.s == b"nearest" for attribute in node.attribute):
            node.ClearField("attribute")
            node.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    return graph
