"""Class names: their normal form, and their lookup by class id."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toyssd.errors import InputError
from toyssd.utils.file_reading import read_text

ClassNames = Mapping[int, str]  # by class id


class ClassMap(NamedTuple):
    """What a reader needs to interpret class ids, and the file that supplied the names."""

    names: ClassNames
    file: Path | None = None
    keypoint_value_count: int = 0  # values after the box in each YOLO row


def normalize_class_name(name: Any) -> str:
    """Return `name` in NFC, as one stripped line without NUL characters, which every format can store.

    >>> normalize_class_name(" red\\ncell\\0")
    'red cell'
    """
    text = "" if name is None else unicodedata.normalize("NFC", str(name))
    return " ".join(text.replace("\xa0", " ").replace("\0", "").strip().splitlines())


def get_class_name(class_id: float, names: ClassNames, location: str) -> str:
    """Return the entry of `names` for `class_id`, or the id as text if `names` is empty. Errors name `location`."""
    if class_id < 0 or class_id != int(class_id) or (names and class_id not in names):
        expected = f"the {len(names)} names have the ids {min(names)} to {max(names)}" if names else "ids start at 0"
        raise InputError(f"{location}: there is no class {class_id:g}; {expected}", "Fix it, or set data.classes")
    return names[int(class_id)] if names else str(int(class_id))


def read_class_names(path: Path) -> list[str]:
    """Return the class names in the file at `path`, which has one on each line."""
    names = [normalize_class_name(line) for line in read_text(path).strip().splitlines()]
    if not all(names):
        raise InputError(f"{path}: a blank line between names makes their ids ambiguous", "Delete it, or fill it in")
    return names


def format_class_names(classes: Sequence[str]) -> str:
    """Return the content of a classes.txt file for `classes`."""
    return "".join(f"{normalize_class_name(name)}\n" for name in classes)


def fold_class_name(name: str) -> str:
    """Return `name` without case, character width, separators or a final period, so that spellings compare equal."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")
