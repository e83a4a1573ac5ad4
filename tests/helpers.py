import os
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import toyssd
from toyssd._runtime import mx, nn
from toyssd.config.resolved import NetworkConfig
from toyssd.modeling.architectures import build_architecture
from toyssd.modeling.model_info import ModelInfo
from toyssd.storage.model import Model

ROOT = Path(__file__).parents[1]
SMALL_SETTINGS = {"size": 64, "neck": 24, "batch_size": 8}
TINY_ARGUMENTS = ["--config", "scratch", "--set", "size=64", "neck=8", "batch_size=8", "data.generated={images: 20}"]


def build_command(name, *arguments):
    entry_point = ["toyssd.train"] if name == "train" else ["toyssd", name]
    return [sys.executable, "-m", *entry_point, *map(str, arguments)]


def run_process(arguments, status=0, **options):
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process


def run_cli(name, *arguments, **options):
    return run_process(build_command(name, *arguments), **options)


def run_python(code, **options):
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def require_env_path(name, description):
    if name not in os.environ:
        pytest.skip(f"set {name} to {description}")
    return Path(os.environ[name])


def write_video(path, images, milliseconds=None, codec="libx264", format=None):
    """Encode `images` to `path`. `milliseconds` are their timestamps, by default at 10 frames per second."""
    with open(path, "wb") as file, av.open(file, "w", format) as container:
        stream = container.add_stream(codec, 10)
        (stream.height, stream.width), stream.codec_context.time_base = images[0].shape[:2], Fraction(1, 1000)
        for image, timestamp in zip(images, milliseconds or range(0, 10**6, 100)):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = timestamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {seconds} s"
        time.sleep(0.002)


def have_equal_weights(first_run, second_run):
    first, second = (Model.load(Path(run)).weights for run in (first_run, second_run))
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


class ColorPatchEngine:
    """A fake engine that detects each patch of pure red, green or blue that is at least 4 px wide and high."""

    def __init__(self, size=96, **info):
        defaults = {"mean": (0, 0, 0), "std": (1, 1, 1), "nms_iou": 0.5, "max_detections": 100, "keep_aspect": False}
        self.info = ModelInfo(classes=["red", "green", "blue"], size=size, **defaults | info)

    def __call__(self, images, threshold):
        return [self.detect_patches(image) for image in images]

    def detect_patches(self, image):
        rows = []
        for class_id in range(3):
            is_pure = image[..., class_id].astype(int) - np.delete(image, class_id, axis=2).max(axis=2) > 127
            for y, x in ndimage.find_objects(ndimage.label(is_pure)[0]):
                if min(x.stop - x.start, y.stop - y.start) >= 4:
                    rows.append([x.start, y.start, x.stop, y.stop, class_id])
        rows = np.reshape(rows, (-1, 5))
        return rows[:, :4] / np.tile(image.shape[1::-1], 2), np.full(len(rows), 0.9), rows[:, 4].astype(int)


def draw_patches(size, *boxes):
    """Return a black image of `size` with a patch for each (x1, y1, x2, y2, class_id) of `boxes`."""
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for x1, y1, x2, y2, class_id in boxes:
        image[y1:y2, x1:x2, class_id] = 255
    return image


def initialize_block(block):
    block.initialize(mx.init.Xavier())
    return block


def build_named_backbone(name):
    config = toyssd.load_config(backbone=name, neck=0, scale=None, size=64, keep_aspect=False)
    return build_architecture(NetworkConfig.from_config(config)).backbone


def build_tiny_backbone():
    net = nn.HybridSequential(prefix="mine_")
    with net.name_scope():
        net.add(*[nn.Conv2D(8, 3, 2, 1, activation="relu") for _ in range(4)])
    return net


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def generate_noise_image(seed, size=(100, 50)):
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)


def save_image(path, seed, size=(100, 50), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    generate_noise_image(seed, size).save(path, **options)
    return path


def format_voc_xml(*boxes, head=""):
    template = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    return f"<annotation>{head}{''.join(template.format(*box) for box in boxes)}</annotation>"


def write_voc_dataset(directory, count=10, first=0):
    """Write `count` images of 100x50 px, numbered from `first`, each with one cat at (10, 5, 40, 25)."""
    for index in range(first, first + count):
        save_image(directory / f"{index}.jpg", index)
        write_file(directory / f"{index}.xml", format_voc_xml(("cat", 10, 5, 40, 25)))
    return directory


def get_annotations(dataset):
    """Map the stem of each image in `dataset` to its boxes, as (class name, x1, y1, x2, y2) in pixels."""
    return {
        Path(s.name).stem: [(dataset.classes[c], *box) for c, box in zip(s.class_ids, s.pixel_boxes.round(2).tolist())]
        for s in dataset.samples
    }
