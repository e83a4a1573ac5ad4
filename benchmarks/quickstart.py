"""Accuracy, time and peak memory of the `quickstart` config: on its synthetic dataset, and for 300 s on bccd."""

from accuracy import score_model
from common import WORK_DIRECTORY, build_command, get_dataset_path, measure_process

import toyssd
from toyssd.utils.file_writing import find_unused_path

if __name__ == "__main__":
    process = measure_process(
        build_command(
            "train", "--config", "quickstart", "--output", run := find_unused_path(WORK_DIRECTORY / "quickstart")
        )
    )
    result = toyssd.load(run).evaluate()
    scores = f"{100 * result.map50:.1f} / {100 * result.map50_95:.1f}"
    print(f"generated: {scores} in {process.seconds:.0f} s, peak {process.peak_mb:.0f} MB")
    options = (
        "--data",
        get_dataset_path("bccd"),
        "--time-limit",
        300,
        "--output",
        run := find_unused_path(WORK_DIRECTORY / "quickstart-bccd"),
    )
    process = measure_process(build_command("train", "--config", "quickstart", *options))
    print(
        "bccd: {:.1f} / {:.1f} in {:.0f} s, peak {:.0f} MB".format(
            *score_model(run, "bccd"), process.seconds, process.peak_mb
        )
    )
