"""Augmentations that change pixel values and leave the boxes unchanged."""

import numpy as np
from numpy.random import Generator

from toyssd._runtime import cv2

RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])  # luma and chroma
YIQ_TO_RGB = np.linalg.inv(RGB_TO_YIQ)


def distort_color(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the RGB `image` with brightness, contrast, saturation and hue drawn from `rng`, as one affine map."""
    gain, saturation, hue, shift = rng.uniform((0.7, 0.6, -0.15, -20), (1.3, 1.4, 0.15, 20))
    cos, sin = saturation * np.cos(hue), saturation * np.sin(hue)
    matrix = gain * YIQ_TO_RGB @ np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ RGB_TO_YIQ
    return cv2.transform(image, np.column_stack([matrix, np.full(3, shift + 64 * (1 - gain))]))


def degrade_image(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Return `image` with one degradation drawn from `rng`: blur, JPEG artefacts, noise or aliasing."""
    kind = rng.choice(["blur", "JPEG", "noise", "aliasing"])
    if kind == "blur":
        return cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.2))
    if kind == "JPEG":
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))])
        return cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    if kind == "noise":
        amplitude = rng.integers(4, 24)
        return cv2.add(image, rng.integers(-amplitude, amplitude + 1, image.shape, np.int8), dtype=cv2.CV_8U)
    # Downscaling without a low-pass filter leaves edges oversharpened and jagged.
    gain = rng.uniform(0.5, 2)
    sharpened = cv2.addWeighted(image, 1 + gain, cv2.blur(image, (3, 3)), -gain, 0)
    y, x = np.indices(image.shape[:2], np.float32) + 0.8 * (rng.random((2, *image.shape[:2]), np.float32) - 0.5)
    return cv2.remap(sharpened, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
