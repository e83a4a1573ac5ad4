"""Video files, live streams and cameras."""

import json
import os
import re
import ssl
import subprocess
import time
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import draw_patches, wait_until, write_video
from PIL import Image
from prediction_helpers import (
    DETECTOR,
    IMAGE,
    assert_red_box,
    serve_media,
)

import toyssd
from toyssd._runtime import cv2
from toyssd.cli.prediction_outputs import predict_files
from toyssd.inference.sources import parse_source
from toyssd.inference.video_reader import VideoReader


@pytest.fixture
def server():
    with serve_media() as server:
        yield server


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.ts", "mpegts"), ("a.MTS", "mpegts"), ("a.3gp", "3gp"), ("a.bin", "mp4"), (os.fsdecode(b"caf\xe9.mp4"), "mp4")],
)
def test_container_formats_and_file_names(name, format, caplog):
    predict_files(DETECTOR, [write_video(name, [IMAGE] * 11, format=format)], Path("out"), Path("a.json"))
    entries = json.loads(Path("a.json").read_text())
    assert [(entry["frame"], entry["time"]) for entry in entries] == [(n, pytest.approx(n / 10)) for n in range(11)]
    assert "11 frames, with 1.0 objects per frame: 1.0 red" in caplog.text
    assert_red_box(DETECTOR.predict(name), 11)


def test_a_live_stream_drops_stale_frames_and_is_released(server):
    results = DETECTOR.stream(f"{server.url}/live")
    first = next(results)
    time.sleep(2)
    assert next(results).time - first.time > 1
    del results
    wait_until(lambda: server.is_disconnected, 10)


def test_camera_yields_its_latest_frame(monkeypatch):
    class Capture:
        """Each frame's patch lies one pixel further right."""

        position, released = 0, False

        def __init__(self, number):
            self.isOpened = lambda: number == 1

        def read(self):
            time.sleep(0.002)
            Capture.position += 1
            return True, draw_patches(
                (96, 96), [Capture.position, 0, Capture.position + 9, 9, 2]
            ) if Capture.position < 80 else None

        def release(self):
            Capture.released = True

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    results = DETECTOR.stream(1)
    assert next(results).labels == ["red"]
    wait_until(lambda: Capture.released)
    assert [detections.boxes[0, 0] for detections in results] in ([79], [])
    with pytest.raises(toyssd.InputError, match="Cannot open camera 0"):
        DETECTOR.predict(0)


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ([0, 1, -1, 0], np.rot90),
        ([0, -1, 1, 0], partial(np.rot90, k=-1)),
        ([-1, 0, 0, -1], partial(np.rot90, k=2)),
        ([-1, 0, 0, 1], np.fliplr),
        ([1, 0, 0, -1], np.flipud),
        ([0, 1, 1, 0], lambda image: image.swapaxes(0, 1)),
        ([0, -1, -1, 0], lambda image: image[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_display_matrix_is_applied(matrix, store):
    def pack_matrix(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 2**14]) * 2**16).astype(">i4").tobytes()

    content = write_video("a.mp4", [np.ascontiguousarray(store(IMAGE))] * 2).read_bytes()
    head, _, tail = content.rpartition(pack_matrix(1, 0, 0, 1))  # the last one is the track's
    assert_red_box(DETECTOR.predict(head + pack_matrix(*matrix) + tail), 2)


def test_pixel_aspect_ratio_is_applied():
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=48, height=96)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(IMAGE[:, ::2].copy(), "rgb24")) + stream.encode())
    results = DETECTOR.predict("a.mp4")
    assert results[0].size == (96, 96)
    assert_red_box(results, 1)


def write_noise_video(name, codec, audio_seconds=0):
    """Write 100 frames of similar size at 25 frames per second, and `audio_seconds` of silence."""
    with av.open(name, "w", options={"movflags": "faststart"} if name.endswith("mp4") else {}) as container:
        stream = container.add_stream(codec, 25, width=64, height=64)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if audio_seconds:
            audio = container.add_stream("mp2", 48000, layout="mono", bit_rate=32000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000 * audio_seconds), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 48000, 0
            container.mux(audio.encode(silence) + audio.encode())
        for pixels in np.random.default_rng(0).integers(256, size=(100, 64, 64, 3), dtype=np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return Path(name).read_bytes()


@pytest.mark.parametrize("audio_seconds", [0, 6])
@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mp4", "libx264"), ("a.mkv", "libx264")])
def test_truncated_video_raises_after_its_frames_and_a_complete_one_does_not(name, codec, audio_seconds):
    content, frames = write_noise_video(name, codec, audio_seconds), []
    assert [frame.number for frame in VideoReader(content).read_frames()] == list(range(100))
    with pytest.raises(toyssd.InputError, match=r"truncated|incomplete"):
        frames.extend(VideoReader(content[: int(0.8 * len(content))]).read_frames())
    assert 50 < len(frames) < 100


def test_corrupt_frames_are_reported_and_later_frames_keep_their_numbers():
    content, frames = bytearray(write_noise_video("a.avi", "mjpeg")), []
    offsets = [match.start() for match in re.finditer(b"\xff\xd8\xff", content)]
    for start, end in pairwise(offsets[50:66]):
        content[start : end - 10] = bytes(end - 10 - start)  # keeps the next chunk's header
    with pytest.raises(toyssd.InputError, match="15 corrupt frames"):
        frames.extend(VideoReader(bytes(content)).read_frames())
    assert [frame.number for frame in frames] == [*range(50), *range(65, 100)]


@pytest.mark.parametrize(
    ("path", "message"), [("/a.avi", "incomplete|truncated"), ("/live", "incomplete|disconnected")]
)
def test_dropped_connection_raises(server, path, message):
    server.files["/a.avi"] = write_noise_video("a.avi", "mjpeg")
    server.byte_limit, server.frame_count = len(server.files["/a.avi"]) // 2, 20
    with pytest.raises(toyssd.InputError, match=message):
        list(VideoReader(parse_source(server.url + path)).read_frames())


def test_https_video_is_read_only_with_a_trusted_certificate(monkeypatch):
    arguments = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run([*arguments.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    with serve_media(context) as server:
        with pytest.raises(toyssd.InputError, match="Cannot read"):
            DETECTOR.predict(f"{server.url}/clip.mkv")
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("cert.pem"))
        assert_red_box(DETECTOR.predict(f"{server.url}/clip.mkv"), 30)


def test_frame_stride_keeps_frame_numbers_and_times():
    results = DETECTOR.predict(write_video("a.mkv", [IMAGE] * 8), frame_stride=3)
    assert [(result.frame, round(result.time, 3)) for result in results] == [(0, 0), (3, 0.3), (6, 0.6)]


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp"])
def test_each_page_or_animation_frame_gets_a_result(name):
    first, *others = (Image.fromarray(np.roll(IMAGE, 10 * index, axis=1)) for index in range(5))
    first.save(name, save_all=True, append_images=others, duration=200, lossless=True)
    for source in (name, Path(name).read_bytes()):
        assert [result.boxes[0, 0] for result in DETECTOR.predict(source)] == pytest.approx([12, 22, 32, 42, 52])
    with pytest.raises(toyssd.InputError, match="several frames"):
        DETECTOR.predict([name])
