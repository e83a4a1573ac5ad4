"""The validation stage: decode each image, repair or skip defective boxes, and raise where the data is ambiguous."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from natsort import natsort_key

from toyssd.datasets.class_names import normalize_class_name
from toyssd.datasets.config import DataConfig
from toyssd.datasets.dataset import Problem, ProblemKind, Sample
from toyssd.datasets.formats.base import IGNORE_CLASS, Box, ImageRecord
from toyssd.datasets.image_summary import ImageSummary, read_file_orientation, summarize_images
from toyssd.datasets.reading.collection import RawDataset
from toyssd.errors import ImageIOError, InputError
from toyssd.utils.settings import suggest_closest_match

ClassIds = Mapping[str, int | None]  # for each class name in the files; None for a dropped class

SIZE_TOLERANCE = 0.01  # the fraction by which a declared size may differ from the image size
POINT_RADIUS = 0.05  # of the ignored region around a box that is a point, as a fraction of the shorter image side
MAX_ISOLATED_SWAP_COUNT = 2  # more, if over 10% of the boxes, suggest another coordinate order
BOX_PROBLEMS = (ProblemKind.NO_AREA, ProblemKind.OUTSIDE, ProblemKind.MOSTLY_OUTSIDE, ProblemKind.SWAPPED)
UNREADABLE_PROBLEMS = (ProblemKind.UNREADABLE, ProblemKind.IO_ERROR)
ADVICE_BY_PROBLEMS = {
    BOX_PROBLEMS: "Check the order and units of the coordinates: corners, or x, y, width and height?",
    (ProblemKind.MISPLACED,): "Move each annotation file to its image's split",
    (ProblemKind.NO_IMAGE, *UNREADABLE_PROBLEMS): "For images in another directory, set data.train.images",
    (ProblemKind.WRONG_SIZE,): "If the images were resized after annotation, use the originals",
    (ProblemKind.CONFLICTING,): "Remove one copy of each image, or pass the directory of the correct copies",
    (ProblemKind.NO_SPLIT,): "Move them into a split, or set data.train and data.val",
}


class DeclaredSample(NamedTuple):
    """A validated sample, and what the files declare about it."""

    sample: Sample
    declared_split: str | None
    has_annotation_file: bool = True


class ValidatedDataset(NamedTuple):
    """The result of the validation stage."""

    entries: Sequence[DeclaredSample]
    notes: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    can_validate_on_test: bool = True
    root: Path | None = None


def resolve_classes(
    datasets: Sequence[RawDataset], class_names: Sequence[str], config: DataConfig, strict: bool
) -> tuple[list[str], ClassIds]:
    """Return the classes of `datasets` after `config.rename` and `config.drop`, and the id of each original name.

    `class_names` is data.classes. If `strict`, each renamed or dropped class must exist.
    """
    boxes = [box for dataset in datasets for record in dataset.records for box in record.boxes]
    locations = {box.class_name: box.location for box in reversed(boxes) if box.class_name != IGNORE_CLASS}
    declared_names = [name for dataset in datasets for name in dataset.class_names if name != IGNORE_CLASS]
    names = list(dict.fromkeys([*class_names, *declared_names, *sorted(locations, key=natsort_key)]))
    for name, key in (dict.fromkeys(config.drop, "drop") | dict.fromkeys(config.rename, "rename")).items():
        if strict and name not in names:
            raise InputError(f"data.{key}: the labels have no class `{name}`", suggest_closest_match(name, names))
    renamed = {name: normalize_class_name(config.rename.get(name, name)) for name in names if name not in config.drop}
    classes = list(dict.fromkeys(renamed[name] for name in class_names or names if name in renamed))
    for name, location in locations.items():
        if name in renamed and renamed[name] not in classes:
            raise InputError(f"{location}: `{name}` is not in data.classes", "Add it, or set data.drop or data.rename")
    return classes, {name: classes.index(renamed[name]) if name in renamed else None for name in locations}


def validate_dataset(dataset: RawDataset, class_ids: ClassIds, allow_faulty: bool = False) -> ValidatedDataset:
    """Convert the records of `dataset` to samples. Unless `allow_faulty`, raise if problems are too frequent."""
    records, problems = _deduplicate_records(dataset.records)
    problems, entries, reordered = [*dataset.problems, *problems], [], set[Sample]()
    image_count = len(records) + sum(p.kind in (ProblemKind.MISPLACED, ProblemKind.NO_SPLIT) for p in problems)
    summaries = summarize_images([record.source for record in records], dataset.root)
    # One tool wrote the dataset, so a box that fits only the upright image shows what all declared sizes mean.
    is_upright = any(
        isinstance(summary, ImageSummary)
        and record.declared_size == summary.size[::-1] != summary.size
        and _boxes_fit(record, summary.size)
        and not _boxes_fit(record, summary.size[::-1])
        for record, summary in zip(records, summaries)
    )
    for record, summary in zip(records, summaries):
        if isinstance(summary, ImageSummary) and not record.is_rendered:
            aligned, size_problems = _align_record(record, summary, is_upright, allow_faulty)
            problems += size_problems
            if aligned:
                sample, box_problems = _create_sample(aligned, summary, class_ids, allow_faulty)
                entries.append(DeclaredSample(sample, record.declared_split, record.has_annotation_file))
                problems += box_problems
                reordered.update(sample for problem in box_problems if problem.kind is ProblemKind.SWAPPED)
        elif record.source is None:
            problems.append(Problem(ProblemKind.NO_IMAGE, record.location, f"found no image named {record.name}"))
        elif record.is_rendered:
            problems.append(Problem(ProblemKind.DRAWN, record.name))
        else:
            kind = ProblemKind.IO_ERROR if isinstance(summary, ImageIOError) else ProblemKind.UNREADABLE
            problems.append(Problem(kind, record.location, str(summary)))
    problems += _find_conflicts(entries)
    if not allow_faulty:
        _check_problem_counts(problems, image_count, box_count := sum(len(record.boxes) for record in records))
        if sum(p.kind is ProblemKind.SWAPPED for p in problems) > max(MAX_ISOLATED_SWAP_COUNT, box_count / 10):
            entries = [entry for entry in entries if entry.sample not in reordered]
            problems = [
                p._replace(kind=ProblemKind.MISORDERED) if p.kind is ProblemKind.SWAPPED else p for p in problems
            ]
    return ValidatedDataset(entries, dataset.notes, problems, dataset.can_validate_on_test, dataset.root)


def _deduplicate_records(records: Sequence[ImageRecord]) -> tuple[list[ImageRecord], list[Problem]]:
    """Return one of `records` for each image, sorted by name, or two if it is declared for training and held out.

    Where both training and held-out splits are declared, an image without a split is returned as a problem.
    """
    by_image: dict[object, dict[str | None, ImageRecord]] = {}
    for record in records:
        versions = by_image.setdefault(record.source or (record.name, record.declared_split), {})
        first = versions.setdefault(record.declared_split, record)
        if first is not record and record.source and {b[:2] for b in first.boxes} != {b[:2] for b in record.boxes}:
            raise InputError(
                f"{record.name} is labelled in two ways: in {first.location} and in {record.location}",
                "Remove one, or set data.train.labels to the correct annotations",
            )
    unique = []
    for versions in by_image.values():  # a file that declares a split takes precedence over one that lists all images
        best = next(split for split in ("val", "test", "train", "trainval", None) if split in versions)
        unique += [versions[split] for split in dict.fromkeys([best, "train"]) if split in versions]
    splits, problems = {record.declared_split for record in unique if record.source}, []
    if splits & {"train", "trainval"} and splits & {"val", "test"}:
        problems = [Problem(ProblemKind.NO_SPLIT, r.location) for r in unique if r.source and not r.declared_split]
        unique = [record for record in unique if record.declared_split or not record.source]
    return sorted(unique, key=lambda record: natsort_key(record.name)), problems


def _boxes_fit(record: ImageRecord, size: Sequence[float]) -> bool:
    """Return whether the pixel boxes of `record` are inside an image of `size`, within SIZE_TOLERANCE."""
    width, height = (side * (1 + SIZE_TOLERANCE) + 1 for side in size)
    return all(max(box.xyxy[::2]) <= width and max(box.xyxy[1::2]) <= height for box in record.boxes)


def _align_record(
    record: ImageRecord, image: ImageSummary, is_upright: bool, allow_faulty: bool
) -> tuple[ImageRecord | None, list[Problem]]:
    """Return `record` with boxes on the upright `image`, or None if its declared size makes their position unknown.

    `is_upright` is the default for a record whose declared size is transposed and whose boxes fit both ways.
    """
    size, declared = image.size, record.declared_size
    if not declared or all(abs(a - b) <= SIZE_TOLERANCE * b for a, b in zip(declared, size)) or not record.boxes:
        return record, []
    detail, is_transposed = "declared {:g}x{:g}, is {}x{}".format(*declared, *size), declared == size[::-1]
    if is_transposed and _boxes_fit(record, size) and is_upright:
        return record, [Problem(ProblemKind.TURNED, record.location, detail)]
    if is_transposed and (orientation := read_file_orientation(record.source)) in (5, 6, 7, 8):
        boxes = tuple(box._replace(xyxy=_rotate_box(box.xyxy, orientation, size)) for box in record.boxes)
        return record._replace(boxes=boxes), [Problem(ProblemKind.ROTATED, record.location, detail)]
    kind = ProblemKind.SIZE_OVERRIDDEN if allow_faulty else ProblemKind.WRONG_SIZE
    return record if allow_faulty else None, [Problem(kind, record.location, detail)]


def _rotate_box(xyxy: Sequence[float], orientation: int, size: tuple[int, int]) -> tuple[float, ...]:
    """Map `xyxy` from the stored pixels to the upright image of `size`, for an EXIF `orientation` of 5 to 8."""
    y1, x1, y2, x2 = xyxy
    x1, x2 = (size[0] - x2, size[0] - x1) if orientation in (6, 7) else (x1, x2)
    y1, y2 = (size[1] - y2, size[1] - y1) if orientation in (7, 8) else (y1, y2)
    return x1, y1, x2, y2


def _create_sample(
    record: ImageRecord, image: ImageSummary, class_ids: ClassIds, allow_faulty: bool
) -> tuple[Sample, list[Problem]]:
    problems = [Problem(ProblemKind.FLAWED, record.name, image.decoder_warning)] if image.decoder_warning else []
    flags: dict[tuple[float, ...], tuple[bool, bool]] = {}  # difficult and crowd, by class id and xyxy
    for box in record.boxes:
        if box.class_name == IGNORE_CLASS:
            ids = sorted({class_id for class_id in class_ids.values() if class_id is not None})
        elif (class_id := class_ids[box.class_name]) is not None:
            ids = [class_id]
        else:
            continue
        xyxy, kinds = _repair_box(box, image.size, record.is_normalized)
        is_ignored = box.is_crowd or box.class_name == IGNORE_CLASS or ProblemKind.NO_AREA in kinds
        # The object could be anywhere. With `allow_faulty` such boxes may be in every image, leaving no background.
        if ProblemKind.OUTSIDE in kinds and not allow_faulty:
            xyxy, is_ignored = [0.0, 0.0, 1.0, 1.0], True
        for row in [(class_id, *xyxy) for class_id in ids] if xyxy else ():
            kinds = [ProblemKind.DUPLICATE] if row in flags and ProblemKind.OUTSIDE not in kinds else kinds
            if row not in flags or (not is_ignored and flags[row][1]):  # an object replaces an ignored region
                flags[row] = box.is_difficult, is_ignored
        for kind in kinds:
            problems.append(Problem(kind, box.location, f"{box.class_name} at {[round(v, 4) for v in box.xyxy]}"))
    rows = np.array(list(flags), float).reshape(-1, 5)
    difficult, crowd = np.array(list(flags.values()), bool).reshape(-1, 2).T
    annotations = rows[:, 1:], rows[:, 0].astype(int), difficult, crowd
    assert record.source
    sample = Sample(
        record.name, record.source, image.size, *annotations, image.digest, image.thumbnail, record.is_prelabel
    )
    return sample, problems


def _find_conflicts(entries: Sequence[DeclaredSample]) -> Iterator[Problem]:
    """Yield a problem for each of `entries` that repeats an image of the same split with other classes."""
    first_samples: dict[object, Sample] = {}
    for sample, split, _ in entries:
        first = first_samples.setdefault((sample.digest, split), sample)
        if first is not sample and sorted(first.class_ids) != sorted(sample.class_ids):
            yield Problem(ProblemKind.CONFLICTING, sample.name, f"identical to {first.name}")


def _estimate_region(xyxy: Sequence[float], size: tuple[int, int]) -> list[float] | None:
    """Return the normalized region that may contain the object of `xyxy`, a line or point in an image of `size`.

    A line is one edge of the object, which is taken to be square and on either side. A point gets POINT_RADIUS.
    """
    (x1, x2), (y1, y2), sides = sorted(xyxy[::2]), sorted(xyxy[1::2]), (*size, *size)
    radius = max((x2 - x1) * size[0], (y2 - y1) * size[1]) or POINT_RADIUS * min(size)
    margins = (-radius * (x1 == x2), -radius * (y1 == y2), radius * (x1 == x2), radius * (y1 == y2))
    region = [min(max(v + margin / side, 0.0), 1.0) for v, margin, side in zip((x1, y1, x2, y2), margins, sides)]
    return region if any(xyxy) and region[0] < region[2] and region[1] < region[3] else None


def _repair_box(box: Box, size: tuple[int, int], is_normalized: bool) -> tuple[list[float] | None, list[ProblemKind]]:
    """Return `box` as normalized xyxy clipped to an image of `size`, or None if it is outside, and its problems."""
    x1, y1, x2, y2 = box.xyxy
    magnitude, has_area = max(map(abs, box.xyxy)), x1 != x2 and y1 != y2
    if is_normalized and magnitude > 2.5:
        raise InputError(
            f"{box.location}: expected normalized coordinates in [0, 1], got {list(box.xyxy)}",
            "Check the order of the columns, and divide coordinates in pixels by the image size",
        )
    if not is_normalized and magnitude < 1.1 and has_area and any(value % 1 for value in box.xyxy):
        raise InputError(
            f"{box.location}: expected coordinates in pixels, got {list(box.xyxy)}",
            "Multiply normalized coordinates by the image size",
        )
    ordered, sides = (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), (*size, *size)
    xyxy = [value if is_normalized else value / side for value, side in zip(ordered, sides)]
    if not has_area:
        return _estimate_region(xyxy, size), [ProblemKind.NO_AREA]
    x1, y1, x2, y2 = clipped = [min(max(value, 0.0), 1.0) for value in xyxy]
    if x1 == x2 or y1 == y2:
        return None, [ProblemKind.OUTSIDE]
    kinds = [ProblemKind.SWAPPED] if ordered != box.xyxy else []
    if any(abs(new - old) * side > 0.5 for new, old, side in zip(clipped, xyxy, sides)):  # more than rounding error
        area = (xyxy[2] - xyxy[0]) * (xyxy[3] - xyxy[1])
        kinds.append(ProblemKind.MOSTLY_OUTSIDE if (x2 - x1) * (y2 - y1) < area / 2 else ProblemKind.PARTLY_OUTSIDE)
    return clipped, kinds


def _check_problem_counts(problems: Sequence[Problem], image_count: int, box_count: int) -> None:
    """Raise InputError if one group of `problems` affects more than 5 and more than 10% of the images or boxes."""
    for kinds, advice in ADVICE_BY_PROBLEMS.items():
        total = box_count if kinds is BOX_PROBLEMS else image_count
        matching = [problem for problem in problems if problem.kind in kinds]
        if len(matching) > max(5, total / 10):
            counts = Counter(problem.kind.value.partition(":")[0] for problem in matching)
            summary = " and ".join(f"{count} {description}" for description, count in counts.items())
            raise InputError(
                f"Too many problems to skip: {summary}, of {total}. The first are:",
                *(f"  {problem}" for problem in matching[:3]),
                advice,
                "To continue regardless, --set data.allow_faulty=true",
            )
