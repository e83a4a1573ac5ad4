"""Find likely annotation errors. The dataset is not modified."""

import sys

from toyssd.cli import common


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("review", __doc__)
    parser.add_argument("run", metavar="RUN", help=common.RUN_HELP)
    common.add_data_option(parser)
    parser.add_argument("--split", metavar="NAME", default="all", help="train, val, test or all (the default)")
    parser.add_argument(
        "--output",
        type=common.parse_path,
        metavar="DIR",
        help="directory for the HTML report (default: a new subdirectory of the run)",
    )
    parser.add_argument("--json", type=common.parse_path, metavar="FILE", help="write all suspects as JSON")
    parser.add_argument("--csv", type=common.parse_path, metavar="FILE", help="write all suspects as CSV")
    common.add_set_option(parser, "data.format=coco")
    args = parser.parse_args(argv)

    from toyssd.config.loading import parse_data_assignments
    from toyssd.detector import load
    from toyssd.utils.file_writing import check_replaceable, to_json, write_file
    from toyssd.visualization.reports import REPORT_FILE, open_report_directory

    check_replaceable(*filter(None, [args.json, args.csv, args.output and args.output / REPORT_FILE]))
    detector = load(args.run)
    result = detector.review(args.data, args.split, **parse_data_assignments(args.set, args.data))
    print(result)
    if args.json:
        write_file(args.json, to_json(result.to_dict()))
    if args.csv:
        write_file(args.csv, result.to_csv())
    with open_report_directory(args.output, detector.run, "review") as output_directory:
        report_path = result.save(output_directory)
    print(f"The full report is {report_path}", file=sys.stderr)
