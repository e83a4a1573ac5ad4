"""Saving of a dataset in any format that has a writer."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.formats import FORMATS
from toyssd.datasets.formats.output_files import encode_image, write_content
from toyssd.datasets.prelabels import RECORD_FILE, Prelabel, format_record
from toyssd.datasets.similarity import compute_image_digest
from toyssd.errors import InputError
from toyssd.utils.file_writing import create_directory_atomically
from toyssd.utils.output_manifest import OutputKind

log = logging.getLogger(__name__)

WRITERS = {name: format.write for name, format in FORMATS.items() if format.write}


def save_dataset(dataset: Dataset, folder: str | os.PathLike[str], format: str = "coco") -> Path:
    """Write the upright images and validated annotations of `dataset`, and return the directory.

    `folder` is a new or empty directory. `format` is coco, voc, yolo or recordio.
    """
    if format not in WRITERS:
        raise InputError(f"format must be one of {', '.join(WRITERS)}, not {format!r}")
    with create_directory_atomically(Path(folder), OutputKind.COPY) as directory:
        WRITERS[format](dataset, directory)
        if prelabels := [_create_prelabel(sample, dataset.classes) for sample in dataset.samples if sample.prelabel]:
            write_content(directory / RECORD_FILE, format_record(prelabels))
    if format != "coco" and (crowd_count := sum(sample.crowd.sum() for sample in dataset.samples)):
        log.info("Only COCO can store crowd and ignored regions, so %d are omitted", crowd_count)
    if format == "yolo" and (difficult_count := sum(sample.difficult.sum() for sample in dataset.samples)):
        log.warning(
            "YOLO cannot store the `difficult` flag, so %d difficult boxes become ordinary ones", difficult_count
        )
    return Path(folder).expanduser()


def _create_prelabel(sample: Sample, classes: Sequence[str]) -> Prelabel:
    """Return the record entry of `sample`, with the digest of the image as it is written."""
    digest = compute_image_digest(encode_image(sample)[0])
    labels = [classes[class_id] for class_id in sample.class_ids]
    return Prelabel(name=sample.name, digest=digest, labels=labels, boxes=sample.boxes.round(6).tolist())
