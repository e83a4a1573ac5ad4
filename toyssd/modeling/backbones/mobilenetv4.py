"""MobileNetV4-Conv-Small (Qin et al., 2024)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from toyssd._runtime import nn
from toyssd.blocks import build_sequential
from toyssd.modeling.backbones.base import Backbone
from toyssd.modeling.layers import ConvBN, Residual


class BlockSpec(NamedTuple):
    """The shape of one inverted bottleneck. A kernel size of 0 omits that depthwise convolution."""

    start_kernel_size: int
    middle_kernel_size: int
    expansion: int


STRIDE_16_BLOCKS = [BlockSpec(5, 5, 3), *[BlockSpec(0, 3, 2)] * 4, BlockSpec(3, 0, 4)]
STRIDE_32_BLOCKS = [BlockSpec(3, 3, 6), BlockSpec(5, 5, 4), BlockSpec(0, 5, 4), BlockSpec(0, 5, 3)]
STRIDE_32_BLOCKS += [BlockSpec(0, 3, 4)] * 2


def build_mobilenetv4(last_stage_depth: int = 6) -> Backbone:
    """Build the backbone with `last_stage_depth` of its six blocks at stride 32. With 0, it ends at stride 16."""
    stages = [
        [ConvBN(32, 3, stride=2, timm_names=("conv_stem", "bn1")), *_build_fused_stage("blocks.0", 32, 32)],
        _build_fused_stage("blocks.1", 96, 64),
        _build_inverted_stage("blocks.2", 64, 96, STRIDE_16_BLOCKS),
    ]
    if last_stage_depth:
        stages.append(_build_inverted_stage("blocks.3", 96, 128, STRIDE_32_BLOCKS[:last_stage_depth]))
    return Backbone(stages)


def _build_fused_stage(name: str, hidden_channels: int, channels: int) -> list[ConvBN]:
    return [
        ConvBN(hidden_channels, 3, stride=2, timm_names=(f"{name}.0.conv", f"{name}.0.bn1")),
        ConvBN(channels, 1, timm_names=(f"{name}.1.conv", f"{name}.1.bn1")),
    ]


def _build_inverted_stage(
    name: str, in_channels: int, channels: int, specs: Sequence[BlockSpec]
) -> list[nn.HybridBlock]:
    """Build one block for each of `specs`. The first has stride 2, and the others are residual."""
    first = build_sequential(_build_inverted_block(f"{name}.0", in_channels, channels, specs[0], stride=2))
    others = [
        Residual(_build_inverted_block(f"{name}.{index}", channels, channels, spec, stride=1))
        for index, spec in enumerate(specs[1:], 1)
    ]
    return [first, *others]


def _build_inverted_block(name: str, in_channels: int, channels: int, spec: BlockSpec, stride: int) -> list[ConvBN]:
    def build_layer(layer_name: str, channels: int, kernel_size: int, **options: Any) -> ConvBN:
        timm_names = f"{name}.{layer_name}.conv", f"{name}.{layer_name}.bn"
        return ConvBN(channels, kernel_size, timm_names=timm_names, **options)

    hidden_channels, layers = in_channels * spec.expansion, []
    if spec.start_kernel_size:
        layers.append(build_layer("dw_start", in_channels, spec.start_kernel_size, groups=in_channels, relu=False))
    layers.append(build_layer("pw_exp", hidden_channels, 1))
    if spec.middle_kernel_size:
        layers.append(
            build_layer("dw_mid", hidden_channels, spec.middle_kernel_size, stride=stride, groups=hidden_channels)
        )
    layers.append(build_layer("pw_proj", channels, 1, relu=False))
    return layers
