"""Train a detector."""

import logging
import os
import sys

from toyssd import _runtime
from toyssd._runtime import platform_support
from toyssd.cli import common
from toyssd.errors import InputError, SetupError


def main(argv: list[str]) -> int | None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("train", __doc__)
    parser.add_argument(
        "--config", help="a YAML file, or quickstart, tutorial, fast (the default), scratch, coco, ssd300, resnet50"
    )
    parser.add_argument(
        "--data",
        metavar="PATH",
        nargs="+",
        action="extend",
        help="a dataset directory, .zip file or data.yaml; several are merged",
    )
    parser.add_argument("--output", metavar="DIR", help="run directory (default: a new one under runs/)")
    duration = parser.add_mutually_exclusive_group()
    duration.add_argument(
        "--epochs", type=int, metavar="N", help="number of epochs (default: selected from the dataset)"
    )
    duration.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="duration of the whole process; the schedule adapts to it"
    )
    parser.add_argument("--resume", action="store_true", help="continue the run in --output, or else the latest")
    common.add_set_option(parser, "lr=1e-3 augment.flip=false")
    distributed = parser.add_argument_group("distributed training")
    distributed.add_argument(
        "--workers", type=int, default=1, metavar="N", help="total number of worker processes (default: 1)"
    )
    distributed.add_argument(
        "--coordinator", metavar="HOST:PORT", help="address of rank 0, when training on several machines"
    )
    distributed.add_argument("--rank", type=int, metavar="R", help="rank of this machine, from 0")
    args = parser.parse_args(argv)

    from toyssd.config.loading import parse_assignments
    from toyssd.training.distributed.launch import RANK_VARIABLE, exit_with_parent, launch_workers

    if args.workers < 1 or (args.workers == 1 and (args.coordinator or args.rank)):
        raise InputError("--workers must be the total number of workers: 1 or more, and 2 or more with --coordinator")
    if args.workers > 1 and (reason := platform_support.get_unsupported_reason()):
        raise SetupError(reason)
    if args.workers > 1 and not platform_support.has_parameter_server():
        raise InputError(
            "--workers needs MXNet's parameter server, which only its x86-64 Linux build has", "Remove --workers"
        )
    if args.workers > 1 and RANK_VARIABLE not in os.environ:
        return launch_workers([sys.executable, "-m", "toyssd.train", *argv], args.workers, args.coordinator, args.rank)
    if args.workers > 1:
        exit_with_parent()

    from toyssd.training.distributed.workers import Workers
    from toyssd.training.trainer import train_detector

    workers = Workers(int(os.environ[RANK_VARIABLE]), args.workers) if args.workers > 1 else Workers()
    if not workers.is_main:
        logging.getLogger("toyssd").setLevel(logging.WARNING)
    flags = {"data.path": args.data, "output": args.output, "epochs": args.epochs, "time_limit": args.time_limit}
    train_detector(args.config, None, args.resume, parse_assignments(args.set, flags), _runtime.START_TIME, workers)
    return None
