"""Pascal VOC: one XML file for each image, with xyxy boxes in pixels."""

import math
from collections.abc import Container, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from toyssd.datasets.class_names import ClassMap, normalize_class_name
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, parse_numbers, parse_size
from toyssd.datasets.formats.geometry import XYXY, convert_cxcywh, enclose_rotated_box
from toyssd.datasets.formats.output_files import BoxRows, get_box_rows, write_content, write_images
from toyssd.utils.file_writing import to_json
from toyssd.utils.xml import read_xml

XYXY_TAGS = ("xmin", "ymin", "xmax", "ymax")


def is_voc(path: Path, root: Element) -> bool:
    """Return whether `root` is the root element of a VOC file."""
    return root.tag == "annotation"


def read_voc(path: Path, root: Element, class_map: ClassMap) -> Annotations:
    """Return the objects under `root`, the parsed file at `path`."""
    boxes = []
    for number, item in enumerate(root.findall("object"), 1):
        location = f"{path}, object {number}"
        is_difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        boxes.append(
            Box(normalize_class_name(item.findtext("name")), _parse_box(item, location), location, is_difficult)
        )
    size = parse_size(root.findtext("size/width"), root.findtext("size/height"))
    declared_paths = root.findtext("filename", ""), root.findtext("path", "")
    return Annotations((ImageRecord(path.stem, str(path), tuple(boxes), size, declared_paths=declared_paths),))


def _parse_box(item: Element, location: str) -> XYXY:
    def parse_children(parent: str, tags: Sequence[str]) -> tuple[float, ...]:
        return parse_numbers([item.findtext(f"{parent}/{tag}", f"no <{tag}>") for tag in tags], location)

    if item.find("robndbox") is not None:  # written by roLabelImg
        *cxcywh, radians = parse_children("robndbox", ("cx", "cy", "w", "h", "angle"))
        return enclose_rotated_box(convert_cxcywh(*cxcywh), math.degrees(radians))
    (degrees,) = parse_numbers([item.findtext("attributes/attribute[name='rotation']/value") or 0], location)  # CVAT
    return enclose_rotated_box(parse_children("bndbox", XYXY_TAGS), degrees)


def to_voc(
    name: str, size: tuple[int, int], rows: BoxRows, classes: Sequence[str], difficult: Container[int] = ()
) -> str:
    """Return the XML for the image file `name` of `size` (width, height).

    `rows` holds pixel xyxy boxes with class ids that index `classes`, and `difficult` the indices of difficult rows.
    """

    def add_element(parent: Element, tag: str, **children: object) -> Element:
        element = SubElement(parent, tag)
        for child, value in children.items():
            SubElement(element, child).text = str(value)
        return element

    root = Element("annotation")
    SubElement(root, "filename").text = name
    add_element(root, "size", width=size[0], height=size[1], depth=3)
    for index, (box, class_id) in enumerate(rows):
        flags = {"pose": "Unspecified", "truncated": 0, "difficult": int(index in difficult)}
        item = add_element(root, "object", name=classes[class_id], **flags)
        add_element(item, "bndbox", **dict(zip(XYXY_TAGS, map(round, box))))
    indent(root)
    return tostring(root, "unicode") + "\n"


def write_voc(dataset: Dataset, directory: Path) -> None:
    """Write `dataset` into `directory` as JPEGImages/, Annotations/ and ImageSets/Main/SPLIT.txt."""
    used_stems: set[str] = set()
    for split, samples in dataset.splits.items():
        stems = []
        for sample in write_images(samples, directory / "JPEGImages", split, used_stems):
            difficult = set(np.flatnonzero(sample.difficult[~sample.crowd]).tolist())
            stems.append(Path(sample.name).stem)
            text = to_voc(sample.name, sample.size, get_box_rows(sample), dataset.classes, difficult)
            write_content(directory / "Annotations" / f"{stems[-1]}.xml", text)
        if stems:
            write_content(directory / f"ImageSets/Main/{split}.txt", "\n".join(stems) + "\n")
    write_content(directory / "dataset_meta.json", to_json({"labels": dataset.classes}))  # the class list for CVAT


FORMAT = Format(
    "voc", "Pascal VOC", (".xml",), read_xml, is_voc, read_voc, write_voc, rb"<annotation[\s>]", is_per_image=True
)
