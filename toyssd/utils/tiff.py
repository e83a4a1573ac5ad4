"""Decoding TIFF files with tifffile, which supports every band layout and data type."""

import logging
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import Image

from toyssd.errors import UnreadableImageError
from toyssd.utils.image_depth import convert_to_rgb

DIRECT_COLOR_MODELS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE)
ALPHA_SAMPLES = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it logs unknown and malformed tags


def read_pages(file: BinaryIO) -> list[tifffile.TiffPage]:
    """Return the pages of the TIFF `file`, without its masks, overviews and thumbnails."""
    first, *others = (page.aspage() for page in tifffile.TiffFile(file, offset=0).pages)
    return [first] + [
        page for page in others if not (page.is_mask or page.is_reduced or 2 * page.imagewidth <= first.imagewidth + 1)
    ]


def decode_page(page: tifffile.TiffPage, file: BinaryIO, name: object) -> tuple[np.ndarray, int]:
    """Return `page` of `file` as (H, W, 3) uint8, and the EXIF orientation left to apply.

    Raises UnreadableImageError, which names the file as `name`, if its bands do not define gray or RGB.
    """
    if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise EOFError  # tifffile would pad the missing rows
    if page.photometric not in DIRECT_COLOR_MODELS or page.bitspersample < 8:  # palette, CMYK, YCbCr or bilevel
        (image := Image.open(file)).seek(page.index)
        return convert_to_rgb(np.asarray(image.convert("RGBA"))), 1
    first_extra_band = page.samplesperpixel - len(page.extrasamples)
    alpha_bands = [band for band, kind in enumerate(page.extrasamples, first_extra_band) if kind in ALPHA_SAMPLES][:1]
    band_count = (page.samplesperpixel - len(alpha_bands)) * page.imagedepth
    if band_count not in (1, 3, 4) or page.imagedepth > 1:
        raise UnreadableImageError(f"{name} has {band_count} bands, so its colors are ambiguous. Save 1 or 3 of them")
    # A fourth band that is not alpha is near infrared.
    color_bands = [band for band in range(page.samplesperpixel) if band not in alpha_bands][:3]
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (separate bands, H, W, interleaved bands)
    pixels = np.concatenate(planes, axis=2)
    if page.samplesperpixel > len(color_bands):
        pixels = pixels[..., color_bands + alpha_bands]
    no_data = page.tags.valueof("GDAL_NODATA")
    pixels = convert_to_rgb(pixels, float(no_data) if no_data else None)
    is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
    return 255 - pixels if is_inverted else pixels, page.tags.valueof("Orientation", 1)
