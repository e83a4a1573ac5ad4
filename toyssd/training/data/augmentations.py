"""Geometric augmentation. Each crop and zoom is a window on the image, which is then resized once.

A window is xyxy, normalized to the image. One that extends beyond the image zooms out. An extent is the normalized
(width, height) of the window that shows the image at the scale of prediction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from toyssd._runtime import cv2
from toyssd.boxes import box_iou, compute_box_area, compute_intersection_area, denormalize_boxes, normalize_boxes
from toyssd.config.input_geometry import InputGeometry
from toyssd.config.resolved import ResolvedAugmentConfig
from toyssd.modeling.ignored_regions import IGNORED_CLASS
from toyssd.training.data.photometric import degrade_image, distort_color
from toyssd.utils.image_transforms import PAD_VALUE, get_image_size, resize_image

MIN_WINDOW_COVERAGE = 0.7  # a box that covers this fraction of the window is kept, however little of it is visible
TRIAL_COUNT = 50


class SourceImage(NamedTuple):
    """An image and its labels, before augmentation."""

    image: np.ndarray
    labels: np.ndarray  # (N, 5) rows of class id, or IGNORED_CLASS, and normalized xyxy
    focus_box: np.ndarray | None = None  # a box that a `zoom` window must contain


def augment_images(
    sources: Sequence[SourceImage], geometry: InputGeometry, config: ResolvedAugmentConfig, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return one training input and its (M, 5) labels, from one of `sources` or as a mosaic of four.

    `geometry` sets the input size and the scale, `config` selects the augmentations, and `rng` draws their values.
    """
    size = geometry.size
    canvas = np.full((size, size, 3), PAD_VALUE, np.uint8)
    regions = [(0, 0, size, size)]
    if len(sources) == 4:
        x, y = (rng.uniform(0.3, 0.7, 2) * size).astype(int).tolist()
        regions = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
    rows = []
    for (image, labels, focus_box), (x1, y1, x2, y2) in zip(sources, regions):
        extent = np.array([x2 - x1, y2 - y1]) / geometry.get_scaled_size(get_image_size(image))
        if config.crop == "zoom" or len(sources) == 4:
            window = sample_zoom_window(extent, config.zoom, focus_box, rng)
        elif config.crop == "ssd":
            window = sample_ssd_window(labels[:, 1:], extent, geometry.keep_aspect, rng)
        elif config.crop == "slight":
            window = sample_slight_window(labels[:, 1:], extent, rng)
        else:
            window = np.array([0, 0, *extent])
        flip = bool(config.flip) and rng.random() < 0.5
        labels = paste_window(image, labels, window, canvas[y1:y2, x1:x2], flip, config.min_visibility)
        labels[:, 1:] = (labels[:, 1:] + np.array([x1, y1, x1, y1])) / size
        rows.append(labels)
    if config.color:
        canvas = distort_color(canvas, rng)
    if rng.random() < config.degrade:
        canvas = degrade_image(canvas, rng)
    return canvas, np.concatenate(rows)


def sample_zoom_window(extent: np.ndarray, zoom: float, focus_box: np.ndarray | None, rng: Generator) -> np.ndarray:
    """Return a window up to `zoom` times larger or smaller than `extent`, containing as much of `focus_box` as fits."""
    sides = extent * zoom ** rng.uniform(-1, 1)
    first, last = np.zeros(2), 1 - sides  # the range of the window's top left corner
    if focus_box is not None:
        low, high = np.minimum(first, last), np.maximum(first, last)
        first, last = (focus_box[2:] - sides).clip(low, high), focus_box[:2].clip(low, high)
    corner = first + (last - first) * rng.random(2)
    return np.concatenate([corner, corner + sides])


def sample_ssd_window(boxes: np.ndarray, extent: np.ndarray, keep_aspect: bool, rng: Generator) -> np.ndarray:
    """Return the SSD paper's window: `extent` expanded up to 4 times, then a crop with a minimum IoU with `boxes`.

    With `keep_aspect`, the crop has the aspect ratio of `extent`. `rng` draws the candidates.
    """
    expanded = extent * (rng.uniform(1, 4) if rng.random() < 0.5 else 1)
    origin = (1 - expanded) * rng.random(2)
    fractions = rng.uniform(0.3, 1, (TRIAL_COUNT, 1 if keep_aspect else 2)) * np.ones(2)
    corners = origin + expanded * (1 - fractions) * rng.random((TRIAL_COUNT, 2))
    windows = np.hstack([corners, corners + expanded * fractions])
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    contains_center = ((windows[:, None, :2] < centers) & (centers < windows[:, None, 2:])).all(axis=2)
    min_iou = rng.choice([0, 0.1, 0.3, 0.5, 0.7, 0.9, np.inf])
    is_valid = (contains_center & (box_iou(windows, boxes) >= min_iou)).any(axis=1)
    is_valid &= fractions.max(axis=1) < 2 * fractions.min(axis=1)
    return windows[is_valid.argmax()] if is_valid.any() else np.concatenate([origin, origin + expanded])


def sample_slight_window(boxes: np.ndarray, extent: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the tutorial's window: a crop of `extent` that contains 95% of each of `boxes`."""
    sides = extent * rng.uniform(0.7, 1, (TRIAL_COUNT, 1))
    corners = (1 - sides) * rng.random((TRIAL_COUNT, 2))
    windows = np.hstack([corners, corners + sides])
    is_valid = (compute_intersection_area(windows, boxes) >= 0.95 * compute_box_area(boxes)).all(axis=1)
    return windows[is_valid.argmax()] if is_valid.any() else np.array([0, 0, *extent])


def paste_window(
    image: np.ndarray, labels: np.ndarray, window: np.ndarray, out: np.ndarray, flip: bool, min_visibility: float
) -> np.ndarray:
    """Resize `window` of `image` into `out`, mirrored if `flip`. Return the visible `labels` in pixels of `out`.

    A box is visible if the fraction of its area in the window reaches `min_visibility`.
    """
    clipped_window = window.clip(0, 1)
    source = denormalize_boxes(clipped_window, get_image_size(image)).round().astype(int)
    target = denormalize_boxes(_normalize_to_window(clipped_window, window), get_image_size(out)).round().astype(int)
    (x1, y1, x2, y2), (left, top, right, bottom) = source.tolist(), target.tolist()
    if min(x2 - x1, y2 - y1, right - left, bottom - top) < 1:
        return np.zeros((0, 5))
    patch = resize_image(image[y1:y2, x1:x2], right - left, bottom - top)
    out[top:bottom, left:right] = cv2.flip(patch, 1) if flip else patch

    boxes = _normalize_to_window(denormalize_boxes(labels[:, 1:], get_image_size(image)), source)
    if flip:
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    clipped = boxes.clip(0, 1)
    is_visible = compute_box_area(clipped) >= np.minimum(min_visibility * compute_box_area(boxes), MIN_WINDOW_COVERAGE)
    clipped = denormalize_boxes(clipped, get_image_size(patch)) + np.array([left, top, left, top])
    has_area = (clipped[:, 2:] - clipped[:, :2] > 0.5).all(axis=1)
    return np.column_stack([labels[:, 0], clipped])[(is_visible | (labels[:, 0] == IGNORED_CLASS)) & has_area]


def rotate_input(image: np.ndarray, labels: np.ndarray, rotation_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` and its normalized `labels` after `rotation_count` clockwise rotations by 90 degrees."""
    for _ in range(rotation_count):
        class_ids, x1, y1, x2, y2 = labels.T
        image, labels = cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE), np.column_stack([class_ids, 1 - y2, x1, 1 - y1, x2])
    return image, labels


def _normalize_to_window(boxes: np.ndarray, window: np.ndarray) -> np.ndarray:
    left, top, right, bottom = window
    return normalize_boxes(boxes - (left, top, left, top), (right - left, bottom - top))
