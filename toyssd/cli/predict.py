"""Detect objects in images, videos, cameras and streams."""

from contextlib import nullcontext
from pathlib import Path

from toyssd.cli import common


def main(argv: list[str]) -> int:
    """Run the command with the arguments `argv`. Return 2 if a source was skipped or incomplete, and otherwise 0."""
    parser = common.create_parser("predict", __doc__)
    parser.add_argument("run", metavar="RUN", help=common.RUN_HELP)
    source_help = "images, videos, directories, glob patterns, a camera index, or an RTSP or HTTP URL"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=source_help)
    parser.add_argument("--output", type=common.parse_path, metavar="DIR", help="for drawings (default: predictions/)")
    parser.add_argument("--json", type=common.parse_path, metavar="FILE", help="write one entry per image or frame")
    parser.add_argument("--csv", type=common.parse_path, metavar="FILE", help="write one row per detection")
    parser.add_argument("--labels", choices=["voc", "yolo"], help="also write annotation files to DIR/labels")
    parser.add_argument("--hide-labels", action="store_true", help="draw boxes without names and scores")
    parser.add_argument("--tile", type=int, metavar="PIXELS", help="also detect small objects in tiles of this size")
    parser.add_argument("--frame-stride", type=int, default=1, metavar="N", help="process every Nth frame (default: 1)")
    parser.add_argument("--track", action="store_true", help="track objects in videos, and count the distinct ones")
    parser.add_argument("--device", default="auto", help="auto, cpu, or a GPU index (default: auto)")
    common.add_model_overrides(parser)
    args = parser.parse_intermixed_args(argv)  # the error for a misplaced source would print a URL's password

    from toyssd.cli.prediction_outputs import predict_files
    from toyssd.detector import load
    from toyssd.utils.file_writing import claim_unused_directory

    detector = load(args.run, args.device)
    options = {"tile": args.tile, "frame_stride": args.frame_stride, "track": args.track}
    options |= common.get_model_overrides(args)
    uses_default_output = args.output is None and (args.labels or not (args.json or args.csv))
    with claim_unused_directory(Path("predictions")) if uses_default_output else nullcontext(args.output) as directory:
        outputs = directory, args.json, args.csv, args.labels, not args.hide_labels
        return 2 if predict_files(detector, args.sources, *outputs, **options) else 0
