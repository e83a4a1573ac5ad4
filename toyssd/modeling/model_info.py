"""The anchor grid and the prediction settings of a trained detector. The module does not import MXNet."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from toyssd.utils.settings import Settings

DEFAULT_THRESHOLD = 0.3  # the score threshold of a model without validation data


class Pyramid(Settings):
    """The strides and the anchors of a model in pixels, with which it accepts any input height and width."""

    strides: list[PositiveInt] = Field(min_length=1)
    anchor_sides: list[list[tuple[float, float]]]  # for each feature map, the (width, height) of a cell's anchors
    crop: PositiveInt  # the side of the training crops

    def pad_length(self, length: int) -> int:
        """Return `length`, a height or a width, rounded up to a multiple of the largest stride."""
        return math.ceil(length / max(self.strides)) * max(self.strides)

    def generate_anchors(self, width: int, height: int) -> np.ndarray:
        """Return (A, 4) xyxy in pixels for a padded input of `width` and `height`, in the network's output order."""
        levels = []
        for stride, sides in zip(self.strides, self.anchor_sides, strict=True):
            rows, columns = np.indices((height // stride, width // stride))
            centers = (np.stack([columns, rows], axis=-1)[:, :, None] + 0.5) * stride
            half = np.divide(sides, 2)
            levels.append(np.concatenate([centers - half, centers + half], axis=-1).reshape(-1, 4))
        return np.concatenate(levels).astype(np.float32)


class ModelInfo(Settings):
    """The settings that prediction needs besides the network. An ONNX file stores them as metadata."""

    classes: list[str]
    size: int = Field(gt=0, le=4096)  # of the square input or, with a pyramid, of a resized image's longer side
    keep_aspect: bool
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    threshold: float = DEFAULT_THRESHOLD
    nms_iou: float
    max_detections: int
    pyramid: Pyramid | None = None


class PredictionOptions(NamedTuple):
    """The `info` of a model with its overrides applied, and the `class_ids` to detect, or None for all classes."""

    info: ModelInfo
    class_ids: list[int] | None = None
