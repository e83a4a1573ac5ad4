"""A cache of decoded and downscaled training images, within a memory budget."""

import math
import shutil
import tempfile
from pathlib import Path
from threading import Lock

import numpy as np

from toyssd.config.input_geometry import InputGeometry
from toyssd.datasets.dataset import Sample
from toyssd.utils.image_transforms import resize_image

ZOOM_HEADROOM = 1.25  # cached images are this much larger than the training scale, for zooming in
MIN_FREE_DISK_BYTES = 2 * 2**30
SLOW_DECODE_RATIO = 4  # an image with this many times the pixels of an input is too slow to decode for each input


class ImageCache:
    """Keeps up to `megabytes` in memory, and further images that are slow to decode in a file in `directory`.

    The pixels of an image are the same whether they come from memory, from that file or from the decoder.
    """

    def __init__(self, geometry: InputGeometry, megabytes: float, directory: Path | None = None) -> None:
        self.geometry, self.free_bytes = geometry, megabytes * 2**20
        self.directory = directory or Path(tempfile.gettempdir())
        self.in_memory: dict[Sample, np.ndarray] = {}
        self.on_disk: dict[Sample, tuple[int, tuple[int, ...]]] = {}  # the offset and the shape
        self.file = tempfile.TemporaryFile(dir=self.directory, buffering=0)  # noqa: SIM115
        self.lock = Lock()

    def get_image(self, sample: Sample) -> np.ndarray:
        """Return the RGB pixels of `sample`, downscaled to about the training scale."""
        if sample in self.in_memory:
            return self.in_memory[sample]
        if sample in self.on_disk:
            offset, shape = self.on_disk[sample]
            with self.lock:  # mapping moves the file position
                return np.memmap(self.file, np.uint8, "r", offset, shape)  # a crop then reads only its own rows

        side = self.geometry.longer_side
        side = side if side > 4 * self.geometry.size else round(side * ZOOM_HEADROOM)  # large images get no headroom
        limits = [max(sample.size)] * 2 if self.geometry.keep_aspect else sample.size
        width, height = (max(1, round(length * min(1, side / limit))) for length, limit in zip(sample.size, limits))
        image = resize_image(sample.read(max(width, height)), width, height)
        with self.lock:
            if sample not in self.in_memory and sample not in self.on_disk:  # another thread may have stored it
                self._store_image(sample, image)
        return image

    def _store_image(self, sample: Sample, image: np.ndarray) -> None:
        is_slow = math.prod(sample.size) > SLOW_DECODE_RATIO * self.geometry.size**2
        if image.nbytes <= self.free_bytes:
            self.free_bytes -= image.nbytes
            self.in_memory[sample] = image
        elif is_slow and shutil.disk_usage(self.directory).free > MIN_FREE_DISK_BYTES:
            offset = self.file.seek(0, 2)
            if self.file.write(image.data) == image.nbytes:
                self.on_disk[sample] = offset, image.shape
