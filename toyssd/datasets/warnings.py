"""The warnings about a loaded dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from toyssd.datasets.class_names import fold_class_name
from toyssd.datasets.dataset import Dataset, ProblemKind
from toyssd.datasets.similarity import cluster_near_duplicates, normalize_thumbnails
from toyssd.datasets.validation import BOX_PROBLEMS, UNREADABLE_PROBLEMS

MAX_EMPTY_FRACTION = 1 / 3
MAX_NEAR_DUPLICATE_FRACTION = 0.05  # of the validation split
MIN_CLASS_BOX_COUNT = 10  # in the training split
SKIPPED_IMAGE_KINDS = (
    *UNREADABLE_PROBLEMS,
    ProblemKind.NO_IMAGE,
    ProblemKind.NO_SPLIT,
    ProblemKind.UNLISTED,
    ProblemKind.MISPLACED,
)


def count_boxes(dataset: Dataset) -> dict[str, Counter[str]]:
    """Return the number of boxes in `dataset`, without ignored regions, by split and class name."""
    return {
        split: Counter(
            dataset.classes[class_id] for sample in samples for class_id in sample.class_ids[~sample.crowd].tolist()
        )
        for split, samples in dataset.splits.items()
    }


def find_warnings(dataset: Dataset) -> list[str]:
    """Return a message for each property of `dataset` that is likely to harm training or its scores."""
    return [*_find_class_warnings(dataset), *_find_duplicate_warnings(dataset), *_find_problem_warnings(dataset)]


def _find_class_warnings(dataset: Dataset) -> Iterator[str]:
    spellings, counts = defaultdict(list), defaultdict(Counter[str], count_boxes(dataset))
    for name in dataset.classes:
        spellings[fold_class_name(name)].append(name)
    for names in spellings.values():
        if len(names) > 1:
            yield f"{' and '.join(map(repr, names))} differ only in case or spacing. To merge them, use data.rename"
    train, val = counts["train"], counts["val"]
    if rare := ", ".join(f"{name} ({train[name]})" for name in dataset.classes if train[name] < MIN_CLASS_BOX_COUNT):
        yield f"Rare classes, with under {MIN_CLASS_BOX_COUNT} training boxes: {rare}. Label more, or use data.drop"
    if unvalidated := ", ".join(name for name in dataset.classes if train[name] and not val[name]):
        yield f"Validation has no box of {unvalidated}, so its scores do not cover every class. Add some to it"


def _find_duplicate_warnings(dataset: Dataset) -> Iterator[str]:
    if leaks := [problem for problem in dataset.problems if problem.kind is ProblemKind.LEAKED]:
        yield f"{len(leaks)} identical images or augmented copies are in two splits, and do not train: {leaks[0]}"
    val_digests = {sample.digest for sample in dataset.val}
    if names := [sample.name for sample in dataset.splits.get("test", []) if sample.digest in val_digests]:
        yield f"{len(names)} test images are identical to validation images; remove them: {', '.join(names[:10])}"
    samples = dataset.train + dataset.val
    if dataset.train and dataset.val and all(sample.thumbnail is not None for sample in samples):
        vectors = normalize_thumbnails([sample.thumbnail for sample in samples])
        train_ids, val_ids = np.split(cluster_near_duplicates(vectors, np.arange(len(samples))), [len(dataset.train)])
        if (count := np.isin(val_ids, train_ids).sum()) > len(val_ids) * MAX_NEAR_DUPLICATE_FRACTION:
            yield (
                f"{count} of {len(val_ids)} validation images are near-duplicates of training images, so the scores "
                "may not hold for other scenes. Validate on separate recordings"
            )


def _find_problem_warnings(dataset: Dataset) -> Iterator[str]:
    counts, samples = Counter(problem.kind for problem in dataset.problems), dataset.samples
    if dataset.prelabels:
        yield f"{dataset.prelabels} images have unchecked pre-labels, which teach a model its own errors. Correct them"
    empty_count = sum(not len(sample.boxes) for sample in samples) - counts[ProblemKind.BACKGROUND]
    if empty_count > max(5, len(samples) * MAX_EMPTY_FRACTION):
        yield (
            f"{empty_count} of {len(samples)} images are annotated as showing no objects, and train as background. "
            "If they are not labelled yet, --set data.unlabelled=skip_empty"
        )
    if count := counts[ProblemKind.CONFLICTING]:
        yield f"{count} images repeat another image with other classes. Remove the incorrect copies"
    if count := counts[ProblemKind.DRAWN]:
        yield f"{count} images have boxes drawn on them, and are skipped. Use the originals"
    if (count := sum(counts[kind] for kind in SKIPPED_IMAGE_KINDS)) > len(samples):
        yield f"{count} images are skipped, and only {len(samples)} are used. See the list of problems"
    count = sum(counts[kind] for kind in (*BOX_PROBLEMS, ProblemKind.MISORDERED))
    total = max(count, sum(len(sample.boxes) for sample in samples) + counts[ProblemKind.MISORDERED])
    if count > total / 10:
        yield f"{count} of {total} boxes were swapped, empty or outside. Check the order and units of the coordinates"
