"""The output manifest: a hidden file with one JSON line for each version of a file that toyssd wrote in a directory.

A file counts as an output only while its digest is recorded, so a file that a user has edited is never replaced.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path

MANIFEST_FILE = ".toyssd"


class OutputKind(StrEnum):
    """The type of an output file."""

    RESULT = auto()  # a model or a report
    PRELABEL = auto()  # an annotation file of `predict`, whose boxes are in a pre-label record
    DRAWING = auto()  # a user's image or video with boxes drawn on it
    COPY = auto()  # part of a converted dataset


class OutputManifest:
    """A snapshot of the output manifest in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.versions: dict[str, dict[str, str]] = {}  # each file's kind, by its name and then its digest
        with suppress(OSError):
            for line in (directory / MANIFEST_FILE).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line truncated by a crash
                    name, digest, kind = json.loads(line)
                    self.versions.setdefault(name, {})[digest] = kind

    def get_kind(self, name: str) -> str | None:
        """Return the `OutputKind` of the file at the relative path `name`, or None if it is unrecorded or modified."""
        if name not in self.versions or not (self.directory / name).is_file():
            return None
        return self.versions[name].get(_compute_digest(self.directory / name))


def record_outputs(directory: Path, files: Mapping[str, Path], kind: OutputKind) -> None:
    """Append the relative name, digest and `kind` of `files` to the manifest in `directory`. It is process-safe."""
    lines = "".join(f"\n{json.dumps([name, _compute_digest(path), kind])}" for name, path in files.items())
    manifest = directory / MANIFEST_FILE
    try:
        with manifest.open("a") as file:
            file.write(lines)
    finally:
        if manifest.exists() and not manifest.stat().st_size:  # an empty one would mark the directory as an output
            manifest.unlink()


def map_relative_names(directory: Path, paths: Iterable[Path]) -> dict[str, Path]:
    """Return the files among `paths`, keyed by their POSIX path relative to `directory`."""
    return {path.relative_to(directory).as_posix(): path for path in paths if path.is_file()}


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
