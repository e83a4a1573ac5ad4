"""`python -m toyssd.train`: the entry point of `toyssd train` and of its worker processes."""

import os
import sys

from toyssd.cli.common import run_command
from toyssd.cli.train import main

if __name__ == "__main__":
    # A worker skips MXNet's farewell to the others, which would hang if one of them had died.
    run_command(main, leave=os._exit if "TOYSSD_RANK" in os.environ else sys.exit)
