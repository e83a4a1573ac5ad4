"""Fine-tuning: the settings, anchors and weights that a run inherits from a parent model, such as the COCO detector."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from toyssd.config.loading import load_config
from toyssd.config.resolved import NetworkConfig, ResolvedConfig
from toyssd.config.schema import Config
from toyssd.errors import InputError
from toyssd.model import PerScale
from toyssd.modeling.class_heads import match_classes, merge_class_heads
from toyssd.modeling.roles import NetworkPart
from toyssd.storage.model import Model
from toyssd.training.network_builder import Network

log = logging.getLogger(__name__)

GEOMETRY_KEYS = ("scale", "size", "keep_aspect")
BATCH_NORM_EPSILON = 1e-5
MAX_LISTED_CLASSES = 12


def inherit_config(config: Config, description: Mapping[str, Any]) -> Config:
    """Return `config` with the network of the parent's `description` and, unless overridden, its input geometry."""
    if not description:
        raise InputError(f"{config.finetune} is not a model that toyssd trained, so it cannot be fine-tuned")
    inherited = {key: description[key] for key in NetworkConfig.model_fields}
    inherited["weights"] = "imagenet" if description["pretrained"] else "random"
    settings = config.model_dump(mode="json", include=config.model_fields_set & set(inherited))
    explicit = {key: value for key, value in settings.items() if value not in ("auto", "coco")}
    if conflicts := [key for key in explicit if key not in GEOMETRY_KEYS and explicit[key] != inherited[key]]:
        raise InputError(
            "Fine-tuning keeps the parent model's network and loss, which differ from these settings:",
            *(f"  {key} is {inherited[key]} there, and {explicit[key]} here" for key in conflicts),
            "Remove these settings, or train without finetune",
        )
    return load_config(config, **inherited | _reset_geometry(settings, inherited["scale"]) | explicit)


def _reset_geometry(settings: Mapping[str, Any], parent_scale: int | None) -> dict[str, Any]:
    """Return new values for the geometry keys that the user's `settings` make it impossible to inherit."""
    scale, size = settings.get("scale", "auto"), settings.get("size", "auto")
    if settings.get("scale") == "auto" and parent_scale:
        return dict.fromkeys(GEOMETRY_KEYS, "auto")
    if scale != "auto":  # the parent's size applies only if both runs train on crops
        return {"keep_aspect": "auto"} | ({} if scale and parent_scale else {"size": "auto"})
    if parent_scale and (size != "auto" or settings.get("keep_aspect") is False):  # these mean whole images
        return {"scale": None, "size": "auto", "keep_aspect": False}
    return {}


def inherit_anchors(config: ResolvedConfig, parent: Model, level_count: int) -> tuple[PerScale, PerScale]:
    """Return the anchor sizes and ratios of the first `level_count` feature maps of `parent`, for `config.size`.

    The anchors keep their size in pixels, for which the box heads were trained. The exception is IoU matching on whole
    images, where they must grow with the input to keep overlapping the objects.
    """
    description = parent.network
    keeps_pixels = config.loss_spec.matches_by_cell or (config.scale and description["scale"])
    factor = description["size"] / config.size if keeps_pixels else 1
    sizes = [[size * factor for size in level] for level in description["sizes"]]
    return sizes[:level_count], description["ratios"][:level_count]


def transfer_weights(config: ResolvedConfig, network: Network, classes: list[str], parent: Model) -> Network:
    """Return the newly initialized `network` with the weights of `parent`, adapted to `classes` and to `config`."""
    _log_class_changes(classes, parent.info.classes)
    weights = {name: parent.weights[name] for name in network.weights}
    for name, initial in network.weights.items():
        if network.roles[name].part is NetworkPart.CLASS_HEAD:
            weights[name] = merge_class_heads(initial, classes, weights[name], parent.info.classes)
    for name, initial in network.weights.items():
        if name.endswith(".conv.weight") and not network.roles[name].is_frozen(config.frozen):
            weights |= _shrink_kernel(weights, name.removesuffix(".conv.weight"), float(np.linalg.norm(initial)))
    return replace(network, weights=weights)


def _shrink_kernel(weights: Mapping[str, np.ndarray], layer: str, max_norm: float) -> dict[str, np.ndarray]:
    """Return the kernel of the `ConvBN` named `layer` scaled down to `max_norm`, with matching BatchNorm statistics.

    The layer's output is unchanged. A kernel's norm grows in training, which lowers its effective learning rate.
    """
    names = [f"{layer}.{name}" for name in ("conv.weight", "bn.running_mean", "bn.running_var", "bn.gamma")]
    kernel, mean, variance, gamma = (weights[name] for name in names)
    factor = max_norm / max(float(np.linalg.norm(kernel)), max_norm)
    epsilon_correction = np.sqrt((variance + BATCH_NORM_EPSILON / factor**2) / (variance + BATCH_NORM_EPSILON))
    return dict(zip(names, (kernel * factor, mean * factor, variance * factor**2, gamma * epsilon_correction)))


def _log_class_changes(classes: list[str], parent_classes: list[str]) -> None:
    parent_ids = match_classes(classes, parent_classes)
    changes = {
        "kept": [name for name, parent_id in zip(classes, parent_ids) if parent_id is not None],
        "added": [name for name, parent_id in zip(classes, parent_ids) if parent_id is None],
        "dropped": [name for index, name in enumerate(parent_classes) if index not in parent_ids],
    }
    for change, names in changes.items():
        if names:
            rest = f" and {len(names) - MAX_LISTED_CLASSES} more" * (len(names) > MAX_LISTED_CLASSES)
            log.info("Classes %s in fine-tuning: %s%s", change, ", ".join(names[:MAX_LISTED_CLASSES]), rest)
