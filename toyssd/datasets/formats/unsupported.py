"""Formats that toyssd recognizes and does not read."""

import re
from pathlib import Path
from typing import NamedTuple

NUMBER_PATTERN = rb"[ \t]+-?[\d.]+(?:e[-+]?\d+)?"
DEFAULT_ADVICE = "Convert it to COCO, Pascal VOC or YOLO"


class Unsupported(NamedTuple):
    """A format, identified by its suffix and by a pattern near the start of a file."""

    title: str
    suffixes: tuple[str, ...]
    pattern: bytes
    advice: str = DEFAULT_ADVICE


UNSUPPORTED_FORMATS = (
    Unsupported("KITTI", (".txt",), rb"\A[A-Za-z]\S*(?:%s){14}" % NUMBER_PATTERN),
    Unsupported("DOTA", (".txt",), rb"(?m)^-?[\d.]+(?:%s){7} +[A-Za-z]" % NUMBER_PATTERN),
    Unsupported(
        "the OID toolkit's text",
        (".txt",),
        rb"\A[A-Za-z][\w -]{0,60}(?:%s){4}\s*(\n|\Z)" % NUMBER_PATTERN,
        "Convert it to YOLO, or use Open Images' own CSV file",
    ),
    Unsupported("YOLO Keras", (".txt",), rb"(?i)\.(jpe?g|png) \d+,\d+,\d+,\d+,\d+", "Export it as COCO or YOLOv8"),
    Unsupported("MOT", (".txt",), rb"\A\d+,-?\d+(,-?[\d.]+){7}"),
    Unsupported("Label Studio's CSV", (".csv", ".tsv"), rb"annotation_id.{1,5}annotator", "Export it as JSON or COCO"),
    Unsupported("VGG Image Annotator", (".json", ".csv"), rb"shape_attributes", "Export it as COCO"),
    Unsupported("Supervisely", (".json",), rb'"(classTitle|geometryType)"', "Export it as COCO or Pascal VOC"),
    Unsupported("Datumaro", (".json",), rb'"dm_format_version"|"label_id"', "Export it as COCO or CVAT for images"),
    Unsupported("VoTT", (".json",), rb'"boundingBox"', "Export it as Pascal VOC or CSV"),
    Unsupported("Labelbox", (".json", ".ndjson"), rb'"data_row"|"Labeled Data"'),
    Unsupported("Darwin", (".json",), rb"darwin-json", "Export it as COCO"),
    Unsupported("BDD100K", (".json",), rb'"box2d"'),
    Unsupported("SageMaker Ground Truth", (".manifest",), rb"source-ref"),
    Unsupported("dlib's imglab", (".xml",), rb"<box\s+top="),
    Unsupported("TFRecord", (".tfrecord", ".record"), b"", "Export it as COCO or Pascal VOC"),
    Unsupported("Parquet", (".parquet",), b"", "Load it in Python, and pass a sequence of (image, boxes)"),
    Unsupported("a spreadsheet", (".xlsx", ".xls", ".ods"), b"", "Save it as CSV"),
    Unsupported("an archive", (".zip",), b"", "Pass that file itself as --data"),
    Unsupported("an archive", (".tar", ".gz", ".tgz", ".7z", ".rar"), b"", "Unpack it"),
)
SUFFIXES = {suffix for format in UNSUPPORTED_FORMATS for suffix in format.suffixes}


def detect_unsupported_format(path: Path) -> Unsupported | None:
    """Return the entry of UNSUPPORTED_FORMATS that matches the file at `path`, or None."""
    with path.open("rb") as file:
        head = file.read(8192).removeprefix(b"\xef\xbb\xbf")
    candidates = (format for format in UNSUPPORTED_FORMATS if path.suffix.lower() in format.suffixes)
    return next((format for format in candidates if re.search(format.pattern, head)), None)
