"""Effects of training at the objects' scale: prediction latency, large photos, and a busy machine."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
from accuracy import PUBLISHED, get_unit_seconds
from common import (
    WORK_DIRECTORY,
    build_command,
    build_peer_command,
    get_dataset_path,
    measure_process,
    run_json_command,
)
from inference import measure_latencies
from PIL import Image

import toyssd
from toyssd.boxes import compute_box_area, denormalize_boxes
from toyssd.datasets.formats.voc import to_voc
from toyssd.utils.file_writing import find_unused_path
from toyssd.utils.image_transforms import resize_longer_side, resize_to_square

PHOTO_SIZE = (4000, 3000)
OBJECT_SIDE = 30
IMAGES_PER_PHOTO = 30


def measure_prediction() -> None:
    """The models of accuracy.py's row B, each on a validation image at its own size, beside YOLO11n at 640 px."""
    ratios = []
    for name in PUBLISHED:
        detector, samples = toyssd.load(WORK_DIRECTORY / f"B-{name}-0"), toyssd.load_dataset(get_dataset_path(name)).val
        image = sorted(samples, key=lambda sample: min(sample.size) / max(sample.size))[len(samples) // 2].read()
        files = [
            detector.export(WORK_DIRECTORY / f"{name}.onnx"),
            Path(run_json_command(build_peer_command("export", "yolo11n", len(detector.classes), 640))),
        ]
        own_ms, peer_ms = measure_latencies(files, [image, resize_to_square(image, 640, letterbox=True)[0]])
        ratios.append(own_ms / peer_ms)
        print(f"{name} at {detector.info.size} px: {own_ms:.1f} ms against {peer_ms:.1f}, {ratios[-1]:.2f}", flush=True)
    print(f"The geometric mean is {np.exp(np.log(ratios).mean()):.2f}")


def write_photos(directory: Path) -> None:
    """Forty photos of thirty images of cards each, shrunk until their objects span about 30 px."""
    dataset, rng = toyssd.load_dataset(get_dataset_path("cards")), np.random.default_rng(0)
    for split, count in (("train", 32), ("val", 8)):
        (directory / split).mkdir(parents=True)
        samples = dataset.splits[split]
        for index in range(count):
            background = Image.fromarray(samples[rng.integers(len(samples))].read()).resize((12, 9))
            photo, rows = background.resize(PHOTO_SIZE, Image.Resampling.BICUBIC), []
            for cell in rng.choice(8 * 6, IMAGES_PER_PHOTO, replace=False):
                sample = samples[rng.integers(len(samples))]
                side = OBJECT_SIDE * max(sample.size) / np.sqrt(np.median(compute_box_area(sample.pixel_boxes)))
                patch = Image.fromarray(resize_longer_side(sample.read(), round(min(side, 480))))
                corner = np.array([cell % 8, cell // 8]) * 500 + rng.integers(500 - np.array(patch.size))
                photo.paste(patch, tuple(corner.tolist()))
                rows += zip(
                    (denormalize_boxes(sample.boxes, patch.size) + np.tile(corner, 2)).tolist(), sample.class_ids
                )
            photo.save(directory / split / f"{index}.jpg", quality=92)
            (directory / split / f"{index}.xml").write_text(to_voc(f"{index}.jpg", PHOTO_SIZE, rows, dataset.classes))


def measure_photos() -> None:
    """12-megapixel photos with small objects, at half of B."""
    if not (directory := WORK_DIRECTORY / "photos").exists():
        write_photos(directory)
    run = find_unused_path(WORK_DIRECTORY / "photos-run")
    training = measure_process(
        build_command("train", "--data", directory, "--output", run, "--time-limit", get_unit_seconds("B") / 2)
    )
    print(f"Training: {training.seconds:.0f} s, peak {training.peak_mb:.0f} MB", flush=True)
    for model in (run, toyssd.load(run).export(run / "model.onnx")):
        process = measure_process(build_command("evaluate", model, "--json", run / "scores.json"))
        scores = json.loads((run / "scores.json").read_text())
        print(
            f"{model.name}: {100 * scores['map50']:.1f} / {100 * scores['map50_95']:.1f} "
            f"in {process.seconds:.0f} s, peak {process.peak_mb:.0f} MB",
            flush=True,
        )


def measure_contention() -> None:
    """A short run alone, and beside a process that keeps one of the two cores busy."""

    def time_training() -> float:
        options = (
            "--data",
            get_dataset_path("bccd"),
            "--epochs",
            2,
            "--output",
            find_unused_path(WORK_DIRECTORY / "busy"),
        )
        return measure_process(build_command("train", *options)).seconds

    alone = time_training()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            beside = time_training()
        finally:
            other.kill()
    print(f"Alone {alone:.0f} s, beside other work {beside:.0f} s: {beside / alone:.2f} times as long")


if __name__ == "__main__":
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    for name, benchmark in {
        "prediction": measure_prediction,
        "photos": measure_photos,
        "busy": measure_contention,
    }.items():
        if name in sys.argv or len(sys.argv) == 1:
            benchmark()
