"""COCO: one JSON file for each split, with boxes as x, y, width and height in pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toyssd.boxes import compute_box_sides
from toyssd.datasets.class_names import ClassMap, normalize_class_name
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, are_scores, parse_numbers, parse_size
from toyssd.datasets.formats.geometry import XYXY, convert_cxcywh, convert_xywh, enclose_points, enclose_rotated_box
from toyssd.datasets.formats.output_files import write_content, write_images
from toyssd.errors import InputError
from toyssd.utils.file_reading import read_json
from toyssd.utils.file_writing import to_json

BBOX_MODES = {"0": "XYXY_ABS", "1": "XYWH_ABS", "4": "XYWHA_ABS"}  # Detectron2's values of `bbox_mode`


def is_coco(path: Path, content: Any) -> bool:
    """Return whether `content` is COCO. A keypoint file at `path` repeats the people of the instance file beside it."""
    is_repetition = path.name.startswith("person_keypoints") and any(path.parent.glob("instances*.json"))
    return isinstance(content, dict) and {"images", "categories", "annotations"} <= set(content) and not is_repetition


def read_coco(path: Path, content: dict[str, Any], class_map: ClassMap) -> Annotations:
    """Return the annotations in `content`, the parsed file at `path`."""
    categories = sorted(content["categories"], key=lambda category: _parse_id(category["id"]).zfill(20))
    names = {_parse_id(category["id"]): normalize_class_name(category["name"]) for category in categories}
    records = _read_records(path, content, names)
    parents = {category.get("supercategory") for category in categories}
    # Roboflow's parent category has the id 0, and its children may not refer to it.
    parents |= {names["0"] for category in categories if (category["id"], category.get("supercategory")) == (0, "none")}
    used_names = {box.class_name for record in records for box in record.boxes}
    class_names = tuple(name for name in names.values() if name in used_names or name not in parents)
    return Annotations(records, class_names, are_scores(item.get("score") for item in content["annotations"] or []))


def _read_records(path: Path, content: dict[str, Any], names: dict[str, str]) -> tuple[ImageRecord, ...]:
    records, boxes = {}, dict[str, list[Box]]()
    for image in content["images"]:
        image_id, location = _parse_id(image["id"]), f"{path}, image {image['id']}"
        if image_id in records:
            raise InputError(f"{location}: two images have this id, so their boxes are ambiguous", "Export it again")
        size = parse_size(image.get("width"), image.get("height"))
        records[image_id] = ImageRecord(image["file_name"], location, declared_size=size)
    for number, item in enumerate(content["annotations"] or [], 1):
        image_id, location = _parse_id(item["image_id"]), f"{path}, annotation {item.get('id', number)}"
        if _parse_id(item["category_id"]) not in names:
            raise InputError(f"{location}: there is no category {item['category_id']}", "Add it to `categories`")
        if image_id not in records:
            records[image_id] = ImageRecord(f"image {image_id}", location)
        is_difficult, is_crowd, is_ignored = (item.get(flag) in (1, "1") for flag in ("difficult", "iscrowd", "ignore"))
        if isinstance(attributes := item.get("attributes"), dict) and "occluded" in attributes:
            # CVAT marks every mask as a crowd.
            is_crowd &= not isinstance(item.get("segmentation"), dict) or attributes.get("is_crowd") is True
        is_crowd |= is_ignored and not is_difficult  # converters from VOC set `ignore` for difficult boxes
        box = Box(names[_parse_id(item["category_id"])], _parse_box(item, location), location, is_difficult, is_crowd)
        boxes.setdefault(image_id, []).append(box)
    return tuple(record._replace(boxes=tuple(boxes.get(image_id, ()))) for image_id, record in records.items())


def _parse_id(value: object) -> str:
    """Return the id `value` as text, so that 1, "1" and pandas' 1.0 are equal."""
    return str(value).removesuffix(".0")


def _parse_box(item: dict[str, Any], location: str) -> XYXY:
    if not item.get("bbox") and isinstance(item.get("segmentation"), list) and item["segmentation"]:
        return enclose_points(parse_numbers([value for polygon in item["segmentation"] for value in polygon], location))
    values, mode = parse_numbers(item["bbox"], location), str(item.get("bbox_mode", 1)).removeprefix("BoxMode.")
    match BBOX_MODES.get(mode, mode), len(values):
        case "XYXY_ABS", 4:
            return values
        case "XYWHA_ABS", 5:
            return enclose_rotated_box(convert_cxcywh(*values[:4]), values[4])
        case "XYWH_ABS", 4:
            attributes = item.get("attributes")  # written by CVAT
            rotation = attributes.get("rotation") if isinstance(attributes, dict) else None
            (degrees,) = parse_numbers([rotation or 0], location)
            return enclose_rotated_box(convert_xywh(*values), degrees)
    raise InputError(f"{location}: expected bbox as [x, y, width, height] in pixels, got {list(values)} in mode {mode}")


def to_coco_bboxes(boxes: np.ndarray) -> list[list[float]]:
    """Convert (N, 4) xyxy `boxes` to xywh. Rounding removes the subtraction error that would alter an IoU of 0.75."""
    boxes = boxes.astype(float)
    return np.hstack([boxes[:, :2], compute_box_sides(boxes)]).round(9).tolist()


def to_coco(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    """Return the content of a COCO file for `samples`, whose class ids index `classes`. All COCO ids start at 1."""
    images, annotations = [], list[dict[str, Any]]()
    for image_id, sample in enumerate(samples, 1):
        images.append({"id": image_id, "file_name": sample.name, "width": sample.size[0], "height": sample.size[1]})
        rows = zip(to_coco_bboxes(sample.pixel_boxes), sample.class_ids.tolist(), sample.crowd, sample.difficult)
        for bbox, class_id, is_crowd, is_difficult in rows:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": class_id + 1}
            box = {"bbox": bbox, "area": bbox[2] * bbox[3], "segmentation": []}
            annotations.append({**ids, **box, "iscrowd": int(is_crowd), "difficult": int(is_difficult)})
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(classes, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def write_coco(dataset: Dataset, directory: Path) -> None:
    """Write `dataset` into `directory` as images/SPLIT/ and annotations/instances_SPLIT.json."""
    for split, samples in dataset.splits.items():
        if copies := list(write_images(samples, directory / "images" / split, split, set())):
            write_content(directory / f"annotations/instances_{split}.json", to_json(to_coco(copies, dataset.classes)))


FORMAT = Format("coco", "COCO", (".json",), read_json, is_coco, read_coco, write_coco, rb'"(file_name|category_id)"')
