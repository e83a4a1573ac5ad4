"""Data from Python: a GluonCV detection dataset, or any sequence of (image, boxes)."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from toyssd.datasets.class_names import get_class_name, normalize_class_name
from toyssd.datasets.formats.base import Annotations, Box, ImageRecord, check_record, parse_numbers
from toyssd.errors import InputError

_READ_LOCK = Lock()  # a GluonCV dataset over RecordIO is not thread-safe


def read_sequence(items: Sequence[Any], class_names: Sequence[str], split: str | None) -> Annotations:
    """Return the annotations of `items`, the (image, boxes) pairs of `split`.

    An image is an RGB array or a path. A box is pixel xyxy, a class name or an index into `class_names`, and
    optionally a `difficult` flag.
    """
    names, records = dict(enumerate(class_names or map(str, getattr(items, "classes", None) or ()))), []
    for index in range(len(items)):
        location, boxes = f"{split or 'data'}[{index}]", []
        try:
            image, label = items[index]
            rows = [list(row) for row in (label.asnumpy() if hasattr(label, "asnumpy") else label)]
        except (TypeError, ValueError) as error:
            raise InputError(f"{location} must be a pair of an image and rows of boxes: {error}") from error
        for row in rows:
            if len(row) not in (5, 6):
                raise InputError(f"{location}: expected a box as x1, y1, x2, y2, class, got {row}")
            if (name := row[4]) != -1:  # padding
                if not isinstance(name, str):
                    name = get_class_name(parse_numbers([name], location)[0], names, location)
                boxes.append(
                    Box(normalize_class_name(name), parse_numbers(row[:4], location), location, row[5:] == [1])
                )
        is_path = isinstance(image, str | os.PathLike)
        source = Path(image).expanduser().absolute() if is_path else partial(_read_image, items, index)
        record = ImageRecord(f"{split or 'item'}-{index}", location, tuple(boxes), declared_split=split, source=source)
        records.append(check_record(record))
    return Annotations(tuple(records), tuple(names.values()))


def _read_image(items: Sequence[Any], index: int) -> Any:
    with _READ_LOCK:
        return items[index][0]
