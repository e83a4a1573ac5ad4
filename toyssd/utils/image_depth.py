"""Converting images of any bit depth and channel count to 8-bit RGB."""

import numpy as np

from toyssd._runtime import cv2
from toyssd.utils.image_transforms import PAD_VALUE

MAX_VALID_MAGNITUDE = 1e30  # rasters mark missing data with the extremes of float32, often without declaring it
MIN_UNSTRETCHED_RANGE = 0.25  # of the data type's range; an image that spans less is contrast-stretched


def convert_to_rgb(pixels: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """Convert gray or RGB `pixels`, with or without alpha, to (H, W, 3) uint8. Transparent pixels become gray.

    Beyond 8 bits, values that are not finite or equal `no_data` become black, and do not affect the contrast.

    >>> convert_to_rgb(np.array([[7700, 7800, 7955]], np.uint16))[0, :, 0].tolist()
    [0, 100, 255]
    """
    pixels = np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    color = _convert_to_uint8(pixels[..., :-1] if has_alpha else pixels, no_data)
    if has_alpha:
        alpha, opaque = pixels[..., -1:], _get_white_level(pixels)
        if alpha.min() < opaque and alpha.any():  # some programs leave the fourth channel at 0
            blended = PAD_VALUE + (color - np.float32(PAD_VALUE)) * (alpha / np.float32(opaque))
            color = blended.round().astype(np.uint8)
    return np.ascontiguousarray(color.repeat(3, axis=2) if color.shape[2] == 1 else color)


def _get_white_level(pixels: np.ndarray) -> float:
    return 1.0 if pixels.dtype.kind == "f" else 255.0 if pixels.dtype == np.uint8 else 65535.0


def _convert_to_uint8(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    is_valid = np.abs(pixels) <= np.float64(MAX_VALID_MAGNITUDE)
    if no_data is not None:
        is_valid &= pixels != no_data
    values = np.where(is_valid, pixels, pixels[is_valid].min() if is_valid.any() else 0).astype(np.float32, order="C")
    filtered = cv2.medianBlur(values, 3)  # without dead and hot pixels
    low, high = (filtered.min(), filtered.max()) if np.ptp(filtered) else (values.min(), values.max())
    white = _get_white_level(pixels)
    if 0 <= low <= high <= white and (high - low >= MIN_UNSTRETCHED_RANGE * white or high == low):
        low, high = 0, white
    return ((values - low) * (255 / (high - low or 1)) * is_valid).round().clip(0, 255).astype(np.uint8)
