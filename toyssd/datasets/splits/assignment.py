"""The split assignment stage, the only code that decides which split a sample is in."""

from collections.abc import Sequence, Set
from dataclasses import replace

from toyssd.datasets.dataset import Dataset, Problem, ProblemKind, Sample
from toyssd.datasets.splits.grouping import group_by_source_image
from toyssd.datasets.splits.identity import ImageFingerprint, find_same_images
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.datasets.splits.sampling import sample_validation_split
from toyssd.datasets.validation import ValidatedDataset


def assign_splits(
    parts: Sequence[ValidatedDataset],
    classes: list[str],
    val_fraction: float,
    manifest: SplitManifest | None = None,
    keep_splits: bool = False,
) -> Dataset:
    """Merge `parts`, whose class ids index `classes`, into a dataset whose training images are in no other split.

    Without a validation split, the test split validates, or else `val_fraction` of the training images. `manifest`
    belongs to the model that will be fine-tuned or evaluated, and its images keep their recorded splits. With
    `keep_splits`, every image stays in its declared split instead.
    """
    dataset, undeclared = _merge_datasets(parts, classes, keep_splits)
    if keep_splits:
        return replace(dataset, splits={name: samples for name, samples in dataset.splits.items() if samples})
    if not dataset.val and dataset.splits["test"] and all(part.can_validate_on_test for part in parts):
        dataset = _update_splits(replace(dataset, uses_test_as_val=True), val=dataset.splits["test"], test=[])
    for split in ("val", "test"):
        dataset = _remove_leaks(dataset, split, manifest)
    dataset = exclude_trained_samples(dataset, manifest)
    candidates = [sample for sample in dataset.train if sample in undeclared or not dataset.val]
    digests = sample_validation_split(candidates, val_fraction, manifest, dataset.val)
    dataset = replace(dataset, uses_test_as_val=dataset.uses_test_as_val and bool(dataset.val))
    if val := [sample for sample in dataset.train if sample.digest in digests]:
        reason = "The validation split lacks some classes" if dataset.val else "There is no validation split"
        train = [sample for sample in dataset.train if sample.digest not in digests]
        dataset = _update_splits(
            dataset, f"{reason}, so {len(val)} images are held out", train=train, val=dataset.val + val
        )
    if dataset.uses_test_as_val:
        note = "There is no validation split, so the test split validates: its score is no test score"
        dataset = _update_splits(dataset, note)
    return replace(dataset, splits={name: split for name, split in dataset.splits.items() if split or name != "test"})


def exclude_trained_samples(dataset: Dataset, manifest: SplitManifest | None) -> Dataset:
    """Return `dataset` without the validation and test images that `manifest` records as training images."""
    for split, samples in dataset.splits.items():
        if manifest and split != "train":
            unseen = [sample for sample, name in zip(samples, manifest.lookup_splits(samples)) if name != "train"]
            if count := len(samples) - len(unseen):
                note = f"{count} images of the {split} split have trained the model, and are skipped"
                dataset = _update_splits(dataset, note, **{split: unseen})
    return dataset


def _update_splits(dataset: Dataset, note: str = "", **splits: list[Sample]) -> Dataset:
    return replace(dataset, splits=dataset.splits | splits, notes=[*dataset.notes, note] if note else dataset.notes)


def _merge_datasets(
    parts: Sequence[ValidatedDataset], classes: list[str], keep_splits: bool
) -> tuple[Dataset, set[Sample]]:
    """Return `parts` as one dataset in their declared splits, and the samples of the parts that have a single split.

    Pre-labels are `train`, and so is a part with a single split unless `keep_splits`.
    An image in several parts has the split of the first and the annotations of the last, which are the corrected
    ones. Pre-labels and implicit background never replace annotations.
    """
    rows, row_indices, repeat_count = list[tuple[str, Sample]](), dict[str, list[int]](), 0
    undeclared_digests = set()
    for part in parts:
        start, has_splits = len(rows), len({entry.declared_split for entry in part.entries}) > 1
        for sample, split, has_annotation_file in sorted(part.entries, key=lambda entry: entry.sample.prelabel):
            if len(parts) > 1 and part.root:
                sample = replace(sample, name=f"{part.root.name}/{sample.name}")
            if sample.digest not in row_indices:
                undeclared_digests |= set() if has_splits else {sample.digest}
                is_held_out = (has_splits or keep_splits) and split in ("val", "test") and not sample.prelabel
                rows.append((str(split) if is_held_out else "train", sample))
                continue
            repeat_count += 1
            for index in row_indices[sample.digest] if has_annotation_file and not sample.prelabel else ():
                rows[index] = rows[index][0], sample
        for index in range(start, len(rows)):
            row_indices.setdefault(rows[index][1].digest, []).append(index)
    splits = {name: [sample for split, sample in rows if split == name] for name in ("train", "val", "test")}
    notes = [note for part in parts for note in part.notes]
    if repeat_count:
        notes.append(f"{repeat_count} images are in several datasets. Each keeps its last checked annotations")
    dataset = Dataset(classes, splits, notes, [problem for part in parts for problem in part.problems])
    return dataset, {sample for sample in dataset.train if sample.digest in undeclared_digests}


def _remove_leaks(dataset: Dataset, split: str, manifest: SplitManifest | None) -> Dataset:
    """Return `dataset` without the training images that are also in `split`, unless `split` mostly copies `train`."""
    trained_keys = {fingerprint.key for fingerprint in manifest.training_fingerprints} if manifest else set()
    samples = dataset.splits[split]
    duplicates = _find_duplicates(dataset.train, samples, trained_keys)
    digests = {duplicate.digest for duplicate in duplicates.values()}
    remaining = [sample for sample in samples if sample.digest not in digests]
    if len(duplicates) > len(dataset.train) / 2 and len(remaining) < len(samples) / 2:
        note = f"The {split} split is a copy of training, so its {len(samples) - len(remaining)} copies are dropped"
        return _update_splits(dataset, note, **{split: remaining})
    problems = [
        Problem(ProblemKind.LEAKED, a.name, f"the same image as {b.name} in {split}") for a, b in duplicates.items()
    ]
    train = [sample for sample in dataset.train if sample not in duplicates]
    return _update_splits(replace(dataset, problems=dataset.problems + problems), train=train)


def _find_duplicates(
    train: Sequence[Sample], held_out: Sequence[Sample], trained_keys: Set[str]
) -> dict[Sample, Sample]:
    """Map each sample of `train` to a sample of `held_out` that is the same image, or has the same source image.

    An image in `trained_keys` matches identical pixels only, so that a run keeps its training images.
    """
    if not held_out:
        return {}
    fingerprints = list(map(ImageFingerprint.from_sample, train))
    matches = find_same_images(fingerprints, list(map(ImageFingerprint.from_sample, held_out)))
    duplicates = {index: held_out[indices[0]] for index, indices in enumerate(matches) if indices}
    for indices in group_by_source_image([*train, *held_out]):
        if indices[-1] >= len(train):
            for index in (index for index in indices if index < len(train)):
                duplicates.setdefault(index, held_out[indices[-1] - len(train)])
    return {
        train[index]: other
        for index, other in sorted(duplicates.items())
        if other.digest == train[index].digest or fingerprints[index].key not in trained_keys
    }
