"""The run directory: finding it, locking it, and reading and writing its metadata."""

import csv
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from toyssd.config.loading import load_config
from toyssd.config.schema import Config
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.errors import InputError
from toyssd.storage.model import MODEL_FILE, Model
from toyssd.utils.file_reading import read_json, read_text
from toyssd.utils.file_writing import TEMPORARY_PREFIX, to_json, write_file
from toyssd.utils.migrations import migrate_manifest, migrate_split
from toyssd.utils.output_manifest import OutputManifest

log = logging.getLogger(__name__)

RUNS_DIRECTORY = Path("runs")
LOCK_FILE = ".lock"
CONFIG_FILE = "config.yaml"
SPLIT_FILE = "split.json"
PROBLEMS_FILE = "problems.txt"
METRICS_FILE = "metrics.csv"
SAMPLES_FILE = "samples.jpg"
PRELABEL_DIRECTORY = "prelabels"  # a record of each dataset that the model has pre-labelled


def find_latest_run(name: str = "") -> Path:
    """Return the most recently started run under `runs/`, among those called `name`, `name-2` and so on."""
    configs = RUNS_DIRECTORY.glob(f"*/{CONFIG_FILE}")
    runs = [path for path in configs if not name or name in (path.parent.name, path.parent.name.rpartition("-")[0])]
    if not runs:
        raise InputError(f"There is no run to resume under {RUNS_DIRECTORY}/", "Name its directory with --output")
    return max(runs, key=lambda path: path.stat().st_mtime).parent


def check_run_directory_available(directory: Path) -> None:
    """Raise InputError unless `directory` is absent, is empty, or belongs to a run that ended before its config."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file", "--output must name a directory")
    metadata_files = [name for name in (SPLIT_FILE, PROBLEMS_FILE) if OutputManifest(directory).get_kind(name)]
    if directory.exists() and any(
        not path.name.startswith(".") and path.name not in metadata_files for path in directory.iterdir()
    ):
        remedy = "Add --resume to continue that run, or choose" if (directory / CONFIG_FILE).exists() else "Choose"
        raise InputError(
            f"{directory} already exists and is not empty; a run never overwrites", f"{remedy} another --output"
        )


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` against other runs. The operating system releases the lock when the process ends."""
    lock = FileLock(directory / LOCK_FILE, blocking=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        migrate_manifest(directory)
        for temporary_file in directory.glob(f"{TEMPORARY_PREFIX}*"):  # of a run that was killed while it saved
            temporary_file.unlink()
    except Timeout:
        raise InputError(f"Another run is writing to {directory}", "Stop it, or choose another --output") from None
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}", "Choose another --output") from error
    try:
        yield
    finally:
        lock.release()


def write_run_metadata(directory: Path, config: Config, dataset: Dataset, manifest: SplitManifest) -> None:
    """Write `manifest`, the problems of `dataset` and lastly `config`, which marks `directory` as a run."""
    write_file(directory / SPLIT_FILE, to_json(manifest.model_dump()))
    if dataset.problems:
        write_file(directory / PROBLEMS_FILE, dataset.format_problems())
        log.info("Each problem is listed in %s", directory / PROBLEMS_FILE)
    write_config(directory, config)


def write_config(directory: Path, config: Config) -> None:
    """Write `config` to config.yaml in `directory`, without the `output` path."""
    write_file(directory / CONFIG_FILE, config.model_copy(update={"output": None}).to_yaml())


def load_run_config(directory: Path | None) -> Config | None:
    """Return the config of the run in `directory`, or None if it contains no run."""
    if directory and (directory / CONFIG_FILE).exists() and (directory / SPLIT_FILE).exists():
        return load_config(directory / CONFIG_FILE)
    return None


def load_run_metrics(directory: Path | None) -> list[dict[str, float]]:
    """Return the rows of the metrics table in `directory`, or no rows if it contains no run."""
    if not (directory and (directory / METRICS_FILE).exists()):
        return []
    rows = csv.DictReader(read_text(directory / METRICS_FILE).splitlines())
    return [{key: float(value) for key, value in row.items() if value} for row in rows]


def list_prelabel_records(directory: Path | None) -> list[Path]:
    """Return the record of each dataset that the run in `directory` has pre-labelled."""
    return sorted(directory.glob(f"{PRELABEL_DIRECTORY}/*.json")) if directory else []


def load_split_manifest(directory: Path | None, model: Model | None = None) -> SplitManifest | None:
    """Return the split manifest of the run in `directory`, or else the anonymous copy that `model` contains."""
    if directory and (directory / CONFIG_FILE).exists() and (path := directory / SPLIT_FILE).exists():
        try:
            return SplitManifest.parse(migrate_split(read_json(path)), path)
        except (InputError, TypeError, ValueError, AttributeError) as error:
            if not (model and model.split_manifest_json):
                raise InputError(
                    f"{path} is damaged, so the model's training images are unknown", "Restore that file"
                ) from error
            log.warning("%s is damaged, so the model's own record of its images is used", path)
    return SplitManifest.from_anonymous_json(model.split_manifest_json, MODEL_FILE) if model else None
