"""Converting detections to COCO's result format, which pycocotools and evaluation servers read."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from toyssd.datasets.class_names import normalize_class_name
from toyssd.datasets.dataset import Sample
from toyssd.datasets.formats.coco import to_coco_bboxes
from toyssd.errors import InputError
from toyssd.inference.detections import Detections
from toyssd.utils.file_reading import read_json


def to_coco_results(
    samples: Sequence[Sample], detections: Sequence[Detections], classes: Sequence[str], annotation_file: Path | None
) -> list[dict[str, Any]]:
    """Return one entry for each of the `detections` in `samples`, whose class ids are indices into `classes`.

    Without `annotation_file`, ids count from 1. With it, detections of classes that it does not have are omitted.
    """
    if annotation_file is None:
        image_ids, category_ids = list(range(1, len(samples) + 1)), dict(enumerate(range(1, len(classes) + 1)))
    else:
        image_ids, category_ids = _read_ids(annotation_file, samples, classes)
    return [
        {"image_id": image_id, "category_id": category_ids[class_id], "bbox": bbox, "score": score}
        for image_id, image_detections in zip(image_ids, detections, strict=True)
        for bbox, (_, score, class_id) in zip(to_coco_bboxes(image_detections.boxes), image_detections.rows())
        if class_id in category_ids
    ]


def _read_ids(path: Path, samples: Sequence[Sample], classes: Sequence[str]) -> tuple[list[Any], dict[int, Any]]:
    """Return the image id of each of the `samples`, and the category id by class index, in the COCO file at `path`."""
    content, ids_by_suffix = read_json(path), defaultdict(list)
    try:
        ids_by_name = {normalize_class_name(category["name"]): category["id"] for category in content["categories"]}
        for image in content["images"]:
            for suffix in _list_path_suffixes(image["file_name"]):
                ids_by_suffix[suffix].append(image["id"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a COCO annotation file with `images` and `categories`") from error

    image_ids: dict[Any, Sample] = {}
    for sample in samples:
        suffixes = _list_path_suffixes(sample.source if isinstance(sample.source, Path) else sample.name)
        ids = next((ids_by_suffix[suffix] for suffix in suffixes if suffix in ids_by_suffix), [])
        if len(ids) != 1:
            raise InputError(f"{path}: expected one image with the file name {sample.name}, got {len(ids)}")
        if ids[0] in image_ids:
            raise InputError(f"{path}: image {ids[0]} matches both {image_ids[ids[0]].name} and {sample.name}")
        image_ids[ids[0]] = sample
    if missing := {classes[class_id] for sample in samples for class_id in sample.class_ids} - set(ids_by_name):
        raise InputError(f"{path} has no categories named {sorted(missing)}")
    return list(image_ids), {index: ids_by_name[name] for index, name in enumerate(classes) if name in ids_by_name}


def _list_path_suffixes(path: str | Path) -> Iterator[tuple[str, ...]]:
    """Yield the trailing components of `path`, from all of them to the file name alone."""
    # PureWindowsPath splits at both kinds of slash, and macOS decomposes accents in file names.
    parts = PureWindowsPath(unicodedata.normalize("NFC", str(path))).parts
    return (parts[start:] for start in range(len(parts)))
