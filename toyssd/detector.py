"""The Python API: `fit`, `load`, and the `Detector` that predicts, evaluates, reviews, pre-labels and exports."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from toyssd.config.coco import COCO_NAME
from toyssd.errors import InputError
from toyssd.inference.options import ModelOverrides, resolve_options
from toyssd.inference.predictor import Engine, PathLike, Predictor
from toyssd.storage.model import Model

# Training, evaluation, export and engines are imported lazily, to keep the start-up time of prediction short.
if TYPE_CHECKING:
    from toyssd._runtime import nn
    from toyssd.backends.mxnet.devices import Device
    from toyssd.config.loading import ConfigLike
    from toyssd.datasets.splits.manifest import SplitManifest
    from toyssd.evaluation.comparison import Comparison
    from toyssd.evaluation.result import Evaluation
    from toyssd.labelling.review import Review
    from toyssd.training.monitor import Callback


class Detector(Predictor):
    """A trained model, as returned by `toyssd.load` and `toyssd.fit`.

    `classes` are its class names, and `threshold` is its default minimum score.
    """

    def __init__(
        self, engine: Engine, model: Model | None = None, directory: Path | None = None, name: str = "the model"
    ) -> None:
        super().__init__(engine)
        self.model, self.name, self._directory = model, name, directory

    @cached_property
    def run(self) -> Path | None:
        """The directory of the model file if it holds the run that trained the model, and otherwise None."""
        from toyssd.storage.run import load_split_manifest

        if self._directory is None:
            return None
        with suppress(InputError):
            if (own_manifest := self._parse_manifest()) and (run_manifest := load_split_manifest(self._directory)):
                return self._directory if run_manifest.has_same_images(own_manifest) else None
        with suppress(InputError):  # one of the two records is missing or damaged
            info = Model.load(self._directory).info
            return self._directory if (info.classes, info.threshold) == (self.classes, self.threshold) else None
        return None

    def __repr__(self) -> str:
        kind = "scale" if self.info.pyramid else "size"
        return f"Detector(classes={self.classes}, {kind}={self.info.size}, threshold={self.threshold:.2f})"

    @property
    def history(self) -> list[dict[str, float]]:
        """The rows of the run's metrics: `epoch`, `seconds`, the losses, `lr` and any `map50` and `map50_95`."""
        from toyssd.storage.run import load_run_metrics

        return load_run_metrics(self.run)

    def evaluate(
        self, data: Any = None, split: str | None = None, threshold: float | None = None, **settings: Any
    ) -> Evaluation:
        """Return the metrics of the model on a split of `data`, which defaults to the dataset of its run.

        `split` is train, val, test or all. It defaults to val; for another dataset, to all images not used in training.
        `threshold` is the score at which precision and recall are computed. `settings` are a config's `data` keys.
        """
        from toyssd.evaluation.scoring import evaluate_model, load_evaluation_data

        selection = load_evaluation_data(self.run, self._load_manifest(), data, split, settings)
        return evaluate_model(self, self.name, selection, threshold)

    def compare(
        self,
        other: Detector,
        data: Any = None,
        split: str | None = None,
        threshold: float | None = None,
        **settings: Any,
    ) -> Comparison:
        """Evaluate this model and `other` on the images that trained neither. Arguments are as for `evaluate`."""
        from toyssd.evaluation import scoring
        from toyssd.evaluation.comparison import Comparison

        manifests = self._load_manifest(), other._load_manifest()
        selection = scoring.load_evaluation_data(self.run, manifests[0], data, split, settings)
        samples, notes = scoring.exclude_training_samples(selection.samples, manifests)
        selection = selection._replace(samples=samples, notes=notes)
        first, second = (scoring.evaluate_model(model, model.name, selection, threshold) for model in (self, other))
        return Comparison(first, second, (self.name, other.name))

    def review(self, data: Any = None, split: str = "all", **settings: Any) -> Review:
        """Find likely errors in a `split` of `data`: missing, misclassified, inaccurate or spurious boxes."""
        from toyssd.labelling.review import review_dataset

        return review_dataset(self, self.run, self._load_manifest(), data, split, settings)

    def prelabel(
        self,
        folder: PathLike,
        output: PathLike,
        format: str | None = None,
        count: int | None = None,
        threshold: float | None = None,
    ) -> Path:
        """Copy the unlabelled images of `folder` to the new directory `output` with pre-labels, and return `output`.

        `format` is coco, voc or yolo, by default that of the existing annotations. `count` limits the images to a
        random sample in which near-duplicates come last. `threshold` is the minimum score of a pre-label.
        """
        from toyssd.labelling.prelabelling import write_prelabels

        folder, output = Path(folder).expanduser(), Path(output).expanduser()
        return write_prelabels(self, self.run, self._load_manifest(), folder, output, format, count, threshold)

    def export(
        self,
        path: PathLike,
        format: str = "onnx",
        nms: bool = True,
        int8: bool = False,
        data: Any = None,
        page: bool = False,
        *,
        static: bool = False,
        threshold: float | None = None,
        **overrides: Unpack[ModelOverrides],
    ) -> Path:
        """Write the model to `path` in `format` onnx or mxnet, verify the export, and return the path of its graph.

        `nms=False` omits NMS from an ONNX file. `int8` quantizes it, calibrating on `data` or on the run's dataset.
        `page` also writes an HTML page that runs it. `static` writes a graph with a float (1, 3, size, size) input and
        no NMS, for cv2.dnn, ncnn and TensorRT. `threshold` and `overrides`, as for `predict`, are built into the file.
        """
        from toyssd.backends.export import ExportOptions, export_model

        if self.model is None:
            raise InputError("An ONNX file cannot be exported again", "Export its run directory instead")
        info, class_ids = resolve_options(self.info, threshold, **overrides)
        options = ExportOptions(format, nms and not static, int8, page, static, class_ids)
        return export_model(replace(self.model, info=info), self.run, Path(path).expanduser(), options, data)

    def to_gluon(self) -> nn.HybridBlock:
        """Return a copy of the network as a Gluon block, from normalized images (B, 3, H, W) to `ToySSD`'s outputs."""
        from toyssd.backends.mxnet.gluon import build_block

        if self.model is None:
            raise InputError("An ONNX file cannot be converted to a Gluon block", "Load its run directory instead")
        return build_block(self.model)

    @classmethod
    def from_gluon(
        cls,
        net: nn.HybridBlock,
        classes: Sequence[str] | None = None,
        size: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        device: Device | Sequence[Device] = "auto",
    ) -> Detector:
        """Return a detector on `device` with the current weights of `net`, a block that has the outputs of `ToySSD`.

        `classes` are its class names, `size` is the side of its square input, and its input is RGB in [0, 255], less
        `mean`, over `std`. A block from `to_gluon` or `get_model` supplies all four, and any other block needs them.
        """
        from toyssd.backends.mxnet.gluon import build_model

        return _create_detector(build_model(net, classes=classes, size=size, mean=mean, std=std), device)

    def _load_manifest(self) -> SplitManifest | None:
        """Return the record of the images that trained and validated the model."""
        from toyssd.storage.run import load_split_manifest

        return load_split_manifest(self.run, self.model) or self._parse_manifest()

    def _parse_manifest(self) -> SplitManifest | None:
        """Return the record that the model file or ONNX file carries, which has no file names."""
        from toyssd.datasets.splits.manifest import SplitManifest

        content = getattr(self.model or self.engine, "split_manifest_json", None)
        return SplitManifest.from_anonymous_json(content, self.name)


def load(run: PathLike, device: Device | Sequence[Device] = "auto") -> Detector:
    """Load `run`: "coco" for the bundled detector, a run directory, a model file, or an export. ONNX needs no MXNet.

    `device` is auto, cpu, a GPU index, or an MXNet context.
    """
    if run == COCO_NAME:
        return _create_detector(Model.load(COCO_NAME), device, name=COCO_NAME)
    path = Path(run).expanduser().absolute()
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        from toyssd.backends.onnx.engine import OnnxEngine

        return Detector(OnnxEngine(path), directory=path.parent, name=str(run))
    if path.name.endswith(("-symbol.json", ".params")):
        from toyssd.backends.mxnet.importing import import_mxnet_model

        return _create_detector(import_mxnet_model(path), device, name=str(run))
    return _create_detector(Model.load(path), device, path if path.is_dir() else path.parent, str(run))


def _create_detector(
    model: Model, device: Device | Sequence[Device], directory: Path | None = None, name: str = "the model"
) -> Detector:
    from toyssd.backends.mxnet.devices import find_devices
    from toyssd.backends.mxnet.engine import MXNetEngine

    return Detector(MXNetEngine(model, find_devices(device)[0]), model, directory, name)


def fit(
    config: ConfigLike | None = None,
    data: Any = None,
    resume: bool = False,
    backbone: Any = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Detector:
    """Train a model, and return its detector.

    `config` is a built-in name, a YAML file or a dictionary; it defaults to `fast`. `data` is anything that
    `load_dataset` accepts, or its result. `settings` override the config: `output`, `epochs`, `time_limit` and so on.
    `backbone` is a backbone's name, or any Gluon network, whose feature layers the setting `layers` names.
    `resume` continues the run in `output`, or else the latest. `callback` is called with each new row of the
    detector's `history`, at least once per epoch; if it returns True, the run ends early.
    """
    from toyssd.training.distributed.workers import Workers
    from toyssd.training.trainer import train_detector

    settings |= {} if backbone is None else {"backbone": backbone}
    config, run_directory = train_detector(config, data, resume, settings, time.monotonic(), Workers(), callback)
    return load(run_directory, config.device)
