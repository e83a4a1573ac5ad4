"""Building the initialized network of a run, with anchors that fit its dataset."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toyssd._runtime import mx, nd
from toyssd.backends.mxnet.graph import trace_network
from toyssd.backends.mxnet.rewrites import pad_head_channels
from toyssd.config.resolved import ResolvedConfig
from toyssd.model import PerScale
from toyssd.modeling.anchor_fitting import AnchorFit, fit_anchors, get_small_box_advice
from toyssd.modeling.architectures import Architecture
from toyssd.modeling.class_heads import set_background_prior
from toyssd.modeling.roles import NetworkPart, ParameterRole
from toyssd.training.pretrained import load_backbone_weights


@dataclass
class Network:
    """A network in the form that is trained: a symbol and its weights."""

    symbol: mx.sym.Symbol  # from `data` to class logits and box offsets
    weights: dict[str, np.ndarray]
    roles: dict[str, ParameterRole]  # by weight name
    anchors: np.ndarray  # (A, 4) normalized xyxy
    grid_sizes: list[int]
    description: dict[str, Any]  # the settings and the anchor sizes that rebuild it


def is_initialized(parameter: mx.gluon.Parameter) -> bool:
    """Return whether `parameter` has been initialized or loaded."""
    return parameter._data is not None


def choose_anchors(config: ResolvedConfig, architecture: Architecture, boxes: np.ndarray) -> AnchorFit:
    """Return the anchors of `architecture` and `config` for `boxes`, which are (N, 4) xyxy normalized to the input."""
    grid_sizes = architecture.compute_grid_sizes()
    sizes, ratios = architecture.get_default_anchors(grid_sizes)
    if config.loss_spec.matches_by_cell:
        sizes, ratios = [level[:1] for level in sizes], [[1]] * len(grid_sizes)
    search = config.anchors == "fit" and config.weights != "coco"  # the COCO heads were trained for the defaults
    fit = fit_anchors(boxes, config.size, grid_sizes, sizes, ratios, search)
    fit = replace(fit, advice=get_small_box_advice(boxes, config.size, max(grid_sizes), config.scale))
    if config.loss_spec.matches_by_cell and fit.coverage < 0.9:
        fit = replace(fit, remark="Task-aligned assignment needs no such overlap, so the other boxes train too.")
    return fit


def build_network(
    config: ResolvedConfig,
    architecture: Architecture,
    class_count: int,
    sizes: PerScale,
    ratios: PerScale,
    load_backbone: bool,
) -> Network:
    """Build `architecture` for `class_count` classes, with anchors of `sizes` and `ratios`.

    Its weights are random, except that the backbone gets `config.weights` if `load_backbone` is set.
    """
    grid_sizes = architecture.compute_grid_sizes()
    net = architecture.build_detector(class_count, sizes, ratios)
    mx.random.seed(config.seed)
    for parameter in net.collect_params().values():
        if not is_initialized(parameter):  # a backbone from Python may have its own weights
            parameter.initialize(default_init=mx.init.Xavier(magnitude=2), force_reinit=True)
    anchors = net(nd.zeros((1, 3, config.size, config.size)))[0].asnumpy()[0]  # completes deferred initialization
    if load_backbone:
        load_backbone_weights(config, architecture, net)

    symbol, parameters = trace_network(net)
    gluon_roles = {name: role for block, role in architecture.get_block_roles(net) for name in block.collect_params()}
    roles = {name: gluon_roles[parameter.name] for name, parameter in parameters.items()}
    weights = {name: parameter.data().asnumpy() for name, parameter in parameters.items()}
    if config.loss_spec.background_prior:
        for name, values in weights.items():
            if roles[name].part is NetworkPart.CLASS_HEAD and values.ndim == 1:
                set_background_prior(values, class_count)
    symbol, weights = pad_head_channels(symbol, weights, {name for name, role in roles.items() if role.is_head})

    description = architecture.config.model_dump(mode="json")
    description |= {"sizes": sizes, "ratios": ratios, "pretrained": config.pretrained}
    return Network(symbol, weights, roles, anchors, grid_sizes, description)
