"""Reading of one annotation file, and lookup of the images that it refers to."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from toyssd.datasets.cache import FileCache
from toyssd.datasets.class_names import ClassMap
from toyssd.datasets.discovery.image_index import ImageIndex
from toyssd.datasets.discovery.layout import DatasetLayout
from toyssd.datasets.formats import FORMATS
from toyssd.datasets.formats.base import Annotations, Box, Format, ImageRecord, check_record
from toyssd.errors import InputError

ReadResult = tuple[Format | None, Annotations | None]


class AnnotationFile(NamedTuple):
    """A file that was read successfully."""

    path: Path
    format: Format
    annotations: Annotations


class SkippedFile(NamedTuple):
    """A file that supplied no annotations."""

    path: Path
    reason: str
    error: InputError | None = None  # set if the file is malformed


def read_annotation_file(
    path: Path, formats: Sequence[Format], layout: DatasetLayout, cache: FileCache
) -> AnnotationFile | SkippedFile:
    """Read `path` with the first of `formats` that matches it, or from `cache`, and find its images in `layout`."""
    try:
        if any(format.is_per_image and not format.uses_class_ids for format in formats):
            format, annotations = _read_through_cache(path, formats, layout, cache)
        else:
            format, annotations = _read_content(path, formats, layout)
        if format and annotations:
            records = _link_images(annotations.records, path, format, layout.index)
            return AnnotationFile(path, format, Annotations(records, *annotations[1:]))
    except InputError as error:
        return SkippedFile(path, "it cannot be read", error)
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        detail = f"an entry has no {error}" if isinstance(error, KeyError) else str(error)
        input_error = InputError(f"{path} is not a valid annotation file: {detail}", "Export it again")
        return SkippedFile(path, "it cannot be read", input_error)
    return SkippedFile(path, "it is not in an annotation format")


def _read_through_cache(path: Path, formats: Sequence[Format], layout: DatasetLayout, cache: FileCache) -> ReadResult:
    """Return the result of `_read_content`. Single-image files, which depend on no other file, are cached."""
    results = []

    def read_record() -> object:
        results.append(result := _read_content(path, formats, layout))
        format, annotations = result
        return [format.name, *annotations.records] if format and format.is_per_image and annotations else None

    entry = cache.get_value(path, read_record)
    if results or not entry:
        return results[0] if results else _read_content(path, formats, layout)
    format_name, (name, location, boxes, size, split, is_normalized, declared_paths, *_) = entry
    boxes = tuple(Box(class_name, tuple(xyxy), *rest) for class_name, xyxy, *rest in boxes)
    record = ImageRecord(name, location, boxes, size and tuple(size), split, is_normalized, tuple(declared_paths))
    return FORMATS[format_name], Annotations((record,))


def _read_content(path: Path, formats: Sequence[Format], layout: DatasetLayout) -> ReadResult:
    content = formats[0].parse(path) if formats else None
    if not (format := next((format for format in formats if format.matches(path, content)), None)):
        return None, None
    class_map, image = ClassMap(layout.class_names), None
    if format.uses_class_ids and format.is_per_image:  # the class map depends on the image
        image = layout.index.find_image(path.stem, path, layout.index.get_parent_split(path))
        if not image:
            return format, Annotations((ImageRecord(path.stem, str(path)),)) if content else None
    if format.uses_class_ids:
        class_map = layout.get_class_map(path, image)
    annotations = format.read(path, content, class_map)
    return format, annotations._replace(class_map_files=(class_map.file,) if class_map.file else ())


def _link_images(
    records: Sequence[ImageRecord], path: Path, format: Format, index: ImageIndex
) -> tuple[ImageRecord, ...]:
    """Return the `records` of the file at `path` with their image from `index`, and the split that `path` declares."""
    is_paired = format.is_per_image or any(
        record.declared_paths and index.find_images_by_name(path.stem) for record in records
    )
    file_split = index.get_parent_split(path) if is_paired else index.get_file_split(path)
    linked: dict[object, ImageRecord] = {}
    for position, record in enumerate(records):
        split = record.declared_split or file_split
        source = record.source or (
            index.find_paired_image(path, record.declared_paths or (), split)
            if is_paired
            else index.find_image(record.name, path, split)
        )
        key = (source or record.name, split) if format.is_per_box else position
        if key in linked:
            record = linked[key]._replace(boxes=linked[key].boxes + record.boxes)
        linked[key] = check_record(record._replace(source=source, declared_split=split))
    return tuple(linked.values())
