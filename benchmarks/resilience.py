"""Killed and resumed runs end with the weights of an uninterrupted run, and two workers train as well as one."""

import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from accuracy import score_model
from common import TWO_THREADS, WORK_DIRECTORY, build_command, get_dataset_path, measure_process

from toyssd.storage.checkpoint import Checkpoint
from toyssd.storage.model import Model
from toyssd.utils.file_writing import find_unused_path

KILL_COUNT = 20


def measure_kills() -> None:
    """Twenty runs are each killed at a random moment, and resumed."""
    settings = ("size=64", "data.generated={images: 40}", "checkpoint_seconds=0", "neck=16")

    def build_train_command(directory: Path) -> list[str]:
        return build_command(
            "train", "--config", "scratch", "--epochs", 12, "--output", directory, "--resume", "--set", *settings
        )

    measure_process(build_train_command(uninterrupted := find_unused_path(WORK_DIRECTORY / "uninterrupted")))
    expected, rng, equal_count, in_save_count, steps = Model.load(uninterrupted).weights, random.Random(0), 0, 0, []
    for kill in range(KILL_COUNT):
        directory = find_unused_path(WORK_DIRECTORY / "killed")
        process = subprocess.Popen(build_train_command(directory), env=TWO_THREADS, stderr=subprocess.DEVNULL)
        while not (directory / "config.yaml").exists():
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 1.5))
        while (
            kill % 2 and process.poll() is None and not any(directory.glob(".partial-*"))
        ):  # every other one in a save
            pass
        process.kill()
        assert process.wait() == -9, "the run ended before it could be killed"
        in_save_count += any(directory.glob(".partial-*"))
        steps.append(checkpoint.training_state.step if (checkpoint := Checkpoint.load_if_exists(directory)) else 0)
        measure_process(build_train_command(directory))
        equal_count += all(
            np.array_equal(values, expected[name]) for name, values in Model.load(directory).weights.items()
        )
    print(f"{equal_count} of {KILL_COUNT} have equal weights; {in_save_count} died saving; steps {sorted(steps)}")


def measure_workers() -> None:
    for count in (1, 2):
        options = (
            "--data",
            get_dataset_path("bccd"),
            "--epochs",
            15,
            "--workers",
            count,
            "--output",
            run := find_unused_path(WORK_DIRECTORY / "workers"),
        )
        seconds = measure_process(build_command("train", *options, "--set", "size=320")).seconds
        print("{} workers: {:.1f} / {:.1f} in {:.0f} s".format(count, *score_model(run, "bccd"), seconds), flush=True)


if __name__ == "__main__":
    for name, benchmark in {"kills": measure_kills, "workers": measure_workers}.items():
        if name in sys.argv or len(sys.argv) == 1:
            benchmark()
