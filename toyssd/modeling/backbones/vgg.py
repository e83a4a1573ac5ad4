"""The backbone of the SSD paper."""

from typing import Any

from toyssd._runtime import Tensor, mx, nn
from toyssd.modeling.backbones.base import Backbone


class VGG16(Backbone):
    """VGG-16 with its dense layers as convolutions, followed by SSD's four extra stages."""

    def __init__(self) -> None:
        dense = [_build_conv(1024, 3, "pre_logits.fc1", padding=6, dilation=6), _build_conv(1024, 1, "pre_logits.fc2")]
        super().__init__(
            [
                [*_build_group(64, 0, 2), _build_pool(), *_build_group(128, 5, 7), _build_pool()],
                [*_build_group(256, 10, 12, 14), _build_pool(), *_build_group(512, 17, 19, 21)],
                [_build_pool(), *_build_group(512, 24, 26, 28), nn.MaxPool2D(3, 1, 1), *dense],
                [_build_conv(256, 1), _build_conv(512, strides=2, padding=1)],
                [_build_conv(128, 1), _build_conv(256, strides=2, padding=1)],
                [_build_conv(128, 1), _build_conv(256)],
                [_build_conv(128, 1), _build_conv(256)],
            ]
        )
        self.scale = self.params.get("scale", shape=(1, 512, 1, 1), init=mx.init.Constant(20))

    def hybrid_forward(self, F: Any, x: Tensor, scale: Tensor) -> list[Tensor]:  # type: ignore[override]
        first, *others = super().hybrid_forward(F, x)
        # conv4_3 has far larger activations than the later feature maps, so each cell is normalized to a learned norm.
        return [F.broadcast_mul(F.L2Normalization(first, mode="channel"), scale), *others]


def _build_conv(channels: int, kernel_size: int = 3, timm_name: str = "", **options: int) -> nn.Conv2D:
    layer = nn.Conv2D(channels, kernel_size, activation="relu", **options)
    layer.timm_names = (timm_name,) if timm_name else ()
    return layer


def _build_group(channels: int, *timm_indices: int) -> list[nn.Conv2D]:
    return [_build_conv(channels, timm_name=f"features.{index}", padding=1) for index in timm_indices]


def _build_pool() -> nn.MaxPool2D:
    return nn.MaxPool2D(2, ceil_mode=True)
