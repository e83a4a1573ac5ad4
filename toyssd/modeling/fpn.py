"""The feature pyramid network between the backbone and the heads."""

from typing import Any

from toyssd._runtime import Tensor, nn
from toyssd.blocks import build_sequential
from toyssd.modeling.layers import ConvBN


class FPN(nn.HybridBlock):
    """A feature pyramid network (Lin et al., 2017): it adds each coarse feature map to the next finer one, for context.

    It maps `levels` feature maps, the finest first, to as many of `channels` channels each.
    """

    def __init__(self, channels: int, levels: int) -> None:
        super().__init__()
        self.narrow = build_sequential(ConvBN(channels, 1, relu=False) for _ in range(levels))
        self.mix = build_sequential(ConvBN(channels, 3) for _ in range(levels))

    def hybrid_forward(self, F: Any, *feature_maps: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        for level in reversed(range(len(feature_maps))):
            x = self.narrow[level](feature_maps[level])
            if outputs:
                x = F.elemwise_add(x, F.UpSampling(outputs[0], scale=2, sample_type="nearest"))
            outputs.insert(0, self.mix[level](x))
        return outputs
