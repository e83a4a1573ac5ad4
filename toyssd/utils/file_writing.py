"""Atomic writes: every output is written under a temporary name and then renamed, so it is complete or absent.

An existing file is replaced only if toyssd wrote it and its content is unchanged.
"""

import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from toyssd.errors import InputError, OutputError, ToyssdError
from toyssd.utils.output_manifest import OutputKind, OutputManifest, map_relative_names, record_outputs

TEMPORARY_PREFIX = ".partial-"
PATH_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.ENOENT)

_manifests: dict[Path, OutputManifest] = {}  # append-only, so a cached entry stays valid


class OutputExistsError(InputError):
    """An output path holds a file or directory that toyssd must not replace."""


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `path`-2, `path`-3 and so on that does not exist."""
    numbered_paths = (path.with_name(f"{path.name}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered_paths) if not os.path.lexists(candidate))


@contextmanager
def claim_unused_directory(path: Path) -> Iterator[Path]:
    """Create and yield the directory `find_unused_path(path)`, and remove it on exit if it is still empty.

    Creation is atomic, so concurrent processes never get the same directory.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            (directory := find_unused_path(path)).mkdir()
            break
    try:
        yield directory
    finally:
        with suppress(OSError):
            directory.rmdir()


def check_replaceable(*paths: Path) -> None:
    """Raise InputError unless all `paths` are distinct and may be written. Call it before long work, to fail early."""
    seen_paths = set()
    for path in paths:
        real_path = _resolve_path(path)
        if real_path in seen_paths:
            raise InputError(f"{path} is named for two outputs", "Give each a name of its own")
        seen_paths.add(real_path)
        if real_path.exists() and not _is_replaceable_output(real_path):
            raise OutputExistsError(
                f"{path} exists, and is not an unchanged output of toyssd, so it will not be overwritten",
                "Choose another name, or remove it",
            )


@contextmanager
def write_atomically(
    path: Path,
    kind: OutputKind = OutputKind.RESULT,
    check_existing: bool = True,
    manifest_directory: Path | None = None,
) -> Iterator[Path]:
    """Yield a temporary path to write and verify. On success, it is flushed to disk and renamed to `path`.

    The output manifest in `manifest_directory`, an ancestor of `path` that defaults to its parent, records the
    file as `kind`. `check_existing=False` skips `check_replaceable`, for a run's own state, which its lock protects.
    """
    real_path = _resolve_path(path)
    temporary_path = real_path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}{real_path.suffix[:16]}")
    checked_paths = [path] if check_existing else []
    check_replaceable(*checked_paths)
    with _guard_write(path, temporary_path):
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        check_replaceable(*checked_paths)
        root = _resolve_path(manifest_directory or real_path.parent)
        root = root if real_path.is_relative_to(root) else real_path.parent
        record_outputs(root, {real_path.relative_to(root).as_posix(): temporary_path}, kind)
        temporary_path.replace(real_path)


def check_new_directory(path: Path) -> None:
    """Raise InputError unless `path` does not exist or is an empty directory."""
    real_path = _resolve_path(path)
    if real_path.exists() and (
        not real_path.is_dir() or any(not entry.name.startswith(TEMPORARY_PREFIX) for entry in real_path.iterdir())
    ):
        raise InputError(f"{path} already exists and is not empty", "Choose another --output")


@contextmanager
def create_directory_atomically(path: Path, kind: OutputKind) -> Iterator[Path]:
    """Yield a temporary directory for outputs of `kind`. On success it becomes `path`, which must be new or empty."""
    check_new_directory(path)
    real_path = _resolve_path(path)
    # An existing directory is filled in place, as it may be a mount point or a process's working directory.
    parent = real_path if real_path.exists() else real_path.parent
    temporary_path = parent / f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}"
    with _guard_write(path, temporary_path), _lock_directory(temporary_path):
        for abandoned in parent.glob(TEMPORARY_PREFIX + "[0-9a-f]" * 8 + "/"):  # by a process that was killed
            with suppress(OSError), _lock_directory(abandoned):
                shutil.rmtree(abandoned)
        temporary_path.mkdir()
        yield temporary_path
        record_outputs(temporary_path, map_relative_names(temporary_path, temporary_path.rglob("*")), kind)
        if parent == real_path:
            for entry in sorted(
                temporary_path.iterdir(), key=lambda item: item.name.lower() in ("annotations", "labels")
            ):
                entry.rename(real_path / entry.name)
        else:
            temporary_path.rename(real_path)


def write_file(path: Path, content: str | bytes, kind: OutputKind = OutputKind.RESULT, **options: Any) -> None:
    """Write `content`, as UTF-8 if it is text, to `path`. `kind` and `options` are those of `write_atomically`."""
    with write_atomically(path, kind, **options) as temporary_path:
        temporary_path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def to_json(content: Any) -> str:
    """Serialize `content` as indented JSON with a final newline."""
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a lock file beside `directory`. Raises TimeoutError if a running process holds it."""
    from filelock import FileLock  # slow to import

    lock_path = directory.with_name(f"{directory.name}.lock")
    lock = FileLock(lock_path, blocking=False)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        lock_path.unlink(missing_ok=True)


def _resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path.expanduser()))


def _is_replaceable_output(path: Path) -> bool:
    """Return whether `path` is an unchanged output of toyssd, other than a file of a converted dataset."""
    for directory in path.parents:
        name = path.relative_to(directory).as_posix()
        kind = _manifests[directory].get_kind(name) if directory in _manifests else None
        if kind is None:
            _manifests[directory] = OutputManifest(directory)
            kind = _manifests[directory].get_kind(name)
        if kind:
            return kind != OutputKind.COPY
    return False


@contextmanager
def _guard_write(path: Path, temporary_path: Path) -> Iterator[None]:
    """Create the parents of `temporary_path`, and remove it and any new empty parents on exit. Errors name `path`."""
    new_directories = [directory for directory in temporary_path.parents if not os.path.exists(directory)]
    try:
        temporary_path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except ToyssdError:
        raise
    except OSError as error:
        error_type = InputError if error.errno in PATH_ERRNOS else OutputError
        raise error_type(f"Cannot write {path}: {error.strerror or error}", "Any existing file is unchanged") from error
    finally:
        with suppress(OSError):
            shutil.rmtree(temporary_path) if temporary_path.is_dir() else temporary_path.unlink(missing_ok=True)
            for directory in new_directories:
                directory.rmdir()


def escape_csv_cell(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
