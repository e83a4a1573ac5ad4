"""Loading a `Config` from a built-in name, a YAML file or a dictionary, with overrides."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from toyssd.config.schema import Config
from toyssd.errors import InputError
from toyssd.utils.file_reading import parse_yaml, read_yaml
from toyssd.utils.migrations import migrate_config
from toyssd.utils.settings import suggest_closest_match

BUILT_IN_DIRECTORY = Path(__file__).parents[1] / "configs"
RESERVED_NAMES = {"weights": ("coco", "imagenet", "random"), "finetune": ("coco",)}  # these values are not paths

ConfigLike = str | os.PathLike[str] | Mapping[str, Any] | Config


def load_config(config: ConfigLike = "fast", **overrides: Any) -> Config:
    """Load `config`, which is a built-in name, a YAML file or a dictionary, and apply `overrides`. Keys may be dotted.

    >>> load_config("tutorial", **{"augment.flip": True, "lr": "1e-3"}).lr
    0.001
    """
    if isinstance(config, Config):
        config = _merge_sections(config.model_dump(exclude_unset=True), config.model_dump(exclude_defaults=True))
    if isinstance(config, Mapping):
        origin, values = "config", _apply_base(dict(config), Path(), ())
    else:
        origin, values = str(config), _read_config_file(config, Path(), ())
    Config.parse(values, origin)  # so that an error names the file or the overrides, whichever caused it
    result = Config.parse(_apply_overrides(values, _normalize_values(overrides, Path())), "settings")
    if result.data.named_splits and not result.data.path:
        result.data.path = Path(os.path.abspath(origin)).parent  # the file's directory, or the working directory
    return result


def parse_assignments(assignments: Iterable[str], flags: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Parse the KEY=VALUE `assignments` of `--set`, whose values are YAML, and add the `flags` that are not None."""
    values = {key: value for key, value in (flags or {}).items() if value is not None}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"--set expects KEY=VALUE, got `{assignment}`")
        value = parse_yaml(text, f"--set {assignment}")
        key = "data.path" if key == "data" and isinstance(value, str | list) else key
        if key in values and str(values[key]) not in (str(value), str([value])):
            raise InputError(f"{key} is given twice, as {values[key]} and as {value}", "Remove one of them")
        values[key] = value
    return values


def parse_data_assignments(assignments: Iterable[str], paths: list[str] | None) -> dict[str, Any]:
    """Return the `data` section for `assignments` and the dataset `paths`. Raise InputError for any other key."""
    values = _normalize_values(parse_assignments(assignments, {"data.path": paths}), Path())
    if other_keys := set(values) - {"data"}:
        raise InputError(f"--set accepts only keys that begin with `data.` in this command, got `{other_keys.pop()}`")
    return values.get("data", {})


def _read_config_file(name: str | os.PathLike[str], directory: Path, visited: tuple[Path, ...]) -> dict[str, Any]:
    """Read the built-in config or the file `name`, relative to `directory`. The `visited` files extend it."""
    built_in = {path.stem: path for path in sorted(BUILT_IN_DIRECTORY.glob("*.yaml"))}
    path = built_in.get(str(name)) or directory / Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"`{name}` is neither a config file nor a built-in config",
            suggest_closest_match(Path(name).stem, list(built_in)),
        )
    if path.resolve() in visited:
        raise InputError(f"{path} is its own base")
    if not isinstance(values := read_yaml(path) or {}, dict):
        raise InputError(f"{path}: expected lines of `key: value`, with a space after the colon")
    if "names" in values:
        raise InputError(f"{path} describes a YOLO dataset and is not a config", "Pass it as --data")
    return _apply_base(values, path.parent, (*visited, path.resolve()))


def _apply_base(values: dict[str, Any], directory: Path, visited: tuple[Path, ...]) -> dict[str, Any]:
    """Return `values` merged over the config that their `base` key names."""
    values = migrate_config(values)
    base = values.pop("base", None)
    base_values = _read_config_file(str(base), directory, visited) if base else {}
    return _apply_overrides(base_values, _normalize_values(values, directory))


def _normalize_values(values: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Nest the dotted keys of `values`, expand `data: PATH`, and resolve paths relative to `directory`."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key == "data" and isinstance(value, str | os.PathLike | list):
            value = {"path": value}
        if key in ("data", "augment") and value is None:
            continue
        for part in reversed(str(key).split(".")):
            value = {part: value}
        nested = _merge_sections(nested, value)
    data = nested["data"] if isinstance(nested.get("data"), dict) else {}
    for section, key in (nested, "output"), (nested, "finetune"), (nested, "weights"), (data, "path"):
        if key in section and section[key] not in RESERVED_NAMES.get(key, ()):
            section[key] = _make_absolute(section[key], directory)
    return nested


def _make_absolute(path: Any, directory: Path) -> Any:
    """Resolve `path`, or each path of a list, relative to `directory`. Other values are left to validation."""
    if isinstance(path, list):
        return [_make_absolute(item, directory) for item in path]
    return os.path.abspath(directory / Path(path).expanduser()) if isinstance(path, str | os.PathLike) else path


def _apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `overrides` over `values`. An override of `epochs` or `time_limit` resets the other key."""
    if overrides.get("epochs") or overrides.get("time_limit"):
        values = {**values, "epochs": None, "time_limit": None}
    return _merge_sections(values, overrides)


def _merge_sections(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `overrides` over `values` recursively."""
    merged = dict(values)
    for key, value in overrides.items():
        section = merged[key] if isinstance(merged.get(key), Mapping) else {}
        merged[key] = _merge_sections(section, value) if isinstance(value, Mapping) else value
    return merged
