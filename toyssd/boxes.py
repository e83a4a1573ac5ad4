"""Box geometry in NumPy. Boxes are in xyxy format, (x1, y1, x2, y2) on the last axis, unless stated otherwise."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

VARIANCES = (0.1, 0.1, 0.2, 0.2)  # offsets are divided by these, which scales them to about unit variance
MAX_NMS_CANDIDATES = 30_000  # only the highest-scoring boxes enter NMS
VOTE_IOU = 0.6  # the IoU above which one box votes on the coordinates of another
SELF_VOTE_WEIGHT = 1e-4  # leaves a box without voters unchanged


def corners_to_centers(boxes: ArrayLike) -> np.ndarray:
    """Convert `boxes` (..., 4) from xyxy to (cx, cy, w, h).

    >>> corners_to_centers([0, 0, 4, 2]).tolist()
    [2.0, 1.0, 4.0, 2.0]
    """
    boxes = np.asarray(boxes)
    top_left, bottom_right = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([(top_left + bottom_right) / 2, bottom_right - top_left], axis=-1)


def centers_to_corners(boxes: ArrayLike) -> np.ndarray:
    """Convert `boxes` (..., 4) from (cx, cy, w, h) to xyxy.

    >>> centers_to_corners([2, 1, 4, 2]).tolist()
    [0.0, 0.0, 4.0, 2.0]
    """
    boxes = np.asarray(boxes)
    center, half_sides = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([center - half_sides, center + half_sides], axis=-1)


def denormalize_boxes(boxes: ArrayLike, image_size: Sequence[float]) -> np.ndarray:
    """Convert `boxes` (..., 4) from normalized coordinates to pixels. `image_size` is (width, height).

    >>> denormalize_boxes([0, 0.5, 0.5, 1], (200, 100)).tolist()
    [0.0, 50.0, 100.0, 100.0]
    """
    return np.asarray(boxes) * np.tile(image_size, 2)


def normalize_boxes(boxes: ArrayLike, image_size: Sequence[float]) -> np.ndarray:
    """Convert `boxes` (..., 4) from pixels to normalized coordinates. `image_size` is (width, height)."""
    return np.asarray(boxes) / np.tile(image_size, 2)


def compute_box_sides(boxes: np.ndarray) -> np.ndarray:
    """Return the (width, height) of xyxy `boxes` (..., 4) as (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_box_area(boxes: np.ndarray) -> np.ndarray:
    """Return the area of xyxy `boxes` (..., 4) as (...). An inverted box has area 0."""
    sides = np.maximum(compute_box_sides(boxes), 0)
    return sides[..., 0] * sides[..., 1]


def compute_intersection_area(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the pairwise intersection area (N, M) of the xyxy boxes `first` (N, 4) and `second` (M, 4).

    >>> compute_intersection_area([[0, 0, 2, 2]], [[1, 0, 4, 4], [5, 5, 6, 6]]).tolist()
    [[2, 0]]
    """
    a_x1, a_y1, a_x2, a_y2 = np.reshape(first, (-1, 4)).T[..., None]
    b_x1, b_y1, b_x2, b_y2 = np.reshape(second, (-1, 4)).T
    width = np.minimum(a_x2, b_x2) - np.maximum(a_x1, b_x1)
    height = np.minimum(a_y2, b_y2) - np.maximum(a_y1, b_y1)
    return np.maximum(width, 0) * np.maximum(height, 0)


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the pairwise IoU (N, M) of the xyxy boxes `first` (N, 4) and `second` (M, 4). It is 0 for empty boxes.

    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]]).tolist()
    [[0.5, 0.0]]
    """
    a, b = np.reshape(first, (-1, 4)), np.reshape(second, (-1, 4))
    intersection = compute_intersection_area(a, b)
    union = compute_box_area(a)[:, None] + compute_box_area(b) - intersection
    return intersection / np.maximum(union, 1e-12)


def encode_boxes(boxes: ArrayLike, anchors: ArrayLike, variances: ArrayLike = VARIANCES) -> np.ndarray:
    """Encode `boxes` as offsets from `anchors`: the center shift in anchor sizes, and the log size ratios.

    `boxes` and `anchors` are (..., 4) in xyxy format, and broadcast. The result is (..., 4), divided by `variances`.

    >>> encode_boxes([1, 0, 3, 4], [0, 0, 2, 4]).tolist()
    [5.0, 0.0, 0.0, 0.0]
    """
    box, anchor = corners_to_centers(boxes), corners_to_centers(anchors)
    for kind, centers in (("box", box), ("anchor", anchor)):
        is_empty = ~(centers[..., 2:] > 0).all(axis=-1)
        if is_empty.any():
            raise ValueError(f"{kind} {centers_to_corners(centers[is_empty][0])} has no area and cannot be encoded")
    shift = (box[..., :2] - anchor[..., :2]) / anchor[..., 2:]
    ratio = box[..., 2:] / anchor[..., 2:]
    return np.concatenate([shift, np.log(ratio)], axis=-1) / variances


def decode_boxes(offsets: ArrayLike, anchors: ArrayLike, variances: ArrayLike = VARIANCES) -> np.ndarray:
    """Invert `encode_boxes`: apply `offsets` (..., 4), times `variances`, to xyxy `anchors`. Returns xyxy boxes.

    >>> decode_boxes([5, 0, 0, 0], [0, 0, 2, 4]).tolist()
    [1.0, 0.0, 3.0, 4.0]
    """
    scaled, anchor = np.asarray(offsets) * np.asarray(variances), corners_to_centers(anchors)
    center = anchor[..., :2] + scaled[..., :2] * anchor[..., 2:]
    return centers_to_corners(np.concatenate([center, anchor[..., 2:] * np.exp(scaled[..., 2:])], axis=-1))


def batched_nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray,
    iou_threshold: float,
    max_count: int = MAX_NMS_CANDIDATES,
) -> np.ndarray:
    """Apply per-class non-maximum suppression, and return up to `max_count` indices in descending score order.

    `boxes` is (N, 4) in xyxy format; `scores` and `class_ids` are (N,). A box is suppressed if its IoU with a higher-
    scoring kept box exceeds `iou_threshold`. NMS takes quadratic time, and no box depends on a lower-scoring one, so
    lower-scoring candidates are added only while fewer than `max_count` boxes are kept.
    """
    from toyssd._runtime import cv2  # the rest of this module needs only NumPy

    xywh = (
        np.hstack([boxes[:, :2], compute_box_sides(boxes)]).astype(np.float64) * 1000
    )  # scaled above OpenCV's epsilon
    top_k = max_count
    while True:
        top_k = min(3 * top_k, MAX_NMS_CANDIDATES)
        kept_indices = np.array(cv2.dnn.NMSBoxesBatched(xywh, scores, class_ids, 0, iou_threshold, top_k=top_k), int)
        if len(kept_indices) >= max_count or top_k >= min(len(scores), MAX_NMS_CANDIDATES):
            return kept_indices[:max_count]


def apply_box_voting(boxes: np.ndarray, voters: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Replace each of `boxes` (N, 4) by the mean of the `voters` (M, 4) that overlap it, weighted by `weights` (M,).

    Boxes are in xyxy format. Neighboring anchors have partly independent errors, which the mean reduces.
    """
    votes = (box_iou(boxes, voters) > VOTE_IOU) * weights
    return (votes @ voters + SELF_VOTE_WEIGHT * boxes) / (votes.sum(axis=1, keepdims=True) + SELF_VOTE_WEIGHT)
