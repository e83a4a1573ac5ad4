"""The two layers that the backbones and the necks are built from."""

from collections.abc import Sequence
from typing import Any

from toyssd._runtime import Tensor, nn
from toyssd.blocks import build_sequential


class ConvBN(nn.HybridBlock):
    """A convolution, BatchNorm and optionally ReLU. `timm_names` are the first two layers' names in timm's weights."""

    def __init__(
        self,
        channels: int,
        kernel_size: int,
        stride: int = 1,
        groups: int = 1,
        relu: bool = True,
        timm_names: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.relu, self.timm_names = relu, timm_names
        self.conv = nn.Conv2D(channels, kernel_size, stride, (kernel_size - 1) // 2, groups=groups, use_bias=False)
        self.bn = nn.BatchNorm()

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        x = self.bn(self.conv(x))
        return F.Activation(x, act_type="relu") if self.relu else x


class Residual(nn.HybridBlock):
    """The sum of the output of `layers` and of `shortcut`, which defaults to the identity."""

    def __init__(self, layers: Sequence[nn.HybridBlock], shortcut: nn.HybridBlock | None = None) -> None:
        super().__init__()
        self.body = build_sequential(layers)
        self.shortcut = shortcut

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return F.elemwise_add(self.body(x), x if self.shortcut is None else self.shortcut(x))
