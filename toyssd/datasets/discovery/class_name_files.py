"""Files that list class names, such as classes.txt and obj.names."""

import re
from collections.abc import Sequence
from pathlib import Path

from toyssd.datasets.class_names import ClassMap, read_class_names
from toyssd.datasets.split_names import get_dataset_key
from toyssd.errors import InputError

FILE_PATTERN = r"_?classes\.txt|labels\.txt|.*\.names|_darknet\.labels"
DARKNET_STOCK_PATTERN = re.compile(r"(coco|voc|9k|openimages|imagenet.*)\.names")


def read_nearest_class_map(directory: Path, files: Sequence[Path]) -> ClassMap:
    """Return the names for annotations in `directory`, from the nearest of `files` in the same dataset or above it."""
    key, keys = get_dataset_key(directory), {path: get_dataset_key(path.parent) for path in files}
    applicable = [path for path in files if key[: len(keys[path])] == keys[path]]
    candidates = [path for path in applicable if not DARKNET_STOCK_PATTERN.fullmatch(path.name)] or [
        path for path in applicable if directory.is_relative_to(path.parent) and keys[path] == key
    ]
    if not candidates:
        return ClassMap({})
    ranks = {
        path: (len(keys[path]), path.parent == directory, path.name.lower() != "labels.txt") for path in candidates
    }
    contents = {path: read_class_names(path) for path in candidates if ranks[path] == max(ranks.values())}
    file = max(contents, key=lambda path: len(contents[path]))
    if not contents[file]:
        raise InputError(f"{file} is empty, so the class names are unknown", "Restore it, or remove it")
    if any(names != contents[file][: len(names)] for names in contents.values()):
        raise InputError(f"{' and '.join(map(str, contents))} list different classes", "Set data.classes")
    return ClassMap(dict(enumerate(contents[file])), file)
