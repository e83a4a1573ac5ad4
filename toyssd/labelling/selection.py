"""Selecting diverse images to annotate next.

Uncertainty sampling is not used: a model trained on few images is uncertain mostly about its own false positives.
"""

from collections.abc import Sequence

import numpy as np

from toyssd.datasets.dataset import Sample
from toyssd.datasets.similarity import NEAR_DUPLICATE_CORRELATION, normalize_thumbnails

COMPARISON_BLOCK_SIZE = 512  # labelled images that are compared with all candidates at a time


def select_images(candidates: Sequence[Sample], labelled: Sequence[Sample], count: int) -> list[int]:
    """Return `count` indices into `candidates`, in a seeded random order with near-duplicates last.

    A near-duplicate resembles one of the `labelled` images or an image that is already selected. Otherwise, a random
    sample represents the dataset better than a selection of outliers or of typical images.
    """
    vectors = normalize_thumbnails([sample.thumbnail for sample in candidates])
    labelled_vectors = normalize_thumbnails([sample.thumbnail for sample in labelled if sample.thumbnail is not None])
    is_duplicate = np.zeros(len(vectors), bool)
    for start in range(0, len(labelled_vectors), COMPARISON_BLOCK_SIZE):
        correlations = vectors @ labelled_vectors[start : start + COMPARISON_BLOCK_SIZE].T
        is_duplicate |= (correlations > NEAR_DUPLICATE_CORRELATION).any(axis=1)

    selected, duplicates = list[int](), list[int]()
    for index in np.random.default_rng(0).permutation(len(vectors)).tolist():
        if is_duplicate[index]:
            duplicates.append(index)
        elif len(selected) < count:
            selected.append(index)
            is_duplicate |= vectors @ vectors[index] > NEAR_DUPLICATE_CORRELATION
    return (selected + duplicates)[:count]
