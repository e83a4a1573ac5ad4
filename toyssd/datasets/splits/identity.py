"""The rule that decides whether two files are the same image, also after renaming, resizing or recompression."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from pathlib import PurePath
from typing import Annotated

import numpy as np
from pydantic import Field

from toyssd.datasets.dataset import Sample
from toyssd.datasets.similarity import THUMBNAIL_SIDE, compute_boxes_digest
from toyssd.utils.settings import Settings

DIGEST_LENGTH, BOXES_DIGEST_LENGTH = 12, 6  # the hexadecimal digits that are compared
HASH_PATTERN = re.compile(r"[0-9a-f]{12,}")
SKETCH_SIZE = 12  # random projections of a thumbnail, too few to reconstruct it
SKETCH_LIMIT = 254  # so that half of a sketch value fits in int8
# Root mean square distances between thumbnails, in grey levels:
IDENTICAL_DISTANCE = 1.2
SIMILAR_DISTANCE = 5
MAX_COPY_COUNT = 3  # more similar images than this are a static scene


class ImageFingerprint(Settings):
    """The identifying features of one image."""

    name: str = ""
    digest: str
    prelabel: bool = False
    boxes: str = ""  # a digest of the boxes; empty if there are none
    sketch: Annotated[str, Field(pattern=r"^([A-Za-z0-9+/]{32})*$")] = ""  # base64 of SKETCH_SIZE or more float16

    @classmethod
    def from_sample(cls, sample: Sample) -> ImageFingerprint:
        """Return the fingerprint of `sample`."""
        sketch = "" if sample.thumbnail is None else encode_sketch((sample.thumbnail - 128.0) @ _get_projection())
        boxes = compute_boxes_digest(sample.boxes)
        return cls(name=sample.name, digest=sample.digest, prelabel=sample.prelabel, boxes=boxes, sketch=sketch)

    @property
    def key(self) -> str:
        """DIGEST_LENGTH hexadecimal digits that identify the pixels. A generated image's `digest` is its seed."""
        is_hash = HASH_PATTERN.fullmatch(self.digest)
        return (self.digest if is_hash else hashlib.sha256(self.digest.encode()).hexdigest())[:DIGEST_LENGTH]


def find_same_images(queries: Sequence[ImageFingerprint], references: Sequence[ImageFingerprint]) -> list[list[int]]:
    """Return for each of `queries` the indices of the `references` that are the same image.

    Two images are the same if their pixels are equal, or if their thumbnails are similar and

    - their boxes are equal, or
    - their file stems are equal, or the reference is the only one with an identical thumbnail. In a static scene,
      both must hold, and the query must have no boxes to compare.

    Where many images of a static scene also have equal boxes, the file stems must be equal too.
    """
    by_key = _group_indices(references, lambda fingerprint: fingerprint.key)
    matches = [by_key.get(query.key, []) for query in queries]
    unmatched = [index for index, query in enumerate(queries) if query.sketch and not matches[index]]
    if unmatched and references:
        for index, copies in zip(unmatched, _find_copies([queries[index] for index in unmatched], references)):
            matches[index] = copies
    return matches


def _find_copies(queries: Sequence[ImageFingerprint], references: Sequence[ImageFingerprint]) -> list[list[int]]:
    """Return the matches of `find_same_images` for `queries` whose pixels differ from all `references`."""
    from scipy.spatial import KDTree

    sketches, reference_sketches = (decode_sketches(group) / SKETCH_SIZE**0.5 for group in (queries, references))
    indexed = np.flatnonzero([bool(reference.sketch) for reference in references])
    tree = KDTree(reference_sketches[indexed])
    distances, neighbours = tree.query(sketches, MAX_COPY_COUNT + 1, distance_upper_bound=SIMILAR_DISTANCE)
    query_counts = np.bincount(neighbours.ravel(), minlength=len(indexed) + 1)  # the last index is "no neighbour"
    by_boxes, by_stem = _group_indices(references, _get_boxes_key), _group_indices(references, _get_stem)
    # Format 1 stored no sketches, so there the file stem alone identifies an image.
    has_no_sketches = not len(indexed)
    copies = [by_stem.get(_get_stem(query), []) if has_no_sketches else [] for query in queries]
    box_matches = {}
    for index in np.flatnonzero(np.isfinite(distances[:, 0])).tolist():
        query, positions = queries[index], neighbours[index][np.isfinite(distances[index])]
        same_stem, same_boxes = by_stem.get(_get_stem(query), []), by_boxes.get(_get_boxes_key(query), [])
        similar, is_identical = indexed[positions].tolist(), distances[index] <= IDENTICAL_DISTANCE
        if max(len(positions), query_counts[positions].max()) <= MAX_COPY_COUNT:
            evidence = [
                (_get_boxes_key(query) == _get_boxes_key(references[other]) != "")
                + (other in same_stem)
                + bool(is_identical[rank] and is_identical.sum() == 1)
                for rank, other in enumerate(similar)
            ]
            copies[index] = [other for other, count in zip(similar, evidence) if 0 < count == max(evidence)]
        elif not query.boxes and is_identical.sum() == 1 and similar[0] in same_stem:
            copies[index] = similar[:1]
        elif same_boxes:
            named = [other for other in same_stem if _get_boxes_key(references[other]) == _get_boxes_key(query)]
            candidates = named or (same_boxes if len(same_boxes) <= MAX_COPY_COUNT else [])
            errors = np.linalg.norm(reference_sketches[candidates] - sketches[index], axis=1)
            copies[index] = [other for other, error in zip(candidates, errors) if error <= SIMILAR_DISTANCE]
            box_matches[index] = [] if named else copies[index]
    match_counts = Counter(other for others in box_matches.values() for other in others)
    for index, others in box_matches.items():
        if any(match_counts[other] > MAX_COPY_COUNT for other in others):
            copies[index] = []
    return copies


def encode_sketch(values: np.ndarray) -> str:
    """Return the SKETCH_SIZE `values` in the encoding of `ImageFingerprint.sketch`."""
    return base64.b64encode(values.astype("<f2").tobytes()).decode()


def decode_sketches(fingerprints: Sequence[ImageFingerprint]) -> np.ndarray:
    """Return the (N, SKETCH_SIZE) sketches of `fingerprints`, with zeros for one that has none."""
    length = SKETCH_SIZE * 8 // 3
    content = base64.b64decode("".join(fingerprint.sketch[:length] or "A" * length for fingerprint in fingerprints))
    sketches = np.frombuffer(content, "<f2").reshape(-1, SKETCH_SIZE).astype(float)
    return np.nan_to_num(sketches).clip(-SKETCH_LIMIT, SKETCH_LIMIT)


def _group_indices(
    fingerprints: Sequence[ImageFingerprint], get_key: Callable[[ImageFingerprint], Hashable]
) -> dict[Hashable, list[int]]:
    """Return the indices of `fingerprints` by the result of `get_key`, without those whose key is empty."""
    groups = defaultdict(list)
    for index, fingerprint in enumerate(fingerprints):
        if key := get_key(fingerprint):
            groups[key].append(index)
    return groups


def _get_stem(fingerprint: ImageFingerprint) -> str:
    return PurePath(fingerprint.name).stem if fingerprint.name else ""


def _get_boxes_key(fingerprint: ImageFingerprint) -> str:
    return fingerprint.boxes[:BOXES_DIGEST_LENGTH]


@cache
def _get_projection() -> np.ndarray:
    """Return fixed random signs that preserve the root mean square distance between thumbnails.

    They are the first columns of the 48 that stored manifests may use.
    """
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"toyssd").digest(THUMBNAIL_SIDE**2 * 6), np.uint8))
    return (2.0 * bits - 1).reshape(THUMBNAIL_SIDE**2, 48)[:, :SKETCH_SIZE] / THUMBNAIL_SIDE
