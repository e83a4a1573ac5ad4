"""Grouping of the images that must be in one split: near-duplicates, augmented copies, and frames of one sequence."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from toyssd.datasets.dataset import Sample
from toyssd.datasets.similarity import THUMBNAIL_SIDE, cluster_near_duplicates, merge_clusters, normalize_thumbnails

ROBOFLOW_PATTERN = re.compile(r"([^/\\]+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$")  # the group is the name of the source image
MAX_AUGMENTED_COPY_COUNT = 50  # more images with one source name are different images
FRAME_PATTERN = re.compile(r"(.*?)(\d+)(\D*)")  # the last number in a name
MIN_SEQUENCE_LENGTH = 5
MAX_FRAME_DISTANCE = 0.5  # between adjacent frames, as a fraction of the median distance between random images


def group_related_samples(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Partition `samples` into clusters of related images, keeping their order."""
    vectors = normalize_thumbnails([sample.thumbnail for sample in samples])
    links = [(indices[0], index) for indices in group_by_source_image(samples) for index in indices[1:]]
    links += _link_adjacent_frames(samples, vectors)
    cluster_ids = merge_clusters(np.arange(len(samples)), np.array(links, int).reshape(-1, 2))
    for variant in (vectors, _normalize_orientation(vectors)):
        cluster_ids = cluster_near_duplicates(variant, cluster_ids)
    clusters = defaultdict(list)
    for sample, cluster_id in zip(samples, cluster_ids.tolist()):
        clusters[cluster_id].append(sample)
    return list(clusters.values())


def group_by_source_image(samples: Sequence[Sample]) -> list[list[int]]:
    """Return the indices of the `samples` that Roboflow derived from one source image, for each such image."""
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        if ".rf." in sample.name and (match := ROBOFLOW_PATTERN.search(sample.name)):
            groups[match[1]].append(index)
    return [indices for indices in groups.values() if 1 < len(indices) <= MAX_AUGMENTED_COPY_COUNT]


def _link_adjacent_frames(samples: Sequence[Sample], vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of adjacent frames: consecutively numbered `samples` with unusually close `vectors`.

    A numbered series is a sequence if most consecutive pairs are that close, and if their order matters: they are
    also closer than random pairs of the series, unless they are very close.
    """
    series = defaultdict(list)
    for index, sample in enumerate(samples):
        if match := FRAME_PATTERN.fullmatch(sample.name.rpartition(".rf.")[0] or os.path.splitext(sample.name)[0]):
            series[match[1], match[3]].append((int(match[2]), index))
    max_distance = MAX_FRAME_DISTANCE * _estimate_median_distance(vectors, np.arange(len(samples)))
    for frames in series.values():
        if len(frames) >= MIN_SEQUENCE_LENGTH:
            indices = np.array([index for _, index in sorted(frames)])
            distances = 1 - np.vecdot(vectors[indices[:-1]], vectors[indices[1:]])
            ordered_limit = max(MAX_FRAME_DISTANCE * _estimate_median_distance(vectors, indices), max_distance / 4)
            if np.median(distances) < min(max_distance, ordered_limit):
                is_close = distances < max_distance
                yield from zip(indices[:-1][is_close].tolist(), indices[1:][is_close].tolist())


def _estimate_median_distance(vectors: np.ndarray, indices: np.ndarray) -> float:
    """Return the median cosine distance between random pairs of the `vectors` at `indices`."""
    first, second = np.random.default_rng(0).choice(indices, (2, min(20 * len(indices), 2000)))
    return float(np.median(1 - np.vecdot(vectors[first], vectors[second])))


def _normalize_orientation(vectors: np.ndarray) -> np.ndarray:
    """Return (N, 256) thumbnail `vectors` flipped and transposed so that flipped and rotated copies become equal."""
    images, ramp = vectors.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE).copy(), np.linspace(-1, 1, THUMBNAIL_SIDE)
    moment_x, moment_y = images.sum(axis=1) @ ramp, images.sum(axis=2) @ ramp
    images[moment_x < 0] = images[moment_x < 0, :, ::-1]
    images[moment_y < 0] = images[moment_y < 0, ::-1]
    is_transposed = abs(moment_x) < abs(moment_y)
    images[is_transposed] = images[is_transposed].mT
    return images.reshape(vectors.shape)
