"""Selecting the images to evaluate a model on, and running the model on them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toyssd.datasets.class_names import normalize_class_name
from toyssd.datasets.config import DataConfig, to_absolute_paths
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.loading import read_dataset
from toyssd.datasets.split_names import SPLIT_ALIASES
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.errors import InputError
from toyssd.evaluation.caveats import get_score_caveats
from toyssd.evaluation.result import Evaluation
from toyssd.inference.detections import Detections
from toyssd.inference.options import check_threshold
from toyssd.inference.predictor import Predictor
from toyssd.storage import run
from toyssd.utils.progress import create_progress_bar

log = logging.getLogger(__name__)

DATA_SOURCE_KEYS = ("path", "train", "val", "test", "generated")  # the config keys that locate a dataset


class EvaluationData(NamedTuple):
    """The `samples` to score, `notes` on their selection, their `classes`, and a `name` for reports."""

    samples: list[Sample]
    notes: list[str]
    classes: list[str]
    name: str


def load_run_dataset(
    run_directory: Path | None, manifest: SplitManifest | None, data: Any, settings: dict[str, Any]
) -> Dataset:
    """Load the dataset of the run in `run_directory`, or else `data` with the run's renamed and dropped classes.

    `manifest` restores the run's splits. `settings` are keys of the config's `data` section, and override the run's.
    """
    config, _ = _resolve_data_config(run_directory, data, settings)
    records = run.list_prelabel_records(run_directory)
    dataset = read_dataset(data, config, manifest, strict=False, prelabel_records=records)
    log.info("%s", dataset)
    return dataset


def load_evaluation_data(
    run_directory: Path | None, manifest: SplitManifest | None, data: Any, split: str | None, settings: dict[str, Any]
) -> EvaluationData:
    """Apply `load_run_dataset` and `select_evaluation_samples`. Training images are scored only if `split` is given."""
    dataset = load_run_dataset(run_directory, manifest, data, settings)
    config, is_run_data = _resolve_data_config(run_directory, data, settings)
    samples, notes = select_evaluation_samples(dataset, manifest, split, is_run_data)
    if split is None and manifest and set(manifest.lookup_splits(samples)) == {"train"}:
        raise InputError(
            "Every labelled image of this dataset has trained the model, so none is held out for evaluation",
            "Name other labelled images with --data, or score the training images with --split train",
        )
    selected = set(samples)
    splits = " and ".join(name for name, members in dataset.splits.items() if not selected.isdisjoint(members))
    paths = to_absolute_paths(data) if data is not None else config.paths
    location = ", ".join(map(str, paths or ())) or ("the run's dataset" if is_run_data else "the given dataset")
    return EvaluationData(samples, notes, dataset.classes, f"{location} ({splits})" if dataset.val else location)


def get_split_samples(dataset: Dataset, split: str) -> list[Sample]:
    """Return the samples of `split` in `dataset`, or of `all`, without pre-labels. Raises if they have no boxes."""
    name = SPLIT_ALIASES.get(split, split)
    members = dataset.samples if name == "all" else dataset.splits.get(name, [])
    samples = [sample for sample in members if not sample.prelabel]
    if not _has_counted_boxes(samples):
        names = [*(name for name, split_samples in dataset.splits.items() if split_samples), "all"]
        hint = f"Its splits are: {', '.join(names)}"
        if dataset.prelabels:
            hint = "Unchecked pre-labels are not scored. If you have checked them, --set data.prelabels_checked=true"
        raise InputError(f"The dataset has no checked boxes in a split `{name}`", hint)
    return samples


def select_evaluation_samples(
    dataset: Dataset, manifest: SplitManifest | None, split: str | None, is_run_data: bool = False
) -> tuple[list[Sample], list[str]]:
    """Return the samples of `split` in `dataset`, and notes on that selection.

    Without `split`, the run's own dataset (`is_run_data`) yields the validation images that `manifest` records, and a
    copy of it yields its validation split. Another dataset yields all images that have not trained the model.
    """
    run_splits = dict(zip(dataset.samples, manifest.lookup_splits(dataset.samples))) if manifest else {}
    name, notes = SPLIT_ALIASES.get(split or "", split), []
    is_copy = sum(run_splits.get(sample) == "train" for sample in dataset.train) >= 0.99 * len(dataset.train)
    if name is None and dataset.val and (is_run_data or is_copy or manifest is None):
        name = "val"
    samples = get_split_samples(dataset, name or "all")
    if name is None and (unseen := [sample for sample in samples if run_splits.get(sample) != "train"]):
        exclusion = f", excluding {len(samples) - len(unseen)} that trained the model" * (unseen != samples)
        samples, notes = unseen, [f"All {len(unseen)} images are scored{exclusion}"]
    recorded = [sample for sample in samples if run_splits.get(sample) == "val"]
    if split is None and name == "val" and is_run_data and 0 < len(recorded) < len(samples):
        notes = [f"{len(samples) - len(recorded)} validation images are newer than the run; --split val includes them"]
        samples = recorded
    if manifest is None:
        notes.append("The model has no record of the images that trained it, so some of these may have")
    trained_count = sum(run_splits.get(sample) == "train" for sample in samples)
    return samples, notes + get_score_caveats(len(samples), trained_count, dataset.uses_test_as_val and name == "val")


def exclude_training_samples(
    samples: Sequence[Sample], manifests: Sequence[SplitManifest | None]
) -> tuple[list[Sample], list[str]]:
    """Return the `samples` that are training images in none of the `manifests`, and notes on that selection."""
    unseen = list(samples)
    for manifest in filter(None, manifests):
        unseen = [sample for sample, run_split in zip(unseen, manifest.lookup_splits(unseen)) if run_split != "train"]
    if not _has_counted_boxes(unseen):
        raise InputError(
            "Every one of these images with boxes has trained one of the models, so they cannot be compared on them",
            "Name other labelled images with --data",
        )
    notes = []
    if skipped_count := len(samples) - len(unseen):
        notes.append(f"{skipped_count} more images have trained one of the models, and are skipped")
    if not all(manifests):
        notes.append("A model has no record of the images that trained it, so some of these may have")
    return unseen, notes + get_score_caveats(len(unseen))


def predict_samples(
    predictor: Predictor, samples: Sequence[Sample], classes: Sequence[str]
) -> tuple[list[Sample], list[Detections]]:
    """Return `samples` with their `classes` mapped by name to those of `predictor`, and all detections in each."""
    used_classes = {classes[class_id] for sample in samples for class_id in sample.class_ids}
    model_classes = list(map(normalize_class_name, predictor.classes))
    if unknown_classes := sorted(used_classes - set(model_classes)):
        raise InputError(
            f"The data has the classes {unknown_classes}, and the model was trained on {predictor.classes}",
            "Map them with --set 'data.rename={theirs: ours}', or exclude them with --set 'data.drop=[name]'",
        )
    model_class_ids = np.array([model_classes.index(name) if name in used_classes else -1 for name in classes])
    samples = [replace(sample, class_ids=model_class_ids[sample.class_ids]) for sample in samples]
    return samples, list(create_progress_bar(predictor.detect(samples, threshold=0), "Predicting", len(samples)))


def evaluate_samples(
    predictor: Predictor,
    samples: Sequence[Sample],
    notes: list[str],
    classes: Sequence[str],
    threshold: float | None = None,
    model_name: str = "the model",
    data_name: str = "the given samples",
) -> Evaluation:
    """Evaluate `predictor` on `samples`, whose class ids are indices into `classes`.

    `notes`, `model_name` and `data_name` are printed with the result. `threshold` defaults to the model's.
    """
    threshold = predictor.threshold if threshold is None else check_threshold(threshold)
    if not _has_counted_boxes(samples):
        raise InputError("None of the images that have not trained the model has a box", "Name others with --data")
    samples, detections = predict_samples(predictor, samples, classes)
    return Evaluation(
        predictor.classes, samples, detections, threshold, notes, predictor.info.size, model_name, data_name
    )


def evaluate_model(predictor: Predictor, name: str, data: EvaluationData, threshold: float | None) -> Evaluation:
    """Evaluate `predictor`, which reports call `name`, on `data` at the score `threshold`."""
    return evaluate_samples(predictor, data.samples, data.notes, data.classes, threshold, name, data.name)


def _resolve_data_config(run_directory: Path | None, data: Any, settings: dict[str, Any]) -> tuple[DataConfig, bool]:
    """Return the config for reading `data`, and whether it locates the dataset of the run in `run_directory`."""
    config = run.load_run_config(run_directory)
    defaults = config.data.model_dump(exclude_defaults=True) if config else {}
    if data is None and not any((defaults | settings).get(key) is not None for key in DATA_SOURCE_KEYS):
        raise InputError("This model does not record the location of its dataset", "Name annotated images with --data")
    paths = to_absolute_paths(data)
    is_run_path = data is None or bool(config and paths and paths == config.data.paths)
    if not is_run_path:
        class_settings = {key: defaults[key] for key in ("rename", "drop") if key in defaults}
        defaults = {} if isinstance(data, Dataset) else class_settings | {"val_fraction": 0}
    return DataConfig.parse(defaults | settings, "data"), is_run_path and settings.keys().isdisjoint(DATA_SOURCE_KEYS)


def _has_counted_boxes(samples: Sequence[Sample]) -> bool:
    """Return whether `samples` have a box that is not ignored."""
    return any((~sample.ignored).any() for sample in samples)
