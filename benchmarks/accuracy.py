"""Accuracy within a time limit, beside YOLO.

B is the time in which YOLO11n trains on 2,000 images at 640 px. T is ten of its epochs on a dataset at 320 px.
Both, and finished runs, are cached in the work directory, so rows and datasets can be run one at a time.
"""

import argparse
import io
import json
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import (
    WORK_DIRECTORY,
    build_peer_command,
    get_dataset_path,
    measure_training,
    run_json_command,
)
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import toyssd
from toyssd.datasets.formats.coco import to_coco
from toyssd.datasets.formats.yolo import to_yolo
from toyssd.utils.image_transforms import resize_longer_side

NATURAL = {"aquarium": (75.7, 45.4), "helmet": (77.2, 48.9), "wildlife": (94.1, 77.1), "fruit": (88.5, 69.7)}
PUBLISHED = NATURAL | {"pcb": (87.7, 44.8), "asl": (93.8, 78.1), "bccd-tripled": (92.4, 65.0)}
FROM_RANDOM = {"bccd": (89.1, 60.2), "raccoon": (83.7, 43.3), "cards": (95.5, 82.7), "aquarium": (40.4, 17.3)}
FEW_SHOT_DATASETS = ("aquarium", "wildlife", "raccoon")
TIMED_IMAGE_COUNT = 96  # in each of the three epochs that B is measured on


class Row(NamedTuple):
    """A recipe and its time limit, which is `multiple` times the `unit`, or None for no limit."""

    multiple: float | None
    unit: str
    seeds: tuple[int, ...]
    datasets: tuple[str, ...]
    options: tuple[str, ...] = ()
    training_image_count: int | None = None


ROWS = {
    "B": Row(1, "B", (0, 1), (*PUBLISHED,)),
    "quarter": Row(1 / 4, "B", (0,), (*NATURAL,)),
    "4B": Row(4, "B", (0,), (*NATURAL,)),
    "few": Row(1 / 8, "B", (0,), FEW_SHOT_DATASETS, training_image_count=25),
    "few-imagenet": Row(1 / 8, "B", (0,), FEW_SHOT_DATASETS, ("--set", "weights=imagenet"), 25),
    "unlimited": Row(None, "B", (0,), (*PUBLISHED,)),
    "fast": Row(1, "T", (0, 1), (*FROM_RANDOM,)),
    "scratch": Row(2.5, "T", (0,), (*FROM_RANDOM,), ("--config", "scratch")),
}


def measure_peer_epoch(name: str, size: int, stored_size: int, image_count: int | None = None) -> float:
    """Return YOLO11n's fastest of three epochs at `size` px, on `image_count` images that are `stored_size` px long."""
    directory = WORK_DIRECTORY / "peer" / f"{name}-{size}"
    if not (result_path := directory / "epochs.json").exists():
        dataset = toyssd.load_dataset(get_dataset_path(name))
        for kind in ("images", "labels"):
            (directory / kind).mkdir(parents=True, exist_ok=True)
        for index, sample in enumerate(dataset.train[:image_count]):
            image = Image.fromarray(resize_longer_side(sample.read(), stored_size))
            image.save(directory / "images" / f"{index}.jpg", quality=95)
            rows = list(zip(sample.pixel_boxes.tolist(), sample.class_ids.tolist()))
            (directory / "labels" / f"{index}.txt").write_text(to_yolo(sample.size, rows))
        descriptor = {"path": str(directory), "train": "images", "val": "images", "names": dataset.classes}
        (directory / "data.yaml").write_text(json.dumps(descriptor))
        result_path.write_text(
            json.dumps(run_json_command(build_peer_command("epochs", directory / "data.yaml", size)))
        )
    return min(json.loads(result_path.read_text()))


def get_unit_seconds(unit: str, name: str = "") -> float:
    """Return B, or the T of the dataset `name`."""
    if unit == "B":
        return 2000 / TIMED_IMAGE_COUNT * measure_peer_epoch("aquarium", 640, 640, TIMED_IMAGE_COUNT)
    return 10 * measure_peer_epoch(name, 320, 384)


def score_model(model: object, name: str, split: str = "val") -> list[float]:
    """Return `score_samples` for the run `model` on a `split` of the dataset `name`."""
    dataset = toyssd.load_dataset(get_dataset_path(name))
    return score_samples(toyssd.load(str(model)), dataset.splits[split], dataset.classes)


def score_samples(detector: toyssd.Detector, samples: list[toyssd.Sample], classes: list[str]) -> list[float]:
    """Return mAP50 and mAP50-95 in percent, from pycocotools with its defaults. `samples` refer to `classes`."""
    category_ids = {name: class_id + 1 for class_id, name in enumerate(classes)}
    rows = [
        {"image_id": image_id, "category_id": category_ids[label], "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for image_id, detections in enumerate(detector.detect(samples, threshold=0), 1)
        for label, ((x1, y1, x2, y2), score, _) in zip(detections.labels, detections.rows())
        if label in category_ids
    ]
    with redirect_stdout(io.StringIO()):
        ground_truth = COCO()
        ground_truth.dataset = to_coco(samples, classes)
        ground_truth.createIndex()
        evaluation = COCOeval(ground_truth, ground_truth.loadRes(rows), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return (100 * evaluation.stats[[1, 0]]).tolist()


def write_subset(name: str, image_count: int) -> Path:
    """Write the dataset `name` with a seeded sample of `image_count` training images, and return its directory."""
    if not (directory := WORK_DIRECTORY / f"{name}-{image_count}-images").exists():
        dataset = toyssd.load_dataset(get_dataset_path(name))
        indices = np.random.default_rng(0).permutation(len(dataset.train))[:image_count]
        splits = {"train": [dataset.train[index] for index in indices], "val": dataset.val}
        toyssd.save_dataset(replace(dataset, splits=splits), directory)
    return directory


def run_benchmark(label: str, name: str, seed: int, score_test_split: bool) -> list[float]:
    """Train the row `label` on the dataset `name` with `seed`, unless the run is cached, and return its scores."""
    row, directory = ROWS[label], WORK_DIRECTORY / f"{label}-{name}-{seed}"
    data = write_subset(name, row.training_image_count) if row.training_image_count else get_dataset_path(name)
    limit = ("--time-limit", row.multiple * get_unit_seconds(row.unit, name)) if row.multiple else ()
    run = measure_training(directory, "--data", data, *limit, *row.options, "--set", f"seed={seed}")
    scores, config = score_model(directory, name), toyssd.load_config(directory / "config.yaml")
    line = "{:13}{:13} seed {}: {:.1f} / {:.1f}".format(label, name, seed, *scores)
    line += f" in {run.seconds:.0f} s, peak {run.peak_mb:.0f} MB, scale {config.scale}, crop {config.size}"
    if run.seconds >= 600:
        memory = [megabytes for seconds, megabytes in run.memory if seconds >= 60]
        line += f", growth after the first minute {max(memory) / memory[0] - 1:.1%}"
    if score_test_split and name in ("bccd", "aquarium"):
        line += ", test split {:.1f} / {:.1f}".format(*score_model(directory, name, "test"))
    print(line, flush=True)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS), help="with no value, only measure B")
    parser.add_argument("--datasets", nargs="+", choices=PUBLISHED | FROM_RANDOM)
    parser.add_argument("--seeds", nargs="+", type=int, help="overrides the seeds of each row")
    parser.add_argument("--test", action="store_true", help="also score the test splits; never tune on them")
    args = parser.parse_args()
    print(f"B: {get_unit_seconds('B'):.0f} s", flush=True)
    for label in args.rows:
        names = [name for name in args.datasets or ROWS[label].datasets if name in ROWS[label].datasets]
        seeds = args.seeds or ROWS[label].seeds
        if scores := [run_benchmark(label, name, seed, args.test) for seed in seeds for name in names]:
            print("{:13}mean: {:.1f} / {:.1f}".format(label, *np.mean(scores, axis=0)), flush=True)
