"""Detection of unchecked pre-labels.

`prelabel` and `predict --labels` record the boxes that they wrote. Annotation tools rewrite every file, so the boxes
are compared instead of the files: an image is unchecked while its boxes equal the recorded ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from toyssd.boxes import compute_box_sides, denormalize_boxes
from toyssd.datasets.config import ClassName, DataConfig
from toyssd.datasets.dataset import Sample
from toyssd.datasets.discovery.image_index import normalize_stem
from toyssd.datasets.discovery.layout import DatasetLayout
from toyssd.datasets.validation import ValidatedDataset
from toyssd.errors import InputError
from toyssd.utils.file_reading import read_json
from toyssd.utils.file_writing import to_json
from toyssd.utils.migrations import FORMAT_VERSION
from toyssd.utils.settings import Settings

RECORD_FILE = ".prelabels.json"
RUN_RECORD_PATTERN = "runs/*/prelabels/*.json"
TOLERANCE_PIXELS = 1.6  # formats round coordinates, and some tools count from 1
MIN_BOX_SIDE = 2  # in pixels; rounding may leave a smaller box without area


class Prelabel(Settings):
    """The boxes that were written for one image."""

    name: str
    digest: str  # empty if the image is not a file
    labels: list[ClassName]
    boxes: list[tuple[float, float, float, float]]  # normalized xyxy


class PrelabelRecord(Settings):
    """The content of a RECORD_FILE."""

    version: int = FORMAT_VERSION
    images: list[Prelabel]


def find_records(roots: Sequence[Path], layouts: Sequence[DatasetLayout]) -> set[Path]:
    """Return the record files for the datasets in the directories `roots`, which consist of `layouts`.

    Those are in the `roots`, their parents, children and siblings, in the directories of the annotation files and
    their parents, and in the runs under the working directory.
    """
    directories = {*roots, *(directory for layout in layouts for directory in layout.index.file_directories)}
    directories |= {parent for directory in directories for parent in directory.parents}
    files = {file for directory in directories if (file := directory / RECORD_FILE).is_file()}
    files |= {file for root in roots for parent in (root, root.parent) for file in parent.glob(f"*/{RECORD_FILE}")}
    return files | set(Path().glob(RUN_RECORD_PATTERN))


def read_prelabels(record_files: Iterable[Path]) -> list[Prelabel]:
    """Return the entries of `record_files`."""
    prelabels = []
    for file in record_files:
        try:
            prelabels += PrelabelRecord.parse(read_json(file), file).images
        except InputError as error:
            raise InputError(
                f"{file} is corrupt, so unchecked pre-labels cannot be distinguished from checked annotations",
                "Restore it or, if you have reviewed all pre-labels, --set data.prelabels_checked=true",
            ) from error
    return prelabels


def format_record(prelabels: Iterable[Prelabel]) -> str:
    """Return the content of a RECORD_FILE with the distinct `prelabels`."""
    return to_json(PrelabelRecord(images=list({repr(item): item for item in prelabels}.values())).model_dump())


def mark_prelabels(
    dataset: ValidatedDataset, prelabels: Sequence[Prelabel], classes: Sequence[str], config: DataConfig
) -> ValidatedDataset:
    """Return `dataset` with `Sample.prelabel` set where the boxes equal one of `prelabels`, less the empty ones.

    The class ids index `classes`. With `config.prelabels_checked`, no sample is a pre-label.
    """
    by_key, entries = defaultdict(list), []
    for prelabel in prelabels:
        by_key[prelabel.digest].append(prelabel)
        if prelabel.boxes or not prelabel.digest:  # equal boxes and name identify an image that a tool has recompressed
            by_key[normalize_stem(Path(prelabel.name).stem)].append(prelabel)
    for entry in dataset.entries:
        sample = entry.sample
        candidates = by_key[sample.digest] + by_key[normalize_stem(Path(sample.name).stem)] if prelabels else []
        if sample.prelabel or any(_has_same_boxes(sample, classes, prelabel, config) for prelabel in candidates):
            entry = entry._replace(sample=replace(sample, prelabel=not config.prelabels_checked))
        entries.append(entry)

    box_counts = [len(entry.sample.boxes) for entry in entries if entry.sample.prelabel]
    notes = [
        f"{len(box_counts)} images have unchecked pre-labels: {sum(map(bool, box_counts))} with boxes train but never "
        f"validate, and {box_counts.count(0)} empty ones are skipped",
        "  If you have reviewed them all and they are correct, --set data.prelabels_checked=true",
    ]
    entries = [entry for entry in entries if len(entry.sample.boxes) or not entry.sample.prelabel]
    return dataset._replace(entries=entries, notes=[*dataset.notes, *(notes if box_counts else ())])


def _has_same_boxes(sample: Sample, classes: Sequence[str], prelabel: Prelabel, config: DataConfig) -> bool:
    """Return whether each object of `sample` matches a box of `prelabel`, and the reverse apart from tiny boxes."""
    is_kept = np.array([name not in config.drop for name in prelabel.labels], bool)
    names = np.array([config.rename.get(name, name) for name in prelabel.labels], str)[is_kept]
    boxes = denormalize_boxes(np.reshape(prelabel.boxes, (-1, 4)), sample.size)[is_kept]
    distances = np.abs(sample.pixel_boxes[:, None] - boxes).max(axis=2)
    is_match = (distances <= TOLERANCE_PIXELS) & (np.array(classes, str)[sample.class_ids, None] == names)
    is_tiny = compute_box_sides(boxes).min(axis=1) < MIN_BOX_SIDE
    is_explained = is_match.any(axis=1) | (sample.crowd & is_tiny.any())
    return bool((is_match.any(axis=0) | is_tiny).all() and is_explained.all())
