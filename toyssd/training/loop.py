"""The training loop."""

import signal

import numpy as np

from toyssd._runtime import release_memory
from toyssd.errors import Interrupted
from toyssd.training.clock import Clock
from toyssd.training.data.loader import BatchLoader
from toyssd.training.distributed.workers import StepStatus, Workers
from toyssd.training.learner import Learner
from toyssd.training.monitor import Monitor
from toyssd.training.optimizer import get_learning_rate
from toyssd.utils.signals import catch_signals

MEMORY_RELEASE_INTERVAL = 10  # steps


def run_training_loop(learner: Learner, loader: BatchLoader, clock: Clock, workers: Workers, monitor: Monitor) -> None:
    """Train `learner` on the batches of `loader` until `clock` reaches the end, or until SIGINT or SIGTERM.

    `workers` sum their gradients in each step, and `monitor` receives the losses, validates and saves.
    """
    config, state = learner.config, clock.state
    batch_indices = workers.get_batch_indices(config.batch_size)
    with catch_signals() as signals, monitor:
        while state.progress < 1 and not monitor.should_finish:
            learner.synchronize()
            images, labels = loader.load_batch(state.step, state.progress, batch_indices)
            gradient, losses = learner.compute_gradient(images, labels)

            workers.all_reduce(gradient)
            losses = losses.asnumpy().tolist()
            progress = clock.measure_progress(monitor.get_reserved_seconds())
            status = workers.reduce_status(StepStatus(losses, bool(signals), progress))
            if not np.isfinite(status.losses).all():
                raise monitor.create_divergence_error()

            learner.apply_gradient(gradient, get_learning_rate(config, state.progress), state.step + 1)
            clock.set_step(state.step + 1, status.progress)
            monitor.record_step(status.losses)
            if state.step % MEMORY_RELEASE_INTERVAL == 0:
                release_memory()
            if status.should_stop and state.progress < 1:
                return monitor.interrupt_run(Interrupted(max(signals, default=signal.SIGTERM)))
    monitor.finish_run()
