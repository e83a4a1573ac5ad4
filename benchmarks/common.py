"""Shared by the benchmarks: dataset locations, and the measurement of a whole process."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

WORK_DIRECTORY = Path(os.environ.get("TOYSSD_WORK", "runs/benchmarks")).absolute()
TWO_THREADS = os.environ | {"OMP_NUM_THREADS": "2"}


@dataclass
class Measurement:
    seconds: float
    peak_mb: float
    memory: list[tuple[float, float]]  # the elapsed seconds and the resident megabytes, once per second


def require_env_path(name: str, description: str) -> Path:
    """Return the path in the environment variable `name`, or exit with its `description` if it is unset."""
    if name not in os.environ:
        raise SystemExit(f"Skipped: set {name} to {description}")
    return Path(os.environ[name]).absolute()


def get_dataset_path(name: str) -> Path:
    return require_env_path("TOYSSD_DATA", "the directory with the datasets of docs/benchmarks.md") / name


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "toyssd", *map(str, arguments)]


def measure_process(arguments: Sequence[str], environment: dict[str, str] = TWO_THREADS) -> Measurement:
    """Run the command `arguments` in `environment`. The peak memory is the one that the kernel reports."""
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    start_time, memory = time.monotonic(), []
    with (WORK_DIRECTORY / "log.txt").open("a") as log:
        process = psutil.Popen(arguments, stdout=log, stderr=log, env=environment, cwd=WORK_DIRECTORY)
    while not (result := os.wait4(process.pid, os.WNOHANG))[0]:
        if (seconds := time.monotonic() - start_time) >= len(memory):
            memory.append((seconds, process.memory_info().rss / 2**20))
        time.sleep(0.02)
    if result[1]:
        raise SystemExit(f"{arguments} failed: see {WORK_DIRECTORY / 'log.txt'}")
    return Measurement(time.monotonic() - start_time, result[2].ru_maxrss / 1024, memory)


def measure_training(directory: Path, *options: object, environment: dict[str, str] = TWO_THREADS) -> Measurement:
    """Run `toyssd train` with `options` in `environment`, unless `directory` holds that run's cached measurement."""
    if not (measurement_path := directory / "measurement.json").exists():
        shutil.rmtree(directory, ignore_errors=True)
        measurement = measure_process(build_command("train", "--output", directory, *options), environment)
        measurement_path.write_text(json.dumps(vars(measurement)))
    return Measurement(**json.loads(measurement_path.read_text()))


def build_peer_command(*arguments: object) -> list[str]:
    python = require_env_path("TOYSSD_PEER", "a Python with ultralytics, torchvision, onnx and onnxruntime")
    return [str(python), str(Path(__file__).absolute().with_name("peer.py")), *map(str, arguments)]


def run_json_command(arguments: Sequence[str], environment: dict[str, str] = TWO_THREADS) -> Any:
    """Run the command `arguments` in `environment`, and return the JSON on the last line of its output."""
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    result = subprocess.run(arguments, env=environment, cwd=WORK_DIRECTORY, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr[-3000:])
    return json.loads(result.stdout.splitlines()[-1])


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
