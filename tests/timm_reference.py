"""Mocks of timm's weight files, and the feature maps that timm itself computes with them.

The weights are seeded, so the tests download nothing. To write timm_reference.json.gz again, run this file with a
Python that has timm.
"""

import gzip
import json
import zlib
from pathlib import Path

import numpy as np

FILE = Path(__file__).parent / "fixtures/references/timm_reference.json.gz"
# toyssd's name, timm's, and the modules of timm's model whose outputs are toyssd's feature maps.
MODELS = {
    "mobilenetv4": ("mobilenetv4_conv_small", ["blocks.1", "blocks.2", "blocks.3"]),
    "resnet18": ("resnet18", ["layer2", "layer3", "layer4"]),
    "resnet50": ("resnet50", ["layer2", "layer3", "layer4"]),
    "vgg16": ("vgg16", ["features.22"]),
}
IMAGE = np.random.default_rng(0).normal(size=(1, 3, 64, 64)).astype(np.float32)


def generate_tensor(name, shape):
    values = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32) - np.float32(0.5)
    if len(shape) > 1:
        return values * np.float32((12 / np.prod(shape[1:])) ** 0.5)
    return values / 5 + name.endswith(("weight", "running_var"))


def load_reference(name):
    return json.loads(gzip.decompress(FILE.read_bytes()))[name]


def generate_weights(name):
    return {key: generate_tensor(key, shape) for key, shape in load_reference(name)["shapes"].items()}


def subsample_feature(feature):
    return feature.ravel()[:: feature.size // 100 + 1]


def compute_reference(model_name, layers):
    import timm
    import torch

    model, features = timm.create_model(model_name).eval(), []
    shapes = {key: list(values.shape) for key, values in model.state_dict().items() if values.ndim}
    model.load_state_dict(
        {key: torch.tensor(generate_tensor(key, shape)) for key, shape in shapes.items()}, strict=False
    )
    for layer in layers:
        model.get_submodule(layer).register_forward_hook(
            lambda _, __, out: features.append(out.detach().numpy().copy())
        )
    model.forward_features(torch.tensor(IMAGE))
    return {"shapes": shapes, "maps": [subsample_feature(feature).tolist() for feature in features]}


if __name__ == "__main__":
    references = {name: compute_reference(*MODELS[name]) for name in MODELS}
    FILE.write_bytes(gzip.compress(json.dumps(references).encode(), mtime=0))
