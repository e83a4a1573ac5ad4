"""The files that show a run's results: the metrics table, the training curves, sample detections, and a batch."""

import csv
import io
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from toyssd.datasets.dataset import Sample
from toyssd.evaluation.drawing import draw_ground_truth_and_detections
from toyssd.inference.detections import Detections
from toyssd.storage.run import METRICS_FILE, SAMPLES_FILE
from toyssd.targets import pad_labels
from toyssd.training.auto_config import select_evenly_spaced
from toyssd.training.data.loader import BatchLoader
from toyssd.utils.file_writing import OutputExistsError, write_atomically, write_file
from toyssd.utils.output_manifest import OutputKind
from toyssd.visualization.charts import plot_training_curves
from toyssd.visualization.drawing import draw_batch

log = logging.getLogger(__name__)

SAMPLE_COUNT = 8
MAX_PREVIEW_INPUTS = 16


def write_metrics(run_directory: Path, history: Sequence[dict[str, float]]) -> None:
    """Write the rows of `history` to metrics.csv in `run_directory`."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in history for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: f"{value:.5g}" for key, value in row.items()} for row in history)
    with _skip_edited_file():
        write_file(run_directory / METRICS_FILE, text.getvalue())


def write_curves(run_directory: Path, history: Sequence[dict[str, float]]) -> None:
    """Plot the losses and the validation mAP of `history` to curves.png in `run_directory`."""
    with _skip_edited_file(), write_atomically(run_directory / "curves.png") as path:
        plot_training_curves(history).savefig(path)


def write_samples(run_directory: Path, detections: Mapping[Sample, Detections], threshold: float, side: int) -> None:
    """Draw evenly spaced samples, `side` px long, with ground truth and `detections` over `threshold`.

    The file is samples.jpg in `run_directory`.
    """
    if samples := select_evenly_spaced(list(detections), SAMPLE_COUNT):
        image = draw_ground_truth_and_detections(samples, [detections[s].above(threshold) for s in samples], side)
        _write_drawing(run_directory / SAMPLES_FILE, image)


def write_batch_preview(run_directory: Path, loader: BatchLoader, classes: Sequence[str]) -> None:
    """Draw the start of the first batch of `loader`, after augmentation, to batch.jpg in `run_directory`."""
    images, labels = loader.load_batch(0, 0, range(min(loader.batch_size, MAX_PREVIEW_INPUTS)))
    _write_drawing(
        run_directory / "batch.jpg", draw_batch(images, pad_labels(labels), classes, loader.mean, loader.std)
    )


def _write_drawing(path: Path, image: Image.Image) -> None:
    with _skip_edited_file(), write_atomically(path, OutputKind.DRAWING) as temporary_path:
        image.save(temporary_path, quality=90)


@contextmanager
def _skip_edited_file() -> Iterator[None]:
    """Log a warning if the file to write was edited by the user, so that the run continues and the file is kept."""
    try:
        yield
    except OutputExistsError as error:
        log.warning("%s", error.args[0])
