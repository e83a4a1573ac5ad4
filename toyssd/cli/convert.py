"""Write a dataset as COCO, Pascal VOC, YOLO or RecordIO."""

import sys

from toyssd.cli import common


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("convert", __doc__)
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", help="root directory, data.yaml or .zip of a dataset; several are merged"
    )
    parser.add_argument(
        "--format", choices=["coco", "voc", "yolo", "recordio"], required=True, help="output annotation format"
    )
    parser.add_argument("--output", metavar="DIR", required=True, help="output directory, new or empty")
    common.add_set_option(parser, "data.drop=[other]")
    args = parser.parse_args(argv)

    from toyssd.config.loading import parse_data_assignments
    from toyssd.datasets.config import DataConfig
    from toyssd.datasets.loading import read_dataset
    from toyssd.datasets.writing import save_dataset

    config = DataConfig.parse(parse_data_assignments(args.set, args.paths), "data")
    dataset = read_dataset(args.paths, config, keep_splits=True)
    print(dataset, file=sys.stderr)
    print(f"Wrote {save_dataset(dataset, args.output, args.format)}", file=sys.stderr)
