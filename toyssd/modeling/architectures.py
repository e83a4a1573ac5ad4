"""Building the detector and the loss that a config names."""

from collections.abc import Callable
from functools import partial

from toyssd._runtime import mx, nn
from toyssd.config.backbones import get_backbone_key
from toyssd.config.losses import LOSSES
from toyssd.config.resolved import NetworkConfig
from toyssd.errors import InputError
from toyssd.losses import MultiBoxLoss
from toyssd.model import RATIOS, SIZES, PerScale, ToySSD
from toyssd.modeling import ssd300
from toyssd.modeling.anchor_fitting import get_toy_grid_sizes
from toyssd.modeling.backbones.base import build_plain_backbone
from toyssd.modeling.backbones.external import build_feature_extractor
from toyssd.modeling.backbones.mobilenetv4 import build_mobilenetv4
from toyssd.modeling.backbones.resnet import build_resnet
from toyssd.modeling.backbones.vgg import VGG16
from toyssd.modeling.roles import NetworkPart, ParameterRole
from toyssd.modeling.ssd import SSD, infer_grid_sizes
from toyssd.modeling.task_aligned_loss import AlignedLoss

ANCHOR_SIZES_IN_CELLS = (4, 5.66)  # the second is the geometric mean of the first and the next feature map's

BACKBONE_BUILDERS: dict[str, Callable[[], nn.HybridBlock]] = {
    "plain": build_plain_backbone,
    "mobilenetv4": build_mobilenetv4,
    "mobilenetv4_short": partial(build_mobilenetv4, last_stage_depth=2),
    "mobilenetv4_stride16": partial(build_mobilenetv4, last_stage_depth=0),
    "resnet18": partial(build_resnet, (2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(build_resnet, (3, 4, 6, 3), bottleneck=True),
}


def build_architecture(config: NetworkConfig, custom_network: nn.HybridBlock | None = None) -> Architecture:
    """Build the architecture that `config` names. `custom_network` is the Gluon network of `backbone: custom`."""
    match get_backbone_key(config.backbone):
        case "toy":
            return ToyArchitecture(config, None)
        case "vgg16":
            return VGGArchitecture(config, VGG16())
        case "gluoncv:NAME":
            return ExternalArchitecture(config, _build_zoo_network(config.backbone.partition(":")[2]))
        case "custom" if custom_network is None:
            raise InputError("This run's backbone came from Python", "Pass it again, as toyssd.fit(..., backbone=net)")
        case "custom":
            return ExternalArchitecture(config, custom_network)
        case name:
            return Architecture(config, BACKBONE_BUILDERS[name]())


def build_loss(name: str, grid_sizes: list[int]) -> nn.HybridBlock:
    """Build the loss `name` for feature maps that are `grid_sizes` cells wide."""
    return AlignedLoss(grid_sizes) if name == "aligned" else MultiBoxLoss(name)


class Architecture:
    """`SSD` on `backbone`, with the neck and the input size of `config`."""

    def __init__(self, config: NetworkConfig, backbone: nn.HybridBlock) -> None:
        self.config, self.backbone = config, backbone

    def compute_grid_sizes(self) -> list[int]:
        """Return the width in cells of each feature map. Raise InputError if `config.size` does not suit them."""
        config = self.config
        try:
            grid_sizes = infer_grid_sizes(self.backbone, config.size)
        except mx.MXNetError as error:
            raise InputError(f"size: {config.size} px is too small for the {config.backbone} backbone") from error
        if config.neck and grid_sizes != [grid_sizes[0] / 2**level for level in range(len(grid_sizes))]:
            raise InputError(
                f"The neck needs each feature map half as wide as the last, got {grid_sizes} at {config.size} px",
                "Set size to a multiple of 32, or set neck=0",
            )
        if isinstance(config.neck, list) and len(config.neck) != len(grid_sizes):
            raise InputError(f"neck is {config.neck}, but {config.backbone} has {len(grid_sizes)} feature maps")
        if config.scale and config.size % grid_sizes[-1]:
            raise InputError(
                f"At size={config.size}, the grid sizes {grid_sizes} have no integer strides", "Set scale=null"
            )
        return grid_sizes

    def get_default_anchors(self, grid_sizes: list[int]) -> tuple[PerScale, PerScale]:
        """Return the anchor sizes and aspect ratios for feature maps that are `grid_sizes` cells wide."""
        small, large = ANCHOR_SIZES_IN_CELLS
        sizes = [[min(small / grid_size, 0.9), min(large / grid_size, 1)] for grid_size in grid_sizes]
        return sizes, [RATIOS[0]] * len(grid_sizes)

    def build_detector(self, class_count: int, sizes: PerScale, ratios: PerScale) -> nn.HybridBlock:
        """Build the uninitialized network for `class_count` classes, with anchors of `sizes` and `ratios`."""
        reference_size = self.config.size if self.config.scale else None
        return SSD(self.backbone, class_count, sizes, ratios, self.config.neck, reference_size)

    def get_block_roles(self, net: nn.HybridBlock) -> list[tuple[nn.HybridBlock, ParameterRole]]:
        """Return blocks of the detector `net` with their roles. A child's entry overrides that of its parent."""
        stages = getattr(net.backbone, "stages", [net.backbone])  # an external backbone is one stage
        return [
            (net, ParameterRole(NetworkPart.NECK)),
            (net.backbone, ParameterRole(NetworkPart.BACKBONE)),
            *[(stage, ParameterRole(NetworkPart.BACKBONE, index)) for index, stage in enumerate(stages)],
            (net.cls_predictors, ParameterRole(NetworkPart.CLASS_HEAD)),
            (net.box_predictors, ParameterRole(NetworkPart.BOX_HEAD)),
        ]


class ToyArchitecture(Architecture):
    """The tutorial's `ToySSD`, which has its own backbone and no stages to freeze."""

    def compute_grid_sizes(self) -> list[int]:
        return get_toy_grid_sizes(self.config.size)

    def get_default_anchors(self, grid_sizes: list[int]) -> tuple[PerScale, PerScale]:
        return SIZES, RATIOS

    def build_detector(self, class_count: int, sizes: PerScale, ratios: PerScale) -> nn.HybridBlock:
        return ToySSD(class_count, sizes, ratios)

    def get_block_roles(self, net: nn.HybridBlock) -> list[tuple[nn.HybridBlock, ParameterRole]]:
        parts = (NetworkPart.BACKBONE, NetworkPart.CLASS_HEAD, NetworkPart.BOX_HEAD, NetworkPart.NECK)
        return [(block, ParameterRole(part)) for block, part in zip(net.model, parts)]


class VGGArchitecture(Architecture):
    """VGG-16 with the paper's anchors. With the paper's input size and matching too, it is `SSD300`."""

    def get_default_anchors(self, grid_sizes: list[int]) -> tuple[PerScale, PerScale]:
        return ssd300.SIZES, ssd300.RATIOS

    def build_detector(self, class_count: int, sizes: PerScale, ratios: PerScale) -> nn.HybridBlock:
        if (self.config.size, self.config.anchors) == (300, "default") and not LOSSES[self.config.loss].matches_by_cell:
            return ssd300.SSD300(class_count)
        return super().build_detector(class_count, sizes, ratios)


class ExternalArchitecture(Architecture):
    """`SSD` on `config.layers` of the Gluon network `source_network`, which keeps any weights that it has."""

    def __init__(self, config: NetworkConfig, source_network: nn.HybridBlock) -> None:
        super().__init__(config, build_feature_extractor(source_network, config.layers))
        self.source_network = source_network


def _build_zoo_network(name: str) -> nn.HybridBlock:
    from toyssd._runtime import gluoncv

    try:
        return gluoncv.model_zoo.get_model(name, pretrained=False)
    except ValueError as error:
        raise InputError(f"Cannot load gluoncv:{name}: {error!s:.200}") from error
