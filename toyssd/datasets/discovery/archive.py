"""Extraction of a dataset from a .zip file."""

import atexit
import shutil
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

from toyssd.errors import InputError

MAX_FILE_COUNT = 1_000_000
MAX_RATIO = 200  # of the unpacked size to the archive's, where that is over a gigabyte


def extract_archive(archive: Path) -> Path:
    """Extract `archive` into a temporary directory that is removed at exit, and return that directory."""
    return _extract_once(archive, archive.stat().st_mtime_ns)


@cache
def _extract_once(archive: Path, mtime_ns: int) -> Path:
    directory = Path(tempfile.mkdtemp(prefix="toyssd-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as zip_file:
            size = sum(member.file_size for member in zip_file.infolist())
            max_size = min(shutil.disk_usage(directory).free // 2, max(MAX_RATIO * archive.stat().st_size, 2**30))
            if size > max_size or len(zip_file.infolist()) > MAX_FILE_COUNT:
                raise InputError(
                    f"{archive} would unpack to {size / 2**30:.1f} GB in {len(zip_file.infolist()):,} files, "
                    f"over the limit of {max_size / 2**30:.1f} GB and {MAX_FILE_COUNT:,} files",
                    "Unpack it yourself, and pass the directory",
                )
            (directory / archive.name).mkdir()
            zip_file.extractall(directory / archive.name)  # zipfile confines every member to that directory
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError, OSError) as error:
        raise InputError(f"Cannot unpack {archive}: {error}", "Download it again, or unpack it yourself") from error
    return directory / archive.name
