"""Large-image inference on a grid of overlapping tiles.

`compute_spans` lays out every grid. Tiles at the model's scale bound memory: they share the anchors of the whole
image, so each anchor is read from one tile and no boxes are merged. The tiles of `predict(tile=...)` are resized one
by one to magnify small objects, so `merge_tile_detections` merges their boxes.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from toyssd.boxes import batched_nms, compute_box_area, compute_intersection_area
from toyssd.errors import InputError
from toyssd.modeling.model_info import Pyramid
from toyssd.modeling.postprocess import DetectionArrays

MAX_INPUT_SIDE = 1536  # a network input with more pixels than this square is split into tiles of at most this side
TILE_OVERLAP = 0.25  # fraction of the tile size: an object up to this size is complete in at least one tile
MAX_TILE_COUNT = 2500
MAX_FRAGMENT_COUNT = 2000  # only the highest-scoring fragments are merged
MIN_FRAGMENT_ALIGNMENT = 0.7  # 1-D IoU, along the tile border, of two fragments of one object


class Span(NamedTuple):
    """The extent of a tile on one axis, in pixels. The cores of all spans partition the axis."""

    start: int
    end: int
    core_start: float
    core_end: float

    def is_in_core(self, positions: np.ndarray) -> np.ndarray:
        """Return a mask of the `positions` that lie in the core of this span."""
        return (self.core_start <= positions) & (positions < self.core_end)


def compute_spans(length: int, tile_size: int, overlap: float, alignment: int = 1) -> list[Span]:
    """Cover `length` pixels with evenly spaced spans of `tile_size` that start at multiples of `alignment`.

    >>> compute_spans(150, tile_size=100, overlap=25)
    [Span(start=0, end=100, core_start=0, core_end=75.0), Span(start=50, end=150, core_start=75.0, core_end=150)]
    """
    last_start = max(length - tile_size, 0)
    positions = np.linspace(0, last_start, _count_spans(length, tile_size, overlap))
    starts = [round(position / alignment) * alignment for position in positions]
    borders = [0, *((start + tile_size + next_start) / 2 for start, next_start in pairwise(starts)), length]
    return [Span(start, min(start + tile_size, length), *core) for start, core in zip(starts, pairwise(borders))]


def _count_spans(length: int, tile_size: int, overlap: float) -> int:
    return math.ceil((length - overlap) / (tile_size - overlap)) if length > tile_size else 1


def compute_input_spans(length: int, pyramid: Pyramid) -> list[Span]:
    """Return equal spans of at most `MAX_INPUT_SIDE` for one axis of a padded input, aligned to the largest stride.

    The axis is `length` px long, and `pyramid` supplies the stride and the training crop size.
    """
    stride = max(pyramid.strides)
    # Each anchor gets at least as much context as an anchor at the center of a training crop.
    overlap = min(pyramid.pad_length(pyramid.crop) + 2 * stride, MAX_INPUT_SIDE // 2)
    count = _count_spans(length, MAX_INPUT_SIDE, overlap)
    tile_size = pyramid.pad_length(math.ceil((length + (count - 1) * overlap) / count))
    return compute_spans(length, tile_size, overlap, stride)


def compute_input_tiles(width: int, height: int, pyramid: Pyramid) -> list[tuple[Span, Span]]:
    """Return the (x, y) spans of the tiles in which the network processes a padded input of `width` by `height`.

    `pyramid` supplies the stride and the training crop size.
    """
    if width * height <= MAX_INPUT_SIDE**2:
        return [(Span(0, width, 0, width), Span(0, height, 0, height))]
    return list(product(compute_input_spans(width, pyramid), compute_input_spans(height, pyramid)))


def compute_tile_boxes(image_size: tuple[int, int], tile_size: int | None) -> np.ndarray:
    """Return (N, 4) xyxy pixel boxes: the whole image of `image_size` (width, height), then tiles of `tile_size`.

    >>> compute_tile_boxes((150, 80), 100).tolist()
    [[0, 0, 150, 80], [0, 0, 100, 80], [50, 0, 150, 80]]
    """
    boxes = [[0, 0, *image_size]]
    if tile_size and tile_size < max(image_size):
        columns, rows = (compute_spans(length, tile_size, TILE_OVERLAP * tile_size) for length in image_size)
        if len(columns) * len(rows) > MAX_TILE_COUNT:
            raise InputError(f"tile={tile_size} exceeds the limit of {MAX_TILE_COUNT:,} tiles per image", "Increase it")
        boxes += [[x.start, y.start, x.end, y.end] for y in rows for x in columns]
    return np.array(boxes, int)


def merge_tile_detections(
    tile_detections: Sequence[DetectionArrays], tile_boxes: np.ndarray, nms_iou: float
) -> DetectionArrays:
    """Merge `tile_detections`, which are in image pixels and in the order of `compute_tile_boxes`.

    A box that touches an inner border of its tile is a fragment. It is dropped if another tile contains the complete
    object, and is otherwise merged with the other fragments of that object.
    `tile_boxes` are the (N, 4) xyxy tiles, and `nms_iou` is the threshold of the final NMS.
    """
    fragment_masks = []
    for (boxes, _, _), tile_box in zip(tile_detections, tile_boxes):
        margin = 0.01 * (tile_box[2] - tile_box[0]) + 1
        fragment_masks.append(((np.abs(boxes - tile_box) < margin) & (tile_box != tile_boxes[0])).any(axis=1))
    boxes, scores, class_ids = (np.concatenate(arrays) for arrays in zip(*tile_detections))
    is_fragment = np.concatenate(fragment_masks)
    complete, fragments = np.flatnonzero(~is_fragment), np.flatnonzero(is_fragment)
    fragments = fragments[np.argsort(-scores[fragments])[:MAX_FRAGMENT_COUNT]]
    complete = complete[batched_nms(boxes[complete], scores[complete], class_ids[complete], nms_iou)]

    is_inside = (
        compute_intersection_area(boxes[fragments], boxes[complete]) > 0.5 * compute_box_area(boxes[fragments])[:, None]
    )
    is_confident = scores[complete] > 0.5 * scores[fragments, None]
    fragments = fragments[~(is_inside & is_confident & (class_ids[fragments, None] == class_ids[complete])).any(axis=1)]
    kept = complete.tolist()
    for group in _group_fragments(boxes[fragments], scores[fragments], class_ids[fragments]):
        members = fragments[group]
        best_index = members[scores[members].argmax()]
        boxes[best_index] = *boxes[members, :2].min(axis=0), *boxes[members, 2:].max(axis=0)
        kept.append(best_index)
    order = np.array(kept, int)[batched_nms(boxes[kept], scores[kept], class_ids[kept], nms_iou)]
    return boxes[order], scores[order], class_ids[order]


def _group_fragments(boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group of overlapping, aligned `boxes` with one class and similar `scores`."""
    from scipy.sparse.csgraph import connected_components

    top_left, bottom_right = boxes[:, None, :2], boxes[:, None, 2:]
    intersection = np.minimum(bottom_right, boxes[:, 2:]) - np.maximum(top_left, boxes[:, :2])
    union = np.maximum(bottom_right, boxes[:, 2:]) - np.minimum(top_left, boxes[:, :2])
    is_aligned = (intersection > 0).all(axis=2) & (intersection > MIN_FRAGMENT_ALIGNMENT * union).any(axis=2)
    is_similar = (scores > 0.5 * scores[:, None]) & (scores[:, None] > 0.5 * scores) & (class_ids[:, None] == class_ids)
    group_count, group_ids = connected_components(is_aligned & is_similar, directed=False)
    return [np.flatnonzero(group_ids == group_id) for group_id in range(group_count)]
