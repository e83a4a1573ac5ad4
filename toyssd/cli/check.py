"""Report the problems in a dataset before training on it."""

import sys
from contextlib import nullcontext
from pathlib import Path

from toyssd.cli import common


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("check", __doc__)
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", help="root directory, data.yaml or .zip of a dataset; several are merged"
    )
    parser.add_argument(
        "--config", default="fast", help="config whose anchors and input size are checked (default: fast)"
    )
    parser.add_argument(
        "--output",
        type=common.parse_path,
        metavar="DIR",
        help="output directory for report.html (default: a new one under checks/)",
    )
    parser.add_argument("--json", type=common.parse_path, metavar="FILE", help="also write the results as JSON")
    common.add_set_option(parser, "data.format=coco size=512")
    args = parser.parse_args(argv)

    from toyssd.config.loading import load_config, parse_assignments
    from toyssd.datasets.loading import read_dataset
    from toyssd.utils.file_writing import check_replaceable, claim_unused_directory, to_json, write_file

    check_replaceable(*filter(None, [args.json, args.output and args.output / "report.html"]))
    config = load_config(args.config, **parse_assignments(args.set, {"data.path": args.paths}))
    dataset = read_dataset(None, config.data)

    from toyssd.training.audit import audit

    result = audit(dataset, config)
    print(result)
    if args.json:
        write_file(args.json, to_json(result.to_dict()))
    default_directory = Path("checks", Path(args.paths[0]).resolve().stem)
    with nullcontext(args.output) if args.output else claim_unused_directory(default_directory) as output_directory:
        print(f"The full report is {result.save(output_directory)}", file=sys.stderr)
