"""The settings that a user can specify. The defaults are the `fast` recipe, so a config file lists only differences."""

from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from toyssd.config.backbones import BACKBONES, BackboneSpec, get_backbone_key
from toyssd.config.coco import COCO_COMPATIBLE_VALUES, COCO_MEAN, COCO_STD
from toyssd.config.losses import LOSSES, LossSpec
from toyssd.datasets.config import DataConfig
from toyssd.utils.migrations import FORMAT_VERSION
from toyssd.utils.settings import Settings, UserPath, suggest_closest_match

MAX_SCALE = 4096

Auto = Literal["auto"]


def _format_device(device: object) -> str | list[str]:
    """Return a GPU index or an MXNet context, or each of a list of them, as text."""
    return [*map(str, device)] if isinstance(device, list | tuple) else str(device)


class AugmentConfig(Settings):
    """A config's `augment` section."""

    crop: Literal["zoom", "ssd", "slight", "none"] = "zoom"
    zoom: Auto | Annotated[float, Field(ge=1, le=4)] = "auto"
    min_visibility: float = Field(0.5, gt=0, le=1)
    flip: Literal["auto", "all"] | bool = "auto"
    color: Auto | bool = "auto"
    degrade: float = Field(0.25, ge=0, le=1)
    mosaic: Auto | Annotated[float, Field(ge=0, le=1)] = "auto"


class Config(Settings):
    """The settings of a run as the user specified them. docs/configuration.md describes each key."""

    version: int = Field(FORMAT_VERSION, ge=FORMAT_VERSION, le=FORMAT_VERSION)
    data: DataConfig = Field(default_factory=DataConfig)
    output: UserPath | None = None

    backbone: str = "auto"
    layers: list[str] = Field(default_factory=list)
    weights: Literal["coco", "imagenet", "random"] | UserPath = Field("coco", union_mode="left_to_right")
    finetune: Literal["coco"] | UserPath | None = Field(None, union_mode="left_to_right")
    frozen: Auto | Annotated[int, Field(ge=0)] = "auto"
    neck: Auto | Annotated[int, Field(ge=0, le=1024)] | list[Annotated[int, Field(ge=1, le=1024)]] = "auto"
    scale: Auto | Annotated[int, Field(ge=64, le=MAX_SCALE, multiple_of=32)] | None = "auto"
    size: Auto | Annotated[int, Field(ge=64, le=2048)] = "auto"
    keep_aspect: Auto | bool = "auto"
    anchors: Literal["fit", "default"] = "fit"
    mean: tuple[float, float, float] = COCO_MEAN
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = COCO_STD

    epochs: Annotated[int, Field(ge=1)] | None = None
    time_limit: Annotated[float, Field(gt=0)] | None = None
    batch_size: int = Field(16, ge=1, le=1024)
    loss: str = "aligned"
    box_weight: Auto | Annotated[float, Field(ge=0)] = "auto"
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    lr: Auto | Annotated[float, Field(gt=0)] = "auto"
    backbone_lr: Auto | Annotated[float, Field(gt=0)] = "auto"
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(0.05, ge=0)
    schedule: Literal["linear", "constant"] = "linear"
    average: Auto | bool | Literal["long"] = "auto"
    augment: AugmentConfig = Field(default_factory=AugmentConfig)
    seed: int = Field(0, ge=0, lt=2**31)

    nms_iou: float = Field(0.55, gt=0, le=1)
    device: Annotated[str | list[str], BeforeValidator(_format_device)] = "auto"
    loader_workers: Auto | Annotated[int, Field(ge=0, le=256)] = "auto"
    cache_mb: int = Field(768, ge=0)
    validation_interval: float = Field(0.1, gt=0, le=1)
    checkpoint_seconds: float = Field(60, ge=0)

    @field_validator("backbone")
    @classmethod
    def _validate_backbone(cls, name: str) -> str:
        get_backbone_key(name)
        return name

    @field_validator("loss")
    @classmethod
    def _validate_loss(cls, name: str) -> str:
        if name not in LOSSES:
            raise ValueError(f"unknown loss `{name}`. {suggest_closest_match(name, list(LOSSES))}")
        return name

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        spec = self.backbone_spec
        if self.epochs and self.time_limit:
            raise ValueError("set epochs or time_limit, not both")
        if self.layers and not spec.uses_layers:
            raise ValueError(f"layers is for a Gluon or GluonCV backbone, and {self.backbone} would ignore it")
        if self.neck not in ("auto", 0) and not spec.supports_neck:
            raise ValueError(f"neck is {self.neck}, but the {self.backbone} backbone has no neck")
        if not spec.supports_pretrained_weights and self.pretrained:
            if isinstance(self.weights, Path):
                raise ValueError(f"{self.backbone} has no pretrained weights. To start from a run, set finetune")
            self.weights = "random"
        conflicts = [key for key, values in COCO_COMPATIBLE_VALUES.items() if getattr(self, key) not in values]
        if self.weights == "coco" and conflicts and not self.finetune:
            if "weights" in self.model_fields_set:
                setting = f"{conflicts[0]}={getattr(self, conflicts[0])}"
                raise ValueError(f"the COCO weights do not fit {setting}. Remove it, or set weights=imagenet")
            self.weights = "imagenet"
        return self

    @property
    def backbone_spec(self) -> BackboneSpec:
        """The properties of `backbone`."""
        return BACKBONES[get_backbone_key(self.backbone)]

    @property
    def loss_spec(self) -> LossSpec:
        """The properties of `loss`."""
        return LOSSES[self.loss]

    @property
    def pretrained(self) -> bool:
        """Whether the backbone starts from trained weights."""
        return self.weights != "random"

    def to_yaml(self) -> str:
        """Return every key as YAML text that `load_config` reads."""
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
