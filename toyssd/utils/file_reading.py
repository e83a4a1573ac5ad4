"""Reading users' text, JSON and YAML files, with size and nesting limits."""

import json
from pathlib import Path
from typing import Any, ClassVar

import yaml

from toyssd.errors import InputError

SMALL_FILE_BYTES = 8 * 2**20  # the annotations of one image, or a list of classes
LARGE_FILE_BYTES = 512 * 2**20  # the annotations of a whole dataset
YAML_FILE_BYTES = 2**20
MAX_NESTING_DEPTH = 64  # of XML and YAML; JSON stops at Python's recursion limit


def read_bytes(path: Path, limit: int = SMALL_FILE_BYTES) -> bytes:
    """Return the content of `path`. Raises InputError if it is unreadable or larger than `limit` bytes."""
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"{path} has {size / 2**20:,.0f} MB, past the limit of {limit // 2**20} MB for its file type"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error


def read_text(path: Path, limit: int = SMALL_FILE_BYTES) -> str:
    """Return the UTF-8 text of `path`, which has at most `limit` bytes, without a byte-order mark."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start})", "Save it again with the encoding UTF-8"
        ) from error


def read_lines(path: Path, limit: int = SMALL_FILE_BYTES) -> list[tuple[int, str]]:
    """Return the line number and stripped text of each non-blank line of `path`, which has at most `limit` bytes."""
    lines = enumerate(read_text(path, limit).splitlines(), 1)
    return [(line_number, line.strip()) for line_number, line in lines if line.strip()]


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    content = read_bytes(path, LARGE_FILE_BYTES)
    try:
        return json.loads(content)
    except RecursionError as error:
        raise InputError(f"{path} is nested past the limit of about 1,000 levels") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}", "Fix it there, or export it again") from error


class _TextLoader(yaml.SafeLoader):
    """Loads scalars as strings, which preserves class names such as `no` and `007`. The schema converts numbers."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        prefix: [entry for entry in entries if entry[0].endswith(":null")]
        for prefix, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(content: str | bytes, origin: object) -> Any:
    """Parse `content` as YAML without aliases, with every scalar as a string. Error messages name `origin`."""
    try:
        depth = 0
        for event in yaml.parse(content, _TextLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING_DEPTH:
                raise InputError(f"{origin} is nested past the limit of {MAX_NESTING_DEPTH} levels")
            if isinstance(event, yaml.AliasEvent):
                raise InputError(f"{origin} uses the alias *{event.anchor}", "Replace the alias with its value")
        return yaml.load(content, _TextLoader)
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def read_yaml(path: Path) -> Any:
    """Parse the YAML file at `path` with `parse_yaml`."""
    return parse_yaml(read_bytes(path, YAML_FILE_BYTES), path)
