"""YOLO, in the Ultralytics and Darknet layouts: one text file for each image, with normalized centres and sizes."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from toyssd.boxes import corners_to_centers, normalize_boxes
from toyssd.datasets.class_names import ClassMap, format_class_names, get_class_name
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, are_scores, parse_numbers
from toyssd.datasets.formats.geometry import XYXY, convert_cxcywh, enclose_points
from toyssd.datasets.formats.output_files import BoxRows, get_box_rows, write_content, write_images
from toyssd.errors import InputError
from toyssd.utils.file_reading import read_lines

NUMBER_PATTERN = re.compile(r"[-+]?([\d.]+(e[-+]?\d+)?|nan|inf)")
TRACKED_ROW_PATTERN = re.compile(r"(\S+\s+){5}0\.\d+\s+[1-9]\d*")

Lines = list[tuple[int, str]]


def read_rows(path: Path) -> Lines:
    """Return the numbered lines of the file at `path`, without blank lines and comments."""
    return [(number, line) for number, line in read_lines(path) if not line.startswith("#")]


def is_yolo(path: Path, lines: Lines) -> bool:
    """Return whether `lines` is empty or starts with a row of numbers."""
    fields = re.split(r"[\s,;]+", lines[0][1].lower().rstrip(",;")) if lines else []
    return len(fields) != 1 and all(map(NUMBER_PATTERN.fullmatch, fields))


def read_yolo(path: Path, lines: Lines, class_map: ClassMap) -> Annotations:
    """Return the objects in `lines`, the rows of the file at `path`, with class names from `class_map`."""
    boxes, scores = [], []
    # A tracker writes a score and an integer track id after each box, which would otherwise parse as a triangle.
    is_tracked = not class_map.keypoint_value_count and all(TRACKED_ROW_PATTERN.fullmatch(line) for _, line in lines)
    for number, line in lines:
        location, fields = f"{path}, line {number}", line.split()
        class_id, *values = parse_numbers(fields if len(fields) > 1 else line.split(","), location)
        values = values[:5] if is_tracked else values
        class_name = get_class_name(class_id, class_map.names, location)
        boxes.append(Box(class_name, _parse_box(values, class_map.keypoint_value_count, location), location))
        scores.append(values[4] if len(values) == 5 and 0 < values[4] <= 1 else None)  # otherwise a track id
    record = ImageRecord(path.stem, str(path), tuple(boxes), is_normalized=True, declared_paths=())
    return Annotations((record,), tuple(class_map.names.values()), are_scores(scores))


def _parse_box(values: Sequence[float], keypoint_value_count: int, location: str) -> XYXY:
    """Return the box of `values`: a polygon, or a box that keypoints or a score may follow."""
    count = len(values)
    # Without `kpt_shape`, keypoints are recognized by the visibility flag of 0, 1 or 2 after each.
    has_visibilities = count >= 7 and (count - 4) % 3 == 0 and set(values[6::3]) <= {0, 1, 2}
    if count in (4, 5, 4 + keypoint_value_count) or (has_visibilities and (count % 2 or 2 in values[6::3])):
        return convert_cxcywh(*values[:4])
    if count >= 6 and count % 2 == 0 and not keypoint_value_count:
        return enclose_points(values)
    expected = f"with {keypoint_value_count} keypoint values" if keypoint_value_count else "or a polygon"
    raise InputError(f"{location}: expected the columns `class x y width height` {expected}, got {count + 1} numbers")


def to_yolo(size: tuple[int, int], rows: BoxRows) -> str:
    """Return the annotation text for an image of `size` (width, height). `rows` holds pixel xyxy and class ids."""
    line = "{} {:.6f} {:.6f} {:.6f} {:.6f}\n"
    return "".join(line.format(class_id, *normalize_boxes(corners_to_centers(box), size)) for box, class_id in rows)


def write_yolo(dataset: Dataset, directory: Path) -> None:
    """Write `dataset` into `directory` as flat images/ and labels/, which Label Studio requires, and SPLIT.txt."""
    used_stems, descriptor = set[str](), dict[str, object]()
    for split, samples in dataset.splits.items():
        copies = list(write_images(samples, directory / "images", split, used_stems))
        for sample in copies:
            text = to_yolo(sample.size, get_box_rows(sample))
            write_content(directory / f"labels/{Path(sample.name).stem}.txt", text)
        if copies:
            write_content(directory / f"{split}.txt", "".join(f"./images/{sample.name}\n" for sample in copies))
            descriptor[split] = f"{split}.txt"
    descriptor["names"] = dict(enumerate(dataset.classes))
    write_content(directory / "data.yaml", yaml.safe_dump(descriptor, sort_keys=False, allow_unicode=True))
    for name in ("classes.txt", "obj.names"):  # for Label Studio and for CVAT
        write_content(directory / name, format_class_names(dataset.classes))


FORMAT = Format(
    "yolo", "YOLO", (".txt",), read_rows, is_yolo, read_yolo, write_yolo, uses_class_ids=True, is_per_image=True
)
