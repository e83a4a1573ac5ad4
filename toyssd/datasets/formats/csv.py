"""CSV with one row for each box: with a header that names the columns, or in RetinaNet's headerless form."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from toyssd.datasets.class_names import ClassMap, ClassNames, get_class_name, normalize_class_name
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, are_scores, parse_numbers, parse_size
from toyssd.datasets.formats.geometry import XYXY, convert_cxcywh, convert_xywh
from toyssd.datasets.split_names import parse_split_name
from toyssd.errors import InputError
from toyssd.utils.file_reading import LARGE_FILE_BYTES, read_text
from toyssd.utils.image_decoding import IMAGE_SUFFIXES

COLUMN_ALIASES = {
    "image": "filename fname file filepath imagename imgname imagepath imgpath image img path frame imageid",
    "class": "class classname label labelname category categoryname celltype type name classid categoryid",
    "xmin": "xmin x1 left minx bboxx bboxleft x",
    "ymin": "ymin y1 top miny bboxy bboxtop y",
    "xmax": "xmax x2 right maxx",
    "ymax": "ymax y2 bottom maxy",
    "center x": "xcenter centerx xcentre centrex cx xc",
    "center y": "ycenter centery ycentre centrey cy yc",
    "box width": "bboxwidth boxwidth bboxw w",
    "box height": "bboxheight boxheight bboxh h",
    "bbox": "bbox",
    "image width": "imagewidth imgwidth",
    "image height": "imageheight imgheight",
    "width": "width",  # of the image if other columns define the box, and otherwise of the box
    "height": "height",
    "split": "split subset set",
    "difficult": "difficult",
    "crowd": "isgroupof iscrowd",
    "score": "score confidence conf",
}
XYXY_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
XYWH_COLUMNS = ("xmin", "ymin", "box width", "box height")
CXCYWH_COLUMNS = ("center x", "center y", "box width", "box height")
BBOX_COLUMNS = ("bbox",)  # xywh in one cell
BOX_COLUMN_SETS = (XYXY_COLUMNS, XYWH_COLUMNS, CXCYWH_COLUMNS, BBOX_COLUMNS)
RETINANET_COLUMNS = {"image": 0, "xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4, "class": 5}
OPEN_IMAGES_HEADER = {"imageid", "labelname", "xmin"}  # its coordinates are normalized
MAX_PREAMBLE_ROWS = 20  # before the header or the first box
NON_CLASS_COLUMN_PATTERN = re.compile(r"source|area|id|index|(unnamed)?\d*")


class Table(NamedTuple):
    """The text of a CSV file and its detected schema."""

    text: str
    delimiter: str
    column_indices: dict[str, int]
    box_columns: tuple[str, ...]
    first_line: int
    header: list[str]


def parse_table(path: Path) -> Table | None:
    """Return the table in the file at `path`, or None if it has no box columns."""
    text = read_text(path, LARGE_FILE_BYTES)
    for delimiter in ",;\t|":
        rows = list(islice(_parse_rows(text[:65536], delimiter, path), MAX_PREAMBLE_ROWS))
        for line, cells in rows:
            indices = _find_columns(cells)
            if box_columns := next((columns for columns in BOX_COLUMN_SETS if set(columns) <= set(indices)), None):
                if missing := ({"image"} if box_columns == BBOX_COLUMNS else {"image", "class"}) - set(indices):
                    raise InputError(f"{path}, line {line}: add a column named {' and '.join(sorted(missing))}")
                return Table(text, delimiter, indices, box_columns, line + 1, cells)
        image_rows = [(line, cells) for line, cells in rows if cells[0].lower().endswith(IMAGE_SUFFIXES)]
        if any(_is_retinanet_row(cells) for _, cells in image_rows):
            return Table(text, delimiter, RETINANET_COLUMNS, XYXY_COLUMNS, image_rows[0][0], [])
    return None


def is_csv(path: Path, table: Table | None) -> bool:
    """Return whether `parse_table` found a `table` of boxes."""
    return table is not None


def read_csv(path: Path, table: Table, class_map: ClassMap) -> Annotations:
    """Return the annotations in `table`, the parsed file at `path`. A row without coordinates is a background image."""
    is_normalized = set(map(_normalize_column_name, table.header)) >= OPEN_IMAGES_HEADER
    default_class = "" if "class" in table.column_indices else _get_default_class(table, class_map.names, path)
    entries, scores = dict[object, tuple[ImageRecord, list[Box]]](), []
    for line, cells in _parse_rows(table.text, table.delimiter, path):
        if line < table.first_line or cells[0].startswith(("# ", "```")) or cells == table.header:
            continue
        location = f"{path}, line {line}"
        row = {column: "".join(cells[index : index + 1]) for column, index in table.column_indices.items()}
        if not (name := row["image"]):
            raise InputError(f"{location}: the image column is empty", "Fill it in, or delete the row")
        split = parse_split_name(row.get("split", ""))
        if (name, split) not in entries:
            size = parse_size(row.get("image width"), row.get("image height"))
            entries[name, split] = ImageRecord(name, location, (), size, split, is_normalized), []
        for xyxy in _parse_boxes(row, table, location):
            is_difficult, is_crowd = (row.get(flag, "").lower() in ("1", "true") for flag in ("difficult", "crowd"))
            class_name = _parse_class(row["class"], class_map.names, location) if "class" in row else default_class
            entries[name, split][1].append(Box(class_name, xyxy, location, is_difficult, is_crowd))
            scores.append(row.get("score"))
    records = tuple(record._replace(boxes=tuple(boxes)) for record, boxes in entries.values())
    if table.box_columns == BBOX_COLUMNS and "{" not in table.text:
        _check_bbox_is_xywh(path, {box.xyxy for record in records for box in record.boxes})
    is_predict_output = {"frame", "score"} <= set(table.header)  # of `predict --csv`, even without detections
    return Annotations(records, has_scores=is_predict_output or are_scores(scores))


def _parse_boxes(row: dict[str, str], table: Table, location: str) -> list[XYXY]:
    cells = [row[column] for column in table.box_columns]
    if table.box_columns == BBOX_COLUMNS:
        if "{" in cells[0]:
            return [_parse_keyed_box(text, location) for text in re.findall(r"{(.*?)}", cells[0])]
        cells = re.findall(r"[^\s,;()\[\]]+", cells[0])
    if not any(cells):
        return []
    if len(cells) != 4:
        raise InputError(f"{location}: expected bbox as one [x, y, width, height], got {row['bbox']}")
    values = parse_numbers(cells, location, ambiguous_marks=",." if table.delimiter == ";" else ",")
    return [_convert_box(values, table.box_columns)]


def _parse_keyed_box(text: str, location: str) -> XYXY:
    """Return the box in `text`, the items of a JSON or Python dictionary whose keys are the names of box columns."""
    keys, _, cells = zip(*(item.partition(":") for item in text.split(",")))
    indices = _find_columns(list(keys))
    box_columns = next((columns for columns in BOX_COLUMN_SETS[:3] if set(columns) == set(indices)), None)
    if not box_columns:
        raise InputError(f"{location}: expected only keys such as xmin, ymin, xmax and ymax in bbox, got {text}")
    return _convert_box(parse_numbers([cells[indices[column]] for column in box_columns], location), box_columns)


def _convert_box(values: tuple[float, ...], box_columns: tuple[str, ...]) -> XYXY:
    if box_columns == XYXY_COLUMNS:
        return values
    return convert_cxcywh(*values) if box_columns == CXCYWH_COLUMNS else convert_xywh(*values)


def _parse_class(cell: str, names: ClassNames, location: str) -> str:
    """Return the class name in `cell`. An integer is an index into `names`, unless the names are integers too."""
    if names and cell.isdecimal() and not any(map(str.isdecimal, names.values())):
        return get_class_name(int(cell), names, location)
    return normalize_class_name(cell)


def _check_bbox_is_xywh(path: Path, boxes: set[XYXY]) -> None:
    """Raise InputError if each of ten or more `boxes` is larger than its offset, as when xyxy is read as xywh."""
    if len(boxes) >= 10 and all(x2 - x1 > x1 and y2 - y1 > y1 for x1, y1, x2, y2 in boxes):
        raise InputError(
            f"{path}: expected x, y, width and height in the column bbox, but every row looks like xyxy",
            "Split it into columns named xmin, ymin, xmax, ymax, or x, y, width, height",
        )


def _is_retinanet_row(cells: list[str]) -> bool:
    """Return whether `cells` are a path, four numbers and a class."""
    return len(cells) >= 6 and all(re.fullmatch(r"[-+\d.,eE]*", cell) for cell in cells[1:5]) and not any(cells[6:])


def _get_default_class(table: Table, names: ClassNames, path: Path) -> str:
    """Return the class name for a `table` without a class column. Raises if an unknown column may hold the class."""
    if len(names) == 1:
        return names[0]
    unknown = [cell for index, cell in enumerate(table.header) if index not in table.column_indices.values()]
    if candidates := [cell for cell in unknown if not NON_CLASS_COLUMN_PATTERN.fullmatch(_normalize_column_name(cell))]:
        raise InputError(
            f"{path} has a column bbox and none for the class, which may be in {' or '.join(candidates)}",
            "Rename that column to class or, if all objects have one class, --set data.classes=[NAME]",
        )
    return "object"


def _normalize_column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _find_columns(cells: list[str]) -> dict[str, int]:
    """Return the index in the header `cells` of each key of COLUMN_ALIASES that it contains."""
    header, indices = {_normalize_column_name(cell): index for index, cell in enumerate(cells)}, {}
    for column, aliases in COLUMN_ALIASES.items():
        if alias := next((alias for alias in aliases.split() if alias in header), None):
            indices[column] = header[alias]
    prefix = "image" if {"xmax", "box width", "bbox"} & set(indices) else "box"
    for side in {"width", "height"} & set(indices):
        indices.setdefault(f"{prefix} {side}", indices.pop(side))
    return indices


def _parse_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.replace("\xa0", " ").strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}", "Look for an unclosed quote") from error


SIGNATURE = rb"(?i)x.?min|\d[,;\t]\d"
FORMAT = Format("csv", "CSV", (".csv", ".tsv"), parse_table, is_csv, read_csv, signature=SIGNATURE, is_per_box=True)
