"""Collection of the records of a whole dataset, including its images without annotations."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

from toyssd.datasets.config import DataConfig
from toyssd.datasets.dataset import Problem, ProblemKind
from toyssd.datasets.discovery.descriptors import DatasetDescriptor
from toyssd.datasets.discovery.image_index import fold_name, get_directory_key, strip_image_suffix
from toyssd.datasets.discovery.layout import DatasetLayout, DiscoveredDataset
from toyssd.datasets.formats.base import ImageRecord
from toyssd.datasets.formats.sequence import read_sequence
from toyssd.datasets.reading.scanning import Scan, scan_annotations
from toyssd.datasets.split_names import SPLIT_ALIASES
from toyssd.errors import InputError
from toyssd.utils.output_manifest import OutputKind


class RawDataset(NamedTuple):
    """The result of the read stage: all that the annotations declare, before any image is decoded."""

    records: Sequence[ImageRecord] = ()
    class_names: Sequence[str] = ()
    notes: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    can_validate_on_test: bool = True  # False if a descriptor declares the splits and omits `test`
    root: Path | None = None


class _Unannotated(NamedTuple):
    record: ImageRecord
    is_implicit_background: bool


def read_python_data(data: Any, class_names: Sequence[str]) -> RawDataset:
    """Read `data`, a sequence of (image, boxes) or a mapping of them by split. Class ids index `class_names`."""
    records: list[ImageRecord] = []
    for alias, items in (data if isinstance(data, Mapping) else {None: data}).items():
        if alias is not None and alias not in SPLIT_ALIASES:
            raise InputError(f"`{alias}` is not a split", "Use train, val and test")
        if not hasattr(items, "__len__") or isinstance(items, str):
            raise InputError(f"Data must be a path or a sequence of (image, boxes), not {type(items).__name__}")
        annotations = read_sequence(items, class_names, SPLIT_ALIASES.get(alias or ""))
        records, class_names = [*records, *annotations.records], annotations.class_names
    return RawDataset(records, class_names)


def read_annotations(dataset: DiscoveredDataset, config: DataConfig) -> RawDataset:
    """Read each layout of the discovered `dataset` in `config.format`, and apply `config.unlabelled`."""
    combined, unannotated = RawDataset(), dict[object, _Unannotated]()
    for split, layout in dataset.layouts.items():
        excluded = set() if split else {record.source for record in combined.records if record.source}
        part, candidates = _read_layout(layout, config, split, excluded)
        unannotated |= {candidate.record.source: candidate for candidate in candidates}
        combined = RawDataset(
            [*combined.records, *part.records],
            list(dict.fromkeys([*combined.class_names, *part.class_names])),
            list(dict.fromkeys([*combined.notes, *part.notes])),
            [*combined.problems, *part.problems],
            combined.can_validate_on_test and part.can_validate_on_test,
            dataset.root,
        )
    return _apply_unlabelled_policy(combined, list(unannotated.values()), config.unlabelled)


def _read_layout(
    layout: DatasetLayout, config: DataConfig, split: str | None, excluded: Set[object]
) -> tuple[RawDataset, list[_Unannotated]]:
    """Read `layout` without the `excluded` images: as `split`, or if that is None in the splits that it declares."""
    index, root_prefix = layout.index, os.path.join(layout.index.image_root, "")
    scan = scan_annotations(layout, config.format, accept_scores=bool(split) or len(index.files) == 1)
    images = [record.source for record in scan.annotations.records if isinstance(record.source, Path)]
    # Annotations that data.format selects may be of other images than the descriptor lists.
    use_descriptors = not split and (config.format == "auto" or any(map(layout.is_listed, images)))
    descriptors = _find_split_descriptors(layout, images) if use_descriptors else []

    def expand_record(record: ImageRecord) -> list[ImageRecord]:
        """Return a copy of `record` for each split that is declared for it."""
        if not isinstance(record.source, Path):
            return [record._replace(declared_split=split or record.declared_split)]
        splits = [split] if split else layout.get_declared_splits(record.source, record.declared_split, use_descriptors)
        if not split and config.named_splits:
            splits = [name or "train" for name in splits if name not in config.named_splits]
        if kinds := index.output_kinds:
            record = record._replace(is_rendered=kinds.get(record.source) == OutputKind.DRAWING)
            record = record._replace(is_prelabel=kinds.get(Path(record.location)) == OutputKind.RESULT)
        return [record._replace(name=str(record.source).removeprefix(root_prefix), declared_split=s) for s in splits]

    records, problems = list[ImageRecord](), list[Problem]()
    for record in scan.annotations.records:
        if record.source not in excluded:
            records += (copies := expand_record(record))
            problems += [] if copies else [Problem(ProblemKind.UNLISTED, record.location)]
    unannotated = [
        _Unannotated(copy, is_implicit_background)
        for record, is_implicit_background in _find_unannotated_images(layout, scan, include_listed=not split)
        for copy in expand_record(record)[:1]
    ]
    can_validate_on_test = not descriptors or any("test" in {*d.split_paths, *d.unresolved_splits} for d in descriptors)
    notes = _describe_sources(scan, index.root, [descriptor.file for descriptor in descriptors])
    return RawDataset(records, scan.annotations.class_names, notes, problems, can_validate_on_test), unannotated


def _find_split_descriptors(layout: DatasetLayout, images: Sequence[Path]) -> list[DatasetDescriptor]:
    """Return the descriptors that declare splits for `images`. Raises if a custom-named one excludes most images."""
    excluded_counts = Counter[DatasetDescriptor]()
    for image in images:
        if descriptor := layout.get_split_descriptor(image):
            excluded_counts[descriptor] += not layout.get_declared_splits(image, None)
    for descriptor, count in excluded_counts.items():
        is_trusted = layout.has_explicit_descriptor or descriptor.has_standard_name
        if not is_trusted and count > max(len(descriptor.image_splits), 5):
            raise InputError(
                f"{descriptor.file} lists {len(descriptor.image_splits)} images, and excludes {count} others",
                "If it describes your dataset, pass that file as --data. If not, pass the dataset's own directory",
            )
    return list(excluded_counts)


def _find_unannotated_images(layout: DatasetLayout, scan: Scan, include_listed: bool) -> list[_Unannotated]:
    """Return the images that `scan` omits and that are beside annotated ones or, with `include_listed`, listed."""
    records, outputs = scan.annotations.records, layout.index.output_kinds
    annotated = {record.source for record in records}
    if not (images := [image for image in layout.index.images if image not in annotated]):
        return []
    directory_splits = {r.source.parent: r.declared_split for r in records if isinstance(r.source, Path)}
    # By YOLO's convention, an image without a label file is background, unless it has an unchanged prediction.
    predicted = {
        (get_directory_key(p.parent), fold_name(strip_image_suffix(p.stem))) for p in outputs if p.suffix == ".txt"
    }
    unannotated = []
    for image in images:
        if image.parent in directory_splits or (include_listed and layout.is_listed(image)):
            split = directory_splits.get(image.parent)
            record = ImageRecord(image.name, str(image), declared_split=split, source=image, has_annotation_file=False)
            is_predicted = (get_directory_key(image.parent), fold_name(image.stem)) in predicted
            unannotated.append(_Unannotated(record, scan.format.name == "yolo" and not is_predicted))
    return unannotated


def _apply_unlabelled_policy(dataset: RawDataset, candidates: Sequence[_Unannotated], policy: str) -> RawDataset:
    """Return `dataset` with those of `candidates` that are background under `policy`, the value of data.unlabelled."""
    records, problems, notes = list(dataset.records), list(dataset.problems), list(dataset.notes)
    annotated = {record.source for record in records}
    orphans = {fold_name(strip_image_suffix(Path(r.name).name)): r for r in records if r.source is None}
    candidates = [candidate for candidate in candidates if candidate.record.source not in annotated]
    max_count = max(min(5, len(annotated) / 3), 1, (len(candidates) + len(annotated)) / 10)
    is_minority, skipped_count = len(candidates) <= max_count, 0
    for record, is_implicit_background in candidates:
        if orphan := orphans.get(fold_name(Path(record.name).stem)):
            detail = f"{orphan.location} is in the split {orphan.declared_split}, the image in {record.declared_split}"
            problems.append(Problem(ProblemKind.MISPLACED, record.location, detail))
        elif policy == "background" or (policy == "auto" and is_implicit_background and is_minority):
            problems.append(Problem(ProblemKind.BACKGROUND, record.location))
            records.append(record)
        else:
            skipped_count += 1

    if policy == "skip_empty":
        skipped_count += sum(not record.boxes for record in records)
        records = [record for record in records if record.boxes]
    if skipped_count:
        notes.append(f"{skipped_count} images have no annotations yet, and are skipped")
    if skipped_count and policy == "auto":
        notes.append("  toyssd prelabel can draft them. If they show no objects, --set data.unlabelled=background")
    return dataset._replace(records=records, problems=problems, notes=notes)


def _describe_sources(scan: Scan, root: Path, split_files: Sequence[Path]) -> list[str]:
    """Return notes that name the format read under `root`, and the files that supplied class names and splits."""
    notes = [f"Read {scan.format.title} annotations from {_shorten_path(root)}"]
    if scan.other_titles:
        notes[0] += f" (it also contains {' and '.join(scan.other_titles)} annotations; data.format selects one)"
    notes += [f"Skipped {_shorten_path(path)}: the descriptor implies `labels`" for path in scan.superseded_directories]
    files = {"class names": scan.annotations.class_map_files, "splits": split_files}
    for file in dict.fromkeys([*scan.annotations.class_map_files, *split_files]):
        notes.append(f"{_shorten_path(file)} defines the {' and '.join(key for key in files if file in files[key])}")
    return notes


def _shorten_path(path: Path) -> Path:
    """Return `path` relative to the working directory, or to the archive that it was extracted from."""
    if archive := next((parent for parent in (path, *path.parents) if parent.suffix.lower() == ".zip"), None):
        return path.relative_to(archive.parent)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
