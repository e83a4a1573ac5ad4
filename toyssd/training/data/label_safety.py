"""Selecting the augmentations that change no label of a dataset.

A flip or a rotation can turn one class into another, as with left and right arrows, or 6 and 9. Each class is
summarized by the mean descriptor of some of its objects, and a transform swaps class a for class b if it moves a's mean
most of the way to b's. Color jitter is tested in the same way, for classes that only a shade of color tells apart.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, mahalanobis

from toyssd._runtime import cv2
from toyssd.boxes import compute_box_sides, denormalize_boxes
from toyssd.datasets.dataset import Dataset
from toyssd.training.data.photometric import distort_color
from toyssd.utils.image_transforms import get_image_size, resize_image

log = logging.getLogger(__name__)

OBJECTS_PER_CLASS = (3, 32)  # the minimum for a class to be tested, and the maximum that is sampled
MAX_OBJECT_COUNT = 800  # over all classes, as long as each gets 8
PATCH_SIZE, CELL_COUNT, BIN_COUNT = 32, 4, 8  # px, cells per side, and gradient orientations
LAYOUT_SIZE, LAYOUT_WEIGHT = 8, 0.4  # of the brightness thumbnail, which tells a dark shape from a bright one
SEPARATE_DISTANCE, OVERLAPPING_DISTANCE = 4, 3  # in standard deviations: 2% and 7% of objects are misclassified
COLOR_NOISE, JITTER_TRIAL_COUNT = 3, 32  # gray levels, and random jitters of each color
CONTEXT_FACTOR = 1.2  # the side of a patch relative to the longer side of its box


class Transform(NamedTuple):
    """A flip or a rotation of patches (N, H, W, 3)."""

    name: str
    apply: Callable[[np.ndarray], np.ndarray]
    max_distance_ratio: float = 0.5  # of the squared distances after and before the transform, for a swap


# With their inverses, these are all that `flip: true` and `flip: all` apply. Exchanging the axes also brings unrelated
# classes closer if one is mostly horizontal and the other mostly vertical, so those transforms need a lower ratio.
MIRRORS = [Transform("a horizontal flip", lambda patches: patches[:, :, ::-1])]
ROTATIONS = [
    Transform("a 180-degree rotation", lambda patches: patches[:, ::-1, ::-1]),
    Transform("a vertical flip", lambda patches: patches[:, ::-1]),
    Transform("a 90-degree rotation", lambda patches: patches.swapaxes(1, 2)[:, ::-1], 0.25),
    Transform("a diagonal flip", lambda patches: patches.swapaxes(1, 2), 0.25),
    Transform("an anti-diagonal flip", lambda patches: patches.swapaxes(1, 2)[:, ::-1, ::-1], 0.25),
]


def select_flip(patches: Mapping[str, np.ndarray], try_rotations: bool) -> Literal["all"] | bool:
    """Return the strongest `augment.flip` that swaps no classes of `patches`: "all" only if `try_rotations`."""
    if swap := find_class_swap(patches, MIRRORS):
        log.info("Training without flips, because %s", swap)
        return False
    if try_rotations and (swap := find_class_swap(patches, ROTATIONS)):
        log.info("Training with horizontal flips and without rotations, because %s", swap)
        return True
    log.info("Training with %s, which change no class", "flips and rotations" if try_rotations else "horizontal flips")
    return "all" if try_rotations else True


def select_color_jitter(patches: Mapping[str, np.ndarray]) -> bool:
    """Return False if color jitter would confuse two classes of `patches` that have the same shape, and else True."""
    rng, center = np.random.default_rng(0), slice(PATCH_SIZE // 3, -(PATCH_SIZE // 3))
    colors = {name: items[:, center, center].mean(axis=(1, 2)) for name, items in patches.items() if len(items) >= 8}
    jittered = {
        name: np.vstack([distort_color(rows[None].astype(np.uint8), rng)[0] for _ in range(JITTER_TRIAL_COUNT)])
        for name, rows in colors.items()
    }
    for first, second in combinations(colors, 2):
        if (
            _compute_separation(colors[first], colors[second]) > SEPARATE_DISTANCE
            and _compute_separation(jittered[first], jittered[second]) < OVERLAPPING_DISTANCE
            and _have_same_shape(patches[first], patches[second])
        ):
            log.info("Training without color jitter, because only a shade of color tells `%s` from `%s`", first, second)
            return False
    return True


def _compute_separation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Mahalanobis distance between the means of the RGB colors `first` and `second`, each (N, 3)."""
    covariance = (np.cov(first.T) + np.cov(second.T)) / 2 + COLOR_NOISE**2 * np.eye(3)
    return mahalanobis(first.mean(axis=0), second.mean(axis=0), np.linalg.inv(covariance))


def _have_same_shape(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether the mean gradient histograms of the patches `first` and `second` differ by little but noise."""
    histograms = [_compute_histograms(patches) for patches in (first, second)]
    noise = sum(rows.var(axis=0, ddof=1).sum() / len(rows) for rows in histograms)
    return bool(np.sum((histograms[0].mean(axis=0) - histograms[1].mean(axis=0)) ** 2) < 3 * noise)


def find_class_swap(patches: Mapping[str, np.ndarray], transforms: Sequence[Transform]) -> str | None:
    """Describe the first of `transforms` that turns the `patches` of one class into another's, or return None."""
    if len(patches) < 2:
        return None
    names = list(patches)
    means = [compute_descriptors(class_patches).mean(axis=0) for class_patches in patches.values()]
    distances = cdist(means, means, "sqeuclidean")
    for name, apply, max_distance_ratio in transforms:
        moved = [compute_descriptors(apply(class_patches)).mean(axis=0) for class_patches in patches.values()]
        for source, target in np.argwhere(cdist(moved, means, "sqeuclidean") < max_distance_ratio * distances):
            return f"{name} turns `{names[source]}` into `{names[target]}`"
    return None


def compute_descriptors(patches: np.ndarray) -> np.ndarray:
    """Return a row for each of the RGB `patches` (N, H, W, 3): gradient histograms, brightness layout and colors."""
    layout = np.stack([resize_image(patch, LAYOUT_SIZE, LAYOUT_SIZE) for patch in patches]).mean(axis=3)
    layout = (layout - layout.mean(axis=(1, 2), keepdims=True)).reshape(len(patches), -1)
    colors = _pool_cells(patches)
    colors = colors / (255 * colors.shape[1] ** 0.5)
    return np.hstack([_compute_histograms(patches), LAYOUT_WEIGHT * _normalize_rows(layout), colors])


def _compute_histograms(patches: np.ndarray) -> np.ndarray:
    """Return a unit row for each of `patches`, with a histogram of the gradient orientations in each cell."""
    dy, dx = np.gradient(patches.astype(np.float32), axis=(1, 2))
    strongest = (dx**2 + dy**2).argmax(axis=3)[..., None]  # the colour channel with the largest gradient
    dx, dy = np.take_along_axis(dx, strongest, 3), np.take_along_axis(dy, strongest, 3)
    orientation = np.arctan2(dy, dx) * np.float32(BIN_COUNT / np.pi)  # unsigned, so that contrast polarity is ignored
    lower_bin = np.floor(orientation)
    upper_weight, magnitude = orientation - lower_bin, np.hypot(dx, dy)
    votes = np.zeros((*patches.shape[:3], BIN_COUNT), np.float32)
    np.put_along_axis(votes, lower_bin.astype(int) % BIN_COUNT, magnitude * (1 - upper_weight), 3)
    np.put_along_axis(votes, (lower_bin.astype(int) + 1) % BIN_COUNT, magnitude * upper_weight, 3)
    return _normalize_rows(_pool_cells(votes))


def _pool_cells(values: np.ndarray) -> np.ndarray:
    """Return a row for each item of `values` (N, H, W, C), with the mean of each channel in each cell."""
    count, cell_size = len(values), PATCH_SIZE // CELL_COUNT
    return values.reshape(count, CELL_COUNT, cell_size, CELL_COUNT, cell_size, -1).mean(axis=(2, 4)).reshape(count, -1)


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def sample_patches(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return square patches (N, H, W, 3) around training objects of `dataset`, by class name. One class needs none."""
    if len(dataset.classes) < 2:
        return {}
    samples = dataset.train
    min_count, max_count = OBJECTS_PER_CLASS
    class_count = len(np.unique(np.concatenate([sample.class_ids for sample in samples])))
    max_count = int(np.clip(MAX_OBJECT_COUNT // class_count, 8, max_count))
    patches: dict[int, list[np.ndarray]] = defaultdict(list)
    max_per_image = max(2, math.ceil(max_count / len(samples)))  # the objects of one image are correlated
    for index in np.random.default_rng(0).permutation(len(samples)).tolist():
        labels, image = samples[index].labels, None
        for class_id in np.unique(labels[:, 0]).astype(int).tolist():
            for box in labels[labels[:, 0] == class_id, 1:][: min(max_per_image, max_count - len(patches[class_id]))]:
                if image is None:
                    image = samples[index].read(int(2 * PATCH_SIZE / np.median(compute_box_sides(labels[:, 1:]))))
                patches[class_id].append(_crop_patch(image, box))
    return {
        dataset.classes[class_id]: np.stack(items)
        for class_id, items in sorted(patches.items())
        if len(items) >= min_count
    }


def _crop_patch(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = denormalize_boxes(box, get_image_size(image)).tolist()
    side = max(round(CONTEXT_FACTOR * max(x2 - x1, y2 - y1)), 2)
    patch = cv2.getRectSubPix(image, (side, side), ((x1 + x2 - 1) / 2, (y1 + y2 - 1) / 2))
    return resize_image(patch, PATCH_SIZE, PATCH_SIZE)
