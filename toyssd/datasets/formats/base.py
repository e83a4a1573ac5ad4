"""Annotations as a file declares them, before validation against the images, and the parsers that readers share."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from toyssd.datasets.class_names import ClassMap
from toyssd.datasets.dataset import MAX_BOXES, Dataset, ImageSource
from toyssd.datasets.formats.geometry import enclose_points
from toyssd.errors import InputError

THOUSANDS_PATTERN = re.compile(r"\s*[1-9]\d?([,.])\d{3}\s*")
IGNORE_CLASS = "__ignore__"  # LabelMe's name for a region that is ignored for every class


class Box(NamedTuple):
    """One annotated object. `location` names the file, and the line or entry in it."""

    class_name: str
    xyxy: tuple[float, ...]
    location: str
    is_difficult: bool = False
    is_crowd: bool = False


class ImageRecord(NamedTuple):
    """The annotations of one image. `name` is the image as the annotation file refers to it."""

    name: str
    location: str
    boxes: tuple[Box, ...] = ()
    declared_size: tuple[float, ...] | None = None
    declared_split: str | None = None
    is_normalized: bool = False  # False for pixel coordinates
    declared_paths: tuple[str, ...] | None = None  # set where the annotation file is named after its image
    source: ImageSource | None = None  # None until the image is found
    is_rendered: bool = False  # `predict` drew detections on the image
    is_prelabel: bool = False  # `predict` wrote the file in format 2, which had no pre-label record for it
    has_annotation_file: bool = True


class Annotations(NamedTuple):
    """The content of one or more annotation files."""

    records: tuple[ImageRecord, ...] = ()
    class_names: tuple[str, ...] = ()  # in declared order, where the format declares them
    has_scores: bool = False  # every box has a confidence score, as predictions do
    class_map_files: tuple[Path, ...] = ()  # the files that supplied names for class ids


class Format(NamedTuple):
    """An annotation format: its reader, and its writer where it has one."""

    name: str  # the value of data.format
    title: str  # for messages
    suffixes: tuple[str, ...]
    parse: Callable[[Path], Any]  # returns the content of a file; formats with the same suffix share it
    matches: Callable[[Path, Any], bool]  # whether the parsed content has the structure of this format
    read: Callable[[Path, Any, ClassMap], Annotations]
    write: Callable[[Dataset, Path], None] | None = None
    signature: bytes = b""  # a regular expression that even a malformed file of this format contains
    uses_class_ids: bool = False  # another file supplies the class names
    is_per_image: bool = False
    is_per_box: bool = False  # so rows may spell the path of one image in several ways


def check_record(record: ImageRecord) -> ImageRecord:
    """Return `record`, or raise InputError if it has more than MAX_BOXES boxes or a box without a class."""
    if len(record.boxes) > MAX_BOXES:
        location = record.boxes[MAX_BOXES].location
        raise InputError(f"{location}: {record.name} exceeds the limit of {MAX_BOXES:,} boxes", "Cut it into tiles")
    for box in record.boxes:
        if not box.class_name:
            raise InputError(f"{box.location}: the box has no class", "Assign a class, or delete the box")
    return record


def merge_grouped_boxes(parts: Iterable[tuple[object, Box]]) -> tuple[Box, ...]:
    """Return one box for all of the (group id, box) `parts` that share a class and a group id other than None."""
    boxes: dict[object, Box] = {}
    for index, (group_id, box) in enumerate(parts):
        key = index if group_id is None else (str(group_id), box.class_name)
        boxes[key] = boxes[key]._replace(xyxy=enclose_points(boxes[key].xyxy + box.xyxy)) if key in boxes else box
    return tuple(boxes.values())


def get_first_entry(content: Any) -> dict[str, Any]:
    """Return the first element of `content` if that is a JSON list of objects, and otherwise an empty dictionary."""
    return content[0] if isinstance(content, list) and content and isinstance(content[0], dict) else {}


def are_scores(values: Iterable[Any]) -> bool:
    """Return whether `values`, one for each box, are scores of a model. Annotation tools write none, or 1."""
    texts = {str(value).strip().replace(",", ".") for value in values}
    return bool(texts) and not texts & {"None", ""} and not texts <= {"1", "1.0"}


def parse_numbers(values: Any, location: str, ambiguous_marks: str = ",") -> tuple[float, ...]:
    """Return `values` as finite floats. Text may have a decimal point or a decimal comma.

    Raises InputError, naming `location`, also where one of `ambiguous_marks` could be a thousands separator.
    """
    for value in values:
        if isinstance(value, str) and (match := THOUSANDS_PATTERN.fullmatch(value)) and match[1] in ambiguous_marks:
            raise InputError(
                f"{location}: {value} could be a decimal or have a thousands separator",
                "Remove thousands separators, or write two decimals",
            )
    advice = "Fix or delete this annotation"
    try:
        numbers = tuple(float(value.replace(",", ".") if isinstance(value, str) else value) for value in values)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{location}: expected numbers, got {values!r:.100}", advice) from None
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{location}: {list(numbers)} contains NaN or infinity", advice)
    return numbers


def parse_size(width: Any, height: Any) -> tuple[float, ...] | None:
    """Return the declared image size, or None unless `width` and `height` are positive numbers."""
    try:
        size = parse_numbers((width, height), "")
    except InputError:
        return None
    return size if min(size) > 0 else None
