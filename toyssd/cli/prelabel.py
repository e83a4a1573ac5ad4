"""Write a model's detections on unlabelled images as pre-labels, to correct in an annotation tool."""

from toyssd.cli import common


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("prelabel", __doc__)
    parser.add_argument("run", metavar="RUN", help=common.RUN_HELP)
    parser.add_argument("images", metavar="IMAGES", help="directory of images, of which some may be labelled already")
    parser.add_argument("--output", metavar="DIR", required=True, help="new or empty output directory")
    parser.add_argument(
        "--format", choices=["voc", "yolo", "coco"], help="annotation format (default: that of IMAGES, or coco)"
    )
    parser.add_argument("--count", type=int, metavar="N", help="select only N images, avoiding near-duplicates")
    parser.add_argument(
        "--threshold", type=float, metavar="T", help="minimum confidence score, 0 to 1 (default: the model's)"
    )
    args = parser.parse_args(argv)

    from toyssd.detector import load

    load(args.run).prelabel(args.images, args.output, args.format, args.count, args.threshold)
