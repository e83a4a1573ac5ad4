"""The dataset pipeline: discover, read, validate, assign splits. No stage modifies its input."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toyssd.datasets import snapshot
from toyssd.datasets.class_names import read_class_names
from toyssd.datasets.config import DataConfig, to_absolute_paths
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.discovery.image_index import ImageIndex
from toyssd.datasets.discovery.layout import DatasetLayout, discover_dataset
from toyssd.datasets.formats.base import ImageRecord
from toyssd.datasets.prelabels import find_records, mark_prelabels, read_prelabels
from toyssd.datasets.reading.collection import RawDataset, read_annotations, read_python_data
from toyssd.datasets.reading.scanning import NoAnnotationsError, scan_annotations
from toyssd.datasets.splits.assignment import assign_splits, exclude_trained_samples
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.datasets.synthetic import generate
from toyssd.datasets.validation import UNREADABLE_PROBLEMS, ValidatedDataset, resolve_classes, validate_dataset
from toyssd.errors import InputError
from toyssd.utils.output_manifest import OutputKind

log = logging.getLogger(__name__)


def load_dataset(data: Any = None, **settings: Any) -> Dataset:
    """Read and validate a dataset. Its files are never modified.

    `data` is a directory, a .zip, a data.yaml or an annotation file in any supported format; a list of those, to
    merge by class name; a sequence of (image, boxes); or a dictionary of such sequences by split. `settings` are
    the keys of a config's `data` section.
    """
    return read_dataset(data, DataConfig.parse(settings, "data"))


def read_dataset(
    data: Any,
    config: DataConfig,
    manifest: SplitManifest | None = None,
    strict: bool = True,
    *,
    prelabel_records: Sequence[Path] = (),
    keep_splits: bool = False,
) -> Dataset:
    """Load `data`, or the paths in `config` if it is None, keeping the splits that a model's `manifest` records.

    Unless `strict`, `config.rename` and `config.drop` may name absent classes. `prelabel_records` are further
    record files of `prelabel`. With `keep_splits`, no split is sampled, renamed or cleaned of duplicates.
    """
    if paths := to_absolute_paths(data):
        data, config = None, config.model_copy(update={"path": paths})
    if isinstance(data, Dataset):
        _reject_settings(config, set(DataConfig.model_fields) - {"path", "generated"}, "a loaded Dataset")
        return exclude_trained_samples(data, manifest)
    if data is None and not config.path and not config.named_splits:
        if not config.generated:
            raise InputError("No data was given", "Pass --data PATH, or try --config quickstart, which generates data")
        _reject_settings(config, set(DataConfig.model_fields) - {"generated"}, "generated images")
        return exclude_trained_samples(generate(**config.generated.model_dump()), manifest)
    if len(config.paths) > 1 and config.named_splits:
        raise InputError("data.train, data.val and data.test apply to one dataset, and data.path has several")

    class_names = _get_configured_classes(config)

    def build_dataset(raw: Sequence[RawDataset], record_files: Sequence[Path]) -> Dataset:
        classes, class_ids = resolve_classes(raw, class_names, config, strict)
        prelabels = [] if config.prelabels_checked else read_prelabels(record_files)
        validated = [validate_dataset(part, class_ids, config.allow_faulty) for part in raw]
        validated = [mark_prelabels(part, prelabels, classes, config) for part in validated]
        _check_has_boxes(validated, config)
        return assign_splits(validated, classes, config.val_fraction, manifest, keep_splits)

    if data is not None:
        _reject_settings(config, {"format", "train", "val", "test", "unlabelled"}, "data from Python")
        return build_dataset([read_python_data(data, class_names)], prelabel_records)
    roots: Sequence[Path | None] = config.paths or (None,)
    discovered = [discover_dataset(path, config, dict(enumerate(class_names))) for path in roots]
    layouts = [layout for part in discovered for layout in part.layouts.values()]
    directories = [*(part.root for part in discovered), *(path.parent for path in config.paths if path.is_file())]
    records = sorted({*prelabel_records, *find_records(directories, layouts)})
    # The working directory resolves relative paths, and shortens those in the notes.
    key = ascii([config, class_names, manifest and manifest.model_dump_json(), strict, keep_splits, Path.cwd()])
    return snapshot.get_dataset(
        key, layouts, records, lambda: build_dataset([read_annotations(part, config) for part in discovered], records)
    )


def load_images(directory: Path) -> tuple[list[Sample], set[Sample], str]:
    """Return a sample without boxes for each image in `directory`, the annotated ones, and their format name."""
    index, annotated, format_name = ImageIndex(directory.absolute()), set[object](), ""
    with suppress(NoAnnotationsError):
        scan = scan_annotations(DatasetLayout(index, {}))
        annotated, format_name = {record.source for record in scan.annotations.records}, scan.format.name
    originals = [image for image in index.images if index.output_kinds.get(image) != OutputKind.DRAWING]
    if index.images and not originals:
        raise InputError(f"The images in {directory} have boxes drawn on them", "Pass the directory of the originals")
    records = [ImageRecord(str(image.relative_to(index.root)), str(image), source=image) for image in originals]
    dataset = validate_dataset(RawDataset(records, root=index.root), {}, allow_faulty=True)
    for problem in dataset.problems:
        if problem.kind in UNREADABLE_PROBLEMS:
            log.warning("Skipped: %s", problem.detail)
    by_source = {entry.sample.source: entry.sample for entry in dataset.entries}
    samples = [by_source[image] for image in originals if image in by_source]
    return samples, {sample for sample in samples if sample.source in annotated}, format_name


def _check_has_boxes(parts: Sequence[ValidatedDataset], config: DataConfig) -> None:
    if not any(len(entry.sample.boxes) for part in parts for entry in part.entries):
        name = " and ".join(map(str, config.paths)) or "The data"
        examples = (f"  {problem} ({problem.kind.value})" for problem in parts[0].problems[:3])
        raise InputError(f"{name} has no usable boxes at all", *examples, "Annotate some objects first")


def _get_configured_classes(config: DataConfig) -> Sequence[str]:
    if isinstance(config.classes, Path):
        path = next(iter(config.paths), Path())
        return read_class_names((path.parent if path.is_file() else path) / config.classes)
    return config.classes or []


def _reject_settings(config: DataConfig, keys: set[str], data_description: str) -> None:
    if unused_keys := sorted(keys & set(config.model_dump(exclude_defaults=True))):
        raise InputError(f"data.{unused_keys[0]} has no effect on {data_description}", "Remove that setting")
