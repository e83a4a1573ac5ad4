"""Compute a model's mAP and analyze its errors, or compare two models."""

import json
import sys

from toyssd.cli import common


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("evaluate", __doc__)
    parser.add_argument("run", metavar="RUN", help=common.RUN_HELP)
    parser.add_argument("other", metavar="OTHER_RUN", nargs="?", help="a second model, to compare the first with")
    common.add_data_option(parser)
    parser.add_argument(
        "--split",
        metavar="NAME",
        help="train, val, test or all (default: val; with --data, all images but the model's training images)",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="minimum confidence score for precision, recall and drawn boxes, 0 to 1 (default: the model's)",
    )
    parser.add_argument(
        "--output",
        type=common.parse_path,
        metavar="DIR",
        help="directory for the HTML report and figures (default: a new subdirectory of the run)",
    )
    parser.add_argument("--json", type=common.parse_path, metavar="FILE", help="write the metrics as JSON")
    parser.add_argument(
        "--coco-json", type=common.parse_path, metavar="FILE", help="write RUN's detections in COCO's result format"
    )
    parser.add_argument(
        "--coco-ids",
        type=common.parse_path,
        metavar="FILE",
        help="COCO annotation file whose ids --coco-json uses (default: a new one, written beside the results)",
    )
    common.add_set_option(parser, "data.format=coco")
    args = parser.parse_args(argv)
    if args.coco_ids and not args.coco_json:
        parser.error("--coco-ids requires --coco-json")

    from toyssd.config.loading import parse_data_assignments
    from toyssd.detector import load
    from toyssd.evaluation.comparison import Comparison
    from toyssd.evaluation.report import REPORT_FILES
    from toyssd.utils.file_writing import check_replaceable, to_json, write_file
    from toyssd.visualization.reports import REPORT_FILE, open_report_directory

    report_paths = [args.output / name for name in REPORT_FILES] if args.output else []
    gt_path = args.coco_json.with_suffix(".ground_truth.json") if args.coco_json and not args.coco_ids else None
    check_replaceable(*report_paths, *filter(None, [args.json, args.coco_json, gt_path]))
    detector, settings = load(args.run), parse_data_assignments(args.set, args.data)
    options = args.data, args.split, args.threshold
    result = (
        detector.compare(load(args.other), *options, **settings)
        if args.other
        else detector.evaluate(*options, **settings)
    )
    print(result)
    if args.json:
        write_file(args.json, to_json(result.to_dict()))
    evaluation = result.first if isinstance(result, Comparison) else result
    if args.coco_json:
        write_file(args.coco_json, json.dumps(evaluation.to_coco_results(args.coco_ids)))
    if gt_path:
        write_file(gt_path, to_json(evaluation.to_coco()))
        print(f"The ids in {args.coco_json} refer to {gt_path}", file=sys.stderr)
    with open_report_directory(args.output, detector.run, "evaluation") as output_directory:
        result.save(output_directory)
    print(f"The full report is {output_directory / REPORT_FILE}", file=sys.stderr)
