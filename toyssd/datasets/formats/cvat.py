"""CVAT for images 1.1: one XML file for each task, with xyxy boxes in pixels."""

from pathlib import Path
from xml.etree.ElementTree import Element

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
from toyssd.datasets.formats.geometry import XYXY, convert_xywh, enclose_ellipse, enclose_points, enclose_rotated_box
from toyssd.datasets.split_names import parse_split_name
from toyssd.errors import InputError
from toyssd.utils.xml import read_xml


def is_cvat(path: Path, root: Element) -> bool:
    """Return whether `root` is the root element of a CVAT export."""
    return root.tag == "annotations"


def read_cvat(path: Path, root: Element, class_map: ClassMap) -> Annotations:
    """Return the annotations under `root`, the parsed file at `path`. Points, lines and tags are not objects."""
    if root.find("track") is not None:
        raise InputError(f"{path} is in the format CVAT for video", "Export it as CVAT for images 1.1, or as COCO")
    records = []
    for image in root.findall("image"):
        name, parts = image.get("name", ""), []
        for number, shape in enumerate(image, 1):
            location = f"{path}, image {name}, shape {number}"
            if xyxy := _parse_shape(shape, location):
                is_part = shape.tag in ("polygon", "mask") and shape.get("group_id", "0") != "0"
                box = Box(normalize_class_name(shape.get("label")), xyxy, location)
                parts.append((shape.get("group_id") if is_part else None, box))
        size, split = parse_size(image.get("width"), image.get("height")), parse_split_name(image.get("subset", ""))
        records.append(ImageRecord(name, f"{path}, image {name}", merge_grouped_boxes(parts), size, split))
    used_names = {box.class_name for record in records for box in record.boxes}
    declared_names = (normalize_class_name(name.text) for name in root.findall("meta//labels/label/name"))
    return Annotations(tuple(records), tuple(name for name in declared_names if name in used_names))


def _parse_shape(shape: Element, location: str) -> XYXY | None:
    def parse_attributes(*keys: str) -> tuple[float, ...]:
        return parse_numbers([shape.get(key, f"no {key}") for key in keys], location)

    (degrees,) = parse_numbers([shape.get("rotation", 0)], location)
    match shape.tag:
        case "box":
            return enclose_rotated_box(parse_attributes("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            return enclose_ellipse(*(*parse_attributes("cx", "cy", "rx", "ry"), degrees))
        case "mask":
            return convert_xywh(*parse_attributes("left", "top", "width", "height"))
        case "polygon":
            return enclose_points(parse_numbers(shape.get("points", "").replace(";", ",").split(","), location))
    return None


FORMAT = Format("cvat", "CVAT", (".xml",), read_xml, is_cvat, read_cvat, signature=rb"<annotations[\s>]")
