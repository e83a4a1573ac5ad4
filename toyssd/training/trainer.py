"""Setting up a run: its config, directory, dataset, network and workers."""

import logging
import math
import os
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from toyssd._runtime import get_thread_count, nn
from toyssd.backends.mxnet.devices import find_devices
from toyssd.config.coco import COCO_NAME
from toyssd.config.loading import ConfigLike, load_config
from toyssd.config.resolved import NetworkConfig, ResolvedConfig
from toyssd.config.schema import Config
from toyssd.datasets.config import to_absolute_paths
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.loading import read_dataset
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.datasets.warnings import find_warnings
from toyssd.errors import InputError
from toyssd.modeling.architectures import build_architecture
from toyssd.storage import run
from toyssd.storage.checkpoint import Checkpoint, TrainingState
from toyssd.storage.model import MODEL_FILE, Model
from toyssd.training import resuming, transfer
from toyssd.training.artifacts import write_batch_preview
from toyssd.training.auto_config import describe_config, resolve_config
from toyssd.training.clock import Clock
from toyssd.training.data.image_cache import ImageCache
from toyssd.training.data.loader import BatchLoader
from toyssd.training.distributed.workers import TIMEOUT_SECONDS, Workers
from toyssd.training.learner import Learner
from toyssd.training.loop import run_training_loop
from toyssd.training.monitor import Callback, Monitor, TrainingMonitor
from toyssd.training.network_builder import Network, build_network, choose_anchors, is_initialized
from toyssd.training.saving import RunSaver
from toyssd.utils.file_writing import claim_unused_directory

log = logging.getLogger(__name__)

MAX_MATCHING_BYTES = 8 * 2**30


def train_detector(
    config_source: ConfigLike | None,
    data: Any,
    resume: bool,
    settings: dict[str, Any],
    start_time: float,
    workers: Workers,
    callback: Callback | None = None,
) -> tuple[ResolvedConfig, Path]:
    """Run `toyssd.fit` as one of `workers`, timed from `start_time`. Return the config and the run directory.

    `config_source`, `data`, `resume`, `settings` and `callback` are the arguments of `fit`.
    """
    data, custom_network, settings = _extract_python_objects(data, settings)
    user_config, run_directory = _load_config_and_directory(config_source, settings, resume)
    has_default_directory = not (resume or user_config.output)
    resume = resume and run.load_run_config(run_directory) is not None
    with ExitStack() as stack:
        if workers.is_main and resume:
            stack.enter_context(run.lock_run_directory(run_directory))
        elif workers.is_main and not has_default_directory:
            run.check_run_directory_available(run_directory)
        user_config, checkpoint, parent = _load_starting_point(user_config, run_directory, resume)
        devices = find_devices(user_config.device)

        saved_manifest = run.load_split_manifest(run_directory) if checkpoint else None
        parent_manifest = _load_parent_manifest(user_config, parent)
        prelabel_records = run.list_prelabel_records(_get_parent_run(user_config))
        dataset = read_dataset(
            data, user_config.data, saved_manifest or parent_manifest, not resume, prelabel_records=prelabel_records
        )
        if checkpoint and saved_manifest:
            resuming.restore_sample_order(dataset, checkpoint, saved_manifest)
        log.info("%s", dataset)
        for warning in find_warnings(dataset):
            log.warning("Warning: %s", warning)
        manifest = saved_manifest or SplitManifest.from_dataset(dataset, parent_manifest)
        config, network = prepare_network(user_config, dataset, custom_network, checkpoint, parent)
        if config.batch_size < (device_count := workers.size * len(devices)):
            raise InputError(f"batch_size is {config.batch_size}, fewer than the {device_count} devices that share it")
        learner = Learner(config, network, devices)
        if checkpoint:
            learner.load_state_arrays(checkpoint.arrays)
            log.info("Resuming %s at %.0f%%", run_directory, 100 * checkpoint.training_state.progress)
            if workers.is_main and (saved := run.load_run_config(run_directory)) and saved.data != config.data:
                run.write_config(run_directory, config)  # the dataset has moved
        elif workers.is_main:
            if has_default_directory:
                run_directory = stack.enter_context(claim_unused_directory(run_directory))
            if not resume:
                stack.enter_context(run.lock_run_directory(run_directory))
                run.check_run_directory_available(run_directory)  # another run may have used it during loading
            run.write_run_metadata(run_directory, config, dataset, manifest)

        loader = stack.enter_context(closing(build_loader(config, dataset, run_directory if workers.is_main else None)))
        workers.connect(f"{resuming.get_fixed_settings(config)} {resuming.summarize_dataset(dataset)}")
        state = checkpoint.training_state if checkpoint else TrainingState()
        clock = Clock(state, start_time, config.epochs and config.epochs * loader.steps_per_epoch, config.time_limit)
        _broadcast_training_state(workers, learner, clock)
        monitor = Monitor()
        if workers.is_main:
            saver = RunSaver(run_directory, dataset, manifest, network, learner, state)
            max_pause_seconds = TIMEOUT_SECONDS / 3 if workers.size > 1 else math.inf
            if not checkpoint:
                write_batch_preview(run_directory, loader, dataset.classes)
            monitor = TrainingMonitor(saver, clock, loader.steps_per_epoch, max_pause_seconds, callback)
        run_training_loop(learner, loader, clock, workers, monitor)
    return config, run_directory


def prepare_network(
    user_config: Config,
    dataset: Dataset,
    custom_network: nn.HybridBlock | None = None,
    checkpoint: Checkpoint | None = None,
    parent: Model | None = None,
) -> tuple[ResolvedConfig, Network]:
    """Resolve `user_config` for `dataset`, and build the network: from `checkpoint`, from `parent`, or a new one.

    `custom_network` is the Gluon network of `backbone: custom`.
    """
    config = resolve_config(user_config, dataset)
    architecture = build_architecture(NetworkConfig.from_config(config), custom_network)
    if config.weights == COCO_NAME and not (checkpoint or parent):
        log.info("Starting from the bundled COCO detector")
        parent = Model.load(COCO_NAME)
    if checkpoint:
        sizes, ratios = checkpoint.network["sizes"], checkpoint.network["ratios"]
    elif parent:
        sizes, ratios = transfer.inherit_anchors(config, parent, len(architecture.compute_grid_sizes()))
    else:
        fit = choose_anchors(config, architecture, config.input_geometry.compute_input_boxes(dataset.train))
        sizes, ratios = fit.sizes, fit.ratios
        log.info("%s", fit)
    load_backbone = config.pretrained and not (checkpoint or parent)
    network = build_network(config, architecture, len(dataset.classes), sizes, ratios, load_backbone)
    if checkpoint:
        network = replace(network, weights={name: checkpoint.weights[name] for name in network.weights})
    elif parent:
        network = transfer.transfer_weights(config, network, dataset.classes, parent)

    densest = max(dataset.train, key=lambda sample: len(sample.boxes))
    pair_count = config.batch_size * len(network.anchors) * len(densest.boxes)
    if config.loss_spec.bytes_per_pair * pair_count > MAX_MATCHING_BYTES:
        raise InputError(
            f"Matching the {len(densest.boxes)} boxes of {densest.name} needs over {MAX_MATCHING_BYTES >> 30} GB",
            "Set loss=aligned, or a smaller batch_size",
        )
    log.info("%s", describe_config(config, dataset))
    return config, network


def build_loader(config: ResolvedConfig, dataset: Dataset, cache_directory: Path | None = None) -> BatchLoader:
    """Build the loader of the training split of `dataset`. Its image cache overflows into `cache_directory`.

    `config` sets the input geometry, the augmentation, the batch size and the thread count.
    """
    thread_count = get_thread_count() if config.loader_workers == "auto" else config.loader_workers
    cache = ImageCache(config.input_geometry, config.cache_mb, cache_directory)
    return BatchLoader(
        dataset.train, cache, config.batch_size, config.augment, config.mean, config.std, config.seed, thread_count
    )


def _extract_python_objects(data: Any, settings: dict[str, Any]) -> tuple[Any, nn.HybridBlock | None, dict[str, Any]]:
    """Return in-memory `data`, a Gluon backbone in `settings`, and the remaining settings, which a config can hold."""
    settings, custom_network = dict(settings), None
    if isinstance(settings.get("backbone"), nn.Block):
        custom_network, settings["backbone"] = settings["backbone"], "custom"
        if not all(map(is_initialized, custom_network.collect_params().values())):
            settings["weights"] = "random"
    if paths := to_absolute_paths(data):
        return None, custom_network, {"data.path": paths} | settings
    if data is not None:
        settings |= {"data.path": None, "data.generated": None}
    return data, custom_network, settings


def _load_config_and_directory(
    source: ConfigLike | None, settings: dict[str, Any], resume: bool
) -> tuple[Config, Path]:
    """Return the config `source` with `settings` applied, and the directory to `resume` or preferred for a new run."""
    config = load_config("fast" if source is None else source, **settings)
    name = Path(source).stem if isinstance(source, str | os.PathLike) else "run"
    name = config.data.paths[0].stem if config.data.path else name
    if not resume:
        return config, config.output or run.RUNS_DIRECTORY / name
    run_directory = config.output or run.find_latest_run(name if source or config.data.path else "")
    if source is None and (saved := run.load_run_config(run_directory)):
        config = load_config(saved, **settings)
    elif not (source or config.data.path or config.data.named_splits or "data.generated" in settings):
        raise InputError(
            f"{run_directory} contains no run to resume", "Check the name, or repeat the command that started the run"
        )
    return config, run_directory


def _load_starting_point(
    config: Config, run_directory: Path, resume: bool
) -> tuple[Config, Checkpoint | None, Model | None]:
    """Return `config` completed from the checkpoint to resume or the model to fine-tune, and those two or None."""
    if resume and (checkpoint := Checkpoint.load_if_exists(run_directory)):
        return resuming.restore_config(config, checkpoint), checkpoint, None
    if resume and (run_directory / MODEL_FILE).exists():
        raise InputError(
            f"{run_directory} has a model but no checkpoint",
            f"To train the model further, start a new run with --set finetune={run_directory}",
        )
    if config.finetune:
        parent = Model.load(config.finetune)
        return transfer.inherit_config(config, parent.network), None, parent
    return config, None, None


def _get_parent_run(config: Config) -> Path | None:
    """Return the run directory that `config.finetune` names, or None if it names a model file or nothing."""
    return config.finetune if isinstance(config.finetune, Path) and config.finetune.is_dir() else None


def _load_parent_manifest(config: Config, parent: Model | None) -> SplitManifest | None:
    """Return the record of the images that trained `parent`. That of a model file is its own, not its directory's."""
    if not (parent and isinstance(config.finetune, Path)):
        return None
    manifest = run.load_split_manifest(_get_parent_run(config), parent)
    if manifest is None:
        log.warning("%s has no record of its training images, so validation may include some", config.finetune)
    return manifest


def _broadcast_training_state(workers: Workers, learner: Learner, clock: Clock) -> None:
    """Copy the weights, the optimizer state and the progress of rank 0 to all `workers`."""
    for vector in learner.state_vectors.values():
        workers.broadcast_vector(vector.values)
    learner.broadcast_parameters()
    step, progress = workers.broadcast_numbers([clock.state.step, clock.state.progress])
    clock.set_step(int(step), progress)
