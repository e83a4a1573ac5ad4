"""The config that a run uses, in which every `auto` has a value."""

from typing import Literal, Self

from pydantic import ConfigDict

from toyssd.config.input_geometry import InputGeometry
from toyssd.config.schema import AugmentConfig, Config
from toyssd.utils.settings import Settings


class NetworkConfig(Settings):
    """The keys of a config that define the network and its input. A model stores them, and `finetune` inherits them."""

    model_config = ConfigDict(frozen=True)

    backbone: str
    layers: list[str]
    neck: int | list[int]
    loss: str
    anchors: str
    scale: int | None
    size: int
    keep_aspect: bool
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Return the network's keys of `config`. Raise InputError if one of them is `auto`."""
        return cls.parse(config.model_dump(include=set(cls.model_fields)), "network")


class ResolvedAugmentConfig(AugmentConfig):
    """An immutable `augment` section without `auto`."""

    model_config = ConfigDict(frozen=True)

    zoom: float
    flip: Literal["all"] | bool
    color: bool
    mosaic: float


class ResolvedConfig(Config):
    """An immutable `Config` without `auto`, as `resolve_config` returns it."""

    model_config = ConfigDict(frozen=True)

    frozen: int
    neck: int | list[int]
    scale: int | None
    size: int
    keep_aspect: bool
    box_weight: float
    lr: float
    backbone_lr: float
    average: bool | Literal["long"]
    augment: ResolvedAugmentConfig

    @property
    def input_geometry(self) -> InputGeometry:
        """The mapping from images to training inputs."""
        return InputGeometry(self.size, self.keep_aspect, self.scale)
