"""The stage structure that all built-in backbones share, and the simplest of them."""

from collections.abc import Sequence
from typing import Any

from toyssd._runtime import Tensor, nn
from toyssd.blocks import build_sequential
from toyssd.modeling.layers import ConvBN


class Backbone(nn.HybridBlock):
    """Runs `stages` in order and returns the outputs of all but the first. Training can freeze the leading stages."""

    def __init__(self, stages: Sequence[Sequence[nn.HybridBlock]]) -> None:
        super().__init__()
        self.stages = build_sequential(build_sequential(layers) for layers in stages)

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        feature_maps = []
        for stage in self.stages:
            x = stage(x)
            feature_maps.append(x)
        return feature_maps[1:]


def build_plain_backbone() -> Backbone:
    """Build eight convolutions, cheap enough to train from random weights, with outputs at strides 8, 16 and 32."""
    return Backbone(
        [
            [ConvBN(16, 3, 2), ConvBN(32, 3, 2)],
            [ConvBN(48, 3, 2), ConvBN(48, 3)],
            [ConvBN(96, 3, 2), ConvBN(96, 3)],
            [ConvBN(128, 3, 2), ConvBN(128, 3)],
        ]
    )
