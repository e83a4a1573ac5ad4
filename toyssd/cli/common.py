"""Argument parsing and exit codes for all commands. Commands import lazily, so that `--help` is fast."""

import signal
import sys
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from toyssd.errors import ExportError, Interrupted, OutputError, ToyssdError, TrainingError

RUN_HELP = "coco for the bundled detector, a run directory, a model file, or an export"


class _StoreOnce(Action):
    """Stores an option's value, and rejects a different second value, which would silently replace it."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        seen = vars(namespace).setdefault("_seen", {})
        if seen.setdefault(self.dest, values) != values:
            parser.error(f"{option} is given twice, as {seen[self.dest]} and as {values}. Pass it once")
        setattr(namespace, self.dest, values)


def create_parser(name: str, description: str | None) -> ArgumentParser:
    """Return the argument parser of the command `name`, with `description` in its help."""
    parser = ArgumentParser(f"toyssd {name}", description=description, allow_abbrev=False)
    parser.register("action", None, _StoreOnce)
    return parser


def parse_path(text: str) -> Path:
    """Convert the argument `text` to a path, expanding `~`."""
    return Path(text).expanduser()


def add_set_option(parser: ArgumentParser, example: str) -> None:
    """Add --set to `parser`, with `example` in its help."""
    text = f"override config keys, such as {example}"
    parser.add_argument("--set", metavar="KEY=VALUE", nargs="+", action="extend", default=[], help=text)


def add_data_option(parser: ArgumentParser) -> None:
    """Add --data to the `parser` of a command that takes a model."""
    text = "a labelled dataset; repeat to merge several (default: the dataset of the run)"
    parser.add_argument("--data", metavar="PATH", action="append", help=text)


def add_model_overrides(parser: ArgumentParser) -> None:
    """Add the options that override a model's settings to `parser`."""
    group = parser.add_argument_group("model settings", "Each defaults to the value that the model was saved with.")
    group.add_argument("--threshold", type=float, metavar="T", help="minimum confidence score, 0 to 1")
    group.add_argument("--classes", metavar="NAME", nargs="+", action="extend", help="detect only these classes")
    group.add_argument("--nms-iou", type=float, metavar="IOU", help="IoU above which NMS suppresses a box, 0 to 1")
    group.add_argument("--max-detections", type=int, metavar="N", help="detection limit per image")
    group.add_argument("--scale", type=int, metavar="PIXELS", help="longer side of the resized image")


def get_model_overrides(args: Namespace) -> dict[str, Any]:
    """Return the options of `add_model_overrides` in `args` as keyword arguments."""
    return {name: getattr(args, name) for name in ("threshold", "classes", "nms_iou", "max_detections", "scale")}


def run_command(
    main: Callable[[list[str]], int | None],
    arguments: list[str] | None = None,
    leave: Callable[[int], NoReturn] = sys.exit,
) -> NoReturn:
    """Call `main(arguments)`, then `leave` with 2 for invalid input, 1 for a failure, or 128 + the signal number."""

    def raise_interrupt(number: int, frame: object) -> None:
        raise Interrupted(number)

    signal.signal(signal.SIGTERM, raise_interrupt)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        exit_code = main(sys.argv[1:] if arguments is None else arguments)
    except (ToyssdError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        exit_code = 1 if isinstance(error, TrainingError | ExportError | OutputError) else 2
    except KeyboardInterrupt as interrupt:
        exit_code = 128 + getattr(interrupt, "number", signal.SIGINT)
    leave(exit_code or 0)
