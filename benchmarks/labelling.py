"""The labelling loop: finding planted errors, selecting images, the threshold, and comparing models.

Runs have a fixed number of epochs, so nothing here is timed, and datasets can run in parallel.
"""

import argparse
import json
import logging
import shutil
from collections import Counter
from dataclasses import replace
from itertools import combinations, compress, count
from pathlib import Path

import numpy as np
from common import WORK_DIRECTORY, get_dataset_path, require_env_path, run_json_command

import toyssd
from toyssd.boxes import box_iou, centers_to_corners, corners_to_centers, denormalize_boxes
from toyssd.evaluation.scoring import predict_samples
from toyssd.evaluation.threshold import (
    CANDIDATE_THRESHOLDS,
    DEFAULT_THRESHOLD,
    ScoredDetections,
    compute_f1_curve,
    select_threshold,
)
from toyssd.labelling.selection import select_images
from toyssd.labelling.suspects import find_suspects
from toyssd.training.auto_config import resolve_config

EPOCHS = {"cards": 10, "raccoon": 20, "pcb": 10}  # a minute or two on one core
SEEDS = (0, 1, 2)
ERROR_COUNT, TOP_COUNT = 20, 50
INITIAL_IMAGE_COUNT, ADDED_IMAGE_COUNT, STEP_COUNT = 25, 50, 150

# The image's name, the error type, and the xyxy pixel boxes that count as finding it.
PlantedError = tuple[str, str, np.ndarray]


def train_cached(name: str, dataset: toyssd.Dataset, **settings: object) -> toyssd.Detector:
    if (run := WORK_DIRECTORY / "labelling" / name).joinpath("curves.png").exists():
        return toyssd.load(run)
    shutil.rmtree(run, ignore_errors=True)
    return toyssd.fit(data=dataset, output=run, **settings)


def plant_errors(dataset: toyssd.Dataset, seed: int) -> tuple[toyssd.Dataset, list[PlantedError]]:
    """Plant each error type in turn in 20 training images of `dataset`. A single-class dataset gets no wrong class."""
    rng, samples, planted = np.random.default_rng(seed), list(dataset.train), []
    kinds = ["missing", "loose", "spurious", *["wrong_class"] * (len(dataset.classes) > 1)]
    for index in rng.permutation([index for index, sample in enumerate(samples) if len(sample.boxes)]):
        sample, kind = samples[index], kinds[len(planted) % len(kinds)]
        boxes, class_ids, row = sample.boxes.copy(), sample.class_ids.copy(), rng.integers(len(sample.boxes))
        true_box = changed_box = boxes[row].copy()
        if kind == "missing":
            boxes, class_ids = np.delete(boxes, row, axis=0), np.delete(class_ids, row)
        elif kind == "wrong_class":
            class_ids[row] = (class_ids[row] + rng.integers(1, len(dataset.classes))) % len(dataset.classes)
        elif kind == "loose":  # moved and scaled to an IoU of 0.3 to 0.5
            center, side = np.split(corners_to_centers(true_box), 2)
            centers = center + side * rng.uniform(-0.4, 0.4, (99, 2))
            candidates = centers_to_corners(np.hstack([centers, side * rng.uniform(0.6, 1.7, (99, 2))])).clip(0, 1)
            iou_errors = np.abs(box_iou(candidates, true_box)[:, 0] - rng.uniform(0.3, 0.5))
            changed_box = boxes[row] = candidates[iou_errors.argmin()]
        else:  # a box of a usual size, on no object
            sides = (true_box[2:] - true_box[:2]).clip(max=0.4)
            origins = rng.random((99, 2)) * (1 - sides)
            free = [box for box in np.hstack([origins, origins + sides]) if box_iou(box, boxes).max() < 0.02]
            if not free:
                continue
            true_box = changed_box = free[0]
            boxes, class_ids = np.vstack([boxes, true_box]), np.append(class_ids, class_ids[row])
        flags = np.zeros(len(class_ids), bool)
        samples[index] = replace(sample, boxes=boxes, class_ids=class_ids, difficult=flags, crowd=flags)
        planted.append((sample.name, kind, denormalize_boxes([true_box, changed_box], sample.size)))
        if len(planted) == ERROR_COUNT:
            break
    return replace(dataset, splits=dataset.splits | {"train": samples}), planted


def train_with_errors(
    name: str, seed: int, epoch_fraction: float = 1
) -> tuple[toyssd.Detector, toyssd.Dataset, list[PlantedError]]:
    dataset, planted = plant_errors(toyssd.load_dataset(get_dataset_path(name)), seed)
    epochs = round(epoch_fraction * EPOCHS[name])
    return train_cached(f"{name}-planted-{seed}-{epochs}", dataset, epochs=epochs, seed=seed), dataset, planted


def find_ranks(ranking: list[tuple[str, list[float]]], planted: list[PlantedError]) -> np.ndarray:
    """Return the rank, from 1, at which each `planted` error first appears in `ranking`, or infinity."""

    def find_rank(name: str, boxes: np.ndarray) -> float:
        is_match = (image == name and box_iou(box, boxes).max() >= 0.5 for image, box in ranking)
        return next(compress(count(1), is_match), np.inf)

    return np.array([find_rank(name, boxes) for name, _, boxes in planted])


def compute_average_precision(ranks: np.ndarray) -> float:
    return float(np.mean(np.arange(1, len(ranks) + 1) / np.sort(ranks)))


def measure_review(name: str) -> None:
    for seed in SEEDS:
        detector, dataset, planted = train_with_errors(name, seed)
        samples, detections = predict_samples(detector, dataset.train, dataset.classes)
        suspects = find_suspects(samples, detections)
        toyssd_ranks = find_ranks([(suspect.sample.name, suspect.box) for suspect in suspects], planted)
        images = [
            {
                "name": sample.name,
                "boxes": sample.pixel_boxes.tolist(),
                "class_ids": sample.class_ids.tolist(),
                "detections": list(image_detections.above(0.05).rows()),
            }
            for sample, image_detections in zip(samples, detections)
        ]
        (file := detector.run / "predictions.json").write_text(json.dumps([len(dataset.classes), images]))
        python = require_env_path("TOYSSD_CLEANLAB", "the Python of an environment with cleanlab and matplotlib")
        objectlab_ranks = [
            find_ranks(ranking, planted)
            for ranking in run_json_command(
                [str(python), str(Path(__file__).absolute().with_name("objectlab.py")), str(file)]
            )
        ]
        best = max(objectlab_ranks, key=compute_average_precision)
        missed = Counter(kind for (_, kind, _), rank in zip(planted, toyssd_ranks) if rank > TOP_COUNT)
        results = {"toyssd": toyssd_ranks, "ObjectLab's defaults": objectlab_ranks[0], "its best setting": best}
        for title, ranks in results.items():
            summary = f"{(ranks <= TOP_COUNT).sum()} in the top {TOP_COUNT}, AP {compute_average_precision(ranks):.2f}"
            print(f"review {name} seed {seed}, {title}: {summary}")
        print(f"toyssd missed {dict(missed)}", flush=True)


def measure_selection(name: str) -> None:
    """Compare selection strategies at equal step counts. Selection does not see the pool's annotations."""
    dataset = toyssd.load_dataset(get_dataset_path(name))

    def train_subset(title: str, samples: list[toyssd.Sample], seed: int) -> toyssd.Detector:
        subset = replace(dataset, splits={"train": samples, "val": dataset.val})
        config = resolve_config(toyssd.Config(epochs=1), dataset)
        steps = np.ceil(len(samples) * config.input_geometry.count_inputs_per_image(samples) / config.batch_size)
        fixed = config.model_dump(include={"scale", "size", "frozen"})
        return train_cached(f"{name}-{title}-{seed}", subset, epochs=round(STEP_COUNT / steps), seed=seed, **fixed)

    for seed in SEEDS:
        order = [dataset.train[index] for index in np.random.default_rng(seed).permutation(len(dataset.train))]
        start, pool = order[:INITIAL_IMAGE_COUNT], order[INITIAL_IMAGE_COUNT:]
        selected = [pool[index] for index in select_images(pool, start, ADDED_IMAGE_COUNT)]
        parts = {"start": start, "random": start + pool[:ADDED_IMAGE_COUNT], "unlike": start + selected}
        scores = (
            f"{title} {100 * train_subset(title, subset, seed).history[-1]['map50_95']:.1f}"
            for title, subset in parts.items()
        )
        print(f"selection {name} seed {seed}:", ", ".join(scores), flush=True)


def measure_threshold(name: str) -> None:
    """Print the F1 that a threshold from 20 validation images loses on the others, over 100 random draws."""

    def concatenate_detections(parts: list[ScoredDetections]) -> ScoredDetections:
        scores, is_true_positive, gt_counts = zip(*parts)
        return ScoredDetections(np.concatenate(scores), np.concatenate(is_true_positive), sum(gt_counts))

    rng, losses = np.random.default_rng(0), []
    for seed in SEEDS:
        result = train_with_errors(name, seed)[0].evaluate(get_dataset_path(name), "val")
        images = [
            toyssd.coco_scores([sample], [image_detections], result.classes).scored_detections
            for sample, image_detections in zip(result.samples, result.detections)
        ]
        for _ in range(100):
            shuffled = [images[index] for index in rng.permutation(len(images))]
            calibration = concatenate_detections(shuffled[:20])
            held_out_f1 = compute_f1_curve(concatenate_detections(shuffled[20:]))
            max_f1_threshold = CANDIDATE_THRESHOLDS[compute_f1_curve(calibration).argmax()]
            thresholds = select_threshold(calibration) or DEFAULT_THRESHOLD, max_f1_threshold
            losses.append(held_out_f1.max() - np.interp(thresholds, CANDIDATE_THRESHOLDS, held_out_f1))
    print(
        "threshold {}: loses {:.1f} points; the best F1 on those 20 loses {:.1f}".format(
            name, *100 * np.mean(losses, axis=0)
        )
    )


def measure_comparison(name: str) -> None:
    models = [train_with_errors(name, seed)[0] for seed in SEEDS]
    short_run = train_with_errors(name, 0, 0.1)[0]
    for title, pairs in (("seeds", combinations(models, 2)), ("a tenth", [(short_run, models[0])])):
        for first, second in pairs:
            result = first.compare(second, get_dataset_path(name), "val")
            print(f"comparison {name}, {title}: {result.verdict},", result.summary.rpartition(": ")[2], flush=True)


if __name__ == "__main__":
    parts = {
        "review": measure_review,
        "selection": measure_selection,
        "threshold": measure_threshold,
        "comparison": measure_comparison,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", choices=EPOCHS, default=list(EPOCHS))
    args = parser.parse_args()
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    for part_name in args.parts:
        for dataset_name in args.sets:
            parts[part_name](dataset_name)
