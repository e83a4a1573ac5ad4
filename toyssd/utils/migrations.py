"""Migrating the files of earlier releases to the current format on loading. No other module knows older formats."""

import unicodedata
from pathlib import Path
from typing import Any

from toyssd.utils.output_manifest import MANIFEST_FILE, OutputKind, map_relative_names, record_outputs

FORMAT_VERSION = 3  # of models, checkpoints, configs and ONNX metadata


def migrate_config(values: dict[str, Any]) -> dict[str, Any]:
    """Migrate the config `values`. A config without `version` was written by a user, and is in the current format."""
    version = str(values.get("version"))
    if version == "1":
        augment = values.get("augment") or {}
        augment = {"degrade": 0} | augment if isinstance(augment, dict) else augment  # format 1 had no such step
        values = _migrate_format_1_network(values) | {"augment": augment}
    return values | {"version": FORMAT_VERSION} if version in ("1", "2") else values


def migrate_metadata(metadata: dict[str, Any], version: int) -> dict[str, Any]:
    """Migrate the `metadata` of a model or a checkpoint from format `version`."""
    if version == 1:
        metadata = metadata | {"network": _migrate_format_1_network(metadata["network"])}
    if version <= 2 and "data" in metadata:  # their datasets kept decomposed accents in class names
        classes = [unicodedata.normalize("NFC", name) for name in metadata["data"]["classes"]]
        metadata = metadata | {"data": metadata["data"] | {"classes": classes}}
    return metadata | {"config": migrate_config(metadata["config"])} if "config" in metadata else metadata


def migrate_split(content: dict[str, Any]) -> dict[str, Any]:
    """Migrate the `content` of split.json. Format 1 listed only the names and the digests of each split."""
    if "version" in content:
        return content
    splits = {split: [{"name": name, "digest": digest} for name, digest in rows] for split, rows in content.items()}
    return {"version": FORMAT_VERSION, "splits": splits}


def migrate_manifest(directory: Path) -> None:
    """Migrate the output manifest of `directory`. Format 1 wrote an empty one, which stood for every file in it."""
    if (directory / MANIFEST_FILE).exists() and not (directory / MANIFEST_FILE).stat().st_size:
        record_outputs(directory, map_relative_names(directory, directory.glob("[!.]*")), OutputKind.RESULT)


def _migrate_format_1_network(values: dict[str, Any]) -> dict[str, Any]:
    """Migrate network settings. In format 1, every input was a fixed square, and unused settings were stored."""
    values = dict(values)
    if "keep_aspect" in values:  # as in all that toyssd saved
        values.setdefault("scale", None)
    backbone = str(values.get("backbone"))
    if backbone == "toy":
        values["neck"] = 0
    if "backbone" in values and backbone != "custom" and not backbone.startswith("gluoncv:"):
        values["layers"] = []
    return values
