"""Export to ONNX and MXNet files. Each export is verified against the source model before it is written."""

import logging
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from toyssd._runtime import import_optional, mx, nd
from toyssd.backends.mxnet.engine import MXNetEngine
from toyssd.backends.mxnet.importing import get_mxnet_paths
from toyssd.backends.onnx import graph as onnx_graph
from toyssd.backends.onnx.engine import open_session, run_session
from toyssd.backends.onnx.quantization import quantize_model, report_int8
from toyssd.boxes import decode_boxes, normalize_boxes
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.datasets.synthetic import generate
from toyssd.errors import ExportError, InputError
from toyssd.evaluation.scoring import load_run_dataset
from toyssd.modeling.model_info import PredictionOptions
from toyssd.modeling.postprocess import select_detections
from toyssd.storage import run
from toyssd.storage.model import Model
from toyssd.utils.file_writing import check_replaceable, to_json, write_atomically, write_file
from toyssd.utils.image_decoding import decode_image
from toyssd.utils.image_transforms import pad_image, resize_image
from toyssd.visualization.reports import render_template

log = logging.getLogger(__name__)

TOLERANCE = 2e-3  # for scores and normalized coordinates


class Reference(NamedTuple):
    """Test `images`, and the source model's outputs for each of their anchors."""

    images: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray
    boxes: np.ndarray


class ExportOptions(NamedTuple):
    """The arguments of `Detector.export` that select the form of the export. `class_ids` is None for all classes."""

    format: str
    nms: bool
    int8: bool
    page: bool
    static: bool
    class_ids: list[int] | None


def export_model(model: Model, run_directory: Path | None, path: Path, options: ExportOptions, data: Any) -> Path:
    """Implement `Detector.export` for `model`, whose run is in `run_directory`.

    `path` is the output file, `options` select its form, and `data` is the calibration dataset for int8.
    """
    format, nms, int8, page, static, class_ids = options
    if static and (format != "onnx" or int8 or page):
        raise InputError("static is a float ONNX file without NMS", "Omit --format, --int8 and --page")
    if format == "mxnet" and class_ids is not None:
        raise InputError("The mxnet format always has all classes", "Omit --classes")
    if format not in ("onnx", "mxnet") or (format == "mxnet" and int8):
        raise InputError(f"format must be onnx or mxnet, and int8 requires onnx; got format={format!r}")
    if data is not None and not int8:
        raise InputError("data is used only for int8 calibration", "Add --int8, or omit --data")
    if format == "mxnet" and not nms:
        raise InputError("The mxnet format never includes NMS", "Omit --no-nms")
    if format == "onnx" and path.suffix.lower() != ".onnx":
        raise InputError(f"The path of an ONNX file must end in .onnx, got {path}")
    if page and (format != "onnx" or not nms):
        raise InputError("page requires an ONNX file with NMS", "Omit --page, or omit --no-nms and --format")
    if format == "mxnet" or not nms:
        model = model.with_fixed_input()
    suffixes = (path.suffix, ".json", ".html") if page else (path.suffix, ".json")
    check_replaceable(*(get_mxnet_paths(path) if format == "mxnet" else map(path.with_suffix, suffixes)))
    reference = _compute_reference(model, run_directory)
    if format == "mxnet":
        path = _write_mxnet(model, path, reference)
    else:
        manifest = run.load_split_manifest(run_directory, model) if int8 else None
        dataset = load_run_dataset(run_directory, manifest, data, {}) if int8 else None
        _write_onnx(model, path, reference, options, dataset, manifest)
    log.info("Wrote %s, and verified it against the source model", path)
    if page:
        text = render_template("detector.html", model=path.name, metadata=path.with_suffix(".json").name)
        write_file(path.with_suffix(".html"), text)
        log.info(
            "To try it in a browser, run these in its directory, and open http://localhost:8000/%s\n"
            "  npm install --prefix . onnxruntime-web\n  python -m http.server --bind 127.0.0.1",
            quote(path.with_suffix(".html").name, errors="replace"),
        )
    return path


def _compute_reference(model: Model, run_directory: Path | None) -> Reference:
    """Run `model` on a generated image and on two crops of the run's sample grid, which show its own classes."""
    images = [sample.read() for sample in generate(2).train]
    if run_directory:
        with suppress(InputError):
            grid = decode_image(run_directory / run.SAMPLES_FILE).pixels
            images[1:] = [grid[:320, :320], grid[-320:, -320:]]
    size, pyramid = model.info.size, model.info.pyramid
    height = min(size, pyramid.crop) - 10 if pyramid else size  # not square, to test padding
    inputs = np.stack([resize_image(image, size, height) for image in images])
    width, padded_height = (pyramid.pad_length(size), pyramid.pad_length(height)) if pyramid else (size, size)
    padded_inputs = [pad_image(image, width, padded_height) for image in inputs]
    scores, offsets = MXNetEngine(model, mx.cpu()).run_network(padded_inputs)
    anchors = (
        normalize_boxes(pyramid.generate_anchors(width, padded_height), (size, height)) if pyramid else model.anchors
    )
    return Reference(inputs, scores, offsets, decode_boxes(offsets, anchors).clip(0, 1))


def _check_close(name: str, actual: np.ndarray, expected: np.ndarray) -> None:
    if actual.shape != expected.shape or not np.allclose(actual, expected, TOLERANCE, TOLERANCE):
        difference = f"by {np.abs(actual - expected).max():.3g}" if actual.shape == expected.shape else "in shape"
        raise ExportError(f"The export's {name} differ from the source model's {difference}, so nothing was written")


def _write_onnx(
    model: Model,
    path: Path,
    reference: Reference,
    options: ExportOptions,
    dataset: Dataset | None,
    manifest: SplitManifest | None,
) -> None:
    def run_export() -> list[np.ndarray]:
        return run_session(open_session(onnx_model.SerializeToString()), reference.images)

    nms, class_ids = options.nms, options.class_ids
    onnx_model = onnx_graph.to_onnx(model, nms, options.static, None if nms else class_ids)
    all_boxes, all_scores = run_export()
    checked_classes = slice(None) if class_ids is None else class_ids
    _check_close("boxes", all_boxes, reference.boxes)
    _check_close("scores", all_scores[..., checked_classes], reference.scores[..., checked_classes])
    original = onnx_model
    if dataset:
        onnx_model = quantize_model(original, model, dataset)
    if nms:
        all_boxes, all_scores = run_export()
        onnx_graph.add_nms(onnx_model, model, class_ids)
        without_threshold = PredictionOptions(model.info.model_copy(update={"threshold": 0}), class_ids)
        for boxes, scores, detections in zip(all_boxes, all_scores, zip(*run_export())):
            rows = np.column_stack(detections)
            for row in np.column_stack(select_detections(scores, boxes, without_threshold))[:20]:
                nearest = np.abs(rows - row).max(axis=1).argmin()  # equal scores may be in any order
                _check_close("detections", rows[nearest], row)
    metadata = onnx_graph.add_metadata(onnx_model, model, dynamic_size=nms)
    import_optional("onnx").checker.check_model(onnx_model)
    if dataset:
        if nms:
            onnx_graph.add_nms(original, model, class_ids)
        onnx_graph.add_metadata(original, model, dynamic_size=nms)
        report_int8(original.SerializeToString(), onnx_model.SerializeToString(), dataset, manifest)
    with write_atomically(path.with_suffix(".json")) as metadata_file:  # onnxruntime-web cannot read it from the model
        metadata_file.write_text(to_json(metadata), "utf-8", "replace")
        write_file(path, onnx_model.SerializeToString())


def _write_mxnet(model: Model, path: Path, reference: Reference) -> Path:
    """Write PREFIX-symbol.json, -0000.params and -info.json. The input is RGB in [0, 255]; the outputs are ToySSD's."""
    constants = {"mean": np.reshape(model.info.mean, (1, 3, 1, 1)), "std": np.reshape(model.info.std, (1, 3, 1, 1))}
    constants["anchors"] = model.anchors[None]
    mean, std, anchors = (mx.sym.var(name, shape=array.shape) for name, array in constants.items())
    data = mx.sym.broadcast_div(mx.sym.broadcast_sub(mx.sym.var("data"), mean), std)
    symbol = mx.sym.Group([mx.sym.identity(anchors), *mx.sym.load_json(model.graph)(data=data)])
    auxiliary_names = symbol.list_auxiliary_states()
    arrays = {
        f"{'aux' if name in auxiliary_names else 'arg'}:{name}": nd.array(a)
        for name, a in (model.weights | constants).items()
    }
    graph_path, weights_path, info_path = get_mxnet_paths(path)
    with (
        write_atomically(graph_path) as graph_file,
        write_atomically(weights_path) as weights_file,
        write_atomically(info_path) as info_file,
    ):
        graph_file.write_text(symbol.tojson())
        info_file.write_text(to_json(model.info.model_dump(exclude={"mean", "std", "pyramid"})), "utf-8", "replace")
        try:
            nd.save(str(weights_file), arrays)
            nd.load(str(weights_file))
        except mx.MXNetError as error:
            raise OSError("the weights file is truncated; the disk may be full") from error
        with warnings.catch_warnings(action="ignore"):  # about the unspecified input dtype
            net = mx.gluon.SymbolBlock.imports(str(graph_file), "data", str(weights_file))
        _, logits, box_preds = net(nd.array(reference.images.transpose(0, 3, 1, 2)))
        _check_close("scores", logits.softmax().asnumpy()[..., 1:], reference.scores)
        _check_close("offsets", box_preds.asnumpy().reshape(reference.offsets.shape), reference.offsets)
    return graph_path
