"""Anchors: the fixed boxes centered on each cell of a feature map, in NumPy and as an MXNet operator."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from toyssd._runtime import Tensor, nd
from toyssd.boxes import denormalize_boxes, normalize_boxes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sample_anchor(
    area: ArrayLike, ratio: ArrayLike, center_coor: ArrayLike, input_shape: Sequence[int], offset: float = 0.0
) -> np.ndarray:
    """Return one anchor as a normalized xyxy box. The arguments broadcast.

    `area` is in cells, `ratio` is width / height, and `center_coor` is the (x, y) index of a cell in a feature map
    whose `input_shape` is (H, W, ...). `offset` is added to the center: 0 is the cell's top-left corner, and 0.5 its
    center.

    >>> sample_anchor(25, 1, (4, 4), (10, 10)).tolist()
    [0.15, 0.15, 0.65, 0.65]
    """
    _require_positive(area=area, ratio=ratio)
    height, width = input_shape[:2]
    area, ratio = np.asarray(area), np.asarray(ratio)
    half_sides = np.sqrt(np.stack([area * ratio, area / ratio], axis=-1)) / 2
    center = np.add(center_coor, offset)
    return normalize_boxes(np.concatenate([center - half_sides, center + half_sides], axis=-1), (width, height))


def pair_sizes_with_ratios(sizes: Sequence[float], ratios: Sequence[float]) -> list[tuple[float, float]]:
    """Return SSD's n + m - 1 (size, ratio) pairs: all `sizes` at ratios[0], then sizes[0] at the other `ratios`.

    >>> pair_sizes_with_ratios([0.5, 0.25], [1, 2])
    [(0.5, 1), (0.25, 1), (0.5, 2)]
    """
    return [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]


def compute_anchor_sides(sizes: Sequence[float], ratios: Sequence[float]) -> np.ndarray:
    """Return the (width, height) of each anchor of a cell, for n `sizes` and m `ratios`: (n + m - 1, 2).

    >>> compute_anchor_sides([0.5], [1, 4]).tolist()
    [[0.5, 0.5], [1.0, 0.25]]
    """
    size, ratio = np.transpose(pair_sizes_with_ratios(sizes, ratios))
    return np.stack([size * ratio**0.5, size / ratio**0.5], axis=1)


def sample_one_pixel(
    sizes: Sequence[float],
    ratios: Sequence[float],
    center_coor: ArrayLike,
    input_shape: Sequence[int],
    offset: float = 0.0,
) -> np.ndarray:
    """Return the anchors of one cell as (n + m - 1, 4) normalized xyxy boxes, for n `sizes` and m `ratios`.

    An anchor of size s covers the fraction s² of the feature map. `center_coor`, `input_shape` and `offset` are as in
    `sample_anchor`.
    """
    _require_positive(sizes=sizes, ratios=ratios)
    size, ratio = np.transpose(pair_sizes_with_ratios(sizes, ratios))
    return sample_anchor(size**2 * input_shape[0] * input_shape[1], ratio, center_coor, input_shape, offset)


def sample_one_feature(
    feature: np.ndarray, sizes: Sequence[float], ratios: Sequence[float], offset: float = 0.0
) -> np.ndarray:
    """Return the anchors of every cell of `feature` (H, W, C) as (H, W, n + m - 1, 4) normalized xyxy boxes.

    There are n `sizes` and m `ratios`. With `offset=0.5` on a square feature map, the result equals `multibox_prior`'s.
    """
    rows, columns = np.indices(feature.shape[:2])
    centers = np.stack([columns, rows], axis=-1)[:, :, None]
    return sample_one_pixel(sizes, ratios, centers, feature.shape, offset)


def draw_one_pixel(
    feature: np.ndarray, center_coor: tuple[int, int], anchors: np.ndarray, ax: Axes | None = None
) -> Axes:
    """Draw the anchors of the cell `center_coor` (x, y) on the grid of `feature` (H, W, C), and return the axes.

    `anchors` is the complete result of `sample_one_feature`. If `ax` is None, new Matplotlib axes are created.
    """
    from toyssd.visualization.grids import draw_box_outline, draw_grid  # Matplotlib is slow to import

    height, width = feature.shape[:2]
    x, y = center_coor
    ax = draw_grid(height, width, ax)
    for index, box in enumerate(denormalize_boxes(anchors[y, x], (width, height))):
        draw_box_outline(ax, box, f"C{index}")
    return ax


def multibox_prior(x: Tensor, sizes: Sequence[float], ratios: Sequence[float], F: Any = nd) -> Tensor:
    """Return the anchors of the feature map `x` (B, C, H, W) as (1, H·W·(n + m - 1), 4) normalized xyxy boxes.

    The n `sizes` are fractions of the height, and the m `ratios` are width / height. Anchors are centered in their
    cells, and ordered by row, column and (size, ratio) pair. `F` is `mxnet.nd` or `mxnet.sym`.
    """
    _require_positive(sizes=sizes, ratios=ratios)
    # The operator parses its arguments from strings, so they must be built-in floats.
    return F.contrib.MultiBoxPrior(x, sizes=[float(s) for s in sizes], ratios=[float(r) for r in ratios])


def correct_aspect_ratio(anchors: Tensor, image: Tensor, F: Any = nd) -> Tensor:
    """Rescale the x coordinates of `anchors` (1, A, 4) by the height / width of `image` (B, 3, H, W).

    The anchors of a 1×1 feature map need this, because global pooling discards the image's aspect ratio.
    """
    _, _, height, width = F.split(F.cast(F.shape_array(F.BlockGrad(image)), "float32"), 4, axis=0)
    scale_factors = F.tile(F.concat(height / width, F.ones_like(height), dim=0), reps=(1, 1, 2))
    return F.broadcast_mul(anchors - 0.5, scale_factors) + 0.5


def _require_positive(**arguments: ArrayLike) -> None:
    """Raise ValueError unless each of the named `arguments` is non-empty and greater than 0."""
    for name, values in arguments.items():
        if not (np.size(values) and (np.asarray(values) > 0).all()):
            raise ValueError(f"{name} must be greater than 0, got {values!r}")
