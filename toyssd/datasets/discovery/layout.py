"""The layout of a dataset: its files, and the sources of its class names and declared splits."""

import os
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from toyssd.datasets.class_names import ClassMap, ClassNames
from toyssd.datasets.config import DataConfig
from toyssd.datasets.discovery import class_name_files, descriptors, image_lists
from toyssd.datasets.discovery.archive import extract_archive
from toyssd.datasets.discovery.descriptors import DatasetDescriptor
from toyssd.datasets.discovery.image_index import ImageIndex
from toyssd.datasets.listing import CONTENT_SUFFIXES, list_files
from toyssd.datasets.split_names import get_dataset_key
from toyssd.errors import InputError


class DatasetLayout:
    """Read-only lookups over the files of `index`. No lookup changes the result of another.

    `class_names` (data.classes) and `descriptor` (a file passed as --data) replace those that `index` contains.
    """

    def __init__(self, index: ImageIndex, class_names: ClassNames, descriptor: DatasetDescriptor | None = None) -> None:
        self.index, self.class_names = index, class_names
        self.has_explicit_descriptor = bool(descriptor)
        self._descriptors, self._errors = ([descriptor], []) if descriptor else descriptors.find_descriptors(index)
        self._read_nearest_class_map = cache(self._find_nearest_class_map)
        self._select_descriptor = cache(lambda image: descriptors.select_descriptor(image, self.descriptors))

    @cached_property
    def descriptors(self) -> list[DatasetDescriptor]:
        """The descriptors with their images, by descending rank."""
        resolved = (descriptor.resolve_images(self.index) for descriptor in self._descriptors)
        return sorted(resolved, key=lambda descriptor: descriptor.rank, reverse=True)

    @cached_property
    def _class_name_files(self) -> list[Path]:
        files = self.index.find_files(class_name_files.FILE_PATTERN)
        return [path for path in files if not self.index.has_image(path.stem)]

    def _find_nearest_class_map(self, directory: Path) -> ClassMap:
        return class_name_files.read_nearest_class_map(directory, self._class_name_files)

    def list_dependencies(self) -> tuple[list[Path], list[object]]:
        """Return the files and the values that the read stage uses, apart from the entries of `index.directories`."""
        files = self.index.find_files(f"{class_name_files.FILE_PATTERN}|{image_lists.FILE_PATTERN}")
        files += [path for item in self._descriptors for path in chain(*item.split_paths.values()) if path.is_file()]
        return files, [self._descriptors, self._errors, self.index.output_kinds, self.index.directories]

    @cached_property
    def listed_splits(self) -> Mapping[Path, list[str]]:
        """The splits of each image that a SPLIT.txt lists."""
        return image_lists.find_listed_splits(self.index)

    def get_descriptor(self, image: Path) -> DatasetDescriptor | None:
        """Return the descriptor that applies to `image`."""
        if self.has_explicit_descriptor:
            return self.descriptors[0]
        return self._select_descriptor(image) if self.descriptors else None

    def get_split_descriptor(self, image: Path) -> DatasetDescriptor | None:
        """Return the descriptor that applies to `image`, if it declares splits."""
        descriptor = self.get_descriptor(image)
        return descriptor if descriptor and descriptor.image_splits else None

    def get_class_map(self, file: Path, image: Path | None = None) -> ClassMap:
        """Return the class map for the annotation `file`. `image` is its image, if it has only one."""
        descriptor = self.get_descriptor(image or file)
        keypoint_value_count = descriptor.keypoint_value_count if descriptor else 0
        if self.class_names:
            return ClassMap(self.class_names, None, keypoint_value_count)
        if self._errors and not descriptor:
            raise self._errors[0]
        if not (descriptor and descriptor.class_names):
            return self._read_nearest_class_map(file.parent)._replace(keypoint_value_count=keypoint_value_count)
        if not self.has_explicit_descriptor and image not in descriptor.image_splits:
            # The descriptor only contains the image, so a nearer class name file takes precedence.
            names, names_file, _ = self._read_nearest_class_map(file.parent)
            is_nearer = names_file and len(get_dataset_key(names_file.parent)) > len(get_dataset_key(descriptor.root))
            if names_file and (is_nearer or (descriptor.unresolved_splits and not descriptor.has_standard_name)):
                return ClassMap(names, names_file, keypoint_value_count)
        return ClassMap(descriptor.class_names, descriptor.file, keypoint_value_count)

    def get_declared_splits(
        self, image: Path, file_split: str | None, use_descriptors: bool = True
    ) -> Sequence[str | None]:
        """Return the splits that the layout declares for `image`: [None] if undeclared, and [] if it is excluded.

        The precedence is: a descriptor (if `use_descriptors`), an image list, `file_split`, the image's directory.
        """
        path_split = file_split or self.index.get_parent_split(image)
        if use_descriptors and (descriptor := self.get_split_descriptor(image)):
            return descriptor.get_splits(image, path_split)
        return self.listed_splits.get(image, [path_split])

    def is_listed(self, image: Path) -> bool:
        """Return whether a descriptor or an image list contains `image`."""
        descriptor = self.get_split_descriptor(image)
        return image in (descriptor.image_splits if descriptor else self.listed_splits)


class DiscoveredDataset(NamedTuple):
    """The result of the discovery stage."""

    root: Path
    layouts: Mapping[str | None, DatasetLayout]  # for each split that the config sets; under None, for the rest


def discover_dataset(path: Path | None, config: DataConfig, class_names: ClassNames) -> DiscoveredDataset:
    """Return the layouts of the splits that `config` sets, and of the rest of `path` unless it sets `train`."""
    annotation_path, image_root, descriptor = _resolve_dataset_path(Path(os.path.abspath(path or ".")))
    root = annotation_path if annotation_path.is_dir() else annotation_path.parent
    indexes: dict[str | None, ImageIndex] = {}
    for split, paths in config.named_splits.items():
        labels = Path(os.path.abspath(root / paths.labels))
        default = root if path and labels.is_relative_to(root) else None
        indexes[split] = ImageIndex(labels, Path(os.path.abspath(root / paths.images)) if paths.images else default)
    if path and "train" not in indexes:
        indexes[None] = ImageIndex(annotation_path, image_root)
    return DiscoveredDataset(
        root, {key: DatasetLayout(index, class_names, descriptor) for key, index in indexes.items()}
    )


def _resolve_dataset_path(path: Path) -> tuple[Path, Path | None, DatasetDescriptor | None]:
    """Return the annotation path for `path`, the image root if that differs, and the descriptor if `path` is one."""
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix == ".zip":
        directory = extract_archive(path)
        has_images = any(file.suffix.lower() in CONTENT_SUFFIXES for file in list_files(directory).files)
        return directory, None if has_images else path.parent, None
    if suffix not in (".yaml", ".yml", ".data") and path.name != "notes.json":
        return path, None, None
    if (descriptor := descriptors.read_descriptor(path)) is None:
        raise InputError(f"{path} is not a dataset descriptor: expected `names`, and paths of existing images")
    directories = [path.parent] if descriptor.unresolved_splits or not descriptor.split_paths else []
    for split_path in (split_path for paths in descriptor.split_paths.values() for split_path in paths):
        directories += image_lists.find_listed_directories(split_path) if split_path.is_file() else [split_path]
    # Annotations are beside the images, or under `labels` beside the directory `images` that contains them.
    roots = [next((p.parent for p in (d, *d.parents) if p.name == "images"), d) for d in directories]
    root = Path(os.path.commonpath(roots))
    return path.parent if root.is_relative_to(path.parent) else root, None, descriptor
