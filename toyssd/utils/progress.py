"""Progress bars and log messages on standard error. A bar appears only after one second."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _LineProgressBar(tqdm):
    """A progress bar for a log file: it prints a complete line at each interval, and never redraws."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(self, file=sys.stderr)
        return False

    def clear(self, nolock: bool = False) -> None:
        pass

    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        if not nolock:  # tqdm passes it when it redraws after a message
            super().refresh(lock_args=lock_args)


def create_progress_bar(items: Iterable[Any] | None, title: str, total: float | None = None, **options: Any) -> tqdm:
    """Return a bar named `title` over `items`, or one to update manually up to `total`. `options` go to tqdm."""
    options |= {"disable": not logging.getLogger("toyssd").isEnabledFor(logging.INFO), "leave": False, "delay": 1}
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        return tqdm(items, title, total, mininterval=0.5, dynamic_ncols=True, **options)
    return _LineProgressBar(items, title, total, mininterval=10, maxinterval=60, **options)


class ProgressBarLogHandler(logging.Handler):
    """Writes log records to standard error without corrupting an active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def configure_logging() -> None:
    """Attach a handler to the `toyssd` logger, unless the application has configured one."""
    logger = logging.getLogger("toyssd")
    if not logger.handlers:
        logger.addHandler(ProgressBarLogHandler())
        logger.setLevel(logger.level or logging.INFO)
        logger.propagate = False
