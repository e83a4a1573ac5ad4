"""Create ML: a JSON list of images, with box centres and sizes in pixels. labelImg writes one file for each image."""

from pathlib import Path
from typing import Any

from toyssd.datasets.class_names import ClassMap, normalize_class_name
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, get_first_entry, parse_numbers
from toyssd.datasets.formats.geometry import convert_cxcywh
from toyssd.utils.file_reading import read_json


def is_createml(path: Path, content: Any) -> bool:
    """Return whether `content` is a list of Create ML entries."""
    return all(_find_keys(content))


def read_createml(path: Path, content: list[Any], class_map: ClassMap) -> Annotations:
    """Return the annotations in `content`, the parsed file at `path`."""
    (name_key, boxes_key), records = _find_keys(content), []
    for entry in content:
        name, boxes = entry[name_key], []
        for number, item in enumerate(entry[boxes_key], 1):
            location = f"{path}, image {name}, box {number}"
            values = parse_numbers([item["coordinates"][key] for key in ("x", "y", "width", "height")], location)
            boxes.append(Box(normalize_class_name(item["label"]), convert_cxcywh(*values), location))
        declared_paths = (name,) if len(content) == 1 else None
        records.append(ImageRecord(name, f"{path}, image {name}", tuple(boxes), declared_paths=declared_paths))
    return Annotations(tuple(records))


def _find_keys(content: Any) -> tuple[str, str]:
    """Return the keys of the image name and of the boxes in `content`. Apple documents several spellings."""
    entry = get_first_entry(content)
    name_key = next((key for key in ("image", "imagefilename", "imageFilename") if key in entry), "")
    return name_key, next((key for key in ("annotations", "annotation") if isinstance(entry.get(key), list)), "")


FORMAT = Format("createml", "Create ML", (".json",), read_json, is_createml, read_createml, signature=rb'"coordinates"')
