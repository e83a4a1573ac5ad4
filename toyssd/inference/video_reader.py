"""Reading frames from videos, multi-frame images, streams and cameras, in a background thread."""

import io
import os
import ssl
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av
import certifi
import numpy as np

from toyssd._runtime import cv2
from toyssd.errors import InputError
from toyssd.inference.sources import TIMEOUT_SECONDS, Camera, ErrorHandler, MediaSource, Url, is_multi_frame_image
from toyssd.utils.image_decoding import MAX_PIXELS
from toyssd.utils.image_frames import decode_frames

PREFETCH_COUNT = 4  # frames of a file that are decoded ahead of the consumer
DEFAULT_FRAME_RATE = 25.0
DURATION_TOLERANCE_SECONDS = 0.2  # a container's declared duration may include codec delay and audio padding
# Without "file", so that a remote playlist cannot refer to a local file.
NETWORK_PROTOCOLS = "http,https,tcp,tls,udp,rtp,rtsp,rtsps,rtmp,rtmps,crypto,httpproxy"
ENDLESS_FORMATS = ("mpjpeg", "rtsp", "flv")  # a live stream in these formats ends only by disconnection
UNDECODABLE_MESSAGE = "it is not an image or a video that can be decoded"
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Frame(NamedTuple):
    """RGB `pixels` as a player displays them, their `time` in seconds since the first frame, and the frame `number`."""

    pixels: np.ndarray
    time: float
    number: int


class VideoReader:
    """An open video `source`, of which every `frame_stride`-th frame is read.

    A live source yields its latest frame each time, and drops unconsumed frames.
    """

    def __init__(self, source: MediaSource | bytes, frame_stride: int = 1) -> None:
        self.name = "The video" if isinstance(source, bytes) else str(source)
        self.frame_stride, self.frame_rate, self.is_live = frame_stride, DEFAULT_FRAME_RATE, isinstance(source, Camera)
        self.frame_count = 0  # as declared by the container; 0 if unknown
        self.is_remote = isinstance(source, Url)
        self._resources = ExitStack()
        try:
            if isinstance(source, Camera):
                self._frames = self._read_camera(source)
            elif not isinstance(source, Url) and is_multi_frame_image(source):
                self._frames = self._read_image_frames(source)
            else:
                self._frames = self._read_video(source)
            self._first_frame = next(self._frames, None)
            if self._first_frame is None:
                raise InputError(f"{self.name} contains no decodable frames")
        except BaseException:
            self._resources.close()
            raise

    def read_frames(self, on_error: ErrorHandler | None = None) -> Generator[Frame]:
        """Yield the frames, once. The source is released when the generator ends or is closed.

        A truncated, corrupt or disconnected source raises InputError after its last decodable frame, or passes that
        error to `on_error`.
        """
        queue: deque[Any] = deque([self._first_frame], maxlen=1 if self.is_live else None)
        condition, outcome, stop = threading.Condition(), list[BaseException | None](), threading.Event()

        def fill_queue() -> None:
            error = None
            try:
                with self._resources, closing(self._frames):
                    for frame in self._frames:
                        with condition:
                            condition.wait_for(lambda: len(queue) < PREFETCH_COUNT or stop.is_set())
                            queue.append(frame)
                            condition.notify_all()
                        if stop.is_set():
                            break
            except Exception as read_error:
                error = read_error
            with condition:
                outcome.append(error)
                condition.notify_all()

        reader = threading.Thread(target=fill_queue, daemon=True)
        reader.start()
        try:
            while True:
                with condition:
                    condition.wait_for(lambda: queue or outcome)
                    if not queue:
                        break
                    frame = queue.popleft()
                    condition.notify_all()
                yield frame
            if on_error and isinstance(outcome[0], InputError):
                on_error(self.name, outcome[0])
            elif outcome[0]:
                raise outcome[0]
        finally:
            stop.set()
            with condition:
                condition.notify_all()
            reader.join(2)  # a stalled stream ends at its read timeout

    def _read_camera(self, camera: Camera) -> Generator[Frame]:
        capture = cv2.VideoCapture(camera.index)
        self._resources.callback(capture.release)
        if not capture.isOpened():
            raise InputError(f"Cannot open {camera}", "Check its index, and that no other program is using it")
        start_time = None
        for number in count():
            if (pixels := capture.read()[1]) is None:
                raise InputError(f"{camera} was disconnected after {number} frames")
            start_time = start_time or time.monotonic()
            if number % self.frame_stride == 0:
                yield Frame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), time.monotonic() - start_time, number)

    def _read_image_frames(self, source: Path | bytes) -> Generator[Frame]:
        seconds = 0.0
        for number, (pixels, duration) in enumerate(decode_frames(source)):
            if number % self.frame_stride == 0:
                yield Frame(pixels, seconds, number)
            seconds += duration or 1 / self.frame_rate

    def _read_video(self, source: Path | Url | bytes) -> Generator[Frame]:
        container = self._open_container(source)
        stream = container.streams.video[0]
        # Frame threads add latency.
        stream.codec_context.thread_type = "SLICE" if self.is_remote else "AUTO"
        self.is_live = self.is_remote and not container.duration
        self.frame_rate = float(stream.average_rate or stream.guessed_rate or DEFAULT_FRAME_RATE)
        self.frame_count = stream.frames
        has_timestamps = not (self.is_live and "jpeg" in container.format.name)  # MJPEG always claims 25 fps
        seconds, previous_timestamp = 0.0, None
        for index, (number, frame) in enumerate(self._decode_packets(container, stream)):
            timestamp = frame.time if has_timestamps else time.monotonic()
            if index:  # timestamps may be missing, or decrease where recordings were concatenated
                interval = 0 if timestamp is None or previous_timestamp is None else timestamp - previous_timestamp
                seconds += interval if interval > 0 else 1 / self.frame_rate
            previous_timestamp = timestamp
            if number % self.frame_stride == 0:
                yield Frame(_to_display_pixels(frame, float(stream.sample_aspect_ratio or 1)), seconds, number)

    def _open_container(self, source: Path | Url | bytes) -> Any:
        """Open `source`. Python opens a file, so that any name works and it cannot refer to another file or URL."""
        try:
            if isinstance(source, Url):
                # The TLS library in PyAV's wheels looks for certificates where the wheel's build system had them.
                tls_options = {"tls_verify": "1", "ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
                options = {"protocol_whitelist": NETWORK_PROTOCOLS, "rtsp_flags": "prefer_tcp", **tls_options}
                container = av.open(source.encode(), options=options, timeout=TIMEOUT_SECONDS)
            else:
                file = io.BytesIO(source) if isinstance(source, bytes) else open(os.open(source, OPEN_FLAGS), "rb")  # noqa: SIM115
                container = av.open(self._resources.enter_context(file), "r", options={"protocol_whitelist": "none"})
        except (av.FFmpegError, OSError) as error:
            reason = error.strerror if isinstance(source, Url) or isinstance(error, OSError) else UNDECODABLE_MESSAGE
            raise InputError(f"Cannot read {self.name}: {reason}") from None  # the cause contains the password
        self._resources.callback(container.close)
        if not container.streams.video:
            raise InputError(f"Cannot read {self.name}: {UNDECODABLE_MESSAGE}")
        return container

    def _decode_packets(self, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        """Yield each frame of `stream` with its number, which counts undecodable frames too. Then raise any error."""
        # FFmpeg shortens the duration of a truncated AVI file, but not its frame count.
        is_avi = container.format.name == "avi"
        duration = stream.frames / self.frame_rate if is_avi else (container.duration or 0) / av.time_base
        number, corrupt_count, end_time, read_error = 0, 0, 0.0, None

        def read_packets() -> Iterator[Any]:
            nonlocal end_time, read_error
            try:  # other containers declare the duration of their longest stream, which may be audio
                for packet in container.demux(stream) if is_avi else container.demux():
                    if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                        end_time = max(end_time, float((start + (packet.duration or 0)) * packet.time_base))
                    if packet.stream is stream:
                        yield packet
            except (av.FFmpegError, OSError) as error:
                read_error = error.strerror
                flush_packet = av.Packet()
                flush_packet.time_base = stream.time_base
                yield flush_packet

        for packet in read_packets():
            try:
                for frame in stream.decode(packet):
                    yield number, frame
                    number, corrupt_count = number + 1, corrupt_count + (frame.is_corrupt or packet.is_corrupt)
            except av.FFmpegError:
                if number or packet.is_keyframe:  # a recording may begin between two keyframes
                    number, corrupt_count = number + 1, corrupt_count + 1
        tolerance = max(0 if is_avi or read_error else DURATION_TOLERANCE_SECONDS, 1.5 / self.frame_rate)
        if end_time < duration - tolerance:
            raise InputError(f"{self.name} is truncated: it ends after {end_time:.1f} of {duration:.1f} seconds")
        # A complete HTTP response without a length also ends with a read error.
        if read_error and not (duration and self.is_remote):
            raise InputError(f"{self.name} is incomplete after {number} frames: {read_error}")
        if self.is_live and container.format.name in ENDLESS_FORMATS:
            raise InputError(f"{self.name} was disconnected after {number} frames")
        if corrupt_count:
            raise InputError(f"{self.name} has {corrupt_count} corrupt frames among {number}")


def _to_display_pixels(frame: Any, pixel_aspect: float) -> np.ndarray:
    """Return `frame` in RGB with square pixels, rotated and mirrored by its display matrix."""
    width = max(round(frame.width * pixel_aspect), 1)
    if width * frame.height > MAX_PIXELS:
        raise InputError(f"A frame of {width}x{frame.height} exceeds the limit of {MAX_PIXELS // 10**6} megapixels")
    pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # The matrix maps (x, y) to (xx * x + yx * y, xy * x + yy * y).
        (xx, xy), (yx, yy) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
        if abs(xy) > abs(xx):
            pixels, xx, yy = cv2.transpose(pixels), yx, xy
        if xx < 0 or yy < 0:
            pixels = cv2.flip(pixels, -1 if xx < 0 and yy < 0 else int(xx < 0))
    return np.ascontiguousarray(pixels)
