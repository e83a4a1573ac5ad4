"""The work between training steps: progress, metrics, validation and checkpoints."""

import logging
import math
import shlex
import time
from collections.abc import Callable, Sequence

import numpy as np

from toyssd.datasets.dataset import Sample
from toyssd.errors import Interrupted, TrainingError
from toyssd.evaluation.caveats import get_score_caveats
from toyssd.inference.detections import Detections
from toyssd.training import artifacts
from toyssd.training.auto_config import select_evenly_spaced, select_validation_samples
from toyssd.training.clock import Clock
from toyssd.training.optimizer import get_learning_rate
from toyssd.training.saving import RunSaver
from toyssd.training.validator import Validator
from toyssd.utils.progress import create_progress_bar

log = logging.getLogger(__name__)

LOSS_NAMES = ("class_loss", "box_loss", "class_accuracy", "box_mae")  # in the order that a loss block returns them
TIMED_STEP_COUNT = 8  # the first steps, from which the duration of the run is estimated
MIN_USEFUL_STEPS = 100
MAX_VALIDATION_FRACTION = 1 / 40  # of the run, for the validations before the final one
MIN_SUBSET_SIZE = 8  # images in those validations
MIN_ROW_SECONDS = 20  # a validation waits for the end of the epoch unless the last metrics row is this old
SHUTDOWN_SECONDS = 1.5  # for the last save, the figures and the process exit
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"

Callback = Callable[[dict[str, float]], object]


class Monitor:
    """The interface that the training loop reports to. This base class records nothing, for every rank but 0."""

    should_finish = False  # the callback has asked for the run to end early

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception_info: object) -> None:
        pass

    def get_reserved_seconds(self) -> float:
        """Return the seconds of a time limit that `finish_run` needs."""
        return 0

    def record_step(self, losses: list[float]) -> None:
        """Record the mean `losses` of a step."""

    def create_divergence_error(self) -> TrainingError:
        """Return the error for a loss that is not finite."""
        return TrainingError("The loss stopped being finite")

    def interrupt_run(self, interruption: Interrupted) -> None:
        """End a run that received the signal of `interruption`."""

    def finish_run(self) -> None:
        """End a complete run."""


class TrainingMonitor(Monitor):
    """The monitor of rank 0. It keeps each intermediate validation within `max_pause_seconds`."""

    def __init__(
        self,
        saver: RunSaver,
        clock: Clock,
        steps_per_epoch: int,
        max_pause_seconds: float = math.inf,
        callback: Callback | None = None,
    ) -> None:
        self.saver, self.clock, self.steps_per_epoch = saver, clock, steps_per_epoch
        self.max_pause_seconds, self.callback = max_pause_seconds, callback
        self.config, self.dataset, self.state = saver.config, saver.dataset, clock.state
        samples = select_validation_samples(self.config, self.dataset)
        self.validator = Validator(saver.build_engine, saver.build_model_info(), samples)
        self.validation_subset: list[Sample] = []  # selected at the first intermediate validation
        self.validated_progress = self.state.progress
        self.step_seconds: list[float] = []
        self.start_time = self.last_step_time = self.last_row_time = self.last_save_time = time.monotonic()

    def __enter__(self) -> None:
        self.progress_bar = create_progress_bar(
            None, "Training", 1, initial=self.state.progress, bar_format=BAR_FORMAT, smoothing=0, miniters=0
        )

    def __exit__(self, *exception_info: object) -> None:
        self.progress_bar.close()

    def get_reserved_seconds(self) -> float:
        return 1.3 * self.validator.estimated_seconds + 2 * min(self.step_seconds, default=0) + SHUTDOWN_SECONDS

    def record_step(self, losses: list[float]) -> None:
        state = self.state
        state.losses.append(losses)
        self._record_step_seconds()
        interval = self.config.validation_interval
        is_due = state.progress // interval > self.validated_progress // interval and state.progress < 1 - interval / 2
        is_overdue = is_due and time.monotonic() - self.last_row_time > MIN_ROW_SECONDS
        if (state.step % self.steps_per_epoch == 0 or is_overdue) and state.progress < 1:
            self._append_metrics_row()
            if is_due:
                self._validate_subset()
            self._run_callback()
        if time.monotonic() - self.last_save_time >= self.config.checkpoint_seconds and state.progress < 1:
            self._save_checkpoint()
        self._update_progress_bar(losses)
        self.last_step_time = time.monotonic()

    def create_divergence_error(self) -> TrainingError:
        return self.saver.create_divergence_error()

    def interrupt_run(self, interruption: Interrupted) -> None:
        self._save_checkpoint()
        run_directory = shlex.quote(str(self.saver.run_directory))
        log.info("Stopped and saved\nTo continue: toyssd train --resume --output %s", run_directory)
        raise interruption

    def finish_run(self) -> None:
        if self.state.losses:
            self._append_metrics_row()
        self._save_checkpoint()  # first, so that a later failure cannot lose the training
        if self.dataset.val:
            detections = self._run_validation(self.validator.samples)
        else:
            detections, _ = self.validator.predict_samples(self.dataset.train[: artifacts.SAMPLE_COUNT])
        self.saver.save_model()  # with the threshold that validation selected
        side = int(np.clip((self.config.scale or 0) / 2, 320, 800))  # so that small objects are visible
        artifacts.write_samples(self.saver.run_directory, detections, self.state.threshold, side)
        artifacts.write_curves(self.saver.run_directory, self.state.history)
        self._log_summary(len(detections))
        if not self.should_finish:
            self._run_callback()

    def _log_summary(self, image_count: int) -> None:
        row, val_count = self.state.history[-1], len(self.dataset.val)
        scores = "mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f}".format(**row) if val_count else "no validation data"
        log.info("Trained %.1f epochs in %.0f s: %s", row["epoch"], self.clock.get_elapsed_seconds(), scores)
        for line in get_score_caveats(image_count, test_validates=self.dataset.uses_test_as_val) if val_count else ():
            log.info("%s", line)
        if image_count < val_count:
            log.info("That is on %d of the %d validation images. toyssd evaluate scores all", image_count, val_count)
        if (
            self.config.time_limit
            and not self.should_finish
            and (row["epoch"] < 1 or self.state.step < MIN_USEFUL_STEPS)
        ):
            log.warning(
                "The time limit of %g s was too short: it allowed %d steps, and an epoch has %d\n"
                "Raise time_limit, or remove it",
                *(self.config.time_limit, self.state.step, self.steps_per_epoch),
            )
        log.info("The model, curves and sample detections are in %s", self.saver.run_directory)

    def _run_callback(self) -> None:
        try:
            if self.callback:
                self.should_finish = self.callback(dict(self.state.history[-1])) is True
        except BaseException:
            self._save_checkpoint()  # so that an exception in the callback loses no training
            raise

    def _record_step_seconds(self) -> None:
        if len(self.step_seconds) == TIMED_STEP_COUNT:
            return
        self.step_seconds.append(time.monotonic() - self.last_step_time)
        if len(self.step_seconds) == TIMED_STEP_COUNT and self.clock.step_count:
            seconds = (self.clock.step_count - self.state.step) * 1.05 * min(self.step_seconds)
            duration = f"{seconds / 60:.0f} minutes" if seconds > 90 else f"{seconds + 2:.0f} seconds"
            log.info("This will take about %s", duration)

    def _append_metrics_row(self) -> None:
        state = self.state
        row = {"epoch": state.step / self.steps_per_epoch, "seconds": self.clock.get_elapsed_seconds()}
        row |= dict(zip(LOSS_NAMES, np.mean(state.losses, axis=0).tolist()))
        state.history.append(row | {"lr": get_learning_rate(self.config, state.progress)})
        state.losses.clear()
        self.last_row_time = time.monotonic()

    def _validate_subset(self) -> None:
        """Validate on a fixed subset of the validation samples, which is as large as MAX_VALIDATION_FRACTION allows."""
        if not self.validation_subset and (samples := self.validator.samples):
            run_seconds = (time.monotonic() - self.start_time) / (self.state.progress - self.validated_progress)
            budget = min(
                MAX_VALIDATION_FRACTION * self.config.validation_interval * run_seconds, self.max_pause_seconds
            )
            count = max(int(len(samples) * budget / self.validator.estimated_seconds), MIN_SUBSET_SIZE)
            self.validation_subset = select_evenly_spaced(samples, count)
        self.validated_progress = self.state.progress
        if self.validation_subset:
            self._run_validation(self.validation_subset)

    def _run_validation(self, samples: Sequence[Sample]) -> dict[Sample, Detections]:
        scores, detections = self.validator.score_samples(samples, self.dataset.classes)
        self.state.history[-1] |= {"map50": scores.map50, "map50_95": scores.map50_95, "val_images": len(samples)}
        self.state.threshold = scores.best_threshold or self.state.threshold
        return detections

    def _save_checkpoint(self) -> None:
        self.state.seconds = self.clock.get_elapsed_seconds()
        self.saver.save_checkpoint()
        self.last_save_time = time.monotonic()

    def _update_progress_bar(self, losses: list[float]) -> None:
        status = [f"epoch {self.state.step // self.steps_per_epoch + 1}", f"loss {sum(losses[:2]):.3g}"]
        if scores := [row["map50"] for row in self.state.history[-50:] if "map50" in row]:
            status.append(f"mAP50 {scores[-1]:.2f} on {len(self.validation_subset or self.validator.samples)} images")
        self.progress_bar.set_postfix_str(", ".join(status), refresh=False)
        self.progress_bar.update(self.state.progress - self.progress_bar.n)
