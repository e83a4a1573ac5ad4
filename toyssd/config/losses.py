"""The properties of each loss name. The module does not import MXNet; modeling/architectures.py builds them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LossSpec:
    """The properties of a loss that anchors, initialization and `auto` depend on."""

    matches_by_cell: bool = False  # it assigns objects to grid cells, not by IoU, and needs one anchor per cell
    box_weight: float = 1.0  # the default weight of the box loss relative to the class loss
    background_prior: bool = True  # the class heads are initialized to predict background
    bytes_per_pair: int = 44  # the memory for each pair of an anchor and a label row


LOSSES = {
    "aligned": LossSpec(matches_by_cell=True, box_weight=2.0, bytes_per_pair=0),
    "mining": LossSpec(),
    "focal": LossSpec(),
    "tutorial": LossSpec(background_prior=False),
}
