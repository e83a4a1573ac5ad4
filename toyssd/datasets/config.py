"""The `data` section of a config."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from toyssd.datasets.class_names import normalize_class_name
from toyssd.datasets.formats import FORMATS
from toyssd.utils.settings import Settings, UserPath, suggest_closest_match

ClassName = Annotated[str, AfterValidator(normalize_class_name)]


def to_absolute_paths(data: Any) -> list[Path]:
    """Return `data` as absolute paths if it is a path or a list of paths, and otherwise an empty list."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    return list(dict.fromkeys(Path(os.path.abspath(os.path.expanduser(item))) for item in items))


class SplitConfig(Settings):
    """The paths of the annotations and images of one split."""

    labels: UserPath
    images: UserPath | None = None


class GeneratedConfig(Settings):
    """The arguments of `generate`."""

    images: int = Field(1000, ge=2, le=100_000)
    classes: int = Field(3, ge=1, le=3)
    objects: int = Field(3, ge=1, le=10)


class DataConfig(Settings):
    """A config's `data` section."""

    path: UserPath | list[UserPath] | None = None
    format: str = "auto"
    train: SplitConfig | None = None
    val: SplitConfig | None = None
    test: SplitConfig | None = None
    classes: list[ClassName] | UserPath | None = None
    rename: dict[ClassName, ClassName] = Field(default_factory=dict)
    drop: list[ClassName] = Field(default_factory=list)
    unlabelled: Literal["auto", "background", "skip", "skip_empty"] = "auto"
    prelabels_checked: bool = False
    allow_faulty: bool = False
    val_fraction: float = Field(0.2, ge=0, lt=1)
    generated: GeneratedConfig | None = None

    @field_validator("format")
    @classmethod
    def _validate_format(cls, name: str) -> str:
        if name not in (choices := ["auto", *FORMATS]):
            raise ValueError(f"there is no format `{name}`. {suggest_closest_match(name, choices)}")
        return name

    @field_validator("train", "val", "test", mode="before")
    @classmethod
    def _expand_labels_path(cls, value: Any) -> Any:
        return {"labels": value} if isinstance(value, str | Path) else value

    @field_validator("path")
    @classmethod
    def _unwrap_single_path(cls, path: Path | list[Path] | None) -> Path | list[Path] | None:
        return next(iter(path), None) if isinstance(path, list) and len(path) < 2 else path

    @property
    def paths(self) -> list[Path]:
        """The paths of the datasets to merge."""
        return self.path if isinstance(self.path, list) else [self.path] if self.path else []

    @property
    def named_splits(self) -> dict[str, SplitConfig]:
        """The splits whose paths the config sets."""
        return {name: split for name in ("train", "val", "test") if (split := getattr(self, name))}
