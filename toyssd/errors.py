"""Exceptions for errors that a user can fix. Commands print their message without a traceback."""


class ToyssdError(Exception):
    """The base class. Each argument is one line of the message: first the cause, then the remedy."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class InputError(ToyssdError, ValueError):
    """A file, setting or argument is invalid."""


class UnreadableImageError(InputError):
    """A file cannot be decoded as one image. Unlike other invalid input, it can be skipped."""


class ImageIOError(UnreadableImageError):
    """The operating system cannot read an image file. Unlike invalid content, the error may not recur."""


class SetupError(ToyssdError, ImportError):
    """A required library or platform feature is unavailable."""


class TrainingError(ToyssdError, RuntimeError):
    """Training cannot continue. The run's last checkpoint is unchanged."""


class ExportError(ToyssdError, RuntimeError):
    """An exported model does not reproduce the outputs of its source model."""


class OutputError(ToyssdError, OSError):
    """Writing a file failed, for example on a full disk. An existing file at that path is unchanged."""


class Interrupted(KeyboardInterrupt):
    """SIGINT or SIGTERM stopped the program. `number` is the signal number."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
