import pytest
from evaluation.builders import CLASSES, FIRST, make_detections, make_sample

import toyssd


def test_the_interval_is_binomial_when_map_is_a_fraction_of_images():
    detections = [make_detections([FIRST], [0.9]), make_detections([], [])] * 50
    interval = toyssd.Evaluation(CLASSES, [make_sample([FIRST])] * 100, detections, 0.5).intervals["map50"]
    assert interval == pytest.approx((0.5 - 0.098, 0.5 + 0.098), abs=0.025)
