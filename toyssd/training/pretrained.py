"""Loading pretrained backbone weights: timm's safetensors files, without PyTorch, and GluonCV's .params files."""

import logging
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from toyssd._runtime import mx, nd, nn
from toyssd.config.backbones import HubWeights
from toyssd.config.resolved import ResolvedConfig
from toyssd.errors import InputError
from toyssd.modeling.architectures import Architecture, ExternalArchitecture
from toyssd.modeling.layers import ConvBN

log = logging.getLogger(__name__)

WEIGHTS_FILE = "model.safetensors"
DOWNLOAD_TIMEOUT_SECONDS = 10
BATCH_NORM_NAMES = {"gamma": "weight", "beta": "bias", "running_mean": "running_mean", "running_var": "running_var"}


def load_backbone_weights(config: ResolvedConfig, architecture: Architecture, net: nn.HybridBlock) -> None:
    """Load `config.weights` into the backbone of the initialized detector `net`, which `architecture` built."""
    path = config.weights if isinstance(config.weights, Path) else None
    if hub_weights := config.backbone_spec.hub_weights:
        load_timm_weights(net.backbone, find_weights_file(hub_weights, path))
    elif isinstance(architecture, ExternalArchitecture) and config.backbone != "custom":
        if path is None:
            raise InputError(
                "toyssd does not use GluonCV's own downloads",
                f"Set weights to the .params file of {config.backbone}, or to random",
            )
        try:
            architecture.source_network.load_parameters(str(path))
        except (ValueError, AssertionError, mx.MXNetError) as error:
            raise InputError(f"Cannot load {config.backbone} from {path}: {error!s:.200}") from error


def find_weights_file(hub_weights: HubWeights, directory: Path | None = None) -> Path:
    """Return the file of `hub_weights` in `directory`, or else in the Hugging Face cache, downloading it if needed."""
    repository, revision = hub_weights
    if directory is not None:
        parents = directory, directory / repository, directory / Path(repository).name
        for path in (directory, *(parent / WEIGHTS_FILE for parent in parents)):
            if path.is_file():
                return path
        raise InputError(
            f"{directory} contains no {WEIGHTS_FILE}", f"Copy the one from huggingface.co/{repository} into it"
        )

    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision), str):
        return Path(cached)
    log.info("Downloading %s from huggingface.co", repository)
    try:
        # The download retries for minutes and then hides the cause, so one plain request goes first.
        url = hub.hf_hub_url(repository, WEIGHTS_FILE, revision=revision)
        hub.get_hf_file_metadata(url, token=False, timeout=DOWNLOAD_TIMEOUT_SECONDS)
        return Path(hub.hf_hub_download(repository, WEIGHTS_FILE, revision=revision, token=False))
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"Cannot download the pretrained weights {repository} from huggingface.co: {error!s:.300}",
            f"Use the default config or scratch, which need no download, or fetch {WEIGHTS_FILE} and --set weights=DIR",
        ) from error


def load_timm_weights(backbone: nn.HybridBlock, path: Path) -> None:
    """Load the timm file `path` into each layer of the initialized `backbone` that has `timm_names`."""
    parameters: dict[str, mx.gluon.Parameter] = {}

    def collect_parameters(layer: nn.HybridBlock) -> None:
        if isinstance(layer, ConvBN) and layer.timm_names:
            conv_name, bn_name = layer.timm_names
            parameters[f"{conv_name}.weight"] = layer.conv.weight
            for gluon_name, timm_name in BATCH_NORM_NAMES.items():
                parameters[f"{bn_name}.{timm_name}"] = getattr(layer.bn, gluon_name)
        elif names := getattr(layer, "timm_names", ()):
            parameters.update({f"{names[0]}.weight": layer.weight, f"{names[0]}.bias": layer.bias})

    backbone.apply(collect_parameters)
    try:
        with safe_open(path, "numpy") as file:
            for name, parameter in parameters.items():
                parameter.set_data(nd.array(_subsample_dense_layer(name, file.get_tensor(name))))
    except (SafetensorError, AssertionError) as error:
        raise InputError(f"{path} is damaged, or is not timm's file for this backbone: {error}") from error


def _subsample_dense_layer(name: str, values: np.ndarray) -> np.ndarray:
    """Keep every fourth unit of VGG's dense layers and every third tap of the 7×7 kernel, as SSD does."""
    if name == "pre_logits.fc1.weight":
        return values[::4, :, ::3, ::3]
    if name == "pre_logits.fc2.weight":
        return values[::4, ::4]
    return values[::4] if name.startswith("pre_logits") else values
