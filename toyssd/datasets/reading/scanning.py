"""Selection of the annotations of a layout: the files that match a format and refer to existing images."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from toyssd.datasets.cache import open_file_cache
from toyssd.datasets.discovery.image_index import ImageIndex, get_directory_key
from toyssd.datasets.discovery.layout import DatasetLayout
from toyssd.datasets.formats import FORMATS, unsupported
from toyssd.datasets.formats.base import Annotations, Format
from toyssd.datasets.reading.files import AnnotationFile, SkippedFile, read_annotation_file
from toyssd.errors import InputError
from toyssd.utils.image_decoding import IMAGE_SUFFIXES

MAX_REPORTED_REASONS = 6
MAX_INSPECTED_BYTES = 2**22  # of a malformed file, in the search for image names


class NoAnnotationsError(InputError):
    """A directory contains no annotations."""


class Scan(NamedTuple):
    """The selected format, its annotations, and the titles of the other formats in the directory."""

    format: Format
    annotations: Annotations
    other_titles: list[str]
    superseded_directories: list[Path]  # of YOLO files beside the `labels` that a descriptor implies


def scan_annotations(layout: DatasetLayout, format_name: str = "auto", accept_scores: bool = False) -> Scan:
    """Read the annotations of `layout` in `format_name`. Files of predictions are skipped unless `accept_scores`."""
    formats = list(FORMATS.values()) if format_name == "auto" else [FORMATS[format_name]]
    suffixes = unsupported.SUFFIXES.union(*(format.suffixes for format in formats))
    formats_by_suffix = {suffix: [format for format in formats if suffix in format.suffixes] for suffix in suffixes}
    with open_file_cache(f"annotations {format_name}", layout.index.root) as cache:
        results = [
            read_annotation_file(path, formats_by_suffix[suffix], layout, cache)
            for path in layout.index.files
            if (suffix := path.suffix.lower()) in suffixes
        ]
    files = [result for result in results if isinstance(result, AnnotationFile)]
    superseded = _find_superseded_directories(files, layout)
    files = [
        file for file in files if not superseded or file.format.name != "yolo" or file.path.parent not in superseded
    ]
    candidates, rejected = _filter_files(files, accept_scores)
    skipped = [result for result in results if isinstance(result, SkippedFile)] + rejected
    if not candidates:
        _check_skipped_files(skipped, layout.index, None, [])
        raise _create_no_annotations_error(layout.index, skipped)
    format = FORMATS[_select_format(candidates, layout)]
    scan = Scan(
        format, candidates[format.name], [FORMATS[name].title for name in candidates if name != format.name], superseded
    )
    _check_rejected_predictions(files, {file.path for file in rejected}, scan)
    _check_skipped_files(skipped, layout.index, scan, [file.path for file in files if file.format is format])
    return scan


def _find_superseded_directories(files: Sequence[AnnotationFile], layout: DatasetLayout) -> list[Path]:
    """Return the directories of YOLO `files`, such as labels_old, whose described images have files under `labels`."""
    if not layout.descriptors:
        return []
    standard, others = set(), defaultdict(list)
    for path, format, annotations in files:
        if format.name == "yolo" and isinstance(image := annotations.records[0].source, Path):
            if get_directory_key(path.parent) != get_directory_key(image.parent):
                others[path.parent].append(image)
            elif layout.get_split_descriptor(image):
                standard.add(image)
    return [directory for directory, images in others.items() if standard.issuperset(images)]


def _check_rejected_predictions(files: Sequence[AnnotationFile], rejected: Set[Path], scan: Scan) -> None:
    """Raise InputError if one of `files`, `rejected` for its scores, is the only annotation of a split."""
    if not rejected:
        return
    annotated = {record.source for record in scan.annotations.records}
    splits = {record.declared_split for record in scan.annotations.records}
    has_training_split = bool(splits - {"val", "test"})
    for path, _, annotations in files:
        for record in annotations.records if path in rejected and annotations.has_scores else ():
            is_missing_split = not has_training_split or record.declared_split in {"train", "trainval", "val"} - splits
            if record.source and record.source not in annotated and is_missing_split:
                raise InputError(
                    f"{path} has a score for every box, like predictions, and its images have no other annotations",
                    "To use it, name it in data.train.labels or data.val.labels. Otherwise move it out of the dataset",
                )


def _filter_files(
    files: Iterable[AnnotationFile], accept_scores: bool
) -> tuple[dict[str, Annotations], list[SkippedFile]]:
    """Return the annotations of `files` by format name, and the files of predictions or of absent images.

    Single-image files are accepted or rejected by directory.
    """
    groups, rejected = defaultdict(list), list[SkippedFile]()
    accepted: dict[str, list[Any]] = defaultdict(list)
    for file in files:
        groups[file.format.name, os.path.dirname(file.path) if file.format.is_per_image else file.path].append(file)
    for (format_name, _), group in groups.items():
        parts = [file.annotations for file in group]
        nonempty = [part for part in parts if part.has_scores or any(record.boxes for record in part.records)]
        if not any(record.source for part in parts for record in part.records):
            rejected += [SkippedFile(file.path, "it refers to no existing image") for file in group]
        elif nonempty and all(part.has_scores for part in nonempty) and not accept_scores:
            rejected += [SkippedFile(file.path, "it contains predictions, with scores") for file in group]
        else:
            accepted[format_name] += parts
    return {name: _concatenate_annotations(accepted[name]) for name in FORMATS if name in accepted}, rejected


def _concatenate_annotations(parts: Sequence[Annotations]) -> Annotations:
    return Annotations(
        tuple(chain.from_iterable(part.records for part in parts)),
        tuple(dict.fromkeys(chain.from_iterable(part.class_names for part in parts))),
        class_map_files=tuple(dict.fromkeys(chain.from_iterable(part.class_map_files for part in parts))),
    )


def _select_format(candidates: Mapping[str, Annotations], layout: DatasetLayout) -> str:
    """Return the best key of `candidates`: within 10% of the most images, then with splits, then with a descriptor."""
    if len(candidates) == 1:
        return next(iter(candidates))

    def get_splits(source: object, split: str | None) -> Sequence[str | None]:
        return layout.get_declared_splits(source, split) if isinstance(source, Path) else [split]

    image_counts, has_splits = {}, {}
    for name, annotations in candidates.items():
        pairs = {
            (source, split)
            for record in annotations.records
            if record.boxes and (source := record.source)
            for split in get_splits(source, record.declared_split)
        }
        image_counts[name] = len({source for source, _ in pairs})
        has_splits[name] = len({split for _, split in pairs if split}) > 1

    def rank_format(name: str) -> tuple[bool, bool, bool]:
        has_descriptor = name == "yolo" and any(descriptor.image_splits for descriptor in layout.descriptors)
        is_complete = image_counts[name] >= 0.9 * max(image_counts.values())
        return is_complete, has_splits[name], has_splits[name] and has_descriptor

    return max(candidates, key=rank_format)


def _check_skipped_files(
    skipped: Sequence[SkippedFile], index: ImageIndex, scan: Scan | None, read_paths: Sequence[Path]
) -> None:
    """Raise InputError if one of `skipped` is intended for an image of `index` that `scan` does not annotate."""
    if not skipped:
        return
    directories = set(map(os.path.dirname, read_paths))
    annotated = {record.source for record in scan.annotations.records} if scan else set()
    for path, reason, error in skipped:
        is_sibling = scan and path.suffix.lower() in scan.format.suffixes and os.path.dirname(path) in directories
        if not (error or (scan and is_sibling and scan.format.is_per_image)):
            continue
        if not scan and unsupported.detect_unsupported_format(path):
            continue
        images = set(index.find_images_by_name(path.stem))
        if not images or (scan and not is_sibling):
            has_signature, mentioned_images = _inspect_malformed_file(path, index)
            images = images | mentioned_images if has_signature else set()
            if has_signature and not images and path.suffix.lower() == ".rec" and error:
                raise error  # a .rec file contains its images
        elif scan and len(images) > 1:
            images &= {index.find_image(path.stem, path, index.get_directory_split(path.parent))}
        if images - annotated or (error and index.files == [path]):
            title = scan and scan.format.title
            raise error or InputError(f"{path} is among {title} annotations, but {reason}", "Fix it, or remove it")


def _inspect_malformed_file(path: Path, index: ImageIndex) -> tuple[bool, set[Path]]:
    """Return whether the file at `path` contains a format's signature, and the images of `index` that it mentions."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_INSPECTED_BYTES).replace(b"\0", b"") if path.suffix != ".rec" else file.read(4)
    except OSError:
        return False, set()
    signatures = [format.signature for format in FORMATS.values() if path.suffix.lower() in format.suffixes]
    if not any(signature and re.search(signature, content) for signature in signatures):
        return False, set()
    tokens = set(map(str.strip, re.split(r"""["'<>,;|/\\\t\r\n]""", content.decode(errors="replace"))))
    return True, {image for token in tokens if not token.isdecimal() for image in index.find_images_by_name(token)}


def _create_no_annotations_error(index: ImageIndex, skipped: Sequence[SkippedFile]) -> InputError:
    paths_by_reason, advice = defaultdict[str, list[Path]](list), dict[str, None]()
    known_paths = {file.path for file in skipped}
    unknown = [path for path in index.files if path not in known_paths and path.suffix.lower() not in IMAGE_SUFFIXES]
    for path, reason, error in [*skipped, *(SkippedFile(path, "no reader accepts its suffix") for path in unknown)]:
        if path.is_file() and (format := unsupported.detect_unsupported_format(path)):
            paths_by_reason[f"it is {format.title}, which toyssd does not read"].insert(0, path)
            advice[format.advice] = None
        else:
            paths_by_reason[error.args[0] if error else reason].append(path)
    lines = [
        f"  Skipped {paths[0]}{f' and {len(paths) - 1} more' * (len(paths) > 1)}: {reason}"
        for reason, paths in sorted(paths_by_reason.items(), key=lambda item: "does not read" not in item[0])
    ]
    suffix_counts = Counter(path.suffix.lower() or "other" for path in index.files).most_common(5)
    summary = ", ".join(f"{count} {suffix}" for suffix, count in suffix_counts) or "nothing"
    return NoAnnotationsError(
        f"Found no labels in {index.root}, which contains {summary}",
        *lines[:MAX_REPORTED_REASONS],
        *advice,
        f"toyssd reads {', '.join(format.title for format in FORMATS.values())}; mask images are not annotations",
        "For images in another directory, set data.train.labels and data.train.images",
    )
