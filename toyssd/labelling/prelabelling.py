"""Pre-labels: a model's detections on unlabelled images, written as a dataset for an annotation tool."""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from toyssd.boxes import box_iou, compute_box_sides, normalize_boxes
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.loading import load_images, read_dataset
from toyssd.datasets.prelabels import MIN_BOX_SIDE, RECORD_FILE
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.datasets.writing import save_dataset
from toyssd.errors import InputError
from toyssd.inference.detections import Detections
from toyssd.inference.options import check_threshold
from toyssd.inference.predictor import Predictor
from toyssd.labelling.selection import select_images
from toyssd.storage.run import PRELABEL_DIRECTORY, load_run_config
from toyssd.utils.file_writing import check_new_directory, write_file
from toyssd.utils.progress import create_progress_bar

log = logging.getLogger(__name__)

PRELABEL_FORMATS = ("coco", "voc", "yolo")
SAME_OBJECT_IOU = 0.8  # two detections with this IoU are one object, which gets the class with the higher score


def write_prelabels(
    predictor: Predictor,
    run_directory: Path | None,
    manifest: SplitManifest | None,
    image_directory: Path,
    output_directory: Path,
    format: str | None,
    count: int | None,
    threshold: float | None,
) -> Path:
    """Implement `Detector.prelabel` for the `predictor` from `run_directory`, whose images `manifest` records."""
    threshold = predictor.threshold if threshold is None else check_threshold(threshold)
    if format not in (None, *PRELABEL_FORMATS):
        raise InputError(f"format must be one of {', '.join(PRELABEL_FORMATS)}, not {format!r}")
    if count is not None and count < 1:
        raise InputError(f"count must be 1 or more, not {count}")
    if image_directory.is_file():
        raise InputError(f"{image_directory} is a file", "Name the directory that contains the images")
    check_new_directory(output_directory)
    unlabelled, labelled, source_format = _partition_images(image_directory, manifest)
    if not unlabelled:
        raise InputError(f"{image_directory} has no unlabelled image", "Name a directory with new images")

    selected = unlabelled
    if count:
        indices = select_images(unlabelled, labelled + _load_run_samples(run_directory), count)
        selected = [unlabelled[index] for index in sorted(indices)]
    detections = create_progress_bar(predictor.detect(selected, threshold), "Predicting", len(selected))
    prelabels = list(map(_make_prelabel, selected, detections, strict=True))
    format = format or (source_format if source_format in PRELABEL_FORMATS else "coco")
    save_dataset(Dataset(predictor.classes, {"train": prelabels}), output_directory, format)
    if run_directory and os.access(run_directory, os.W_OK):  # an annotation tool's export lacks the output's record
        record = (output_directory / RECORD_FILE).read_bytes()
        write_file(run_directory / PRELABEL_DIRECTORY / f"{hashlib.sha256(record).hexdigest()[:16]}.json", record)
    counts = sum(len(prelabel.boxes) for prelabel in prelabels), len(prelabels), len(unlabelled)
    log.info("Wrote %d boxes on %d of the %d unlabelled images to %s, as %s", *counts, output_directory, format)
    log.info("Correct them in your annotation tool, then train on both datasets: toyssd train --data OLD NEW")
    return output_directory


def _partition_images(path: Path, manifest: SplitManifest | None) -> tuple[list[Sample], list[Sample], str]:
    """Return the distinct unlabelled images in `path`, those labelled there or in `manifest`, and the format name."""
    samples, annotated, format = load_images(path)
    run_splits = manifest.exclude_prelabels().lookup_splits(samples) if manifest else [None] * len(samples)
    labelled = [sample for sample, run_split in zip(samples, run_splits) if run_split or sample in annotated]
    seen_digests, unlabelled = {sample.digest for sample in labelled}, []
    for sample in samples:
        if sample.digest not in seen_digests:
            seen_digests.add(sample.digest)
            unlabelled.append(sample)
    return unlabelled, labelled, format


def _load_run_samples(run_directory: Path | None) -> list[Sample]:
    """Return the checked samples of the run in `run_directory`, or none if its dataset is unavailable."""
    with suppress(InputError):
        if config := load_run_config(run_directory):
            return [sample for sample in read_dataset(None, config.data, strict=False).samples if not sample.prelabel]
    return []


def _make_prelabel(sample: Sample, detections: Detections) -> Sample:
    """Return `sample` with `detections` as its boxes, without those under MIN_BOX_SIDE, and one class per object."""
    detections = detections[(compute_box_sides(detections.boxes) >= MIN_BOX_SIDE).all(axis=1)]
    detections = detections[~np.triu(box_iou(detections.boxes, detections.boxes) >= SAME_OBJECT_IOU, 1).any(axis=0)]
    boxes, flags = normalize_boxes(detections.boxes, sample.size).clip(0, 1), np.zeros(len(detections), bool)
    return replace(sample, boxes=boxes, class_ids=detections.class_ids, difficult=flags, crowd=flags, prelabel=True)
