"""The in-memory dataset that every annotation format is read into."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toyssd.boxes import denormalize_boxes
from toyssd.errors import InputError
from toyssd.utils.image_decoding import DecodedImage, decode_image, to_rgb_array
from toyssd.utils.image_transforms import get_image_size

MAX_BOXES = 5000  # in one image

ImageSource = Path | Callable[[], Any]  # a file, or a function that returns encoded bytes or an array


def read_image_source(source: ImageSource, side: int | None = None) -> DecodedImage:
    """Decode `source`. With `side`, the image may be downscaled to no less than `side` pixels on each axis."""
    content = source if isinstance(source, Path) else source()
    if isinstance(content, Path | bytes):
        return decode_image(content, side)
    image = to_rgb_array(content)
    return DecodedImage(image, get_image_size(image))


@dataclass(eq=False)
class Sample:
    """One image and its objects."""

    name: str
    source: ImageSource
    size: tuple[int, int]  # upright width and height
    boxes: np.ndarray  # (N, 4) normalized xyxy
    class_ids: np.ndarray  # (N,)
    difficult: np.ndarray  # (N,) bool: used in training, ignored in evaluation
    crowd: np.ndarray  # (N,) bool: a region that both the loss and evaluation ignore
    digest: str = ""  # a hash of the pixels
    thumbnail: np.ndarray | None = None  # (256,) grey values, for near-duplicate detection
    prelabel: bool = False  # the boxes are unchanged predictions of a model

    def read(self, side: int | None = None) -> np.ndarray:
        """Return the (H, W, 3) RGB pixels. With `side`, they may be downscaled to no less than that on each axis."""
        return read_image_source(self.source, side).pixels

    @property
    def pixel_boxes(self) -> np.ndarray:
        """The (N, 4) xyxy boxes in pixels."""
        return denormalize_boxes(self.boxes, self.size)

    @property
    def ignored(self) -> np.ndarray:
        """(N,) bool: the boxes that evaluation ignores."""
        return self.difficult | self.crowd

    @property
    def labels(self) -> np.ndarray:
        """The training targets: (M, 5) rows of class id and normalized xyxy, without ignored regions."""
        return np.concatenate([self.class_ids[:, None], self.boxes], axis=1)[~self.crowd]


class ProblemKind(Enum):
    """A recoverable defect in a dataset. The value describes it and its handling."""

    SWAPPED = "boxes with swapped corners: reordered"
    MISORDERED = "boxes with swapped corners, too frequent to reorder: their images are skipped"
    PARTLY_OUTSIDE = "boxes partly outside their image: clipped"
    MOSTLY_OUTSIDE = "boxes mostly outside their image: clipped"
    DUPLICATE = "duplicate boxes: merged"
    NO_AREA = "boxes without area: their surroundings are ignored"
    OUTSIDE = "boxes wholly outside their image: skipped, and the image does not train as background"
    UNREADABLE = "unreadable images: skipped"
    IO_ERROR = "images that the operating system cannot read: skipped"
    NO_IMAGE = "annotations without their image: skipped"
    BACKGROUND = "images without an annotation file: used as background"
    TURNED = "images whose declared width and height are swapped: the boxes fit the upright image"
    ROTATED = "images that were annotated before their EXIF rotation: the boxes are rotated with them"
    WRONG_SIZE = "images of another size than their annotations declare: skipped"
    SIZE_OVERRIDDEN = "images of another size than their annotations declare: the image size is used"
    NO_SPLIT = "images that are in no split: skipped"
    UNLISTED = "images that the dataset descriptor does not list: skipped"
    MISPLACED = "images whose annotation file is in another split: skipped"
    FLAWED = "images with stray bytes: decoded"
    DRAWN = "images that have boxes drawn on them by toyssd predict: skipped"
    CONFLICTING = "images that repeat another image with other classes: both are used"
    LEAKED = "training images that are also in another split: excluded from training"


class Problem(NamedTuple):
    """One occurrence of a `ProblemKind`."""

    kind: ProblemKind
    source_location: str  # the file, and the line or object in it
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.source_location}: {self.detail}" if self.detail else self.source_location


@dataclass(eq=False, repr=False)
class Dataset:
    """Class names, and samples by split: `train`, `val`, and `test` where there is one."""

    classes: list[str]
    splits: dict[str, list[Sample]]
    notes: list[str] = field(default_factory=list)  # the files that were read, and the decisions made
    problems: list[Problem] = field(default_factory=list)
    uses_test_as_val: bool = False  # `val` is the declared test split

    @property
    def train(self) -> list[Sample]:
        """The training samples."""
        return self.splits.get("train", [])

    @property
    def val(self) -> list[Sample]:
        """The validation samples."""
        return self.splits.get("val", [])

    @property
    def samples(self) -> list[Sample]:
        """The samples of all splits."""
        return [sample for split in self.splits.values() for sample in split]

    @property
    def prelabels(self) -> int:
        """The number of samples with unchecked pre-labels."""
        return sum(sample.prelabel for sample in self.train)

    def get_training_boxes(self) -> np.ndarray:
        """Return all training boxes as (N, 4) normalized xyxy. Raises InputError if there are none."""
        boxes = [sample.labels[:, 1:] for sample in self.train]
        if not sum(map(len, boxes)):
            if any(sample.crowd.any() for sample in self.train):
                raise InputError(
                    "Every training box is marked as a crowd (iscrowd), and crowds do not train",
                    "If they are single objects, as when a tool marks all masks so, set iscrowd to 0",
                )
            raise InputError("The training split has no boxes", "Set data.train to annotations that have boxes")
        return np.concatenate(boxes)

    def compute_fingerprint(self) -> str:
        """Return a hash of the training images and labels, in order. It does not depend on their paths."""
        parts = (sample.digest.encode() + sample.labels.astype(np.float32).tobytes() for sample in self.train)
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    def format_problems(self) -> str:
        """Return the problems as text, one on each line."""
        return "".join(f"{problem} ({problem.kind.value})\n" for problem in self.problems)

    def __repr__(self) -> str:
        splits = ", ".join(f"{len(samples)} {name}" for name, samples in self.splits.items())
        names = ", ".join(self.classes[:12]) + (", ..." if len(self.classes) > 12 else "")
        box_count = sum(sample.crowd.tolist().count(False) for sample in self.samples)
        counts = [f"  {count} x {kind.value}" for kind, count in Counter(p.kind for p in self.problems).items()]
        if background_count := sum(not len(sample.boxes) for sample in self.samples):
            splits += f" ({background_count} without boxes, as background)"
        return "\n".join([*self.notes, f"Images: {splits}. Boxes: {box_count:,}. Classes: {names}", *counts])
