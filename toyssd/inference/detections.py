"""The result of detection on one image."""

import io
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from toyssd._runtime import cv2
from toyssd.boxes import denormalize_boxes, normalize_boxes
from toyssd.errors import InputError
from toyssd.inference.options import get_class_ids
from toyssd.utils.file_writing import write_file
from toyssd.utils.image_decoding import decode_image
from toyssd.utils.image_transforms import get_image_size
from toyssd.utils.output_manifest import OutputKind
from toyssd.visualization.drawing import draw_boxes

SAVE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """Return the RGB `image` as the content of a file with `suffix`."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


class Detection(NamedTuple):
    """One detected object. `box` is xyxy in pixels."""

    label: str
    score: float
    box: list[float]
    class_id: int


@dataclass(eq=False, repr=False)
class Detections:
    """The detections of one image, by descending score, in the pixels of the upright original.

    Iteration and integer indexing return a `Detection`. A mask, a slice or a list of indices returns `Detections`.
    A notebook displays it as the image with its boxes.

    >>> detections = Detections(np.zeros((2, 4)), np.array([0.9, 0.4]), np.array([1, 0]), ["cat", "dog"])
    >>> detections, detections[detections.scores > 0.5].labels, detections[1].label
    (Detections(1 dog, 1 cat), ['dog'], 'cat')
    """

    boxes: np.ndarray  # (N, 4) float32, xyxy
    scores: np.ndarray  # (N,)
    class_ids: np.ndarray  # (N,), indices into `classes`
    classes: Sequence[str]
    size: tuple[int, int] = (0, 0)  # the image's width and height
    source: Path | np.ndarray | None = None
    time: float | None = None  # timestamp of a video frame, in seconds
    frame: int | None = None  # zero-based number of a video frame
    video: str | None = None  # name of the video, stream or camera of a frame
    limit_reached: bool = False  # whether the detection limit may have cut off further objects
    track_ids: np.ndarray | None = None  # (N,), with tracking: equal for one object in all frames of a video

    @property
    def labels(self) -> list[str]:
        """The class name of each detection."""
        return [self.classes[class_id] for class_id in self.class_ids]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        return map(Detection, self.labels, self.scores.tolist(), self.boxes.tolist(), self.class_ids.tolist())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return next(iter(self[[index]]))
        arrays = {name: getattr(self, name) for name in ("boxes", "scores", "class_ids", "track_ids")}
        return replace(self, **{name: array[index] for name, array in arrays.items() if array is not None})

    def __repr__(self) -> str:
        return f"Detections({', '.join(f'{count} {name}' for name, count in self.counts().items()) or 'none'})"

    def above(self, threshold: float) -> Detections:
        """Return the detections with a score of at least `threshold`."""
        return self[self.scores >= threshold]

    def only(self, *names: str) -> Detections:
        """Return the detections of the classes in `names`. An unknown name raises InputError."""
        return self[np.isin(self.class_ids, get_class_ids(names, self.classes))]

    def counts(self) -> Counter[str]:
        """Return the number of detections per class name."""
        return Counter(self.labels)

    def rows(self) -> Iterator[tuple[list[float], float, int]]:
        """Iterate over (xyxy box, score, class id) tuples of Python numbers."""
        return zip(self.boxes.tolist(), self.scores.tolist(), self.class_ids.tolist())

    def records(self) -> list[dict[str, Any]]:
        """Return one flat dictionary per detection, for `pandas.DataFrame`."""
        keys = ("xmin", "ymin", "xmax", "ymax")
        rows = [{"label": d.label, "class_id": d.class_id, "score": d.score, **dict(zip(keys, d.box))} for d in self]
        return self._add_track_ids(rows)

    def to_list(self) -> list[dict[str, Any]]:
        """Return the detections as rounded, JSON-serializable dictionaries."""
        rows = [
            {"label": d.label, "class_id": d.class_id, "score": round(d.score, 4), "box": [round(v, 2) for v in d.box]}
            for d in self
        ]
        return self._add_track_ids(rows)

    def crops(self, image: np.ndarray | None = None) -> list[np.ndarray]:
        """Return the RGB pixels of each box, cropped from `image`: by default the source, or a resized copy of it."""
        image = self._load_image(image)
        boxes = denormalize_boxes(normalize_boxes(self.boxes, self.size), get_image_size(image)).round(3).tolist()
        return [image[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)].copy() for x1, y1, x2, y2 in boxes]

    def draw(self, image: np.ndarray | None = None, labels: bool = True) -> np.ndarray:
        """Return an RGB copy of `image` with the boxes, and with class names and scores if `labels` is true.

        `image` defaults to the source, and may be a resized copy of it.
        """
        boxes = normalize_boxes(self.boxes, self.size)
        return draw_boxes(self._load_image(image), boxes, self.class_ids, self.classes, self.scores, labels=labels)

    def save(self, path: str | os.PathLike[str], labels: bool = True) -> Path:
        """Write `draw(labels=labels)` to `path`, in the image format of its suffix, and return the path."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in SAVE_SUFFIXES:
            raise InputError(f"path must end in one of {', '.join(SAVE_SUFFIXES)}, got {path}")
        write_file(path, encode_image(self.draw(labels=labels), path.suffix), OutputKind.DRAWING)
        return path

    def show(self, labels: bool = True) -> None:
        """Display `draw(labels=labels)` in the notebook, or else in the system's image viewer."""
        Image.fromarray(self.draw(labels=labels)).show()

    def _add_track_ids(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.track_ids is None:
            return rows
        return [row | {"track_id": track_id} for row, track_id in zip(rows, self.track_ids.tolist())]

    def _load_image(self, image: np.ndarray | None) -> np.ndarray:
        if image is not None:
            return image
        if self.source is None:
            raise InputError("These detections have no source image", "Pass it as `image`")
        return decode_image(self.source).pixels if isinstance(self.source, Path) else self.source

    def _repr_jpeg_(self) -> bytes | None:
        if self.source is None:
            return None
        preview, file = Image.fromarray(self._load_image(None)), io.BytesIO()
        preview.thumbnail((900, 900))
        Image.fromarray(self.draw(np.array(preview))).save(file, "JPEG", quality=90)
        return file.getvalue()
