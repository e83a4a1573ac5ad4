"""The role of each parameter. Freezing, learning rates and fine-tuning depend on roles, never on parameter names."""

from enum import Enum, auto
from typing import NamedTuple


class NetworkPart(Enum):
    """A part of a detector."""

    BACKBONE = auto()
    NECK = auto()
    CLASS_HEAD = auto()
    BOX_HEAD = auto()


class ParameterRole(NamedTuple):
    """The part that a parameter belongs to and, in a backbone, its stage index. Without a stage it is never frozen."""

    part: NetworkPart
    stage: int | None = None

    @property
    def is_head(self) -> bool:
        """Whether the parameter belongs to a class head or a box head."""
        return self.part in (NetworkPart.CLASS_HEAD, NetworkPart.BOX_HEAD)

    def is_frozen(self, frozen_stage_count: int) -> bool:
        """Return whether the parameter belongs to the first `frozen_stage_count` stages of the backbone."""
        return self.stage is not None and self.stage < frozen_stage_count
