"""Resizing, letterboxing and normalizing."""

from collections.abc import Sequence

import numpy as np

from toyssd._runtime import cv2

PAD_VALUE = 114  # the gray level of letterbox padding


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize `image` bilinearly to `width` and `height`, halving it first while interpolation would skip pixels."""
    while image.shape[1] > 2 * width and image.shape[0] > 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, (width, height))


def compute_scaled_size(size: Sequence[int], side: float) -> tuple[int, int]:
    """Return `size` (width, height) scaled so that its longer side is `side`.

    >>> compute_scaled_size((640, 480), 320)
    (320, 240)
    """
    width, height = (max(1, round(length * side / max(size))) for length in size)
    return width, height


def get_image_size(image: np.ndarray) -> tuple[int, int]:
    """Return the width and height of an (H, W, ...) `image`."""
    return image.shape[1], image.shape[0]


def resize_longer_side(image: np.ndarray, side: int) -> np.ndarray:
    """Resize `image` so that its longer side is `side` pixels, keeping its aspect ratio."""
    return resize_image(image, *compute_scaled_size(get_image_size(image), side))


def pad_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Pad `image` to `width` and `height` with gray, at the right and the bottom."""
    bottom, right = height - image.shape[0], width - image.shape[1]
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3)


def resize_to_square(image: np.ndarray, size: int, letterbox: bool) -> tuple[np.ndarray, np.ndarray]:
    """Stretch `image` to (`size`, `size`, 3), or with `letterbox` scale and pad it.

    Also returns the fractions (x, y, x, y) of the result that the image covers, from the top left.
    """
    if not letterbox:
        return resize_image(image, size, size), np.ones(4)
    scaled = resize_longer_side(image, size)
    return pad_image(scaled, size, size), np.tile(get_image_size(scaled), 2) / size


def normalize_image(image: np.ndarray, mean: tuple[float, ...], std: tuple[float, ...], out: np.ndarray) -> None:
    """Write (`image` - `mean`) / `std` into the (3, H, W) float32 array `out`. `image` is (H, W, 3)."""
    for plane, target, center, deviation in zip(cv2.split(image), out, mean, std):
        cv2.addWeighted(plane, 1 / deviation, plane, 0, -center / deviation, dst=target, dtype=cv2.CV_32F)
