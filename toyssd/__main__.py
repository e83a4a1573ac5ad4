"""The entry point of `toyssd COMMAND ...` and `python -m toyssd COMMAND ...`."""

import argparse
import sys
from importlib import import_module

from toyssd import __version__
from toyssd.cli import common

COMMANDS = {
    name: import_module(f"toyssd.cli.{name}")
    for name in ("check", "train", "evaluate", "review", "prelabel", "predict", "export", "convert", "setup")
}


def main() -> None:
    """Run the command named by the first command-line argument."""
    command_list = "\n".join(f"  {name:10}{module.__doc__}" for name, module in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "toyssd",
        description=f"The Single Shot Detector on Gluon.\n\ncommands:\n{command_list}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="toyssd COMMAND --help lists its options")
    parser.add_argument("--version", action="version", version=__version__)
    common.run_command(COMMANDS[parser.parse_args(sys.argv[1:2] or ["--help"]).command].main, sys.argv[2:])


if __name__ == "__main__":
    main()
