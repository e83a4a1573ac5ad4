"""The record of the images in each split of a run."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.splits import identity
from toyssd.datasets.splits.identity import ImageFingerprint
from toyssd.utils.migrations import FORMAT_VERSION
from toyssd.utils.settings import Settings

# A fingerprint in a model file: the digest prefixes, the sketch in steps of 2, and bit flags.
PACKED_FINGERPRINT = np.dtype([("key", "V6"), ("boxes", "V3"), ("sketch", "i1", identity.SKETCH_SIZE), ("flags", "u1")])
IS_PRELABEL, HAS_BOXES, HAS_SKETCH = 1, 2, 4


class SplitManifest(Settings):
    """The `splits` of a run, and the `earlier` training images of the models that it was fine-tuned from."""

    version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    splits: dict[str, list[ImageFingerprint]] = Field(default_factory=dict)
    earlier: list[ImageFingerprint] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _unpack_lists(cls, values: Any) -> Any:
        """Accept the packed strings of `to_anonymous_json` in place of lists."""
        if isinstance(values, dict) and isinstance(values.get("earlier"), str):
            splits = {name: _unpack_fingerprints(text) for name, text in values["splits"].items()}
            return values | {"splits": splits, "earlier": _unpack_fingerprints(values["earlier"])}
        return values

    @classmethod
    def from_dataset(cls, dataset: Dataset, parent: SplitManifest | None = None) -> SplitManifest:
        """Return the manifest of a run on `dataset` that fine-tunes a model with the manifest `parent`."""
        splits = {name: list(map(ImageFingerprint.from_sample, samples)) for name, samples in dataset.splits.items()}
        keys = {fingerprint.key for fingerprint in splits.get("train", [])}
        inherited = parent.training_fingerprints if parent else []
        return cls(splits=splits, earlier=[fingerprint for fingerprint in inherited if fingerprint.key not in keys])

    @property
    def training_fingerprints(self) -> list[ImageFingerprint]:
        """Every image that has trained the model or its ancestors."""
        return self.splits.get("train", []) + self.earlier

    def exclude_prelabels(self) -> SplitManifest:
        """Return the manifest without the images that have unchecked pre-labels."""
        splits = {name: [item for item in items if not item.prelabel] for name, items in self.splits.items()}
        return SplitManifest(splits=splits, earlier=[item for item in self.earlier if not item.prelabel])

    def has_same_images(self, other: SplitManifest) -> bool:
        """Return whether `other` records the same images in the same splits, whatever their names."""
        first, second = (
            {name: {item.key for item in items} for name, items in (m.splits | {"earlier": m.earlier}).items() if items}
            for m in (self, other)
        )
        return first == second

    @classmethod
    def from_anonymous_json(cls, content: bytes | str | None, origin: object) -> SplitManifest | None:
        """Return the manifest that the file `origin` carries as `content`, or None if `content` is empty."""
        return cls.parse(json.loads(content), origin) if content else None

    def to_anonymous_json(self) -> bytes:
        """Return the manifest as JSON for a model file: without file names, in 30 bytes for each image."""
        splits = {name: _pack_fingerprints(fingerprints) for name, fingerprints in self.splits.items()}
        return json.dumps(
            {"version": self.version, "splits": splits, "earlier": _pack_fingerprints(self.earlier)}
        ).encode()

    def lookup_splits(self, samples: Sequence[Sample]) -> list[str | None]:
        """Return for each of `samples` `train` if it trained the model, else its recorded split, or None if new."""
        groups = {"train": self.training_fingerprints} | {name: self.splits.get(name, []) for name in ("val", "test")}
        references = [fingerprint for group in groups.values() for fingerprint in group]
        splits = [name for name, group in groups.items() for _ in group]
        matches = identity.find_same_images(list(map(ImageFingerprint.from_sample, samples)), references)
        return [splits[min(indices)] if indices else None for indices in matches]


def _pack_fingerprints(fingerprints: Sequence[ImageFingerprint]) -> str:
    sketches = (identity.decode_sketches(fingerprints) / 2).round()
    rows = [
        (
            bytes.fromhex(item.key),
            bytes.fromhex(item.boxes[: identity.BOXES_DIGEST_LENGTH]) or bytes(3),
            sketch,
            IS_PRELABEL * item.prelabel + HAS_BOXES * bool(item.boxes) + HAS_SKETCH * bool(item.sketch),
        )
        for item, sketch in zip(fingerprints, sketches)
    ]
    return base64.b64encode(np.array(rows, PACKED_FINGERPRINT).tobytes()).decode()


def _unpack_fingerprints(text: str) -> list[ImageFingerprint]:
    rows: list[Any] = np.frombuffer(base64.b64decode(text), PACKED_FINGERPRINT).tolist()
    return [
        ImageFingerprint(
            digest=key.hex(),
            prelabel=bool(flags & IS_PRELABEL),
            boxes=boxes.hex() if flags & HAS_BOXES else "",
            sketch=identity.encode_sketch(2.0 * sketch) if flags & HAS_SKETCH else "",
        )
        for key, boxes, sketch, flags in rows
    ]
