"""Write a model as ONNX, or as MXNet's symbol and parameters."""

from toyssd.cli import common


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("export", __doc__)
    parser.add_argument("run", metavar="RUN", help="coco for the bundled detector, a run directory or a model file")
    parser.add_argument("--format", choices=["onnx", "mxnet"], default="onnx", help="(default: onnx)")
    parser.add_argument("--output", metavar="FILE", required=True, help="the .onnx path, or the MXNet file prefix")
    parser.add_argument("--no-nms", action="store_true", help="omit NMS, and fix the input size")
    static_help = "float NCHW input of fixed shape and no NMS, for cv2.dnn, ncnn and TensorRT"
    parser.add_argument("--static", action="store_true", help=static_help)
    parser.add_argument("--int8", action="store_true", help="quantize, calibrating on training images")
    parser.add_argument("--data", metavar="PATH", action="append", help="dataset for --int8 (default: the run's)")
    parser.add_argument("--page", action="store_true", help="also write an HTML page that runs the model")
    common.add_model_overrides(parser)
    args = parser.parse_args(argv)

    from toyssd.detector import load

    options = {"static": args.static, **common.get_model_overrides(args)}
    load(args.run, "cpu").export(args.output, args.format, not args.no_nms, args.int8, args.data, args.page, **options)
