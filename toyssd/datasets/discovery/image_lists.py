"""Image lists that declare splits, such as train.txt and val.txt."""

import os
from pathlib import Path

from toyssd.datasets.discovery.image_index import ImageIndex
from toyssd.datasets.split_names import SPLIT_ALIASES
from toyssd.errors import InputError
from toyssd.utils.file_reading import LARGE_FILE_BYTES, read_lines

FILE_PATTERN = rf"({'|'.join(SPLIT_ALIASES)})\.txt"


def read_image_list(path: Path, index: ImageIndex, split: str) -> list[Path]:
    """Return the images of `index` that the file at `path` lists for `split`, one on each line."""
    images = (index.find_image(line, path, split) for _, line in read_lines(path, LARGE_FILE_BYTES))
    return [image for image in images if image]


def find_listed_directories(path: Path) -> list[Path]:
    """Return the directories of the images in the list at `path`. The list's own replaces any that do not exist."""
    names = {os.path.dirname(line.replace("\\", "/")) for _, line in read_lines(path, LARGE_FILE_BYTES)}
    directories = [Path(os.path.abspath(path.parent / name)) for name in sorted(names)]
    return [directory if directory.is_dir() else path.parent for directory in directories] or [path.parent]


def find_listed_splits(index: ImageIndex) -> dict[Path, list[str]]:
    """Return the splits of each image of `index` that a SPLIT.txt lists. A training list alone declares no split."""
    files = [path for path in index.find_files(FILE_PATTERN) if not index.has_image(path.stem)]
    files = [path for path in files if path.parent.name == "Main"] or files  # VOC has lists for other tasks too
    image_splits: dict[Path, list[str]] = {}
    for path in files:
        split = SPLIT_ALIASES[path.stem.lower()]
        try:
            for image in read_image_list(path, index, split):
                image_splits.setdefault(image, []).append(split)
        except InputError:
            if len(files) > 1:  # a single unreadable file is an unrelated test.txt
                raise
    return image_splits if any({"val", "test"} & set(splits) for splits in image_splits.values()) else {}
