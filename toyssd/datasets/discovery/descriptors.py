"""Dataset descriptors: Ultralytics' data.yaml, Darknet's obj.data, and Label Studio's notes.json."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

from toyssd.datasets.class_names import ClassNames, normalize_class_name, read_class_names
from toyssd.datasets.discovery.image_index import ImageIndex
from toyssd.datasets.discovery.image_lists import read_image_list
from toyssd.datasets.split_names import SPLIT_ALIASES, is_generic_name
from toyssd.errors import InputError
from toyssd.utils.file_reading import read_json, read_lines, read_yaml

FILE_PATTERN = r".*\.ya?ml|.*\.data|notes\.json"
STANDARD_STEMS = ("data", "dataset", "obj", "notes")


@dataclass(frozen=True, eq=False)
class DatasetDescriptor:
    """The content of a descriptor `file`, with its paths resolved on this computer."""

    file: Path
    class_names: ClassNames
    keypoint_value_count: int = 0
    split_paths: Mapping[str, list[Path]] = field(default_factory=dict)  # image directories and image lists
    unresolved_splits: Sequence[str] = ()  # those with a path that does not exist
    has_exact_paths: bool = True  # every path exists as written
    image_splits: Mapping[Path, list[str]] = field(default_factory=dict)  # for each image that it lists

    @property
    def has_standard_name(self) -> bool:
        """Whether the stem of `file` is one that tools use for a descriptor."""
        return self.file.stem.lower() in STANDARD_STEMS

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """The precedence among descriptors; the highest applies."""
        return bool(self.image_splits), self.has_standard_name, self.has_exact_paths

    @cached_property
    def root(self) -> Path:
        """The directory that contains both `file` and the listed images."""
        paths = chain(*self.split_paths.values()) if self.image_splits else ()
        return Path(os.path.commonpath([self.file.parent, *paths]))

    def resolve_images(self, index: ImageIndex) -> DatasetDescriptor:
        """Return a copy whose `image_splits` holds the images of `index` that `split_paths` covers."""
        image_splits: dict[Path, list[str]] = {}
        for split, paths in self.split_paths.items():
            for path in paths:
                prefix = os.path.join(path, "")
                contained = (image for image in index.images if str(image).startswith(prefix))
                for image in read_image_list(path, index, split) if path.is_file() else contained:
                    image_splits.setdefault(image, []).append(split)
        return replace(self, image_splits=image_splits)

    def get_splits(self, image: Path, path_split: str | None) -> Sequence[str | None]:
        """Return the splits of `image`, whose path declares `path_split`. An excluded image has none."""
        if image in self.image_splits:
            return self.image_splits[image]
        if (path_split or "train") in self.unresolved_splits:
            return [path_split]
        return ["test"] if path_split == "test" and "test" not in self.split_paths else []

    def contains_image(self, image: Path) -> bool:
        """Return whether `image` is under `root`. A custom-named file whose paths match no image is unrelated."""
        is_unrelated = (self.split_paths or self.unresolved_splits) and not (
            self.image_splits or self.has_standard_name
        )
        return str(image).startswith(os.path.join(self.root, "")) and (
            not is_unrelated or all(map(is_generic_name, image.parent.parts[len(self.root.parts) :]))
        )


def read_descriptor(path: Path) -> DatasetDescriptor | None:
    """Return the descriptor in the file at `path`, or None if the file has other content."""
    if path.suffix.lower() == ".json":
        return _read_label_studio_notes(path)
    content = _read_darknet_data(path) if path.suffix.lower() == ".data" else read_yaml(path)
    if not content and path.stem.lower() == "data":
        raise InputError(f"{path} is empty, so the class names and splits are unknown", "Restore it, or remove it")
    if not isinstance(content, dict) or not ("names" in content or {"train", "nc"} <= set(content)):
        return None
    class_names, keypoint_value_count = _parse_names(content.get("names"), path), _parse_kpt_shape(content, path)
    split_paths, unresolved_splits, has_exact_paths = dict[str, list[Path]](), list[str](), True
    for alias, split in SPLIT_ALIASES.items():
        value = content.get(alias) or []
        for text in value if isinstance(value, list) else [value]:
            declared_path = path.parent / _parse_path(content.get("path") or "") / _parse_path(text)
            has_exact_paths &= declared_path.exists()
            if resolved_path := next(_resolve_path(declared_path, path), None):
                split_paths.setdefault(split, []).append(Path(os.path.abspath(resolved_path)))
            else:
                unresolved_splits.append(split)
    if "download" in content and not has_exact_paths:  # a trainer's stock file, whose paths may match by chance
        return None
    return DatasetDescriptor(path, class_names, keypoint_value_count, split_paths, unresolved_splits, has_exact_paths)


def find_descriptors(index: ImageIndex) -> tuple[list[DatasetDescriptor], list[InputError]]:
    """Return the descriptors in `index`, before `resolve_images`, and the errors of the malformed ones."""
    descriptors, errors = [], []
    for path in index.find_files(FILE_PATTERN):
        try:
            descriptor = read_descriptor(path)
        except InputError as error:
            errors += [error] if _resembles_descriptor(path, index) else []
        else:
            descriptors += [descriptor] if descriptor else []
    return descriptors, errors


def select_descriptor(image: Path, descriptors: Sequence[DatasetDescriptor]) -> DatasetDescriptor | None:
    """Return the one of the ranked `descriptors` that lists `image`, or else the innermost that contains it."""
    candidates = [descriptor for descriptor in descriptors if image in descriptor.image_splits]
    if not candidates:
        containing = [descriptor for descriptor in descriptors if descriptor.contains_image(image)]
        depth = max((len(descriptor.root.parts) for descriptor in containing), default=0)
        candidates = [descriptor for descriptor in containing if len(descriptor.root.parts) == depth]
    if not candidates:
        return None
    best, *others = candidates
    for other in others:
        has_same_splits = other.image_splits.get(image) == best.image_splits.get(image)
        if other.rank == best.rank and (other.class_names != best.class_names or not has_same_splits):
            raise InputError(f"{best.file} and {other.file} both describe {image}, and differ", "Pass one as --data")
    # Of two descriptors of one dataset, the higher rank also applies to the images that it excludes.
    superiors = (other for other in descriptors if other.rank > best.rank)
    return next((other for other in superiors if not other.image_splits.keys().isdisjoint(best.image_splits)), best)


def _resembles_descriptor(path: Path, index: ImageIndex) -> bool:
    """Return whether the malformed file at `path` is above images of `index`, with a descriptor's name or keys."""
    with path.open("rb") as file:
        keys = set(re.findall(rb"^\W*(names|train|nc|categories)\W", file.read(2**16), re.MULTILINE))
    min_key_count = 0 if path.stem.lower() == "data" else 1 if path.stem.lower() in STANDARD_STEMS else 2
    return len(keys) >= min_key_count and any(image.is_relative_to(path.parent) for image in index.images)


def _parse_path(text: object) -> PurePath:
    return PurePath(str(text).strip().replace("\\", "/"))


def _resolve_path(declared_path: Path, file: Path) -> Iterator[Path]:
    """Yield `declared_path` if it exists, then its trailing components that exist near `file`, longest first."""
    if declared_path.exists():
        yield declared_path
    relative = declared_path.relative_to(file.parent) if declared_path.is_relative_to(file.parent) else declared_path
    parts = [part for part in relative.parts if part not in ("..", "/")]
    # Trainers resolve paths from their own root, or from a directory `datasets` beside it.
    trainer_bases = [base for parent in file.parents[:3] for base in (parent, parent / "datasets")]
    for start in range(len(parts)):
        tail = parts[start:]
        if tail == ["images"] and any(part in SPLIT_ALIASES for part in parts):
            continue  # it would cover all splits
        # A generic path outside the directory of `file` could belong to any dataset.
        bases = [file.parent] if all(map(is_generic_name, tail)) else trainer_bases
        yield from (base.joinpath(*tail) for base in bases if base.joinpath(*tail).exists())
    if relative.parts[:1] == ("..",) and (from_trainer_root := file.parent.parent / relative).exists():
        yield from_trainer_root


def _read_darknet_data(path: Path) -> dict[str, Any]:
    pairs = (line.partition("=") for _, line in read_lines(path))
    return {key.strip(): value.strip().strip("\"'") for key, separator, value in pairs if separator}


def _read_label_studio_notes(path: Path) -> DatasetDescriptor | None:
    content = read_json(path)
    try:
        return DatasetDescriptor(
            path, {int(item["id"]): normalize_class_name(item["name"]) for item in content["categories"]}
        )
    except KeyError, TypeError, ValueError:
        return None


def _parse_names(names: Any, path: Path) -> ClassNames:
    if names is None:
        return {}
    if isinstance(names, str):  # the path of a class name file
        file = next(filter(Path.is_file, _resolve_path(path.parent / _parse_path(names), path)), None)
        if file or path.suffix.lower() == ".data":
            return dict(enumerate(read_class_names(file))) if file else {}
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict(enumerate(map(normalize_class_name, names)))
    if isinstance(names, dict) and all(str(key).isdecimal() and isinstance(name, str) for key, name in names.items()):
        return dict(sorted((int(key), normalize_class_name(name)) for key, name in names.items()))
    raise InputError(f"{path}: `names` must be a list, or a map from class ids to names")


def _parse_kpt_shape(content: dict[str, Any], path: Path) -> int:
    try:
        keypoint_count, dimension_count = map(int, content.get("kpt_shape") or (0, 0))
    except TypeError, ValueError:
        raise InputError(f"{path}: `kpt_shape` must be two numbers, such as [17, 3]") from None
    return keypoint_count * dimension_count
