"""The settings of a model that can be overridden at prediction and export."""

from collections.abc import Sequence
from numbers import Integral
from typing import TypedDict

from toyssd.errors import InputError
from toyssd.modeling.model_info import ModelInfo, PredictionOptions
from toyssd.utils.settings import suggest_closest_match

INTEGER_RANGES = {"max_detections": range(1, 30_001), "scale": range(32, 4097)}


class ModelOverrides(TypedDict, total=False):
    """The keyword arguments that override a model's settings. None keeps the model's value."""

    classes: Sequence[str] | None  # the names of the classes to detect
    nms_iou: float | None  # the IoU above which NMS suppresses the lower-scoring box
    max_detections: int | None  # per image
    scale: int | None  # the length in pixels to which the longer side of an image is resized


def check_threshold(threshold: float, name: str = "threshold") -> float:
    """Return `threshold`, or raise InputError, which mentions `name`, if it is outside [0, 1]."""
    if not 0 <= threshold <= 1:
        raise InputError(f"{name} must be from 0 to 1, got {threshold}")
    return float(threshold)


def get_class_ids(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Return the index of each of `names` in `classes`. An unknown name raises InputError."""
    for name in names:
        if name not in classes:
            raise InputError(f"The model has no class `{name}`", suggest_closest_match(str(name), list(classes)))
    return [classes.index(name) for name in names]


def resolve_options(
    info: ModelInfo,
    threshold: float | None = None,
    classes: Sequence[str] | None = None,
    nms_iou: float | None = None,
    max_detections: int | None = None,
    scale: int | None = None,
) -> PredictionOptions:
    """Validate `threshold` and the `ModelOverrides`, and apply them to `info`."""
    for name, value in (("max_detections", max_detections), ("scale", scale)):
        allowed = INTEGER_RANGES[name]
        if value is not None and not (isinstance(value, Integral) and int(value) in allowed):
            raise InputError(f"{name} must be an integer from {allowed[0]} to {allowed[-1]:,}, got {value!r}")
    if scale not in (None, info.size) and not info.pyramid:
        raise InputError(f"This model has a fixed input size of {info.size} px, so scale cannot be {scale}")
    overrides = {
        "threshold": info.threshold if threshold is None else check_threshold(threshold),
        "nms_iou": info.nms_iou if nms_iou is None else check_threshold(nms_iou, "nms_iou"),
        "max_detections": int(max_detections or info.max_detections),
        "size": int(scale or info.size),
    }
    names = [classes] if isinstance(classes, str) else classes
    return PredictionOptions(
        info.model_copy(update=overrides), None if names is None else get_class_ids(names, info.classes)
    )
