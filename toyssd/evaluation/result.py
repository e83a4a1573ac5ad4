"""The result of evaluating a model: metrics, confidence intervals and error analysis."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from toyssd._runtime import has_mxnet
from toyssd.datasets.dataset import Sample
from toyssd.datasets.formats.coco import to_coco
from toyssd.evaluation.advice import recommend_next_step
from toyssd.evaluation.bootstrap import bootstrap_map, compute_interval
from toyssd.evaluation.coco_results import to_coco_results
from toyssd.evaluation.diagnosis import Recall, compute_error_costs, compute_recall_by_size
from toyssd.evaluation.matching import MATCH_IOU
from toyssd.evaluation.metrics import COCO_MAX_DETECTIONS, coco_scores, voc07_map
from toyssd.inference.detections import Detections


@dataclass(repr=False)
class Evaluation:
    """The metrics of `detections`, which has one item for each of the `samples`. It prints as a table.

    AP uses every detection. Precision, recall and `confusion` use those with a score of at least `threshold`.
    """

    classes: list[str]
    samples: list[Sample]
    detections: list[Detections]
    threshold: float
    notes: list[str] = field(default_factory=list)  # which images were scored, and the limitations of the score
    side: int | None = None  # the model's input scale, at which object sizes are measured
    model_name: str = "the model"
    data_name: str = "the given samples"
    confusion: np.ndarray = field(init=False)  # (C + 1, C + 1): true by predicted class, with the background last

    def __post_init__(self) -> None:
        self.coco = coco_scores(self.samples, self.detections, self.classes)
        self.map50, self.map50_95 = self.coco.map50, self.coco.map50_95
        table = self.coco.matches.table
        is_confident = table.scores >= self.threshold
        is_candidate = is_confident[table.pair_detections] & (table.pair_ious >= MATCH_IOU)
        matched_gts = table.match(
            is_candidate & table.pair_same_class, is_candidate & ~table.gt_ignored[table.pair_gts]
        )
        is_counted = is_confident & ~table.is_ignored(matched_gts)
        true_class_ids = np.append(table.gt_class_ids, -1)[matched_gts]
        is_correct, gt_indices = true_class_ids == table.class_ids, np.arange(len(table.gt_ignored))

        self.confusion = np.zeros((len(self.classes) + 1,) * 2, int)
        np.add.at(self.confusion, (true_class_ids[is_counted], table.class_ids[is_counted]), 1)
        np.add.at(self.confusion, (table.gt_class_ids[~table.gt_ignored & ~np.isin(gt_indices, matched_gts)], -1), 1)
        # For each image, a mask of its detections and a mask of its ground-truth boxes.
        is_false_negative = ~table.gt_ignored & ~np.isin(gt_indices, matched_gts[is_correct])
        self.false_positives = table.split_detections(is_counted & ~is_correct)
        self.false_negatives = table.split_gts(is_false_negative)

    @cached_property
    def voc07_map(self) -> float | None:
        """VOC 2007's 11-point mAP at IoU 0.5, or None if GluonCV is not installed."""
        is_available = has_mxnet() and find_spec("gluoncv")
        return voc07_map(self.samples, self.detections, self.classes) if is_available else None

    @cached_property
    def draws(self) -> np.ndarray:
        """mAP50 and mAP50-95 on each bootstrap resample of the images, with shape (200, 2)."""
        return bootstrap_map(self.coco.matches)

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% confidence intervals of `map50` and `map50_95`."""
        scores = {"map50": self.map50, "map50_95": self.map50_95}
        bounds = {name: compute_interval(draws, score) for (name, score), draws in zip(scores.items(), self.draws.T)}
        return {name: (max(low, 0), min(high, 1)) for name, (low, high) in bounds.items()}

    @cached_property
    def error_costs(self) -> dict[str, float]:
        """The mAP50 that each error type costs: missed, confused, loose, duplicate and background."""
        return compute_error_costs(self.coco.matches)

    @property
    def recall_by_size(self) -> dict[str, Recall]:
        """The number of objects in each size bin, and the number of those that are detected."""
        return compute_recall_by_size(self.samples, np.concatenate(self.false_negatives), self.side)

    @property
    def count_error(self) -> dict[str, float]:
        """Detections minus objects per image: the `mean_absolute` error, its `bias`, and the `exact` fraction."""
        errors = np.subtract(*self.count_errors_per_image())
        metrics = {"mean_absolute": np.abs(errors).mean(), "bias": errors.mean(), "exact": (errors == 0).mean()}
        return {name: float(value) for name, value in metrics.items()}

    @property
    def next_step(self) -> str:
        """The action that the metrics recommend."""
        metrics = self.map50, self.error_costs, self.recall_by_size, self.confusion
        return recommend_next_step(len(self.samples), *metrics, self.classes, self.side)

    @property
    def per_class(self) -> dict[str, dict[str, float | None]]:
        """`boxes`, `ap50`, `ap50_95`, `precision` and `recall` by class name. An undefined metric is None."""
        true_positive_counts, gt_counts = self.confusion.diagonal(), self.confusion.sum(axis=1)
        with np.errstate(invalid="ignore"):
            columns = {
                "boxes": gt_counts,
                "ap50": self.coco.precision[0].mean(axis=0),
                "ap50_95": self.coco.precision.mean(axis=(0, 1)),
                "precision": true_positive_counts / self.confusion.sum(axis=0),
                "recall": true_positive_counts / gt_counts,
            }
        return {
            name: {key: None if np.isnan(values[index]) else values[index].item() for key, values in columns.items()}
            for index, name in enumerate(self.classes)
        }

    def count_errors_per_image(self) -> np.ndarray:
        """Return the number of false positives and of false negatives in each image, with shape (2, images)."""
        return np.array([[mask.sum() for mask in masks] for masks in (self.false_positives, self.false_negatives)])

    def to_dict(self) -> dict[str, Any]:
        """Return every metric, in the form that `--json` writes."""
        scores = {key: getattr(self, key) for key in ("map50", "map50_95", "voc07_map", "threshold")}
        counts = {"images": len(self.samples), "detections_per_class": self.coco.max_detections}
        details = {key: getattr(self, key) for key in ("intervals", "error_costs", "count_error", "next_step", "notes")}
        details["recall_by_size"] = {name: row._asdict() for name, row in self.recall_by_size.items()}
        names = {"model": self.model_name, "data": self.data_name}
        return names | scores | counts | {"classes": self.per_class, "confusion": self.confusion.tolist()} | details

    def to_coco(self) -> dict[str, Any]:
        """Return the ground truth in COCO's annotation format, with the default ids of `to_coco_results`."""
        return to_coco(self.samples, self.classes)

    def to_coco_results(self, annotation_file: str | os.PathLike[str] | None = None) -> list[dict[str, Any]]:
        """Return all detections in COCO's result format: `image_id`, `category_id`, xywh `bbox` and `score`.

        The ids are those of the COCO `annotation_file`, matched by file name and class name, or else of `to_coco`.
        """
        path = None if annotation_file is None else Path(annotation_file).expanduser()
        return to_coco_results(self.samples, self.detections, self.classes, path)

    def __repr__(self) -> str:
        rows = [[name, *metrics.values()] for name, metrics in self.per_class.items()]
        headers = ["class", "boxes", "AP50", "AP50-95", "precision", "recall"]
        lines = [f"Model: {self.model_name}", f"Data: {self.data_name}"]
        lines += [tabulate(rows, headers, "plain", ".3f", missingval="-", disable_numparse=[0])]
        lines.append(f"Precision and recall are at a score threshold of {self.threshold:.2f} and an IoU of 0.5.")
        if (limit := self.coco.max_detections) != COCO_MAX_DETECTIONS:
            lines.append(f"COCO's limit of {COCO_MAX_DETECTIONS} detections per image and class is raised to {limit}.")
        totals = f"mAP50 {self.map50:.3f}, mAP50-95 {self.map50_95:.3f}"
        totals += "" if self.voc07_map is None else f", VOC07 mAP {self.voc07_map:.3f}"
        intervals = ("{:.2f} to {:.2f}".format(*bounds) for bounds in self.intervals.values())
        lines += [
            f"{len(self.samples)} images: {totals}",
            "95% intervals: mAP50 {}, mAP50-95 {}".format(*intervals),
            "Points of mAP50 lost: " + ", ".join(f"{name} {100 * cost:.1f}" for name, cost in self.error_costs.items()),
        ]
        return "\n".join([*lines, *self.notes, f"Next: {self.next_step}"])

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `report.html` and its figures into the directory `folder`, and return that directory."""
        from toyssd.evaluation.report import write_report  # Matplotlib is slow to import

        return write_report(self, Path(folder).expanduser())
