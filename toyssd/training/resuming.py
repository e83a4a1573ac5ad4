"""Resuming a run from its checkpoint, with the same settings and the same data."""

import logging
from collections.abc import Mapping
from typing import Any

from toyssd.config.schema import Config
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.splits.manifest import ImageFingerprint, SplitManifest
from toyssd.errors import InputError
from toyssd.storage.checkpoint import CHECKPOINT_FILE, Checkpoint
from toyssd.utils.settings import Settings

log = logging.getLogger(__name__)

MUTABLE_KEYS = {"data", "output", "weights", "finetune"}
MUTABLE_KEYS |= {"device", "loader_workers", "cache_mb", "validation_interval", "checkpoint_seconds"}


def get_fixed_settings(config: Config) -> dict[str, Any]:
    """Return the settings of `config` that cannot change when a run resumes."""
    return config.model_dump(mode="json", exclude=MUTABLE_KEYS) | {"pretrained": config.pretrained}


def summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the summary of `dataset` that a checkpoint stores."""
    return {"classes": dataset.classes, "training images": len(dataset.train), "content": dataset.compute_fingerprint()}


def restore_config(config: Config, checkpoint: Checkpoint) -> Config:
    """Fill the unspecified settings of `config` from `checkpoint`. Raise InputError if a specified one differs."""
    saved = Config.parse(checkpoint.config, CHECKPOINT_FILE)
    explicit_keys = set(_get_explicit_settings(config))
    if config.epochs or config.time_limit:
        explicit_keys |= {"epochs", "time_limit"}
    restored_keys = (set(Config.model_fields) - MUTABLE_KEYS | {"weights"}) - explicit_keys
    augment = saved.augment.model_copy(update=_get_explicit_settings(config.augment))
    config = config.model_copy(update={key: getattr(saved, key) for key in restored_keys} | {"augment": augment})
    _require_equal("settings", get_fixed_settings(saved), get_fixed_settings(config))
    return config


def restore_sample_order(dataset: Dataset, checkpoint: Checkpoint, manifest: SplitManifest) -> None:
    """Sort `dataset.train` as in `manifest`. Raise InputError unless it is `checkpoint`'s data, less a few images."""
    recorded = manifest.splits["train"]
    indices = {(fingerprint.name, fingerprint.digest): index for index, fingerprint in enumerate(recorded)}
    dataset.train.sort(key=lambda sample: indices.get((sample.name, sample.digest), 0))
    summary, known = summarize_dataset(dataset), {(fingerprint.digest, fingerprint.boxes) for fingerprint in recorded}
    missing_count = len(recorded) - len(dataset.train)
    if 0 < missing_count <= max(len(recorded) / 10, 1) and all(
        (sample.digest, ImageFingerprint.from_sample(sample).boxes) in known for sample in dataset.train
    ):
        log.warning("%d of the run's training images are missing, and it continues without them", missing_count)
        summary = checkpoint.dataset_summary | {"classes": dataset.classes}
    _require_equal("data", checkpoint.dataset_summary, summary)


def _get_explicit_settings(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in settings if key in settings.model_fields_set and value != "auto"}


def _require_equal(subject: str, saved: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
    """Raise InputError if the `actual` settings or data, as `subject` says, differ from the `saved` ones."""
    differences = [f"  {key} was {saved[key]}, and is now {actual[key]}" for key in saved if saved[key] != actual[key]]
    if differences:
        raise InputError(
            f"Cannot resume with different {subject}:",
            *differences,
            "To continue the run unchanged, pass only --resume --output RUN",
            "To train its model further with other settings or data, start a new run with --set finetune=RUN",
        )
