"""How loading, `check` and training grow with the number of images, their pixels and their boxes."""

import csv
import io
import logging
import resource
import shutil
import sys
import time
import tracemalloc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from common import WORK_DIRECTORY, build_command, measure_process, measure_seconds
from PIL import Image

import toyssd
from toyssd._runtime import mx
from toyssd._runtime.wheels import get_wheel_cache
from toyssd.boxes import denormalize_boxes
from toyssd.datasets.cache import MIN_FILE_AGE_NS
from toyssd.datasets.formats.voc import to_voc
from toyssd.datasets.splits.assignment import assign_splits
from toyssd.datasets.splits.grouping import group_related_samples
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.datasets.validation import DeclaredSample, ValidatedDataset
from toyssd.training.learner import Learner
from toyssd.training.trainer import prepare_network
from toyssd.utils.file_writing import find_unused_path

INDEX_CACHE = WORK_DIRECTORY / "cache"


def write_dataset(count: int, size: tuple[int, int], scene_count: int) -> Path:
    """Return a VOC directory of `count` JPEG files of `size`: `scene_count` scenes, repeated with one patch changed."""
    directory = WORK_DIRECTORY / f"set-{count}-{size[0]}"
    if not directory.exists():
        directory.mkdir(parents=True)
        dataset, rng = toyssd.generate(scene_count, size=640), np.random.default_rng(0)
        for first, sample in enumerate(dataset.train):
            image = Image.fromarray(sample.read()).resize(size, Image.Resampling.BILINEAR)
            rows = list(zip(denormalize_boxes(sample.boxes, size).tolist(), sample.class_ids))
            for index in range(first, count, scene_count):
                image.paste(tuple(rng.integers(256, size=3).tolist()), (0, 0, size[0] // 16, size[1] // 16))
                image.save(directory / f"{index}.jpg", quality=90)
                (directory / f"{index}.xml").write_text(to_voc(f"{index}.jpg", size, rows, dataset.classes))
    return directory


def benchmark_many_images() -> None:
    for count in (1000, 10_000):
        directory = write_dataset(count, (640, 640), count // 10)
        loading = measure_process([sys.executable, "-c", f"import toyssd; toyssd.load_dataset({str(directory)!r})"])
        check = measure_process(
            build_command("check", directory, "--output", find_unused_path(WORK_DIRECTORY / "check"))
        )
        # A tiny frozen network at the usual input size fills the cache as fast as images can be read.
        settings = ("--set", "size=320", "frozen=4", "cache_mb=200", "data.val_fraction=0.01", "augment.mosaic=1")
        training = measure_process(
            build_command(
                "train",
                "--data",
                directory,
                "--output",
                find_unused_path(WORK_DIRECTORY / "many"),
                "--time-limit",
                15 + loading.seconds,
                *settings,
            )
        )
        print(
            f"{count} images: loading {loading.seconds:.1f} s, check {check.seconds:.1f} s; "
            f"training with a 200 MB cache peaks at {training.peak_mb:.0f} MB",
            flush=True,
        )


def measure_cpu(arguments: Sequence[str]) -> tuple[float, float]:
    """Run `arguments` on one thread with INDEX_CACHE as toyssd's cache, and return the CPU seconds and peak MB."""
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = measure_process(["env", "OMP_NUM_THREADS=1", f"TOYSSD_CACHE={INDEX_CACHE}", *arguments])
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime, process.peak_mb


def benchmark_index() -> None:
    """Print the cost of a first and a second load and `check`, for 10,000 and 100,000 small images."""
    if not INDEX_CACHE.exists():
        INDEX_CACHE.mkdir(parents=True)
        (INDEX_CACHE / "mxnet").symlink_to(get_wheel_cache())
    for count in (10_000, 100_000):
        directory = write_dataset(count, (160, 120), count // 10)
        time.sleep(MIN_FILE_AGE_NS / 1e9)
        load = [sys.executable, "-c", f"import toyssd; toyssd.load_dataset({str(directory)!r})"]
        for name, command in (("load", load), ("check", build_command("check", directory))):
            shutil.rmtree(INDEX_CACHE / "datasets", ignore_errors=True)
            for ordinal in ("first", "second"):
                seconds, peak_mb = measure_cpu(command)
                print(f"{count} images, {ordinal} {name}: {seconds:.1f} s of CPU, peak {peak_mb:.0f} MB", flush=True)


def generate_samples(count: int, seed: int) -> list[toyssd.Sample]:
    """Return `count` samples without pixels, which have random thumbnails and all the same box."""
    rng, flags = np.random.default_rng(seed), np.zeros(1, bool)
    annotations = np.array([[0.2, 0.2, 0.8, 0.8]]), np.zeros(1, int), flags, flags
    return [
        toyssd.Sample(f"{seed}-{index}.jpg", Path(), (640, 640), *annotations, rng.bytes(10).hex(), thumbnail)
        for index, thumbnail in enumerate(rng.integers(256, size=(count, 256), dtype=np.uint8))
    ]


@contextmanager
def print_cpu_seconds(title: str) -> Iterator[None]:
    start_time = time.process_time()
    yield
    print(f"{title}: {time.process_time() - start_time:.2f} s of CPU", flush=True)


def benchmark_identity() -> None:
    """Print the costs that would be quadratic if all pairs of images, or of boxes, were compared."""
    samples = generate_samples(100_000, 0)
    for count in (20_000, 100_000):
        with print_cpu_seconds(f"Clustering {count} images"):
            group_related_samples(samples[:count])
    for count in (5000, 10_000):
        entries = [DeclaredSample(s, "train" if index % 5 else "val") for index, s in enumerate(samples[:count])]
        with print_cpu_seconds(f"The leak check of {count} images with the same boxes"):
            assign_splits([ValidatedDataset(entries)], ["0"], 0.2)
    manifest, queries = SplitManifest.from_dataset(toyssd.Dataset(["0"], {"train": samples})), generate_samples(1000, 1)
    print(f"The record of 100,000 images in a model file: {len(manifest.to_anonymous_json()) / 1e6:.1f} MB")
    tracemalloc.start()
    manifest.lookup_splits(queries)
    print(f"Matching 1,000 new images against it: peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()
    for count in (1000, 2000, 5000):
        rng, class_ids, flags = np.random.default_rng(0), np.zeros(count, int), np.zeros(count, bool)
        boxes = np.tile(rng.uniform(0, 0.98, (count, 2)), 2) + np.array([0, 0, 0.02, 0.02])
        sample = toyssd.Sample("", Path(), (2000, 2000), boxes, class_ids, flags, flags)
        detections = toyssd.Detections(
            boxes * 2000 + rng.normal(0, 3, boxes.shape), rng.random(count), class_ids, ["0"]
        )
        with print_cpu_seconds(f"Scoring an image with {count} boxes"):
            toyssd.Evaluation(["0"], [sample], [detections], 0.5)


def benchmark_large_images() -> None:
    rates = []
    for size, cache in (((533, 400), 768), ((4000, 3000), 768), ((4000, 3000), 0)):
        options = (
            "--data",
            write_dataset(60, size, 60),
            "--output",
            run := find_unused_path(WORK_DIRECTORY / "large"),
            "--epochs",
            13,
        )
        measure_process(build_command("train", *options, "--set", "size=320", f"cache_mb={cache}"))
        rows = list(csv.DictReader(io.StringIO((run / "metrics.csv").read_text())))
        rates.append(12 / (float(rows[-1]["seconds"]) - float(rows[0]["seconds"])))
    cached, spilled = np.divide(rates[1:], rates[0])
    print(f"12 megapixels train at {cached:.0%} of the rate of scaled images; {spilled:.0%} past the cache's budget")


def benchmark_many_classes() -> None:
    for classes in (80, 800):
        process = measure_process([sys.executable, str(Path(__file__).absolute()), "--score", str(classes)])
        print(f"Scoring 4,000 images of {classes} classes: {process.seconds:.1f} s, peak {process.peak_mb:.0f} MB")


def score_synthetic_detections(classes: int) -> None:
    """Evaluate 4,000 images with `classes` classes, two objects each, and a detection near each object."""
    rng, names, samples, detections = np.random.default_rng(0), list(map(str, range(classes))), [], []
    for _ in range(4000):
        corners, ids, flags = rng.uniform(0, 0.7, (2, 2)), rng.integers(classes, size=2), np.zeros(2, bool)
        samples.append(toyssd.Sample("", Path(), (640, 640), np.hstack([corners, corners + 0.2]), ids, flags, flags))
        detections.append(
            toyssd.Detections(samples[-1].pixel_boxes + rng.normal(0, 8, (2, 4)), rng.random(2), ids, names)
        )
    toyssd.Evaluation(names, samples, detections, 0.5)


def benchmark_crowded_image() -> None:
    corners = np.random.default_rng(0).uniform(0, 0.9, (300, 2))
    crowd, dataset = np.column_stack([np.zeros(300), corners, corners + 0.05]), toyssd.generate(8)
    usual = [sample.labels for sample in dataset.train]
    for name in ("fast", "quickstart"):
        config, network = prepare_network(toyssd.load_config(name, batch_size=8), dataset)
        learner, images = Learner(config, network, [mx.cpu()]), np.ones((8, 3, config.size, config.size), np.float32)
        seconds = [
            measure_seconds(partial(learner.gradient, images, rows))  # on a CPU it waits for the result
            for rows in [usual] * 12 + [[crowd, *usual[1:]]] + [usual] * 10
        ]
        before, crowded, after = 1000 * np.median(seconds[2:12]), 1000 * seconds[12], 1000 * np.median(seconds[13:])
        print(f"{name}: {before:.0f} ms a step, {crowded:.0f} with an image of 300 boxes, {after:.0f} after it")


if __name__ == "__main__":
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    if "--score" in sys.argv:
        score_synthetic_detections(int(sys.argv[-1]))
    for part in (
        benchmark_index,
        benchmark_identity,
        benchmark_many_images,
        benchmark_large_images,
        benchmark_many_classes,
        benchmark_crowded_image,
    ):
        if part.__name__.removeprefix("benchmark_") in sys.argv or len(sys.argv) == 1:
            part()
