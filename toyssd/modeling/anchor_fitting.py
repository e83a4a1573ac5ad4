"""Fitting anchor sizes and aspect ratios to ground-truth boxes, measured on the real anchor grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toyssd.anchors import compute_anchor_sides
from toyssd.boxes import compute_box_area, corners_to_centers
from toyssd.config.schema import MAX_SCALE
from toyssd.datasets.dataset import Dataset
from toyssd.errors import InputError
from toyssd.model import RATIOS, SIZES, PerScale

MATCH_IOU = 0.5  # the IoU from which MultiBox matching assigns an anchor
SIZE_RANGE_IN_CELLS = (1.0, 6.0)  # a smaller anchor leaves gaps, and a larger one exceeds the receptive field
SEARCH_ROUND_COUNT = 3
CANDIDATE_COUNT = 19  # the values that the search tries for each size and each ratio
MAX_SEARCH_BOXES = 1000  # the search uses a random sample of this many boxes


@dataclass(frozen=True)
class AnchorFit:
    """Anchor sizes and aspect ratios for each feature map, and how well they cover the ground-truth boxes."""

    sizes: list[list[float]]
    ratios: list[list[float]]
    coverage: float  # the fraction of boxes that have an IoU of at least 0.5 with some anchor
    mean_iou: float  # between each box and its best anchor
    coverage_before: float
    fitted: bool  # False if the initial anchors were as good, and were kept
    advice: str  # non-empty if the stride or the input size limits the coverage
    remark: str = ""

    def __str__(self) -> str:
        origin = f"fitted; the defaults cover {self.coverage_before:.0%}" if self.fitted else "the defaults"
        coverage = f"Anchors cover {self.coverage:.0%} of the boxes at IoU {MATCH_IOU} ({origin})."
        return " ".join(filter(None, [coverage, self.remark, self.advice]))


class AnchorLevel(NamedTuple):
    """The width in cells of one feature map, and its anchors."""

    grid_size: int
    sizes: list[float]
    ratios: list[float]


def get_toy_grid_sizes(size: int) -> list[int]:
    """Return the widths in cells of ToySSD's five feature maps for an input of `size` px."""
    return [size // 8, size // 16, size // 32, size // 64, 1]


def compute_best_iou(boxes: np.ndarray, level: AnchorLevel) -> np.ndarray:
    """Return the IoU of each of the (N, 4) normalized xyxy `boxes` with its best anchor of `level`.

    That anchor is always in the cell that contains the box's centre.
    """
    center, side = np.split(corners_to_centers(boxes).T[:, None], 2)  # each (2, 1, N)
    anchor_side = compute_anchor_sides(level.sizes, level.ratios).T[..., None]
    cell = np.floor(center * level.grid_size).clip(0, level.grid_size - 1)
    distance = np.abs(center - (cell + 0.5) / level.grid_size)
    intersection = np.minimum(np.minimum(side, anchor_side), (side + anchor_side) / 2 - distance).clip(0).prod(axis=0)
    return (intersection / (side.prod(axis=0) + anchor_side.prod(axis=0) - intersection)).max(axis=0)


def fit_anchors(
    boxes: Dataset | ArrayLike,
    size: int = 256,
    grids: Sequence[int] | None = None,
    sizes: PerScale = SIZES,
    ratios: PerScale = RATIOS,
    search: bool = True,
) -> AnchorFit:
    """Fit anchors to `boxes`: a dataset's training boxes, or (N, 4) xyxy normalized to an input of `size` px.

    `grids` are the widths of the feature maps in cells, and `sizes` and `ratios` are the initial anchors; all default
    to ToySSD's. With `search=False`, the initial anchors are only measured.

    >>> small = [[x, x, x + 0.08, x + 0.08] for x in np.linspace(0, 0.9, 50)]
    >>> fit = fit_anchors(small)
    >>> fit.coverage_before, fit.coverage > 0.8
    (0.0, True)
    """
    xyxy = boxes.get_training_boxes() if isinstance(boxes, Dataset) else np.reshape(boxes, (-1, 4))
    if not len(xyxy) or not (xyxy[:, 2:] > xyxy[:, :2]).all() or xyxy.max() > 2:
        raise InputError("fit_anchors needs at least one box, in normalized coordinates with x1 < x2 and y1 < y2")
    grids = grids or get_toy_grid_sizes(size)
    initial = [
        AnchorLevel(grid_size, list(map(float, level_sizes)), list(map(float, level_ratios)))
        for grid_size, level_sizes, level_ratios in zip(grids, sizes, ratios, strict=True)
    ]
    sampled_boxes = np.random.default_rng(0).permutation(xyxy)[:MAX_SEARCH_BOXES]
    searched = _search_anchors(sampled_boxes, initial) if search else initial
    iou_before, iou_after = _compute_max_iou(xyxy, initial), _compute_max_iou(xyxy, searched)
    coverage_before, coverage_after = (float((iou >= MATCH_IOU).mean()) for iou in (iou_before, iou_after))
    is_better = bool(iou_after.mean() > iou_before.mean() + 0.01 and coverage_after >= coverage_before)
    levels = searched if is_better else initial
    return AnchorFit(
        sizes=[level.sizes for level in levels],
        ratios=[level.ratios for level in levels],
        coverage=coverage_after if is_better else coverage_before,
        mean_iou=float((iou_after if is_better else iou_before).mean()),
        coverage_before=coverage_before,
        fitted=is_better,
        advice=get_small_box_advice(xyxy, size, max(grids)),
    )


def _compute_max_iou(boxes: np.ndarray, levels: Sequence[AnchorLevel]) -> np.ndarray:
    """Return the IoU of each of `boxes` with its best anchor of any of `levels`."""
    return np.max([np.zeros(len(boxes)), *(compute_best_iou(boxes, level) for level in levels)], axis=0)


def _search_anchors(boxes: np.ndarray, initial: Sequence[AnchorLevel]) -> list[AnchorLevel]:
    """Maximize the mean best IoU of `boxes` by coordinate ascent from `initial`, one level at a time."""
    levels, min_grid_size = list(initial), min(level.grid_size for level in initial)
    for _ in range(SEARCH_ROUND_COUNT):
        for index, level in enumerate(levels):
            other_iou = _compute_max_iou(boxes, levels[:index] + levels[index + 1 :])
            levels[index] = _optimize_level(boxes, level, other_iou, level.grid_size == min_grid_size)
    return levels


def _optimize_level(boxes: np.ndarray, level: AnchorLevel, other_iou: np.ndarray, is_coarsest: bool) -> AnchorLevel:
    """Search each size and then each ratio of `level`. `other_iou` is the best IoU of `boxes` on the other levels."""

    def compute_mean_iou(candidate: AnchorLevel) -> float:
        return np.maximum(compute_best_iou(boxes, candidate), other_iou).mean()

    min_size = min(SIZE_RANGE_IN_CELLS[0] / level.grid_size, 0.5)
    max_size = 1.0 if is_coarsest else min(SIZE_RANGE_IN_CELLS[1] / level.grid_size, 1.0)
    size_choices = np.geomspace(min_size, max_size, CANDIDATE_COUNT).round(4).tolist()
    ratio_choices = np.geomspace(1 / 6, 6, CANDIDATE_COUNT).round(4).tolist()
    for index in range(len(level.sizes)):
        candidates = [level._replace(sizes=_replace_item(level.sizes, index, size)) for size in size_choices]
        level = max([level, *candidates], key=compute_mean_iou)
    for index in range(len(level.ratios)):
        candidates = [level._replace(ratios=_replace_item(level.ratios, index, ratio)) for ratio in ratio_choices]
        level = max([level, *candidates], key=compute_mean_iou)
    return level


def _replace_item(values: list[float], index: int, value: float) -> list[float]:
    return [*values[:index], value, *values[index + 1 :]]


def get_small_box_advice(boxes: np.ndarray, size: int, grid_size: int, scale: int | None = None) -> str:
    """Return advice if `boxes` are too small for a finest feature map of `grid_size` cells at `size` px, or else "".

    With a `scale`, the advice is to raise that setting instead of `size`.
    """
    sides = np.sqrt(compute_box_area(boxes)) * size
    min_side, first_decile = 1.5 * size / grid_size, np.quantile(sides, 0.1)
    if first_decile >= min_side - 1e-6:
        return ""
    key, current = ("scale", scale) if scale else ("size", size)
    required = 32 * math.ceil(min_side / first_decile * current / 32)
    if required > MAX_SCALE:
        remedy = "split the images into tiles, and predict with --tile"
    elif required > 1024 and not scale:
        remedy = "use --config fast without a size, which trains on crops at the objects' scale"
    else:
        remedy = f"a {key} of {required} would do"
    return (
        f"At {current} px, {(sides < min_side).mean():.0%} of the boxes are under {min_side:.0f} px, too small for the "
        f"finest stride of {size / grid_size:.0f} px. The input size is the limit, not the anchors: {remedy}."
    )
