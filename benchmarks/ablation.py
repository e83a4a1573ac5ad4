"""From the tutorial's recipe to `fast`, one change at a time, at equal steps. Notebook 9 shows the results."""

import json
import logging
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from accuracy import score_model
from common import WORK_DIRECTORY, get_dataset_path

import toyssd
from toyssd.modeling import postprocess
from toyssd.training.auto_config import resolve_config

STEP_COUNT = 200
RESULTS_DIRECTORY = Path(__file__).absolute().parents[1] / "notebooks" / "results"
TUTORIAL = {"base": "tutorial", "data.generated": None, "size": 160, "batch_size": 8}
DEFAULTS = toyssd.Config().model_dump(mode="json")
OPTIMIZER_KEYS = ("optimizer", "lr", "momentum", "weight_decay", "schedule", "average", "mean", "std")

# Each entry holds the settings that it changes from the entry above it.
CHANGES: dict[str, dict[str, Any]] = {
    "the tutorial": TUTORIAL,
    "optimizer": {key: DEFAULTS[key] for key in OPTIMIZER_KEYS},
    "augmentation": {"augment": DEFAULTS["augment"]},
    "fitted anchors": {"anchors": "fit"},
    "mining": {"loss": "mining"},
    "strided backbone": {"backbone": "plain", "neck": 0},
    "FPN": {"neck": 48},
    "task-aligned targets": {"loss": "aligned"},
    "ImageNet backbone": {"backbone": "mobilenetv4_short", "weights": "imagenet", "frozen": 2},
    "crops at scale": {"size": "auto"},
    "COCO detector": {"backbone": "auto", "neck": "auto", "weights": "coco", "frozen": "auto"},
}


def train_for_steps(config: dict[str, Any], dataset: toyssd.Dataset, run_directory: Path) -> None:
    """Train `config` on `dataset` for STEP_COUNT steps, with the whole learning rate schedule in them."""
    resolved = resolve_config(toyssd.load_config(config), dataset)

    def set_step(clock: Any, step: int, progress: float) -> None:
        clock.state.step, clock.state.progress = step, step / STEP_COUNT

    with mock.patch("toyssd.training.clock.Clock.set_step", set_step):
        toyssd.fit(resolved, dataset, output=run_directory, validation_interval=1)


def run_ablation(name: str) -> None:
    """Train and score each entry of CHANGES on the dataset `name`, and write the results for the notebook."""
    dataset, config, rows = toyssd.load_dataset(get_dataset_path(name)), dict[str, Any](), []

    def append_row(step: str, run_directory: Path, seconds: float) -> None:
        scores = [round(value, 1) for value in score_model(run_directory, name)]
        rows.append({"step": step, "config": config, "scores": scores, "cpu_seconds": round(seconds)})
        print(name, step, scores, f"{seconds:.0f} s", flush=True)

    for index, (step, settings) in enumerate(CHANGES.items()):
        config = config | settings
        run_directory, start_time = WORK_DIRECTORY / f"ablation-{name}-{index}", time.process_time()
        train_for_steps(config, dataset, run_directory)
        seconds = time.process_time() - start_time
        with mock.patch.object(postprocess, "VOTE_SCORE", 1):  # so that no box votes
            append_row(step, run_directory, seconds)
    append_row("box voting", run_directory, seconds)
    (RESULTS_DIRECTORY / f"ablation-{name}.json").write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    for dataset_name in sys.argv[1:] or ("bccd", "aquarium"):
        run_ablation(dataset_name)
