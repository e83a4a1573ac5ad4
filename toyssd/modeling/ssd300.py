"""The model of the SSD paper (Liu et al., 2016): six feature maps on VGG-16, and 8,732 priors."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from toyssd._runtime import Tensor
from toyssd.anchors import compute_anchor_sides
from toyssd.boxes import centers_to_corners
from toyssd.modeling.backbones.vgg import VGG16
from toyssd.modeling.ssd import SSD

GRID_SIZES = (38, 19, 10, 5, 3, 1)
STEPS = (8, 16, 32, 64, 100, 300)
SCALES = (30, 60, 111, 162, 213, 264, 315)
SIZES = [(scale / 300, (scale * next_scale) ** 0.5 / 300) for scale, next_scale in pairwise(SCALES)]
RATIOS = [(1, 2, 1 / 2, 3, 1 / 3) if level in (1, 2, 3) else (1, 2, 1 / 2) for level in range(6)]


def default_prior_box() -> list[np.ndarray]:
    """Return an array (rows, columns, 4 × priors per cell) for each feature map. A prior is (cx, cy, w, h) in [0, 1].

    >>> sum(priors.size for priors in default_prior_box()) // 4
    8732
    """
    levels = []
    for grid_size, step, sizes, ratios in zip(GRID_SIZES, STEPS, SIZES, RATIOS):
        width, height = compute_anchor_sides(sizes, ratios).T
        cy, cx = (np.indices((grid_size, grid_size))[..., None] + 0.5) * step / 300
        priors = np.stack(np.broadcast_arrays(cx, cy, width, height), axis=-1)
        levels.append(priors.clip(0, 1).reshape(grid_size, grid_size, -1))
    return levels


class SSD300(SSD):
    """`SSD` for `num_classes` classes on `VGG16`, with the priors of `default_prior_box`, for inputs of 300 px."""

    def __init__(self, num_classes: int) -> None:
        super().__init__(VGG16(), num_classes, SIZES, RATIOS)
        priors = np.concatenate([priors.reshape(-1, 4) for priors in default_prior_box()])
        self.priors = self.params.get_constant("priors", centers_to_corners(priors)[None].astype(np.float32))

    def generate_anchors(self, F: Any, feature_maps: Sequence[Tensor], **constants: Tensor) -> Tensor:
        return F.identity(constants["priors"])
