"""Writing a video with detections drawn on its frames, as H.264 in MP4, which browsers play."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from toyssd._runtime import cv2
from toyssd.errors import OutputError
from toyssd.inference.detections import Detections
from toyssd.utils.file_writing import write_atomically
from toyssd.utils.image_transforms import resize_image
from toyssd.utils.output_manifest import OutputKind

TIME_BASE = Fraction(1, 90_000)  # seconds
# The color space and range are those of OpenCV's RGB to YUV conversion.
ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "23", "colorspace": "smpte170m", "color_range": "tv"}


class _Encoder:
    """Draws and encodes frames. Each keeps its timestamp, which preserves a variable frame rate."""

    def __init__(self, container: Any, frame_rate: float) -> None:
        self.container, self.frame_rate = container, Fraction(frame_rate).limit_denominator(1001)
        self.stream: Any = None
        self.size, self.timestamp = (0, 0), -1

    def encode_frame(self, detections: Detections, show_labels: bool) -> None:
        if self.stream is None:
            width, height = (max(side - side % 2, 2) for side in detections.size)  # H.264 needs even sides
            self.size = width, height
            self.stream = self.container.add_stream(
                "libx264", self.frame_rate, ENCODER_OPTIONS, width=width, height=height, time_base=TIME_BASE
            )
        image, (width, height) = detections.draw(labels=show_labels), self.size
        # A stream may change its resolution.
        has_same_size = 0 <= image.shape[1] - width <= 1 and 0 <= image.shape[0] - height <= 1
        image = image[:height, :width] if has_same_size else resize_image(image, width, height)
        frame = av.VideoFrame.from_numpy_buffer(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), "yuv420p")
        self.timestamp = max(round((detections.time or 0) / TIME_BASE), self.timestamp + 1)
        frame.pts, frame.time_base = self.timestamp, TIME_BASE
        self.container.mux(self.stream.encode(frame))


@contextmanager
def open_video_writer(path: Path, directory: Path | None, frame_rate: float) -> Iterator[Callable[..., None]]:
    """Yield `write_frame(detections, show_labels)`, which draws and encodes a frame in a background thread.

    The video is written to `path`, and recorded in the output manifest of `directory`.
    `frame_rate` is its nominal frames per second.
    """
    pool = ThreadPoolExecutor(1)
    with write_atomically(path, OutputKind.DRAWING, manifest_directory=directory) as temporary_path:
        try:
            with temporary_path.open("wb") as file, av.open(file, "w", "mp4") as container, pool:
                encoder, pending = _Encoder(container, frame_rate), list[Future[None]]()

                def write_frame(detections: Detections, show_labels: bool) -> None:
                    pending.append(pool.submit(encoder.encode_frame, detections, show_labels))
                    if len(pending) > 2:
                        pending.pop(0).result()

                yield write_frame
                for future in pending:
                    future.result()
                container.mux(encoder.stream.encode())
        except av.FFmpegError as error:
            advice = "On a full disk, free some space, or use --json or --csv alone"
            raise OutputError(f"Cannot write {path}: {error.strerror}", advice) from error
