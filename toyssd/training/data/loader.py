"""Training batches. Each depends only on the seed and the step, so threads and resuming do not change it."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from toyssd.config.resolved import ResolvedAugmentConfig
from toyssd.datasets.dataset import Sample
from toyssd.modeling.ignored_regions import IGNORED_CLASS
from toyssd.training.data.augmentations import SourceImage, augment_images, rotate_input
from toyssd.training.data.image_cache import ImageCache
from toyssd.utils.image_decoding import UnreadableImageError
from toyssd.utils.image_transforms import PAD_VALUE, normalize_image

log = logging.getLogger(__name__)

STRONG_AUGMENTATION_END = 0.8  # from this progress on there are no mosaics or rotations, as in prediction
ROTATION_PROBABILITY = 0.5  # of a 90-degree rotation, which reduces overfitting
ROTATION_WARMUP_EPOCHS = 20  # over which that probability grows from 0, since rotations slow early learning
MIN_THREADED_SIZE = 224  # a smaller input is mostly Python code, so threads would only wait for the GIL
FOCUS_PROBABILITY = 0.7  # that a crop contains a chosen object; the other crops are placed uniformly
CLASS_BALANCE_EXPONENT = 0.5  # an object is chosen in proportion to its class's count to the power of minus this


@dataclass
class BatchLoader:
    """An epoch is one shuffled pass over `samples`. Its last batch is completed from its first, so all are full."""

    samples: Sequence[Sample]
    cache: ImageCache
    batch_size: int
    augment: ResolvedAugmentConfig
    mean: tuple[float, ...]
    std: tuple[float, ...]
    seed: int
    thread_count: int

    def __post_init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(self.thread_count, 1))
        self.unreadable: set[Sample] = set()
        self.geometry = self.cache.geometry
        self.inputs_per_epoch = len(self.samples) * self.geometry.count_inputs_per_image(self.samples)
        self.steps_per_epoch = math.ceil(self.inputs_per_epoch / self.batch_size)
        class_counts = np.bincount(np.concatenate([sample.class_ids for sample in self.samples]))
        self.class_weights = np.maximum(class_counts, 1.0) ** -CLASS_BALANCE_EXPONENT

    def load_batch(self, step: int, progress: float, indices: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the images (N, 3, size, size) and the (M, 5) labels at `indices` of the batch of `step`.

        `progress`, from 0 to 1, determines whether mosaics and rotations still apply.
        """
        epoch, batch_index = divmod(step, self.steps_per_epoch)
        order = _get_permutation(self.inputs_per_epoch, self.seed, epoch)
        is_strong = progress < STRONG_AUGMENTATION_END
        rotation_probability = ROTATION_PROBABILITY * min(epoch / ROTATION_WARMUP_EPOCHS, 1)
        images = np.empty((len(indices), 3, self.geometry.size, self.geometry.size), np.float32)

        def load_input(index: int, out: np.ndarray) -> np.ndarray:
            input_index = batch_index * self.batch_size + index
            rng = np.random.default_rng((self.seed, epoch, input_index, 1))
            sample_indices = [order[input_index % len(order)] % len(self.samples)]
            if is_strong and rng.random() < self.augment.mosaic:
                sample_indices += rng.integers(len(self.samples), size=3).tolist()
            sources = [self._load_source(self.samples[sample_index], rng) for sample_index in sample_indices]
            image, labels = augment_images(sources, self.geometry, self.augment, rng)
            if is_strong and self.augment.flip == "all" and rng.random() < rotation_probability:
                image, labels = rotate_input(image, labels, int(rng.integers(1, 4)))
            normalize_image(image, self.mean, self.std, out)
            return labels

        # The first epoch decodes the images, which releases the GIL.
        is_threaded = self.thread_count > 1 and (epoch == 0 or self.geometry.size >= MIN_THREADED_SIZE)
        return images, list((self.pool.map if is_threaded else map)(load_input, indices, images))

    def close(self) -> None:
        """Stop the threads, and delete the cache file."""
        self.pool.shutdown()
        self.cache.file.close()

    def _load_source(self, sample: Sample, rng: Generator) -> SourceImage:
        try:
            image, labels = self.cache.get_image(sample), sample.labels
        except UnreadableImageError as error:  # deleted or modified since the dataset was validated
            if sample not in self.unreadable:
                self.unreadable.add(sample)
                log.warning("%s\nTraining continues without it", error)
            return SourceImage(np.full((1, 1, 3), PAD_VALUE, np.uint8), np.zeros((0, 5)))
        focus_box = None
        if self.geometry.scale and len(labels) and rng.random() < FOCUS_PROBABILITY:
            cumulative_weights = self.class_weights[labels[:, 0].astype(int)].cumsum()
            focus_box = labels[cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1]), 1:]
        if sample.crowd.any():
            labels = np.vstack([labels, np.insert(sample.boxes[sample.crowd], 0, IGNORED_CLASS, axis=1)])
        return SourceImage(image, labels, focus_box)


@lru_cache(maxsize=2)
def _get_permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng((seed, epoch)).permutation(count)
