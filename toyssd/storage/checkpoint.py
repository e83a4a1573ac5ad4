"""The checkpoint file, from which a run resumes exactly."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from toyssd.errors import InputError
from toyssd.modeling.model_info import DEFAULT_THRESHOLD
from toyssd.storage.arrays import read_arrays, write_arrays

CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass
class TrainingState:
    """The progress of a run. Together with the seed, `step` determines the next batch."""

    step: int = 0
    progress: float = 0.0  # from 0 to 1; it drives the learning rate schedule
    seconds: float = 0.0  # elapsed, including the time before the run resumed
    threshold: float = DEFAULT_THRESHOLD
    losses: list[list[float]] = field(default_factory=list)  # of each step since the last row of `history`
    history: list[dict[str, float]] = field(default_factory=list)  # the rows of metrics.csv


@dataclass
class Checkpoint:
    """The content of a run's checkpoint file."""

    arrays: dict[str, np.ndarray]  # from `Learner.get_state_arrays`
    training_state: TrainingState
    config: dict[str, Any]
    dataset_summary: dict[str, Any]  # the classes, and the count and the fingerprint of the training images
    network: dict[str, Any]  # the settings and the anchor sizes that rebuild the network

    def save(self, run_directory: Path) -> None:
        """Write the checkpoint into `run_directory`."""
        metadata = {
            "position": asdict(self.training_state),
            "config": self.config,
            "data": self.dataset_summary,
            "network": self.network,
        }
        write_arrays(run_directory / CHECKPOINT_FILE, "checkpoint", self.arrays, metadata)

    @classmethod
    def load_if_exists(cls, run_directory: Path) -> Checkpoint | None:
        """Return the checkpoint in `run_directory`, or None if there is none."""
        if not (run_directory / CHECKPOINT_FILE).exists():
            return None
        try:
            arrays, metadata = read_arrays(run_directory / CHECKPOINT_FILE, "checkpoint")
        except InputError as error:
            advice = f"To train the model beside it further, start a new run with --set finetune={run_directory}"
            raise InputError(*error.args, advice) from error
        state = TrainingState(**metadata["position"])
        return cls(arrays, state, metadata["config"], metadata["data"], metadata["network"])

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """The network's weights, without their EMA and the optimizer's moments."""
        prefix = "current/"
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}
