"""LabelMe and compatible tools: one JSON file for each image, with shapes as points in pixels."""

import math
from pathlib import Path
from typing import Any

from toyssd.datasets.class_names import ClassMap, normalize_class_name
from toyssd.datasets.formats.base import (
    Annotations,
    Box,
    Format,
    ImageRecord,
    merge_grouped_boxes,
    parse_numbers,
    parse_size,
)
from toyssd.datasets.formats.geometry import enclose_ellipse, enclose_points
from toyssd.utils.file_reading import read_json

SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme(path: Path, content: Any) -> bool:
    """Return whether `content` has the keys of a LabelMe file."""
    return isinstance(content, dict) and {"shapes", "imagePath"} <= set(content)


def read_labelme(path: Path, content: dict[str, Any], class_map: ClassMap) -> Annotations:
    """Return the bounding box of each shape with an area in `content`, the parsed file at `path`."""
    parts = []
    for number, shape in enumerate(content["shapes"], 1):
        if shape.get("shape_type") in SHAPES_WITHOUT_AREA:
            continue
        location = f"{path}, shape {number}"
        points = parse_numbers([value for x, y in shape["points"] for value in (x, y)], location)
        xyxy = enclose_points(points)
        if shape.get("shape_type") == "circle":  # the centre, then a point on the circumference
            radius = math.dist(points[:2], points[2:4])
            xyxy = enclose_ellipse(points[0], points[1], radius, radius)
        box = Box(normalize_class_name(shape["label"]), xyxy, location, shape.get("difficult") is True)
        parts.append((None if shape.get("shape_type") == "rectangle" else shape.get("group_id"), box))
    size = parse_size(content.get("imageWidth"), content.get("imageHeight"))
    return Annotations(
        (ImageRecord(path.stem, str(path), merge_grouped_boxes(parts), size, declared_paths=(content["imagePath"],)),)
    )


FORMAT = Format(
    "labelme", "LabelMe", (".json",), read_json, is_labelme, read_labelme, signature=rb'"shapes"', is_per_image=True
)
