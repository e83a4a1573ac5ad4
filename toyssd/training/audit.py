"""The audit of a dataset: its contents, its problems, and the anchor coverage of its boxes."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toyssd._runtime import has_mxnet
from toyssd._runtime.platform_support import get_unsupported_reason
from toyssd.boxes import compute_box_sides
from toyssd.config.loading import load_config
from toyssd.config.resolved import NetworkConfig, ResolvedConfig
from toyssd.datasets.config import to_absolute_paths
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.datasets.loading import read_dataset
from toyssd.datasets.warnings import count_boxes, find_warnings
from toyssd.training.auto_config import describe_config, resolve_config
from toyssd.utils.file_writing import write_file
from toyssd.utils.image_transforms import resize_longer_side
from toyssd.visualization.charts import plot_box_sizes
from toyssd.visualization.drawing import draw_boxes, make_image_grid
from toyssd.visualization.reports import REPORT_FILE, encode_data_url, encode_image_url, encode_png, render_template

if TYPE_CHECKING:  # the networks need MXNet, and the rest of an audit does not
    from toyssd.modeling.anchor_fitting import AnchorFit

MIN_ANCHOR_COVERAGE = 0.5
PREVIEW_IMAGE_COUNT = 12


@dataclass(repr=False)
class Audit:
    """The result of `audit`. It prints as a summary, and `save` writes the HTML report."""

    dataset: Dataset
    config: ResolvedConfig
    grid_sizes: list[int]
    anchors: AnchorFit | None  # None without MXNet
    counts: dict[str, Counter[str]]  # of boxes, by split and class
    warnings: list[str]

    @property
    def plan(self) -> str:
        """A one-sentence description of the resolved training config."""
        return describe_config(self.config, self.dataset).replace("Training", "It would train", 1)

    @property
    def omission(self) -> str:
        """A sentence on what was not checked because MXNet is absent, or else an empty string."""
        advice = "" if get_unsupported_reason() else ". Run `toyssd setup` to include them"
        return "" if self.anchors else f"Anchor coverage and input size are not checked, as that needs MXNet{advice}"

    @property
    def verdict(self) -> str:
        """The summary, in one line."""
        problems = f"Problems fixed or skipped: {len(self.dataset.problems)}."
        if self.warnings:
            verdict = f"Read the warnings before training. Warnings: {len(self.warnings)}. {problems}"
        else:
            verdict = f"Trains as it is. {problems}" if self.dataset.problems else "Ready to train: nothing is wrong."
        return verdict if self.anchors else f"{verdict} Anchor coverage was not checked."

    def __repr__(self) -> str:
        network = [self.omission]
        if self.anchors:
            network = [self.plan, str(self.anchors).removesuffix(self.anchors.advice)]
        warnings = [f"Warning: {text}" for text in self.warnings[:10]]
        return "\n".join([str(self.dataset), *network, *warnings, self.verdict])

    def to_dict(self) -> dict[str, Any]:
        """Return the counts, problems, warnings and anchors as JSON-serializable values."""
        total = sum(self.counts.values(), Counter[str]())
        return {
            "images": len(self.dataset.samples),
            "boxes": total.total(),
            "classes": {name: total[name] for name in self.dataset.classes},
            "splits": {
                name: {"images": len(self.dataset.splits[name]), "boxes": c.total()} for name, c in self.counts.items()
            },
            "problems": [
                {"kind": p.kind.name.lower(), "place": p.source_location, "detail": p.detail}
                for p in self.dataset.problems
            ],
            "warnings": self.warnings,
            "prelabels": self.dataset.prelabels,
            "anchors": self.anchors and asdict(self.anchors) | {"size": self.config.size, "scale": self.config.scale},
        }

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the self-contained `report.html` into the directory `folder`, and return its path."""
        write_file(path := Path(folder, REPORT_FILE).expanduser(), self._render_report())
        return path

    def _render_report(self) -> str:
        dataset = self.dataset
        problems = defaultdict(list)
        for problem in dataset.problems:
            problems[problem.kind.value].append(problem)
        previews = _select_previews(dataset.samples)
        images = [
            draw_boxes(resize_longer_side(s.read(300), 300), s.boxes[~s.crowd], s.class_ids[~s.crowd], dataset.classes)
            for s in previews
        ]
        return render_template(
            "check.html",
            audit=self,
            problems=problems,
            samples=encode_image_url(make_image_grid(images, [Path(sample.name).name[:32] for sample in previews])),
            sizes=self.anchors and self._plot_box_sizes(self.anchors),
            command=f"toyssd train --data {shlex.join(map(str, self.config.data.paths)) or 'PATH'}",
        )

    def _plot_box_sizes(self, fit: AnchorFit) -> str:
        from toyssd.anchors import compute_anchor_sides

        size = self.config.size
        anchors = [compute_anchor_sides(*level) * size for level in zip(fit.sizes, fit.ratios)]
        boxes = compute_box_sides(self.config.input_geometry.compute_input_boxes(self.dataset.train)) * size
        return encode_data_url(
            "png", encode_png(plot_box_sizes(boxes, anchors, [size / grid_size for grid_size in self.grid_sizes]))
        )


def audit(dataset: Any, config: Any = "fast") -> Audit:
    """Audit `dataset`, a Dataset or any input of `load_dataset`, for training with `config`."""
    config = load_config(config, **({"data.path": to_absolute_paths(dataset)} if to_absolute_paths(dataset) else {}))
    dataset = dataset if isinstance(dataset, Dataset) else read_dataset(dataset, config.data)
    config = resolve_config(config, dataset)
    counts, warnings = count_boxes(dataset), find_warnings(dataset)
    if not has_mxnet():
        return Audit(dataset, config, [], None, counts, warnings)

    from toyssd.modeling.architectures import build_architecture
    from toyssd.training.network_builder import choose_anchors

    architecture = build_architecture(NetworkConfig.from_config(config))
    anchors = choose_anchors(config, architecture, config.input_geometry.compute_input_boxes(dataset.train))
    warnings += filter(None, [anchors.advice])
    if anchors.coverage < MIN_ANCHOR_COVERAGE and not config.loss_spec.matches_by_cell:
        warnings.append(
            f"Anchors cover only {anchors.coverage:.0%} of the boxes, so most objects will be missed. "
            "Use anchors=fit, or --config fast"
        )
    return Audit(dataset, config, architecture.compute_grid_sizes(), anchors, counts, warnings)


def _select_previews(samples: Sequence[Sample]) -> list[Sample]:
    """Return PREVIEW_IMAGE_COUNT of `samples`, round-robin by class so that rare classes appear."""
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(samples)).tolist():
        for class_id in set(samples[index].class_ids.tolist()):
            by_class[class_id].append(samples[index])
    rounds = zip_longest(*(members[:PREVIEW_IMAGE_COUNT] for members in by_class.values()))
    return list(dict.fromkeys(sample for group in rounds for sample in group if sample))[:PREVIEW_IMAGE_COUNT]
