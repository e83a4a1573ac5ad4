"""An index of the files of a dataset: lookup of the image that an annotation refers to, and of the split of a path."""

import glob
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, takewhile
from pathlib import Path, PurePath
from urllib.parse import unquote

from toyssd.datasets.listing import list_files
from toyssd.datasets.split_names import get_dataset_key, is_generic_name, parse_split_name
from toyssd.errors import InputError
from toyssd.utils.image_decoding import IMAGE_SUFFIXES

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # added to file names by Label Studio
MAX_COMPARED_STEMS = 200


def fold_name(name: str) -> str:
    """Return `name` in NFC and case-folded, so that it compares as on Windows and macOS file systems."""
    return unicodedata.normalize("NFC", name).casefold()


def strip_image_suffix(name: str) -> str:
    """Return `name` without its image suffix. Any other suffix stays."""
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in IMAGE_SUFFIXES else name


def normalize_stem(stem: str) -> str:
    """Return `stem` without the differences that annotation tools introduce: escapes, upload prefixes, punctuation.

    >>> normalize_stem("ab12cd34-My%20Cat (1)")
    'my_cat_1'
    """
    return re.sub(r"[^-\w.]", "", UPLOAD_PREFIX.sub("", fold_name(unquote(stem))).replace(" ", "_"))


@lru_cache(maxsize=1024)
def get_directory_key(directory: Path) -> str:
    """Return a key that `directory` shares with its parallel directory: a/labels/b and a/images/b have the same."""
    return "/".join(p for p in directory.parts if p.lower() not in ("labels", "images", "annotations", "jpegimages"))


_parse_directory = lru_cache(maxsize=4096)(Path)  # faster than `Path.parent` for the files of one directory


@lru_cache(maxsize=4096)
def _join_directory_key(base: str | Path, relative: str) -> str:
    return get_directory_key(Path(os.path.normpath(os.path.join(base, relative))))


class ImageIndex:
    """A read-only index of the files under `annotation_path` and the images under `image_root`."""

    def __init__(self, annotation_path: Path, image_root: Path | None = None) -> None:
        self.root = annotation_path.parent if annotation_path.is_file() else annotation_path
        self._listing = listing = list_files(annotation_path)
        # An annotation file often has its own directory, beside the image directory.
        has_own_directory = (
            self.root.name.lower() in ("annotations", "labels", "data")
            and annotation_path.is_file()
            and not any(path.lower().endswith(IMAGE_SUFFIXES) for path in list_files(self.root).file_paths)
        )
        self.image_root = image_root or (self.root.parent if has_own_directory else self.root)
        self._image_listing = listing if self.image_root == annotation_path else list_files(self.image_root)
        self.output_kinds = listing.outputs | self._image_listing.outputs
        self.directories = list(dict.fromkeys([self.root, *listing.directories, *self._image_listing.directories]))
        self.get_directory_split = cache(self._parse_directory_split)
        self._get_parallel_directories = cache(self._find_parallel_directories)

    # The lookup tables are built on first use, because a cached dataset needs none of them.

    @cached_property
    def files(self) -> list[Path]:
        """The files under the annotation path."""
        return self._listing.files

    @property
    def file_directories(self) -> set[Path]:
        """The directories that contain `files`."""
        return set(map(Path, {path[: path.rfind(os.sep) + 1] for path in self._listing.file_paths}))

    @cached_property
    def images(self) -> list[Path]:
        """The image files under `image_root`."""
        files = self.files if self._image_listing is self._listing else self._image_listing.files
        return [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]

    @cached_property
    def _by_directory(self) -> dict[Path, dict[str, list[Path]]]:
        """The images by directory, and then by folded stem."""
        images: dict[Path, dict[str, list[Path]]] = defaultdict(dict)
        for path in self.images:
            images[_parse_directory(os.path.dirname(path))].setdefault(fold_name(path.stem), []).append(path)
        return images

    @cached_property
    def _by_directory_key(self) -> dict[tuple[str, str], list[Path]]:
        """The images by `get_directory_key` and folded stem."""
        images: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for directory, by_stem in self._by_directory.items():
            for stem, paths in by_stem.items():
                images[get_directory_key(directory), stem] += paths
        return images

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        images: dict[str, list[Path]] = defaultdict(list)
        for stem, paths in chain.from_iterable(by_stem.items() for by_stem in self._by_directory.values()):
            images[stem] += paths
        return images

    @cached_property
    def _splits(self) -> set[str | None]:
        return set(map(self.get_directory_split, self._by_directory))

    @cached_property
    def _directory_names(self) -> set[str]:
        return {fold_name(d.name) for d in self._by_directory if get_dataset_key(Path(d.name))}

    @cached_property
    def _by_normalized_stem(self) -> dict[str, list[Path]]:
        images: dict[str, list[Path]] = defaultdict(list)
        for stem, paths in self._by_stem.items():
            images[normalize_stem(stem)] += paths
        return images

    def _find_parallel_directories(self, directory: Path) -> list[Path]:
        """Return the other directories that have most of the stems in `directory`, as masks have those of images."""
        stems = sorted(self._by_directory[directory])[:MAX_COMPARED_STEMS]
        counts = Counter(other for stem in stems for other in {path.parent for path in self._by_stem[stem]})
        return [other for other, count in counts.items() if other != directory and count > len(stems) / 2]

    def find_files(self, pattern: str) -> list[Path]:
        """Return the files, under or beside the annotations, whose name matches the regular expression `pattern`."""
        is_match = re.compile(pattern, re.IGNORECASE).fullmatch
        paths = (Path(path) for path in self._nearby_files if is_match(path, path.rfind(os.sep) + 1))
        return list(filter(Path.is_file, paths))

    @cached_property
    def _nearby_files(self) -> list[str]:
        """The paths under or beside the annotations."""
        includes_parent = is_generic_name(self.root.name) or not self.root.is_relative_to(self.image_root)
        directories = [self.root, self.root.parent] if includes_parent else [self.root]
        siblings = [path for d in directories for path in sorted(glob.glob(os.path.join(glob.escape(str(d)), "*")))]
        return list(dict.fromkeys(chain(self._listing.file_paths, self._image_listing.file_paths, siblings)))

    def get_parent_split(self, path: Path) -> str | None:
        """Return the split that the directory of the file at `path` declares."""
        return self.get_directory_split(_parse_directory(os.path.dirname(path)))

    def get_file_split(self, path: Path) -> str | None:
        """Return the split that the name of the annotation file at `path` declares, or else its directory."""
        siblings = (sibling.stem for sibling in path.parent.glob(f"*{path.suffix}"))
        return parse_split_name(path.stem, siblings) or self.get_directory_split(path.parent)

    def _parse_directory_split(self, directory: Path) -> str | None:
        """Return the split that `directory`, or its nearest parent below the root, declares."""
        root = self.root if directory.is_relative_to(self.root) else self.image_root
        if directory == root or not directory.is_relative_to(root):
            return None
        siblings = (sibling.name for sibling in directory.parent.iterdir() if sibling.is_dir())
        return parse_split_name(directory.name, siblings) or self.get_directory_split(directory.parent)

    def has_image(self, stem: str) -> bool:
        """Return whether any image has the file stem `stem`."""
        return fold_name(stem) in self._by_stem

    def find_images_by_name(self, name: str) -> list[Path]:
        """Return the images in any directory whose stem matches `name`, exactly or else by `normalize_stem`."""
        stem = strip_image_suffix(name)
        return self._by_stem.get(fold_name(stem)) or self._by_normalized_stem.get(normalize_stem(stem), [])

    def find_paired_image(self, file: Path, declared_paths: Sequence[str], split: str | None) -> Path | None:
        """Return the image in `split` of the single-image annotation `file`.

        Files are renamed in pairs, so the stem of `file` takes precedence over the `declared_paths` inside it.
        """
        paths = [path.strip().replace("\\", "/") for path in declared_paths if path.strip()]
        stem = file.stem
        references = [*(path for path in paths if os.path.splitext(os.path.basename(path))[0] == stem), stem, *paths]
        return next(filter(None, (self.find_image(reference, file, split) for reference in references)), None)

    def find_image(self, reference: str, file: Path, split: str | None = None) -> Path | None:
        """Return the image in `split` that `file` refers to as `reference`, possibly a path of another computer."""
        directory, _, name = reference.strip().replace("\\", "/").rpartition("/")
        stem = fold_name(name if self.has_image(name) else strip_image_suffix(name))
        absent: list[Path] = []  # where the image would be if it were not missing
        for base in (os.path.dirname(file), self.image_root):
            if candidates := self._by_directory_key.get((_join_directory_key(base, directory), stem)):
                break
        else:
            candidates = self._by_stem.get(stem) or self.find_images_by_name(name)
            if (directory_name := fold_name(PurePath(directory).name)) in self._directory_names:
                candidates = [path for path in candidates if directory_name in map(fold_name, path.parts)]
            if len(candidates) == 1:
                absent_name = name if strip_image_suffix(name) != name else candidates[0].name
                absent = [other / absent_name for other in self._get_parallel_directories(candidates[0].parent)]
            if split and split in self._splits:  # an image of the same name in another split is another image
                candidates, absent = (
                    [path for path in paths if self.get_directory_split(path.parent) in (split, None, "trainval")]
                    for paths in (candidates, absent)
                )
        if not candidates or (len(candidates) == 1 and not absent):
            return candidates[0] if candidates else None
        expected = PurePath(directory, name)

        def rank_candidate(path: Path) -> tuple[int, ...]:
            pairs = zip(reversed(path.parent.parts), reversed(expected.parent.parts))
            return (
                len(list(takewhile(lambda pair: fold_name(pair[0]) == fold_name(pair[1]), pairs))),
                self.get_directory_split(path.parent) == split,
                fold_name(path.name) == fold_name(expected.name),
                len(set(path.parent.parts) & {*file.parent.parts, file.stem}),
                path.parent.name.lower() in ("images", "jpegimages"),  # as opposed to VOC's segmentation masks
                path.name == expected.name,
            )

        if absent:
            return None if max(map(rank_candidate, absent)) > rank_candidate(candidates[0]) else candidates[0]
        first, second, *_ = sorted(candidates, key=rank_candidate, reverse=True)
        if rank_candidate(first) == rank_candidate(second):
            raise InputError(f"{file}: `{reference}` could be {first} or {second}", "Set data.train.images")
        return first
