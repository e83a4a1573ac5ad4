"""An index of values computed from a dataset's files, in the user's cache directory."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import PIL
import simplejpeg

from toyssd._runtime import cv2
from toyssd._runtime.wheels import get_cache_root

MIN_FILE_AGE_NS = 2 * 10**9  # a newer file could change again within the resolution of its timestamp
MAX_UNUSED_SECONDS = 30 * 24 * 3600


def get_file_version(status: os.stat_result) -> str:
    """Return the size, timestamps and inode in `status`, of which at least one changes when the file does."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def is_recently_changed(status: os.stat_result, start_time_ns: int) -> bool:
    """Return whether the file of `status` changed after, or less than MIN_FILE_AGE_NS before, `start_time_ns`."""
    return max(status.st_mtime_ns, status.st_ctime_ns) >= start_time_ns - MIN_FILE_AGE_NS


class FileCache:
    """JSON values by file. An entry is valid while the file has the same `get_file_version`."""

    def __init__(self, entries: dict[str, list[Any]]) -> None:
        self.entries, self.is_modified, self._start_time_ns = entries, False, time.time_ns()

    def get_value(self, path: Path, compute: Callable[[], Any]) -> Any:
        """Return the stored value for `path`, or else the result of `compute`, which is stored unless it raises."""
        try:
            version = get_file_version(status := os.stat(key := str(path)))
        except OSError:
            return compute()
        if (entry := self.entries.get(key)) and entry[0] == version:
            return entry[1]
        value = compute()
        if not is_recently_changed(status, self._start_time_ns):
            self.entries[key], self.is_modified = [version, value], True
        return value


@contextmanager
def open_file_cache(name: str, root: Path | None) -> Iterator[FileCache]:
    """Yield the cache `name` of the dataset in the directory `root`, and save it on exit if it has changed.

    An unreadable or unwritable cache is empty.
    """
    file, file_cache = get_cache_file(f"{name} {root}"), FileCache({})
    with suppress(OSError, ValueError):
        file_cache = FileCache(json.loads(file.read_bytes()))
        file.touch()
    try:
        yield file_cache
    finally:
        if file_cache.is_modified and is_persistent(root):
            entries = {path: entry for path, entry in file_cache.entries.items() if os.path.exists(path)}
            with suppress(OSError), replace_cache_file(file) as stream:
                stream.write(json.dumps(entries).encode())


def is_persistent(root: Path | None) -> bool:
    """Return whether `root` is a directory other than the temporary one of an extracted archive."""
    return root is not None and not any(part.lower().endswith(".zip") for part in root.parts)


def get_cache_file(key: str) -> Path:
    """Return the path of the cache file for `key` and this version of the code."""
    return get_cache_root() / "datasets" / hashlib.sha256(os.fsencode(f"{key} {_get_code_version()}")).hexdigest()[:32]


@contextmanager
def replace_cache_file(file: Path) -> Iterator[IO[bytes]]:
    """Yield a stream that replaces `file` atomically on exit, and delete the unused cache files beside it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, delete_on_close=False) as temporary:  # readable only by its owner
        yield temporary
        temporary.close()
        os.replace(temporary.name, file)
    for other in file.parent.iterdir():
        if other.stat().st_mtime < time.time() - MAX_UNUSED_SECONDS:
            other.unlink()


@cache
def _get_code_version() -> str:
    """Return a hash of the code and the decoders that compute the cached values."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("datasets/**/*.py"), *package.glob("utils/*.py")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {cv2.__version__} {PIL.__version__} {simplejpeg.__version__}"
