"""The progress of a run, measured in steps or against its time limit."""

import time

from toyssd.storage.checkpoint import TrainingState


class Clock:
    """Advances `state` over `step_count` steps, or else over `time_limit` seconds from the monotonic `start_time`."""

    def __init__(
        self, state: TrainingState, start_time: float, step_count: int | None, time_limit: float | None
    ) -> None:
        self.state, self.step_count, self.time_limit = state, step_count, time_limit
        self.origin = start_time - state.seconds
        self.last_step_time = time.monotonic()

    def get_elapsed_seconds(self) -> float:
        """Return the duration of the run so far, including the time before it resumed."""
        return time.monotonic() - self.origin

    def measure_progress(self, reserved_seconds: float) -> float:
        """Return the progress after the current step, such that it reaches 1 `reserved_seconds` before the limit."""
        now = time.monotonic()
        step_seconds, self.last_step_time = now - self.last_step_time, now
        remaining_seconds = max((self.time_limit or 0) - self.get_elapsed_seconds() - reserved_seconds, 0)
        return 1 - (1 - self.state.progress) * remaining_seconds / (remaining_seconds + step_seconds)

    def set_step(self, step: int, progress: float) -> None:
        """Set the state to `step`. `progress` applies only under a time limit; otherwise `step` determines it."""
        self.state.step = step
        self.state.progress = step / self.step_count if self.step_count else progress
