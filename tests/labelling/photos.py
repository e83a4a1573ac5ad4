"""Generated images whose detections are known, for the labelling tests."""

import numpy as np
from helpers import ColorPatchEngine, draw_patches, generate_noise_image
from PIL import Image

import toyssd

DETECTOR = toyssd.Detector(ColorPatchEngine())


CLASSES = DETECTOR.classes


def write_photo(path, index, *objects):
    """Write a gray texture unique to `index`, with `objects` as patches that `ColorPatchEngine` detects."""
    image, patches = (
        np.array(generate_noise_image(index, (96, 96)).convert("L").convert("RGB")),
        draw_patches((96, 96), *objects),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.where(patches.any(axis=2, keepdims=True), patches, image)).save(path)


def get_box(index):
    return [10 + index, 20, 40 + index, 60, index % 3]
