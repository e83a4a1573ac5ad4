"""The prediction pipeline: decode, resize, batch, run an engine, and map boxes back to image pixels."""

import logging
import os
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack

import numpy as np

from toyssd._runtime import get_thread_count
from toyssd.datasets.dataset import ImageSource, Sample, read_image_source
from toyssd.errors import InputError
from toyssd.inference.detections import Detections
from toyssd.inference.options import ModelOverrides, resolve_options
from toyssd.inference.sources import (
    Camera,
    ErrorHandler,
    MediaSource,
    Url,
    is_collection,
    is_video,
    list_media,
    parse_source,
    resolve_image,
)
from toyssd.inference.tiling import compute_tile_boxes, merge_tile_detections
from toyssd.inference.tracking import track_objects
from toyssd.modeling.model_info import ModelInfo, PredictionOptions
from toyssd.modeling.postprocess import DetectionArrays
from toyssd.utils.image_transforms import resize_longer_side, resize_to_square
from toyssd.utils.progress import create_progress_bar

if TYPE_CHECKING:
    from toyssd.inference.video_reader import VideoReader

log = logging.getLogger(__name__)

LIMIT_WARNING_INTERVAL_SECONDS = 60  # a dense video would otherwise log every frame

PathLike = str | os.PathLike[str]
ImageInput = PathLike | np.ndarray | Sample


class Engine(Protocol):
    """A model in MXNet or in onnxruntime. It is thread-safe, and can be pickled."""

    info: ModelInfo

    def __call__(self, images: Sequence[np.ndarray], options: PredictionOptions) -> list[DetectionArrays]:
        """Return detections in normalized input coordinates, for RGB `images` from `prepare_input`."""


@dataclass
class _TiledImage:
    size: tuple[int, int]  # width and height of the original
    inputs: list[np.ndarray]  # the whole image, then its tiles
    tile_boxes: np.ndarray  # (N, 4): the xyxy region of the original that each input shows
    extents: list[np.ndarray]  # (w, h, w, h) of each input in original pixels, padding included


def prepare_input(image: np.ndarray, info: ModelInfo) -> tuple[np.ndarray, np.ndarray]:
    """Resize `image` for the model of `info`. Also return the fractions (x, y, x, y) of the input that it fills."""
    if info.pyramid:
        return resize_longer_side(image, info.size), np.ones(4)
    return resize_to_square(image, info.size, info.keep_aspect)


def _load_tiles(source: ImageSource, tile: int | None, info: ModelInfo) -> _TiledImage:
    image, size, _ = read_image_source(source, None if tile else 2 * info.size)
    tile_boxes = compute_tile_boxes(size, tile)
    crops = [image, *(image[y1:y2, x1:x2] for x1, y1, x2, y2 in tile_boxes[1:])]
    inputs, fractions = zip(*[prepare_input(crop, info) for crop in crops])
    extents = [np.tile(box[2:] - box[:2], 2) / fraction for box, fraction in zip(tile_boxes, fractions)]
    return _TiledImage(size, list(inputs), tile_boxes, extents)


def _is_single_image(source: Any) -> bool:
    if isinstance(source, Path | Url | Camera | bytes):
        return not is_collection(source) and not is_video(source)
    return source.ndim != 4 if hasattr(source, "ndim") else not isinstance(source, Iterable)


def _log_error(source: object, error: InputError) -> None:
    log.warning("%s", error)


class Predictor:
    """Runs `engine` on images, `batch_size` at a time. Inputs of variable shape are not batched."""

    def __init__(self, engine: Engine, batch_size: int = 4) -> None:
        self.engine, self.batch_size = engine, 1 if engine.info.pyramid else batch_size
        self.info, self.classes, self.threshold = engine.info, engine.info.classes, engine.info.threshold
        self._next_warning_time = 0.0

    def predict(
        self,
        source: Any,
        threshold: float | None = None,
        tile: int | None = None,
        bgr: bool | None = None,
        *,
        frame_stride: int = 1,
        track: bool = False,
        **overrides: Unpack[ModelOverrides],
    ) -> Any:
        """Return `Detections` for one image, or a list of them for any other source that `stream` accepts.

        Args:
            source: A path, URL, (H, W, 3) uint8 array, Pillow image, bytes or binary file object. For a camera or a
                live stream, Ctrl-C ends the list.
            threshold: The minimum confidence score. The default was selected on the validation split.
            tile: Also detect in overlapping square tiles of this many pixels.
            bgr: The channel order of arrays, required for them: True for OpenCV's BGR, False for RGB.
            frame_stride: Process only every n-th frame of a video.
            track: Track objects across the frames of a video or an iterable. Results then have `track_ids`.
            overrides: `classes` (the names to detect), `nms_iou`, `max_detections`, and `scale` (the longer side of
                the resized image, in pixels). Each defaults to the model's setting.
        """
        source = parse_source(source)
        stream = self.stream(source, threshold, tile, bgr, frame_stride=frame_stride, track=track, **overrides)
        if _is_single_image(source):
            return next(stream)
        results, total = [], len(source) if isinstance(source, list | tuple) else None
        with suppress(KeyboardInterrupt) if isinstance(source, Url | Camera) else nullcontext():
            for result in create_progress_bar(stream, "Predicting", total):
                results.append(result if result.time is None else replace(result, source=None))  # frees the frame
        return results

    def stream(
        self,
        source: Any,
        threshold: float | None = None,
        tile: int | None = None,
        bgr: bool | None = None,
        *,
        frame_stride: int = 1,
        track: bool = False,
        **overrides: Unpack[ModelOverrides],
    ) -> Iterator[Detections]:
        """Yield `Detections` for each image or frame, in constant memory. Other arguments are as for `predict`.

        `source` is a video, a camera index, an RTSP or HTTP URL, a directory, a glob pattern, or an iterable of
        images. A live source yields its latest frame each time, and is released when the iterator is closed. A
        directory yields its images first, then its videos. Its unreadable files, and the error that ends an
        incomplete video, are logged as warnings.
        """
        source, options = parse_source(source), dict[str, Any](overrides, threshold=threshold, tile=tile)
        check_frame_stride(frame_stride)
        if is_collection(source):
            files = {path: is_video(path) for path in list_media(source)}
            yield from self.detect([path for path in files if not files[path]], on_error=_log_error, **options)
            for path in filter(files.get, files):
                try:
                    video = open_video(path, frame_stride)
                except InputError as error:
                    _log_error(path, error)
                else:
                    yield from detect_frames(self, video, _log_error, track, **options)
        elif is_video(source):
            yield from detect_frames(self, open_video(source, frame_stride), _log_error, track, **options)
        elif _is_single_image(source):
            if track:
                raise InputError("track=True requires a video or an iterable of frames, got one image")
            yield from self.detect([resolve_image(source, bgr)], **options)
        else:
            images = (resolve_image(item, bgr) for item in source)
            # No read-ahead in an iterator: its next item may be a camera frame that does not exist yet.
            chunks = [images] if isinstance(source, list | tuple | np.ndarray) else ([image] for image in images)
            results = (result for chunk in chunks for result in self.detect(chunk, **options))
            yield from track_objects(results) if track else results

    def detect(
        self,
        images: Iterable[ImageInput],
        threshold: float | None = None,
        tile: int | None = None,
        on_error: ErrorHandler | None = None,
        **overrides: Unpack[ModelOverrides],
    ) -> Iterator[Detections]:
        """Yield `Detections` for `images` (paths, RGB arrays or samples), decoding and running them in batches.

        `threshold`, `tile` and `overrides` are as for `predict`. With `on_error`, an unreadable image is skipped and
        passed to `on_error(image, error)`; without it, the error is raised.
        """
        options = resolve_options(self.info, self.threshold if threshold is None else threshold, **overrides)
        if tile is not None and tile < 32:
            raise InputError(f"tile must be at least 32 pixels, got {tile}")

        def load_image(image: Path | np.ndarray | Sample) -> _TiledImage | None:
            try:
                source = image.source if isinstance(image, Sample) else image
                return _load_tiles((lambda: source) if isinstance(source, np.ndarray) else source, tile, options.info)
            except InputError as error:
                if on_error is None:
                    raise
                on_error(image, error)
                return None

        remaining = (Path(image).expanduser() if isinstance(image, str | os.PathLike) else image for image in images)
        with ThreadPoolExecutor(get_thread_count()) as pool:
            while chunk := list(islice(remaining, 1 if tile else 2 * max(self.batch_size, get_thread_count()))):
                loaded = list((pool.map if len(chunk) > 1 else map)(load_image, chunk))
                outputs = iter(self._run_engine([x for tiled in loaded if tiled for x in tiled.inputs], options))
                for image, tiled in zip(chunk, loaded):
                    if tiled:
                        image_outputs = list(islice(outputs, len(tiled.inputs)))
                        detections = self._build_detections(image_outputs, tiled, image, options)
                        self._report_limit(detections, options.info)
                        yield detections

    def _run_engine(self, inputs: list[np.ndarray], options: PredictionOptions) -> list[DetectionArrays]:
        """Run full batches, then the remaining `inputs` one by one, so that the engine compiles two shapes only."""
        end = len(inputs) - len(inputs) % self.batch_size
        batches = [inputs[start : start + self.batch_size] for start in range(0, end, self.batch_size)]
        batches += [[image] for image in inputs[end:]]
        return [output for batch in batches for output in self.engine(batch, options)]

    def _build_detections(
        self, outputs: list[DetectionArrays], tiled: _TiledImage, image: Any, options: PredictionOptions
    ) -> Detections:
        """Map the engine's `outputs` for the inputs of `tiled` to the pixels of `image`, and merge them."""
        tiles, limit, limit_reached = list[DetectionArrays](), options.info.max_detections, False
        for (boxes, scores, class_ids), tile_box, extent in zip(outputs, tiled.tile_boxes, tiled.extents):
            top_left, bottom_right = np.tile(tile_box[:2], 2), np.tile(tile_box[2:], 2)
            boxes = (boxes * extent + top_left).clip(top_left, bottom_right).astype(np.float32)
            # An ONNX graph with NMS returns all classes, up to its own limit.
            is_selected = np.isin(class_ids, options.class_ids) if options.class_ids is not None else scores >= 0
            limit_reached |= bool(is_selected.sum() >= limit) or len(scores) >= max(limit, self.info.max_detections)
            has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)  # false for a box in the padding
            kept = np.flatnonzero(is_selected & has_area)[:limit]
            tiles.append((boxes[kept], scores[kept], class_ids[kept]))
        if len(tiles) > 1:
            tiles = [merge_tile_detections(tiles, tiled.tile_boxes, options.info.nms_iou)]
        boxes, scores, class_ids = tiles[0]
        source = None if isinstance(image, Sample) else image
        return Detections(boxes, scores, class_ids, self.classes, tiled.size, source, limit_reached=limit_reached)

    def _report_limit(self, detections: Detections, info: ModelInfo) -> None:
        """Warn if `detections` reached the limit. At threshold 0, as for mAP, weak detections commonly fill it."""
        is_significant = info.threshold > 0 or detections.scores.min(initial=1) >= self.threshold
        if detections.limit_reached and is_significant and time.monotonic() >= self._next_warning_time:
            self._next_warning_time = time.monotonic() + LIMIT_WARNING_INTERVAL_SECONDS
            name = detections.source if isinstance(detections.source, Path) else "An image"
            message = "%s reached the limit of %d detections, so objects may be missing. Increase max_detections"
            log.warning(message, name, info.max_detections)


def check_frame_stride(frame_stride: int) -> None:
    """Raise InputError unless `frame_stride` is a positive integer."""
    if not isinstance(frame_stride, Integral) or frame_stride < 1:
        raise InputError(f"frame_stride must be a positive integer, got {frame_stride!r}")


def open_video(source: MediaSource | bytes, frame_stride: int) -> VideoReader:
    """Return a reader for every `frame_stride`-th frame of `source`."""
    from toyssd.inference.video_reader import VideoReader  # PyAV is slow to import

    return VideoReader(source, frame_stride)


def detect_frames(
    predictor: Predictor, video: VideoReader, on_error: ErrorHandler, track: bool = False, **options: Any
) -> Generator[Detections]:
    """Yield `predictor.detect(**options)` for each frame of `video`, with track ids if `track` is true.

    The error that ends an incomplete video goes to `on_error`.
    """
    with closing(video.read_frames(on_error)) as frames:
        results = (
            replace(next(predictor.detect([pixels], **options)), time=seconds, frame=number, video=video.name)
            for pixels, seconds, number in frames
        )
        yield from track_objects(results) if track else results
