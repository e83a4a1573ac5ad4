"""Decoding the pages of a TIFF file and the frames of an animated GIF, PNG or WebP file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from toyssd.errors import InputError
from toyssd.utils.image_decoding import TIFF_SIGNATURES, decode_tiff_page, open_image_file, to_rgb_array

ANIMATED_FORMATS = ("GIF", "PNG", "WEBP")  # not MPO, whose further frames are previews or depth maps


def count_frames(source: Path | bytes) -> int:
    """Return the number of pages or frames of `source`, an image's path or content. It is 1 if that is unreadable."""
    try:
        with open_image_file(source) as (file, _):
            if file.read(4) in TIFF_SIGNATURES:
                from toyssd.utils.tiff import read_pages

                return len(read_pages(file))
            image = Image.open(file)
            return getattr(image, "n_frames", 1) if image.format in ANIMATED_FORMATS else 1
    except InputError:  # `decode_image` reports the cause
        return 1


def decode_frames(source: Path | bytes) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each frame of `source` as (H, W, 3) uint8 RGB, with its duration in seconds, which is 0 for a page.

    Raises UnreadableImageError at a frame that cannot be decoded.
    """
    with open_image_file(source) as (file, name):
        if file.read(4) in TIFF_SIGNATURES:
            from toyssd.utils.tiff import read_pages

            yield from ((decode_tiff_page(page, file, name).pixels, 0.0) for page in read_pages(file))
        else:
            for frame in ImageSequence.Iterator(Image.open(file)):
                yield to_rgb_array(frame), frame.info.get("duration", 0) / 1000
