"""Comparing two models on the same images with a paired bootstrap."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toyssd.evaluation.bootstrap import compute_interval
from toyssd.evaluation.caveats import MIN_IMAGE_COUNT
from toyssd.evaluation.result import Evaluation

SEED_MARGIN = 0.01  # in mAP50-95: resampling the images does not measure the variance between training seeds


@dataclass(repr=False)
class Comparison:
    """The evaluations `first` and `second` of two models with the given `names`. It prints as a verdict."""

    first: Evaluation
    second: Evaluation
    names: tuple[str, str]

    @property
    def difference(self) -> float:
        """The first model's mAP50-95 minus the second's."""
        return self.first.map50_95 - self.second.map50_95

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of `difference`, widened by `SEED_MARGIN` on each side."""
        low, high = compute_interval(self.first.draws[:, 1] - self.second.draws[:, 1], self.difference)
        return low - SEED_MARGIN, high + SEED_MARGIN

    @property
    def verdict(self) -> str:
        """`better`, `worse` or `too close to call`, which it always is on fewer than 20 images."""
        low, high = self.interval
        if len(self.first.samples) < MIN_IMAGE_COUNT:
            return "too close to call"
        return "better" if low > 0 else "worse" if high < 0 else "too close to call"

    @property
    def summary(self) -> str:
        """The verdict in a sentence."""
        first, second = self.names
        if (image_count := len(self.first.samples)) < MIN_IMAGE_COUNT:
            return f"No verdict on {first} and {second}: it requires {MIN_IMAGE_COUNT} images, got {image_count}"
        is_close = self.verdict == "too close to call"
        verdict = (
            f"{first} and {second} are too close to call" if is_close else f"{first} is {self.verdict} than {second}"
        )
        low, high = (100 * bound for bound in self.interval)
        return f"{verdict}: {100 * self.difference:+.1f} points of mAP50-95 (95% interval {low:+.1f} to {high:+.1f})"

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict and the metrics of both models, in the form that `--json` writes."""
        models = [{"name": name} | result.to_dict() for name, result in zip(self.names, (self.first, self.second))]
        return {"verdict": self.verdict, "difference": self.difference, "interval": self.interval, "models": models}

    def __repr__(self) -> str:
        scores = [
            f"{name}: mAP50 {result.map50:.3f}, mAP50-95 {result.map50_95:.3f}"
            for name, result in zip(self.names, (self.first, self.second))
        ]
        return "\n".join(
            [
                f"Both are scored on {len(self.first.samples)} images of {self.first.data_name}",
                *scores,
                *self.first.notes,
                self.summary,
            ]
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the verdict and the first model's report into the directory `folder`, and return that directory."""
        from toyssd.evaluation.report import write_report  # Matplotlib is slow to import

        return write_report(self.first, Path(folder).expanduser(), self)
