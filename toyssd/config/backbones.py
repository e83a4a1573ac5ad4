"""The properties of each backbone name. The module does not import MXNet; modeling/architectures.py builds them."""

from dataclasses import dataclass
from typing import NamedTuple

from toyssd.utils.settings import suggest_closest_match


class HubWeights(NamedTuple):
    """The location of ImageNet weights in timm's format on huggingface.co."""

    repository: str
    revision: str


@dataclass(frozen=True)
class BackboneSpec:
    """The properties of a backbone that config validation, `auto` and export depend on."""

    hub_weights: HubWeights | None = None
    stage_count: int = 4  # the stages that `frozen` can freeze
    uses_layers: bool = False  # it consists of the `layers` of an external Gluon network
    supports_neck: bool = True
    supports_scale: bool = True  # with a neck it accepts any height and width, so it can train on crops
    float_stage: int | None = None  # the stage that int8 export keeps in float, because it needs more than 7 bits

    @property
    def supports_pretrained_weights(self) -> bool:
        """Whether pretrained weights can exist for the backbone."""
        return self.hub_weights is not None or self.uses_layers


MOBILENETV4 = HubWeights("timm/mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb")
RESNET18 = HubWeights("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
RESNET50 = HubWeights("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef")
VGG16 = HubWeights("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")

BACKBONES = {
    "auto": BackboneSpec(MOBILENETV4),  # until `resolve_config` has selected a depth
    "toy": BackboneSpec(stage_count=0, supports_neck=False, supports_scale=False),
    "plain": BackboneSpec(),
    "mobilenetv4": BackboneSpec(MOBILENETV4, float_stage=2),
    "mobilenetv4_short": BackboneSpec(MOBILENETV4, float_stage=2),
    "mobilenetv4_stride16": BackboneSpec(MOBILENETV4, stage_count=3, float_stage=2),
    "resnet18": BackboneSpec(RESNET18),
    "resnet50": BackboneSpec(RESNET50),
    "vgg16": BackboneSpec(VGG16, stage_count=7, supports_scale=False),
    "gluoncv:NAME": BackboneSpec(stage_count=1, uses_layers=True),
    "custom": BackboneSpec(stage_count=1, uses_layers=True),
}


def get_backbone_key(name: str) -> str:
    """Return the key of `BACKBONES` for the backbone `name`, or raise ValueError if there is none."""
    family, colon, _ = name.partition(":")
    key = f"{family}:NAME" if colon else name
    if key not in BACKBONES:
        raise ValueError(f"unknown backbone `{name}`. {suggest_closest_match(name, list(BACKBONES))}")
    return key
