"""Conversion between a `Model` and a Gluon block that has the outputs of `ToySSD`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toyssd._runtime import Tensor, mx, nd, nn
from toyssd.backends.mxnet.graph import trace_network
from toyssd.backends.mxnet.rewrites import pad_head_channels
from toyssd.config.coco import COCO_NAME
from toyssd.config.resolved import NetworkConfig
from toyssd.config.schema import Config
from toyssd.errors import InputError
from toyssd.modeling.architectures import build_architecture
from toyssd.modeling.model_info import ModelInfo
from toyssd.modeling.ssd import SSD
from toyssd.storage.model import Model

HEAD_PREFIXES = ("cls_predictors.", "box_predictors.", "model.1.", "model.2.")  # in `SSD` and in `ToySSD`
DEFAULT_INFO = {"keep_aspect": False, "nms_iou": 0.45, "max_detections": 1000}


def get_model(name: str = COCO_NAME, pretrained: bool = True, classes: Sequence[str] | None = None) -> SSD:
    """Return the network of `name`, which is "coco" or a run, as an initialized Gluon block.

    Its weights are the trained ones if `pretrained`, and random otherwise. `classes` are passed to `reset_class`.

    >>> get_model("coco", classes=["person", "helmet"])(nd.zeros((1, 3, 64, 96)))[1].shape
    (1, 126, 3)
    """
    net = build_block(Model.load(name), load_weights=pretrained)
    if classes is not None and not isinstance(net, SSD):
        raise InputError(f"classes needs a network with a built-in backbone other than toy, which {name} is not")
    if classes is not None or (not pretrained and isinstance(net, SSD)):
        net.reset_class(net.classes if classes is None else classes, reuse_weights=pretrained)
    return net


def build_block(model: Model, load_weights: bool = True) -> nn.HybridBlock:
    """Return `model` as an initialized block on the CPU, with its weights if `load_weights` and random ones if not."""
    description = model.network
    if "backbone" in description and not description["layers"]:
        settings = {key: description[key] for key in NetworkConfig.model_fields}
        config = NetworkConfig.from_config(Config.parse(settings, "model"))  # `Config` checks the ranges
        sizes, ratios = description["sizes"], description["ratios"]
        net = build_architecture(config).build_detector(len(model.info.classes), sizes, ratios)
        net.initialize(mx.init.Xavier(magnitude=2))
        net(nd.zeros((1, 3, config.size, config.size)))  # completes deferred initialization
        for name, parameter in trace_network(net)[1].items() if load_weights else ():
            parameter.set_data(nd.array(model.weights[name][: parameter.shape[0]]))  # without the heads' padding
    elif load_weights:
        model = model.with_fixed_input()
        net = GraphBlock(model)
    else:
        raise InputError("pretrained=False needs a model that toyssd trained with a built-in backbone")
    net.classes, net.source_model = list(model.info.classes), model
    return net


def build_model(net: nn.HybridBlock, **settings: Any) -> Model:
    """Return the `Model` of the initialized block `net`. `settings` are fields of `ModelInfo`; None is ignored."""
    source: Model | None = getattr(net, "source_model", None)
    values = source.info.model_dump() if source else DEFAULT_INFO
    given = {"classes": getattr(net, "classes", None)} | {k: v for k, v in settings.items() if v is not None}
    info = ModelInfo.parse(values | given, "from_gluon")
    size = info.pyramid.crop if info.pyramid else info.size
    if not isinstance(net, nn.HybridBlock) or not (parameters := list(net.collect_params().values())):
        raise InputError(f"net must be a HybridBlock with parameters, got {type(net).__name__}")
    outputs = net(nd.zeros((1, 3, size, size), parameters[0].list_ctx()[0]))
    shapes = [output.shape for output in outputs]
    anchor_count = shapes[0][1] if len(shapes[0]) > 1 else 0
    if shapes != (expected := [(1, anchor_count, 4), (1, anchor_count, len(info.classes) + 1), (1, 4 * anchor_count)]):
        raise InputError(f"For {len(info.classes)} classes, net must return shapes {expected} as ToySSD, got {shapes}")

    symbol, named_parameters = trace_network(net)
    weights = {name: parameter.list_data()[0].asnumpy() for name, parameter in named_parameters.items()}
    symbol, weights = pad_head_channels(symbol, weights, {name for name in weights if name.startswith(HEAD_PREFIXES)})
    model = Model(info, symbol.tojson(), weights, outputs[0].asnumpy()[0], {})
    if source is None or isinstance(net, GraphBlock):
        return replace(model, split_manifest_json=source.split_manifest_json if source else b"")
    return replace(model, network=source.network | {"size": size}, split_manifest_json=source.split_manifest_json)


class GraphBlock(nn.HybridBlock):
    """The graph of a `model` whose source code toyssd does not have, for inputs of its fixed size."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        with warnings.catch_warnings(action="ignore"):  # MXNet warns that the input's dtype is unspecified
            self.graph = mx.gluon.SymbolBlock(mx.sym.load_json(model.graph), mx.sym.var("data"))
        for name, parameter in self.graph.collect_params().items():
            parameter.shape = model.weights[name].shape
            parameter.initialize(mx.init.Zero())
            parameter.set_data(nd.array(model.weights[name]))
        self.anchors = self.params.get_constant("anchors", nd.array(model.anchors[None]))
        self.anchors.initialize()

    def hybrid_forward(self, F: Any, x: Tensor, anchors: Tensor) -> tuple[Tensor, ...]:
        return F.identity(anchors), *self.graph(x)
