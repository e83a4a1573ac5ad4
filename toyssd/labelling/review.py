"""The likely annotation errors of a dataset, as JSON, CSV and an HTML report."""

import csv
import io
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from toyssd._runtime import cv2
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.evaluation.scoring import get_split_samples, load_run_dataset, predict_samples
from toyssd.inference.predictor import Predictor
from toyssd.labelling.suspects import Suspect, find_suspects
from toyssd.utils.file_writing import escape_csv_cell, write_file
from toyssd.utils.image_transforms import get_image_size, resize_longer_side
from toyssd.visualization.reports import REPORT_FILE, encode_image_url, render_template

MAX_REPORTED = 200  # suspects in the HTML report
MAX_PRINTED = 5
STRONG_SUSPICION = 0.5
CROP_SIZE = 280  # pixels
CROP_CONTEXT = 2.2  # the ratio of a crop's side to that of its boxes
ANNOTATION_COLOR, DETECTION_COLOR, OTHER_ANNOTATION_COLOR = "#1f77f4", "#f58231", "#d8d8d8"
CSV_COLUMNS = ("image", "kind", "label", "predicted", "confidence", "score")


def describe_suspect(suspect: Suspect) -> str:
    """Return the annotation and the prediction of `suspect` as one phrase."""
    prediction = f"predicted {suspect.predicted} {suspect.confidence or 0:.2f}"
    return {
        "missing": f"not labelled, {prediction}",
        "wrong_class": f"labelled {suspect.label}, {prediction}",
        "loose": f"labelled {suspect.label}, {prediction} with another box",
        "spurious": f"labelled {suspect.label}, no confident detection",
    }[suspect.kind]


@dataclass(repr=False)
class Review:
    """The `suspects` in `image_count` images, by descending score. It prints as a summary."""

    suspects: list[Suspect]
    image_count: int

    @property
    def summary(self) -> str:
        """The number of suspects of each kind."""
        counts = Counter(suspect.kind.replace("_", " ") for suspect in self.suspects).most_common()
        kinds = ", ".join(f"{count} {kind}" for kind, count in counts)
        strong_count = sum(suspect.score >= STRONG_SUSPICION for suspect in self.suspects)
        totals = f"{len(self.suspects)} suspects in {self.image_count} images, {strong_count} of them strong"
        return f"{totals}: {kinds}" if kinds else totals

    def __repr__(self) -> str:
        lines = [f"  {suspect.sample.name}: {describe_suspect(suspect)}" for suspect in self.suspects[:MAX_PRINTED]]
        return "\n".join([self.summary, *lines])

    def to_dict(self) -> dict[str, Any]:
        """Return the suspects in the form that `--json` writes."""
        return {"images": self.image_count, "suspects": [_serialize_suspect(suspect) for suspect in self.suspects]}

    def to_csv(self) -> str:
        """Return the suspects as CSV text."""
        writer = csv.writer(text := io.StringIO())
        writer.writerow([*CSV_COLUMNS, "xmin", "ymin", "xmax", "ymax"])
        for entry in map(_serialize_suspect, self.suspects):
            cells = [escape_csv_cell(entry[key]) if isinstance(entry[key], str) else entry[key] for key in CSV_COLUMNS]
            writer.writerow([*cells, *entry["box"]])
        return text.getvalue()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write a self-contained `report.html` into the directory `folder`, and return the file's path."""
        reported, ranks_by_sample, crops = self.suspects[:MAX_REPORTED], defaultdict(list), dict[int, str]()
        for rank, suspect in enumerate(reported):
            ranks_by_sample[suspect.sample].append(rank)
        for sample, ranks in ranks_by_sample.items():
            image = sample.read()
            crops |= {rank: encode_image_url(Image.fromarray(_draw_crop(image, reported[rank]))) for rank in ranks}
        cards = [(suspect, describe_suspect(suspect), crops[rank]) for rank, suspect in enumerate(reported)]
        path = Path(folder, REPORT_FILE).expanduser()
        write_file(path, render_template("review.html", review=self, cards=cards))
        return path


def review_dataset(
    predictor: Predictor,
    run_directory: Path | None,
    manifest: SplitManifest | None,
    data: Any,
    split: str,
    settings: dict[str, Any],
) -> Review:
    """Implement `Detector.review` for the `predictor` from `run_directory`, whose images `manifest` records."""
    dataset = load_run_dataset(run_directory, None if split == "all" else manifest, data, settings)
    samples, training_samples = get_split_samples(dataset, split), set(dataset.train)
    if manifest:
        is_trained = [run_split == "train" for run_split in manifest.lookup_splits(samples)]
    else:
        is_trained = [sample in training_samples for sample in samples]
    return Review(find_suspects(*predict_samples(predictor, samples, dataset.classes), is_trained), len(samples))


def _serialize_suspect(suspect: Suspect) -> dict[str, Any]:
    source = suspect.sample.source
    # A .zip file is extracted into a temporary directory of the same name, which is deleted on exit.
    has_stable_path = isinstance(source, Path) and all(parent.suffix.lower() != ".zip" for parent in source.parents)
    return {
        "image": str(source) if has_stable_path else suspect.sample.name,
        "box": np.round(suspect.box, 2).tolist(),
        "kind": suspect.kind,
        "label": suspect.label,
        "predicted": suspect.predicted,
        "predicted_box": suspect.predicted_box and np.round(suspect.predicted_box, 2).tolist(),
        "confidence": suspect.confidence and round(suspect.confidence, 4),
        "score": round(suspect.score, 4),
    }


def _draw_crop(image: np.ndarray, suspect: Suspect) -> np.ndarray:
    """Return the region of `image` around `suspect`, with the annotations and the detection drawn on it."""
    size, boxes = np.array(get_image_size(image)), np.array([suspect.box, suspect.predicted_box or suspect.box])
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    sides = np.minimum(max(CROP_CONTEXT * (high - low).max(), 48), size).astype(int)
    origin = np.clip((low + high - sides) / 2, 0, size - sides).astype(int)
    (x, y), (width, height) = origin, sides
    crop = resize_longer_side(image[y : y + height, x : x + width], CROP_SIZE)
    layers: list[tuple[Any, str, int]] = [
        (suspect.sample.pixel_boxes, OTHER_ANNOTATION_COLOR, 1),
        (boxes[:1] if suspect.label else [], ANNOTATION_COLOR, 5),
        (boxes[1:] if suspect.predicted else [], DETECTION_COLOR, 2),  # thinner, so coincident edges show both colors
    ]
    for layer_boxes, color, thickness in layers:
        for box in layer_boxes:
            x1, y1, x2, y2 = ((box - np.tile(origin, 2)) * CROP_SIZE / sides.max()).round().astype(int).tolist()
            cv2.rectangle(crop, (x1, y1), (x2, y2), ImageColor.getrgb(color), thickness)
    return crop
