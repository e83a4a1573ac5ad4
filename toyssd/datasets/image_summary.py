"""The size and identity of each image of a dataset, decoded in parallel or read from the cache."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from toyssd._runtime import get_thread_count
from toyssd.datasets.cache import FileCache, open_file_cache
from toyssd.datasets.dataset import ImageSource, read_image_source
from toyssd.datasets.similarity import DECODED_SIDE, compute_pixel_digest, compute_thumbnail
from toyssd.utils.image_decoding import UnreadableImageError, read_orientation
from toyssd.utils.progress import create_progress_bar

BATCH_SIZE = 32  # images in one task of the thread pool


class ImageSummary(NamedTuple):
    """What validation needs to know about a decoded image."""

    size: tuple[int, int]  # upright width and height
    thumbnail: np.ndarray
    digest: str
    decoder_warning: str


def summarize_images(
    sources: Sequence[ImageSource | None], root: Path | None
) -> list[ImageSummary | UnreadableImageError | None]:
    """Return the summary or the decoding error of each of `sources`, the images of the dataset in `root`."""
    with open_file_cache("images", root) as cache, ThreadPoolExecutor(get_thread_count()) as pool:
        batches = pool.map(
            lambda batch: [source and _summarize_image(source, cache) for source in batch],
            batched(sources, BATCH_SIZE, strict=False),
        )
        return list(create_progress_bar(chain.from_iterable(batches), "Checking images", len(sources)))


def read_file_orientation(source: ImageSource | None) -> int:
    """Return the EXIF orientation of the image file `source`, or 1 if it has none."""
    with suppress(OSError):
        if isinstance(source, Path):
            return read_orientation(Image.open(io.BytesIO(source.read_bytes())))
    return 1


def _summarize_image(source: ImageSource, cache: FileCache) -> ImageSummary | UnreadableImageError:
    def decode_source() -> list[Any]:
        pixels, size, decoder_warning = read_image_source(source, side=DECODED_SIDE)
        return [
            size,
            base64.b64encode(compute_thumbnail(pixels).data).decode(),
            compute_pixel_digest(pixels),
            decoder_warning,
        ]

    try:
        size, thumbnail, *rest = cache.get_value(source, decode_source) if isinstance(source, Path) else decode_source()
    except UnreadableImageError as error:
        return error
    return ImageSummary(tuple(size), np.frombuffer(base64.b64decode(thumbnail), np.uint8), *rest)
