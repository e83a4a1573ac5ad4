"""The mapping from images to the square inputs of training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toyssd.boxes import centers_to_corners, compute_box_sides, corners_to_centers, denormalize_boxes
from toyssd.datasets.dataset import Sample


@dataclass(frozen=True)
class InputGeometry:
    """Training inputs are squares of `size` px.

    With a `scale`, they are crops of the image resized to that longer side. Without one they contain the whole image,
    letterboxed if `keep_aspect` is set and stretched otherwise.
    """

    size: int
    keep_aspect: bool = False
    scale: int | None = None

    @property
    def longer_side(self) -> int:
        """The longer side of a resized image, in pixels."""
        return self.scale or self.size

    def get_scaled_size(self, image_size: Sequence[int]) -> np.ndarray:
        """Return the (width, height) to which an image of `image_size` is resized."""
        if not self.keep_aspect:
            return np.full(2, float(self.size))
        return np.multiply(image_size, self.longer_side / max(image_size))

    def compute_input_boxes(self, samples: Sequence[Sample]) -> np.ndarray:
        """Return the training boxes of `samples` as (N, 4) xyxy, normalized to an input that contains their centre."""
        boxes = np.concatenate(
            [denormalize_boxes(s.labels[:, 1:], self.get_scaled_size(s.size).tolist()) for s in samples]
        )
        if not self.scale:
            return boxes / self.size
        centers = corners_to_centers(boxes)[:, :2] % self.size
        return centers_to_corners(np.hstack([centers, np.minimum(compute_box_sides(boxes), self.size)])) / self.size

    def count_inputs_per_image(self, samples: Sequence[Sample]) -> int:
        """Return the crops per image in an epoch: the mean object count of `samples`, at most enough to tile one."""
        tile_count = np.mean([self.get_scaled_size(sample.size).prod() for sample in samples]) / self.size**2
        object_count = np.mean([len(sample.labels) for sample in samples])
        return max(round(min(tile_count, object_count)), 1)
