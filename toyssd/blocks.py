"""Downsampling blocks, which halve the height and width of a feature map, and the tutorial's backbone."""

from collections.abc import Iterable, Sequence

from toyssd._runtime import nn


def build_sequential(blocks: Iterable[nn.HybridBlock]) -> nn.HybridSequential:
    """Return a HybridSequential of `blocks`, to call in order or to index as a list."""
    container = nn.HybridSequential()
    container.add(*blocks)
    return container


def _build_conv_bn_relu(channels: int, kernel_size: int) -> list[nn.HybridBlock]:
    convolution = nn.Conv2D(channels, kernel_size, padding=kernel_size // 2)
    return [convolution, nn.BatchNorm(in_channels=channels), nn.Activation("relu")]


def downsample_block(channels: int) -> nn.HybridSequential:
    """Build two 3×3 convolutions and 2×2 max pooling: (B, in_channels, H, W) to (B, `channels`, H/2, W/2)."""
    return build_sequential([*_build_conv_bn_relu(channels, 3), *_build_conv_bn_relu(channels, 3), nn.MaxPool2D(2)])


def bottleneck_block(channels: int) -> nn.HybridSequential:
    """Build a cheaper `downsample_block`: convolutions of 1×1 to `channels` / 4, 3×3, and 1×1 to `channels`."""
    hidden_channels = max(channels // 4, 1)
    hidden_layers = [*_build_conv_bn_relu(hidden_channels, 1), *_build_conv_bn_relu(hidden_channels, 3)]
    return build_sequential([*hidden_layers, *_build_conv_bn_relu(channels, 1), nn.MaxPool2D(2)])


def body_block(channel_list: Sequence[int] = (16, 32, 64)) -> nn.HybridSequential:
    """Build the backbone: one `downsample_block` per entry of `channel_list`, so three entries have stride 8."""
    return build_sequential(downsample_block(channels) for channels in channel_list)
