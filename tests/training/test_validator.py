from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import toyssd
from toyssd.training.validator import Validator

COMPILE_SECONDS, IMAGE_SECONDS = 0.5, 0.01


class MockEngine:
    """Detects nothing, and advances `clock` for each image and for each new input shape."""

    def __init__(self, clock, strides):
        info = toyssd.load("coco").info
        pyramid = info.pyramid.model_copy(update={"strides": strides})
        self.clock, self.info, self.shapes = clock, info.model_copy(update={"size": 288, "pyramid": pyramid}), set()

    def __call__(self, images, options):
        (image,) = images
        self.clock.seconds += IMAGE_SECONDS + COMPILE_SECONDS * (image.shape not in self.shapes)
        self.shapes.add(image.shape)
        return [(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int))]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr("toyssd.training.validator.time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


def build_validator(clock, samples, strides=(8, 16, 32)):
    return Validator(lambda: MockEngine(clock, strides), MockEngine(clock, strides).info, samples)


def build_samples(heights):
    template = toyssd.generate(5, size=64).train[0]
    return [replace(template, source=lambda h=h: np.zeros((h, 288, 3), np.uint8), size=(288, h)) for h in heights]


@pytest.mark.parametrize(
    ("heights", "strides"),
    [([288] * 1000, (8, 16, 32)), ([96, 192, 288] * 300 + [128] * 100, (8, 16, 32)), ([80, 96] * 500, (8, 16))],
)
def test_estimate_counts_compilation_once_for_each_input_shape(clock, heights, strides):
    validator = build_validator(clock, build_samples(heights), strides)
    expected = len(set(heights)) * COMPILE_SECONDS + 1000 * IMAGE_SECONDS
    assert validator.estimated_seconds == pytest.approx(expected)
    validator.score_samples(validator.samples[:12], ["a", "b", "c"])
    assert validator.estimated_seconds == pytest.approx(expected)


def test_detections_keep_the_order_of_the_samples(clock):
    samples = build_samples([96, 288, 96, 192, 288])
    detections, _ = build_validator(clock, samples).predict_samples(samples)
    assert list(detections) == samples
    assert [result.size[1] for result in detections.values()] == [96, 288, 96, 192, 288]
