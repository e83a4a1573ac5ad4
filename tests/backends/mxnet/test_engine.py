"""Running a model in MXNet."""

import numpy as np
from prediction_helpers import build_collage, build_pyramid_detector

import toyssd
from toyssd._runtime import nd
from toyssd.inference import tiling
from toyssd.modeling.model_info import Pyramid


def test_pyramid_anchors_match_multibox_prior():
    pyramid = Pyramid(strides=[8, 16], anchor_sides=[[(16, 16), (32, 8)], [(48, 48)]], crop=64)
    maps = [
        toyssd.multibox_prior(nd.zeros((1, 1, 8, 12)), [0.25], [1, 4]),
        toyssd.multibox_prior(nd.zeros((1, 1, 4, 6)), [0.75], [1]),
    ]
    np.testing.assert_allclose(
        pyramid.generate_anchors(96, 64), nd.concat(*maps, dim=1).asnumpy()[0] * (96, 64, 96, 64), atol=1e-4
    )


def test_tiled_input_matches_the_whole_input(detector, shapes, monkeypatch):
    pyramid_detector, collage = build_pyramid_detector(detector), build_collage(shapes)
    whole = pyramid_detector.predict(collage, 0.1, bgr=False)
    monkeypatch.setattr(tiling, "MAX_INPUT_SIDE", 448)
    tiled = pyramid_detector.predict(collage, 0.1, bgr=False)
    assert len(pyramid_detector.engine.graphs) == 2 and len(whole) > 10 and abs(len(tiled) - len(whole)) <= 2
    assert np.quantile(toyssd.box_iou(whole.boxes, tiled.boxes).max(axis=1), 0.05) > 0.9
