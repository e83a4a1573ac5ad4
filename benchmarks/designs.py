"""Network designs, compared by their accuracy after equal CPU time for COCO pretraining and for fine-tuning.

Each run has one thread, and two designs run at a time. Finished runs are cached in the work directory.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from accuracy import NATURAL, score_model
from common import WORK_DIRECTORY, get_dataset_path, measure_training

import toyssd

DESIGNS = {
    "short-fpn48": ("backbone=mobilenetv4_short", "neck=48"),
    "full-fpn64": ("backbone=mobilenetv4", "neck=64"),
    "full-pan48": ("backbone=mobilenetv4", "neck=[48,64,96]"),
    "full-pan64": ("backbone=mobilenetv4", "neck=[64,96,128]"),
}
PRETRAINING_SETTINGS = ("time_limit=780", "epochs=null", "frozen=4", "scale=288", "size=224", "lr=4e-3")
FINE_TUNING_SETTINGS = ("time_limit=125", "scale=auto")
RUNS_DIRECTORY = WORK_DIRECTORY / "designs"
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def train_run(run_name: str, config_name: str, dataset_name: str, *settings: str) -> Path:
    """Train `config_name` with `settings` on `dataset_name`, unless `run_name` is cached. Return its directory."""
    options = ("--config", config_name, "--data", get_dataset_path(dataset_name), "--set", *settings)
    measure_training(RUNS_DIRECTORY / run_name, *options, environment=ONE_THREAD)
    return RUNS_DIRECTORY / run_name


def train_design(design: str) -> dict[str, Path]:
    """Pretrain `design`, and fine-tune it on each dataset. Return the fine-tuned runs."""
    parent = train_run(design, "coco", "coco", *DESIGNS[design], *PRETRAINING_SETTINGS)
    settings = (f"finetune={parent}", *FINE_TUNING_SETTINGS)
    return {name: train_run(f"{design}-{name}", "fast", name, *settings) for name in NATURAL}


if __name__ == "__main__":
    toyssd.load_dataset(get_dataset_path("coco"))  # fills the dataset cache, so that no design pays for it
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(train_design, DESIGNS))
    for design, runs in zip(DESIGNS, results):
        scores = {name: score_model(run, name) for name, run in runs.items()}
        scores["mean"] = np.mean(list(scores.values()), axis=0)
        pretraining = toyssd.load(RUNS_DIRECTORY / design).history[-1]
        print("{}: {epoch:.2f} epochs, COCO mAP50-95 {map50_95:.1%}".format(design, **pretraining))
        print("   ", ", ".join("{} {:.1f} / {:.1f}".format(name, *scores[name]) for name in scores))
