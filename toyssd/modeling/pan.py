"""The path aggregation network between the backbone and the heads."""

from collections.abc import Sequence
from typing import Any

from toyssd._runtime import Tensor, nn
from toyssd.blocks import build_sequential
from toyssd.modeling.layers import ConvBN


class PAN(nn.HybridBlock):
    """A path aggregation network (Liu et al., 2018): an FPN's top-down path, followed by a bottom-up path.

    `channels` has the channel count of each output feature map, the finest first.
    """

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.lateral = build_sequential(ConvBN(count, 1, relu=False) for count in channels)
        self.reduce = build_sequential(ConvBN(count, 1, relu=False) for count in channels[:-1])
        self.top_down = build_sequential(ConvBN(count, 3) for count in channels)
        self.downsample = build_sequential(ConvBN(count, 3, stride=2, relu=False) for count in channels[1:])
        self.bottom_up = build_sequential(ConvBN(count, 3) for count in channels[1:])

    def hybrid_forward(self, F: Any, *feature_maps: Tensor) -> list[Tensor]:
        outputs = [lateral(feature_map) for lateral, feature_map in zip(self.lateral, feature_maps, strict=True)]
        outputs[-1] = self.top_down[-1](outputs[-1])
        for level in reversed(range(len(outputs) - 1)):
            context = F.UpSampling(self.reduce[level](outputs[level + 1]), scale=2, sample_type="nearest")
            outputs[level] = self.top_down[level](F.elemwise_add(outputs[level], context))
        for level, (downsample, bottom_up) in enumerate(zip(self.downsample, self.bottom_up), 1):
            outputs[level] = bottom_up(F.elemwise_add(outputs[level], downsample(outputs[level - 1])))
        return outputs
