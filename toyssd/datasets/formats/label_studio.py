"""Label Studio's JSON and JSON-MIN: a list of tasks, with regions in percent of the image size."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from toyssd.datasets.class_names import ClassMap, normalize_class_name
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, get_first_entry, parse_numbers
from toyssd.datasets.formats.geometry import XYXY, enclose_ellipse, enclose_points, enclose_rotated_box
from toyssd.errors import InputError
from toyssd.utils.file_reading import read_json
from toyssd.utils.image_decoding import IMAGE_SUFFIXES

Region = dict[str, Any]


def is_label_studio(path: Path, content: Any) -> bool:
    """Return whether `content` is a JSON or JSON-MIN export."""
    return _is_full_export(content) or {"id", "annotation_id"} <= set(get_first_entry(content))


def read_label_studio(path: Path, content: list[Any], class_map: ClassMap) -> Annotations:
    """Return the latest annotation of each task in `content`, the parsed file at `path`.

    A task that was skipped, or has only predictions, is not annotated.
    """
    is_full_export, records = _is_full_export(content), {}
    # JSON-MIN has an entry for each annotation of a task, and the last one replaces the others.
    for task in content if is_full_export else sorted(content, key=_get_annotation_age):
        name = _find_image_name(task["data"] if is_full_export else task)
        regions = _get_regions(task) if is_full_export else _get_minimal_regions(task)
        if name is None or regions is None:
            continue
        task_location, boxes = f"{path}, task {task.get('id')}", []
        for number, region in enumerate(regions, 1):
            location = f"{task_location}, region {number}"
            if xyxy := _parse_region(region, location):
                names = _get_class_names(region) or [None]
                boxes.append(Box(normalize_class_name(names[0]), xyxy, location))
        records[name] = ImageRecord(name, task_location, tuple(boxes), is_normalized=True)
    return Annotations(tuple(records.values()))


def _is_full_export(content: Any) -> bool:
    task = get_first_entry(content)
    return isinstance(task.get("data"), dict) and "annotations" in task


def _find_image_name(data: dict[str, Any]) -> str | None:
    """Return the image path in `data`, from a URL such as /data/upload/1/a.jpg or /data/local-files/?d=a.jpg."""
    paths = (unquote(url).rpartition("?d=")[2].partition("?")[0] for url in map(str, data.values()))
    return next((path for path in paths if path.lower().endswith(IMAGE_SUFFIXES)), None)


def _get_regions(task: dict[str, Any]) -> list[Region] | None:
    completed = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    if not completed:
        return None
    latest = max(completed, key=lambda item: (bool(item.get("ground_truth")), item.get("updated_at", "")))
    regions: dict[object, Region] = {}
    for index, result in enumerate(latest["result"]):  # a shape and its class may be two results with one id
        size = {key: result[key] for key in ("original_width", "original_height") if key in result}
        regions.setdefault(result.get("id", index), {}).update(result.get("value", {}) | size)
    return list(regions.values())


def _get_annotation_age(task: dict[str, Any]) -> tuple[str, int]:
    return str(task.get("updated_at") or ""), int(task.get("annotation_id") or 0)


def _get_minimal_regions(task: dict[str, Any]) -> list[Region] | None:
    if task.get("annotation_id") in (None, ""):
        return None
    regions = [item for value in task.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    # A shape whose class comes from a separate control is listed twice, once without the class.
    labelled = {_get_geometry(region) for region in regions if _get_class_names(region)}
    return [region for region in regions if _get_class_names(region) or _get_geometry(region) not in labelled]


def _get_geometry(region: Region) -> str:
    return str([region.get(key) for key in ("x", "y", "width", "height", "radiusX", "points", "vertices")])


def _get_class_names(region: Region) -> list[Any]:
    return next((value for key, value in region.items() if key.endswith("labels") and value), [])


def _parse_region(region: Region, location: str) -> XYXY | None:
    """Return the normalized box of `region`, or None if it has no area, as for a keypoint."""
    if "rle" in region or "imageDataURL" in region:
        raise InputError(
            f"{location} is a brush mask or bitmask, which has no box", "Draw rectangles or polygons, or export COCO"
        )
    (degrees,) = parse_numbers([region.get("rotation") or 0], location)
    # A rotation needs one unit on both axes, so y is converted to percent of the width, and back.
    aspect = region["original_height"] / region["original_width"] if degrees else 1
    if "vertices" in region and region.get("closed"):
        xyxy = enclose_points(parse_numbers([vertex[axis] for vertex in region["vertices"] for axis in "xy"], location))
    elif "points" in region:
        xyxy = enclose_points(parse_numbers([value for x, y in region["points"] for value in (x, y)], location))
    elif "radiusX" in region:
        x, y, radius_x, radius_y = parse_numbers([region[key] for key in ("x", "y", "radiusX", "radiusY")], location)
        xyxy = enclose_ellipse(x, y * aspect, radius_x, radius_y * aspect, degrees)
    elif "height" in region:
        x, y, width, height = parse_numbers([region[key] for key in ("x", "y", "width", "height")], location)
        xyxy = enclose_rotated_box((x, y * aspect, x + width, (y + height) * aspect), degrees, pivot=(x, y * aspect))
    else:
        return None
    x1, y1, x2, y2 = xyxy
    return x1 / 100, y1 / aspect / 100, x2 / 100, y2 / aspect / 100


SIGNATURE = rb'"(rectangle|polygon)labels"'
FORMAT = Format(
    "label_studio", "Label Studio", (".json",), read_json, is_label_studio, read_label_studio, signature=SIGNATURE
)
