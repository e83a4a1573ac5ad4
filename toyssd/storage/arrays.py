"""Named arrays and JSON metadata in one safetensors file, with a format version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from toyssd.errors import InputError
from toyssd.utils.file_writing import write_file
from toyssd.utils.migrations import FORMAT_VERSION, migrate_metadata


def write_arrays(path: Path, kind: str, arrays: Mapping[str, np.ndarray], metadata: Any) -> None:
    """Write `arrays`, the JSON of `metadata` and a checksum to `path`, as a safetensors file of this `kind`."""
    arrays, text = {name: np.ascontiguousarray(array) for name, array in arrays.items()}, json.dumps(metadata)
    header = {"toyssd": kind, "version": str(FORMAT_VERSION), "notes": text, "crc32": _compute_checksum(arrays, text)}
    write_file(path, save(arrays, header), check_existing=False)


def read_arrays(path: Path, kind: str) -> tuple[dict[str, np.ndarray], Any]:
    """Return the arrays and the metadata of the file `path`, which must be of this `kind`. Reading runs no code."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if header.get("toyssd") != kind:
                raise InputError(f"{path} is damaged, or is not a toyssd {kind}")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged, or is not a toyssd {kind}: {error}") from error
    if header.get("crc32") != _compute_checksum(arrays, header.get("notes", "")):
        raise InputError(f"{path} is damaged: its checksum is wrong")
    version = parse_format_version(header.get("version"), path)
    return arrays, migrate_metadata(json.loads(header["notes"]), version)


def parse_format_version(text: str | None, path: Path) -> int:
    """Return the format version `text` of the file `path`, or raise InputError if this release cannot read it."""
    if text not in [str(version) for version in range(1, FORMAT_VERSION + 1)]:
        raise InputError(f"{path} has format {text}, and this toyssd reads up to {FORMAT_VERSION}", "Upgrade toyssd")
    return int(str(text))


def _compute_checksum(arrays: Mapping[str, np.ndarray], text: str) -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, zlib.crc32(f"{name}{arrays[name].shape}".encode(), crc))
    return str(crc)
