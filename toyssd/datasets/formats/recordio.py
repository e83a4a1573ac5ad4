"""MXNet's RecordIO files and `.lst` lists.

A label consists of the header length, the row length, the rest of the header, and a row of class id and normalized
xyxy for each object. Records are read by offset, because MXNet's reader is not thread-safe.
"""

import logging
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from toyssd.datasets.class_names import ClassMap, ClassNames, format_class_names, get_class_name
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, parse_numbers
from toyssd.datasets.formats.output_files import encode_images, write_content
from toyssd.errors import InputError
from toyssd.utils.file_reading import LARGE_FILE_BYTES, read_lines

log = logging.getLogger(__name__)

MAGIC = struct.pack("<I", 0xCED7230A)
WHOLE, FIRST, MIDDLE, LAST = range(4)  # the position of a part in its record
HEADER = struct.Struct("<IfQQ")  # label length, scalar label, and two ids


def is_recordio(path: Path, content: Path) -> bool:
    """Return whether `path` is a .rec file, or a .lst file that has not been packed into one."""
    return path.suffix.lower() == ".rec" or not path.with_suffix(".rec").exists()


def read_recordio(path: Path, content: Path, class_map: ClassMap) -> Annotations:
    """Return the annotations of the .rec or .lst file at `path`, with class names from `class_map`."""
    entries = _read_packed_file(path) if path.suffix.lower() == ".rec" else _read_list_file(path)
    records = tuple(
        record._replace(boxes=_parse_label(parse_numbers(label, record.location), class_map.names, record.location))
        for record, label in entries
    )
    return Annotations(records, tuple(class_map.names.values()))


def _read_packed_file(path: Path) -> Iterator[tuple[ImageRecord, Sequence[float]]]:
    list_file = path.with_suffix(".lst")
    rows = [line.split("\t") for _, line in read_lines(list_file, LARGE_FILE_BYTES)] if list_file.exists() else []
    names = {row[0]: row[-1] for row in rows}
    with path.open("rb") as file:
        while file.peek(1):
            source = partial(_read_image, path, file.tell())
            record_id, label, _ = _read_record(file)
            name = names.get(str(record_id), f"{path.stem}-{record_id}")
            yield ImageRecord(name, f"{path}, record {record_id}", is_normalized=True, source=source), label


def _read_list_file(path: Path) -> Iterator[tuple[ImageRecord, Sequence[str]]]:
    for number, line in read_lines(path, LARGE_FILE_BYTES):
        if len(fields := line.split("\t")) < 3:
            raise InputError(f"{path}, line {number}: expected an index, a label and a path, separated by tabs")
        yield ImageRecord(fields[-1], f"{path}, line {number}", is_normalized=True), fields[1:-1]


def _read_record(file: BinaryIO) -> tuple[int, list[float], bytes]:
    """Return the id, label and encoded image of the record at the current position of `file`."""
    offset, parts, flag = file.tell(), [], FIRST
    try:
        while flag in (FIRST, MIDDLE):
            magic, word = struct.unpack("<4sI", file.read(8))
            flag, length = divmod(word, 2**29)
            if magic != MAGIC or len(part := file.read(length)) < length:
                raise ValueError
            parts.append(part)
            file.read(-length % 4)
        content = MAGIC.join(parts)
        count, _, record_id, _ = HEADER.unpack_from(content)
        return record_id, np.frombuffer(content, "<f4", count, HEADER.size).tolist(), content[HEADER.size + 4 * count :]
    except (struct.error, ValueError) as error:
        raise InputError(f"{file.name} is truncated or corrupt at byte {offset}", "Pack it again") from error


def _read_image(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return _read_record(file)[2]


def _parse_label(label: Sequence[float], names: ClassNames, location: str) -> tuple[Box, ...]:
    header_length, row_length = map(int, label[:2]) if len(label) >= 2 else (0, 0)
    if not 2 <= header_length <= len(label) or row_length < 5 or (len(label) - header_length) % row_length:
        raise InputError(
            f"{location} has no detection label: the file was packed for classification",
            "List the boxes in the .lst file, and pass that file as --data",
        )
    return tuple(
        Box(get_class_name(row[0], names, location), tuple(row[1:5]), location, row[5:6] == [1])
        for row in np.reshape(label[header_length:], (-1, row_length)).tolist()
        if row[0] != -1  # padding
    )


def pack_record(record_id: int, label: Sequence[float], image: bytes) -> bytes:
    """Return the record of `record_id`, `label` and `image`, in parts split at each aligned occurrence of MAGIC."""
    content = HEADER.pack(len(label), 0, record_id, 0) + np.array(label, "<f4").tobytes() + image
    offsets = 4 * np.flatnonzero(np.frombuffer(content, "<u4", len(content) // 4) == int.from_bytes(MAGIC, "little"))
    parts = [content[start:end] for start, end in zip([0, *offsets + 4], [*offsets, len(content)])]
    flags = [WHOLE] if len(parts) == 1 else [FIRST, *[MIDDLE] * (len(parts) - 2), LAST]
    frames = (MAGIC + struct.pack("<I", flag << 29 | len(part)) + part for flag, part in zip(flags, parts))
    return b"".join(frames) + bytes(-len(content) % 4)


def write_recordio(dataset: Dataset, directory: Path) -> None:
    """Write `dataset` into `directory` as SPLIT.rec, SPLIT.idx, SPLIT.lst and classes.txt."""
    for split, samples in dataset.splits.items():
        if foreground := [sample for sample in samples if len(sample.labels)]:
            _write_packed_file(foreground, directory / split)
        if background := [sample for sample in samples if not len(sample.labels)]:
            _write_packed_file(background, directory / f"{split}_background")
            log.info("MXNet rejects images without objects, so %d are in %s_background.rec", len(background), split)
    write_content(directory / "classes.txt", format_class_names(dataset.classes))


def _write_packed_file(samples: Sequence[Sample], prefix: Path) -> None:
    row_length = 6 if any(sample.difficult.any() for sample in samples) else 5
    index_lines, list_lines = [], []
    with prefix.with_suffix(".rec").open("wb") as file:
        for index, (sample, content) in enumerate(encode_images(samples, prefix.name, set())):
            rows = np.column_stack([sample.labels, sample.difficult[~sample.crowd]])[:, :row_length]
            label = [4, row_length, *sample.size, *rows.ravel().tolist()]
            index_lines.append(f"{index}\t{file.tell()}\n")
            list_lines.append("\t".join([str(index), *(f"{value:.8g}" for value in label), sample.name]) + "\n")
            file.write(pack_record(index, label, content))
    write_content(prefix.with_suffix(".idx"), "".join(index_lines))
    write_content(prefix.with_suffix(".lst"), "".join(list_lines))


FORMAT = Format(
    "recordio",
    "RecordIO",
    (".rec", ".lst"),
    Path,
    is_recordio,
    read_recordio,
    write_recordio,
    MAGIC,
    uses_class_ids=True,
)
