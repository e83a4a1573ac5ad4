"""ResNet (He et al., 2016), with outputs at strides 8, 16 and 32."""

from collections.abc import Sequence

from toyssd._runtime import nn
from toyssd.modeling.backbones.base import Backbone
from toyssd.modeling.layers import ConvBN, Residual


def build_resnet(depths: Sequence[int], bottleneck: bool) -> Backbone:
    """Build a ResNet whose four stages have `depths` blocks, of three convolutions if `bottleneck` and else of two."""
    stem = [ConvBN(64, 7, 2, timm_names=("conv1", "bn1")), nn.MaxPool2D(3, 2, 1)]
    stages: list[list[nn.HybridBlock]] = [stem, [], [], []]
    for number, (layers, depth) in enumerate(zip(stages, depths), 1):
        for index in range(depth):
            stride = 2 if number > 1 and index == 0 else 1
            has_projection = index == 0 and (stride == 2 or bottleneck)
            layers.append(_build_block(f"layer{number}.{index}", 32 * 2**number, stride, bottleneck, has_projection))
            layers.append(nn.Activation("relu"))
    return Backbone(stages)


def _build_block(name: str, width: int, stride: int, bottleneck: bool, has_projection: bool) -> Residual:
    def build_layer(number: int, channels: int, kernel_size: int, stride: int = 1, relu: bool = True) -> ConvBN:
        timm_names = f"{name}.conv{number}", f"{name}.bn{number}"
        return ConvBN(channels, kernel_size, stride, relu=relu, timm_names=timm_names)

    channels = 4 * width if bottleneck else width
    if bottleneck:
        layers = [build_layer(1, width, 1), build_layer(2, width, 3, stride), build_layer(3, channels, 1, relu=False)]
    else:
        layers = [build_layer(1, width, 3, stride), build_layer(2, channels, 3, relu=False)]
    timm_names = f"{name}.downsample.0", f"{name}.downsample.1"
    return Residual(layers, ConvBN(channels, 1, stride, relu=False, timm_names=timm_names) if has_projection else None)
