"""Saving the weights in training as a model and a checkpoint in the run directory."""

from pathlib import Path

import numpy as np

from toyssd.anchors import compute_anchor_sides
from toyssd.backends.mxnet.engine import MXNetEngine
from toyssd.datasets.dataset import Dataset
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.errors import TrainingError
from toyssd.modeling.model_info import ModelInfo, Pyramid
from toyssd.storage.checkpoint import Checkpoint, TrainingState
from toyssd.storage.model import MODEL_FILE, Model
from toyssd.training import artifacts
from toyssd.training.learner import Learner
from toyssd.training.network_builder import Network
from toyssd.training.resuming import summarize_dataset
from toyssd.utils.image_transforms import resize_to_square


class RunSaver:
    """Saves `learner` and `state` to `run_directory`."""

    def __init__(
        self,
        run_directory: Path,
        dataset: Dataset,
        manifest: SplitManifest,
        network: Network,
        learner: Learner,
        state: TrainingState,
    ) -> None:
        self.run_directory, self.dataset, self.network = run_directory, dataset, network
        self.learner, self.config, self.state = learner, learner.config, state
        self.dataset_summary, self.manifest_json = summarize_dataset(dataset), manifest.to_anonymous_json()
        self.probe_image = resize_to_square(dataset.train[0].read(), self.config.size, letterbox=False)[0]

    def build_model_info(self) -> ModelInfo:
        """Return the prediction settings, with the current threshold."""
        config = self.config
        return ModelInfo(
            classes=self.dataset.classes,
            threshold=self.state.threshold,
            max_detections=max(1000, 3 * max(len(sample.boxes) for sample in self.dataset.train)),
            size=config.input_geometry.longer_side,
            pyramid=self._build_pyramid() if config.scale else None,
            **config.model_dump(include={"keep_aspect", "mean", "std", "nms_iou"}),
        )

    def build_model(self) -> Model:
        """Return the model with the current inference weights."""
        network, info, weights = self.network, self.build_model_info(), self.learner.get_inference_weights()
        return Model(info, network.symbol.tojson(), weights, network.anchors, network.description, self.manifest_json)

    def build_engine(self) -> MXNetEngine:
        """Return an inference engine with the current weights, on the first training device."""
        return MXNetEngine(self.build_model(), self.learner.replicas[0].device)

    def save_checkpoint(self) -> None:
        """Write the checkpoint and the model. Raise TrainingError instead if training has diverged."""
        arrays = self.learner.get_state_arrays()
        # Weights can be finite and still so large that the next loss is not. Such a model must not replace a good one.
        outputs = self.build_engine().run_network([self.probe_image])
        if not all(np.isfinite(values).all() for values in (*arrays.values(), *outputs)):
            raise self.create_divergence_error()
        config = self.config.model_dump(mode="json", exclude={"output"})
        Checkpoint(arrays, self.state, config, self.dataset_summary, self.network.description).save(self.run_directory)
        self.save_model()

    def save_model(self) -> None:
        """Write the model and the metrics table."""
        self.build_model().save(self.run_directory / MODEL_FILE)
        artifacts.write_metrics(self.run_directory, self.state.history)

    def create_divergence_error(self) -> TrainingError:
        """Return the error for a loss or weights that are not finite."""
        return TrainingError(
            f"The loss stopped being finite after {self.state.step} steps",
            "The last good model is kept" if (self.run_directory / MODEL_FILE).exists() else "No model was saved",
            "The annotations were validated, so the likely cause is too high a learning rate",
            f"Try --set lr={self.config.lr / 10:g} in a new run",
        )

    def _build_pyramid(self) -> Pyramid:
        crop_size, description = self.config.size, self.network.description
        levels = zip(description["sizes"], description["ratios"])
        return Pyramid(
            strides=[crop_size // grid_size for grid_size in self.network.grid_sizes],
            anchor_sides=[(compute_anchor_sides(sizes, ratios) * crop_size).tolist() for sizes, ratios in levels],
            crop=crop_size,
        )
