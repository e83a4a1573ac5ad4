"""Inputs, detectors and a local HTTP server for the tests of prediction and export."""

import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from helpers import ColorPatchEngine, draw_patches, write_video
from PIL import Image

import toyssd
from toyssd._runtime import cv2, mx
from toyssd.backends.mxnet.engine import MXNetEngine
from toyssd.modeling.model_info import Pyramid

DETECTOR = toyssd.Detector(ColorPatchEngine())
BOX = [12, 24, 48, 60]
IMAGE = draw_patches((96, 96), [*BOX, 0])
JPEG = cv2.imencode(".jpg", IMAGE[..., ::-1])[1].tobytes()


def assert_red_box(results, expected_count):
    assert [detections.labels for detections in results] == [["red"]] * expected_count
    np.testing.assert_allclose([detections.boxes[0] for detections in results], [BOX] * expected_count, atol=1.1)


def write_photo(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(IMAGE).save(path)
    return path


def find_best_sample(detector, dataset_path):
    """Return the validation sample with the highest-scoring detection."""
    samples = toyssd.load_dataset(dataset_path).val
    return max(samples, key=lambda sample: detector.predict(sample.source, 0).scores.max(initial=0))


def replace_info(detector, **info):
    model = replace(detector.model, info=detector.info.model_copy(update=info))
    return toyssd.Detector(MXNetEngine(model, mx.cpu()), model)


def build_collage(dataset_path):
    """Return a 768x288 grid of training images."""
    images = [sample.read() for sample in toyssd.load_dataset(dataset_path).train[:24]]
    return np.vstack([np.hstack(images[start : start + 8]) for start in (0, 8, 16)])


def build_pyramid_detector(detector):
    """Return `detector` as if it had been trained on crops of `build_collage`'s images."""
    anchor_sides = [[(sizes[0] * 96,) * 2] for sizes in detector.model.network["sizes"]]
    pyramid = Pyramid(strides=[8, 16, 32], anchor_sides=anchor_sides, crop=192)
    return replace_info(detector, size=768, keep_aspect=True, pyramid=pyramid)


@contextmanager
def serve_media(tls_context=None):
    """Serve `server.files` by path, and at /live an MJPEG stream of `server.frame_count` frames at 100 per second."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            self.send_response(200 if path == "/live" or path in server.files else 404)
            with suppress(OSError):
                self.send_stream() if path == "/live" else self.send_content(server.files.get(path, b""))
            server.is_disconnected = True

        def send_content(self, content):
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: server.byte_limit])

        def send_stream(self):
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(JPEG)}\r\n\r\n".encode()
            for _ in range(server.frame_count):
                self.wfile.write(header + JPEG + b"\r\n")
                time.sleep(0.01)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        server.files = {"/still.jpg": JPEG, "/clip.mkv": write_video("served.mkv", [IMAGE] * 30).read_bytes()}
        server.frame_count, server.byte_limit, server.is_disconnected = 3000, None, False
        server.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()
