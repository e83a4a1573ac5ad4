"""Sampling of a validation split in whole clusters of related images."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

from toyssd.datasets.dataset import Sample
from toyssd.datasets.splits.grouping import group_related_samples
from toyssd.datasets.splits.manifest import SplitManifest

SIZE_TOLERANCE = 0.15  # the fraction by which the split may miss its size, to keep clusters whole and the split stable
MIN_CLASS_IMAGE_COUNT = 3  # for a class to be validated
MIN_DIVISIBLE_SIZE = 10  # a cluster this large is a sequence, whose end can validate

Cluster = list[Sample]


def sample_validation_split(
    samples: Sequence[Sample], val_fraction: float, manifest: SplitManifest | None, declared_val: Sequence[Sample] = ()
) -> set[str]:
    """Return the digests of about `val_fraction` of `samples`. Images that `manifest` records keep their split.

    Beside a `declared_val` split, only the images of the classes that it lacks are sampled.
    """
    unique = list({sample.digest: sample for sample in samples}.values())
    fixed = dict(zip(unique, manifest.lookup_splits(unique) if manifest else [None] * len(unique)))
    fixed |= {sample: "train" for sample in unique if sample.prelabel}
    selected = [sample for sample in unique if fixed[sample] == "val"]
    checked = [sample for sample in unique if not sample.prelabel]
    is_covered = declared_val and set(_count_classes(checked)) <= set(_count_classes(declared_val))
    if len(checked) < 2 or not val_fraction or all(fixed.values()) or is_covered:
        return {sample.digest for sample in selected}

    clusters, candidates = group_related_samples(unique), []
    for cluster in clusters:
        splits = {fixed[sample] for sample in cluster} - {None}
        if splits == {"val"}:
            selected += [sample for sample in cluster if fixed[sample] is None]
        elif not splits:
            candidates.append(cluster)
    candidates.sort(key=_hash_cluster)

    if not declared_val:
        target_count = max(1, round(val_fraction * len(checked)))
        foreground_count = max(1, round(val_fraction * _count_foreground(checked))) - _count_foreground(selected)
        class_counts = _count_classes(checked) - _count_classes(selected)
        foreground = [cluster for cluster in candidates if _count_foreground(cluster)]
        selected += _select_clusters(foreground, foreground_count, val_fraction, class_counts)
        background = [cluster for cluster in candidates if not _count_foreground(cluster)]
        selected += _select_clusters(background, target_count - len(selected), val_fraction, class_counts)
        if len(selected) < target_count / 2 or not _count_foreground(selected):
            recorded = [sample for sample in selected if fixed[sample]]
            selected = recorded or _select_from_large_clusters(clusters, fixed, target_count) or selected
    selected += _select_missing_classes(candidates, checked, [*declared_val, *selected], val_fraction)
    return {sample.digest for sample in selected}


def _select_missing_classes(
    candidates: Sequence[Cluster], samples: Sequence[Sample], val: Sequence[Sample], val_fraction: float
) -> list[Sample]:
    """Select from `candidates` about `val_fraction` of the images of each class of `samples` that `val` lacks."""
    selected, held_out = list[Sample](), set(val)
    class_counts = _count_classes([sample for sample in samples if sample not in held_out])
    for class_id in sorted(set(class_counts) - set(_count_classes(val))):
        if class_counts[class_id] < MIN_CLASS_IMAGE_COUNT or class_id in _count_classes(selected):
            continue
        clusters = [[sample for sample in cluster if sample not in held_out] for cluster in candidates]
        clusters = [cluster for cluster in clusters if any(class_id in sample.class_ids for sample in cluster)]
        target_count = max(1, round(val_fraction * class_counts[class_id]))
        sizes = [target_count, *sorted(len(cluster) for cluster in clusters if len(cluster) < MIN_DIVISIBLE_SIZE)[:1]]
        added = _select_clusters(clusters, max(sizes), val_fraction, class_counts)
        if not added and len(largest := max(clusters, key=len, default=[])) >= MIN_DIVISIBLE_SIZE:
            frames = [sample for sample in largest if class_id in sample.class_ids]
            added = _select_clusters([frames[-target_count:]], target_count, val_fraction, class_counts)
        selected, held_out, class_counts = selected + added, held_out | set(added), class_counts - _count_classes(added)
    return selected


def _count_foreground(samples: Sequence[Sample]) -> int:
    """Return the number of `samples` that have boxes."""
    return sum(False in sample.crowd.tolist() for sample in samples)


def _count_classes(samples: Sequence[Sample]) -> Counter[int]:
    """Return the number of `samples` that contain each class id."""
    return Counter(class_id for sample in samples for class_id in set(sample.class_ids[~sample.crowd].tolist()))


def _hash_cluster(cluster: Cluster) -> float:
    """Return a value in [0, 1) that depends on `cluster` alone, so that adding images keeps earlier selections."""
    return int.from_bytes(hashlib.sha256(min(sample.digest for sample in cluster).encode()).digest()[:4]) / 2**32


def _select_clusters(
    candidates: Sequence[Cluster], target_count: int, val_fraction: float, class_counts: Counter[int]
) -> list[Sample]:
    """Select the `candidates` whose hash is below `val_fraction`, keeping the total within 15% of `target_count`.

    Each class keeps at least one of the training images that `class_counts` counts.
    """
    selected, remaining = list[Sample](), class_counts.copy()
    for cluster in candidates:
        if len(selected) >= (1 - SIZE_TOLERANCE) * target_count and _hash_cluster(cluster) >= val_fraction:
            break
        counts = _count_classes(cluster)
        is_within_size = len(selected) + len(cluster) <= (1 + SIZE_TOLERANCE) * target_count
        if is_within_size and all(remaining[class_id] > count for class_id, count in counts.items()):
            selected += cluster
            remaining.subtract(counts)
    return selected


def _select_from_large_clusters(
    clusters: Sequence[Cluster], fixed: Mapping[Sample, str | None], target_count: int
) -> list[Sample]:
    """Return one of `clusters` of about `target_count` images or else, as for one video, the end of the largest."""
    unassigned = [[sample for sample in cluster if fixed[sample] is None] for cluster in clusters]
    whole = [part for part, cluster in zip(unassigned, clusters) if _count_foreground(part) and part == cluster]
    candidates = [cluster for cluster in whole if target_count / 2 <= len(cluster) <= max(2 * target_count, 5)]
    if candidates and sum(_count_foreground(cluster) > 0 for cluster in clusters) > 1:
        return min(candidates, key=len)
    largest = max(unassigned, key=len)
    ends = [index + 1 for index, sample in enumerate(largest) if len(sample.boxes)]
    return largest[max(ends[-1] - target_count, ends[0]) : ends[-1]] if len(ends) > 1 else []
