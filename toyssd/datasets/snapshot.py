"""A loaded dataset in the user's cache directory, which is valid until any of the files that it depends on changes."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from toyssd.datasets import cache
from toyssd.datasets.dataset import Dataset, Problem, ProblemKind, Sample
from toyssd.datasets.discovery.layout import DatasetLayout

BOX_FIELDS = ("boxes", "class_ids", "difficult", "crowd")  # the arrays of a Sample with one row for each box


def get_dataset(
    key: str, layouts: Sequence[DatasetLayout], other_files: Sequence[Path], build: Callable[[], Dataset]
) -> Dataset:
    """Return the result of `build`, from its snapshot if the files of `layouts` and `other_files` are unchanged.

    `key` identifies the arguments of `build`.
    """
    file, version = cache.get_cache_file(key), None
    with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile):  # a missing or corrupt snapshot is rebuilt
        if (version := _compute_version(layouts, other_files)) and (dataset := _load_snapshot(file, version)):
            return dataset
    dataset = build()
    if version and _is_reproducible(dataset):
        with suppress(OSError):
            _save_snapshot(file, version, dataset)
    return dataset


def _compute_version(layouts: Sequence[DatasetLayout], other_files: Sequence[Path]) -> str | None:
    """Return a hash of the state of `layouts` and `other_files`, or None if a file is temporary or very recent."""
    digest, start_time_ns = hashlib.sha256(), time.time_ns()
    files = list(other_files)
    for layout in layouts:
        if not cache.is_persistent(layout.index.root):
            return None
        dependencies, values = layout.list_dependencies()
        files += dependencies
        digest.update(ascii(values).encode())
    directories = dict.fromkeys(directory for layout in layouts for directory in layout.index.directories)
    for path, status in _stat_entries(files, list(directories)):
        if status and cache.is_recently_changed(status, start_time_ns):
            return None
        digest.update(os.fsencode(f"{path}\0{status and cache.get_file_version(status)}\0"))
    return digest.hexdigest()


def _stat_entries(files: Sequence[Path], directories: Sequence[Path]) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield the path of each of `files` and of each entry of `directories`, with its status if it is a file."""
    yield from ((str(file), file.stat()) for file in files)
    for directory in directories:
        with os.scandir(directory) as entries:
            yield from ((entry.path, entry.stat() if entry.is_file() else None) for entry in entries)


def _is_reproducible(dataset: Dataset) -> bool:
    """Return whether every image of `dataset` is a file, and none was skipped for an I/O error that may not recur."""
    has_io_error = any(problem.kind is ProblemKind.IO_ERROR for problem in dataset.problems)
    return bool(dataset.samples) and all(isinstance(s.source, Path) for s in dataset.samples) and not has_io_error


def _save_snapshot(file: Path, version: str, dataset: Dataset) -> None:
    samples = dataset.samples
    header = vars(dataset) | {
        "splits": {name: len(split) for name, split in dataset.splits.items()},
        "problems": [(kind.name, *rest) for kind, *rest in dataset.problems],
        "samples": [(s.name, str(s.source), *s.size, s.digest, s.prelabel, len(s.boxes)) for s in samples],
    }
    arrays = {field: np.concatenate([getattr(sample, field) for sample in samples]) for field in BOX_FIELDS}
    arrays["thumbnails"] = np.array([sample.thumbnail for sample in samples])
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with cache.replace_cache_file(file) as stream:
        np.savez(stream, allow_pickle=False, version=version, **arrays)


def _load_snapshot(file: Path, version: str) -> Dataset | None:
    """Return the dataset in `file`, or None if it has another `version`."""
    with file.open("rb") as stream, np.load(stream) as arrays:
        if arrays["version"] != version:
            return None
        header, thumbnails = json.loads(arrays["header"].tobytes()), arrays["thumbnails"]
        boxes, class_ids, difficult, crowd = (arrays[field] for field in BOX_FIELDS)
    file.touch()
    samples, entries, end = [], header.pop("samples"), 0
    for (name, path, width, height, digest, is_prelabel, box_count), thumbnail in zip(entries, thumbnails):
        rows = slice(end, end := end + box_count)
        annotations = boxes[rows], class_ids[rows], difficult[rows], crowd[rows]
        samples.append(Sample(name, Path(path), (width, height), *annotations, digest, thumbnail, is_prelabel))
    bounds = pairwise(accumulate(header["splits"].values(), initial=0))
    splits = {name: samples[start:stop] for name, (start, stop) in zip(header["splits"], bounds)}
    problems = [Problem(ProblemKind[kind], *rest) for kind, *rest in header["problems"]]
    return Dataset(**header | {"splits": splits, "problems": problems})
