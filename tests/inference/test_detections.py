"""The result object."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import draw_patches
from PIL import Image
from prediction_helpers import DETECTOR, write_photo

import toyssd

IMAGE = draw_patches((96, 96), [12, 24, 48, 60, 0], [60, 6, 84, 42, 2], [70, 70, 74, 74, 2])


def test_detections_support_iteration_indexing_and_filtering():
    detections = DETECTOR.predict(IMAGE, bgr=False)
    assert [detection.label for detection in detections] == ["red", "blue", "blue"] and detections[-1].box == [
        70,
        70,
        74,
        74,
    ]
    assert detections.counts() == {"red": 1, "blue": 2} and repr(detections) == "Detections(1 red, 2 blue)"
    assert len(detections[detections.boxes[:, 0] > 50]) == len(detections.only("blue")) == len(detections[1:]) == 2
    assert detections.records()[0] == {
        "label": "red",
        "class_id": 0,
        "score": 0.9,
        "xmin": 12,
        "ymin": 24,
        "xmax": 48,
        "ymax": 60,
    }
    assert [crop.shape for crop in detections.crops()] == [(36, 36, 3), (36, 24, 3), (4, 4, 3)]
    with pytest.raises(toyssd.InputError, match="Did you mean `blue`"):
        detections.only("Blue")


def test_bgr_array_is_converted_to_rgb():
    detections = DETECTOR.predict(IMAGE[..., ::-1], bgr=True)
    assert detections.labels == ["red", "blue", "blue"] and (detections.crops()[0] == (255, 0, 0)).all()


def test_draw_covers_no_object_and_can_omit_labels():
    detections = DETECTOR.predict(IMAGE, bgr=False)
    bare, named = detections.draw(labels=False), detections.draw()
    is_object = IMAGE.any(axis=2)
    assert (bare[is_object] == IMAGE[is_object]).all() and (named[70:74, 70:74] == IMAGE[70:74, 70:74]).all()
    assert 0 < np.count_nonzero(bare != IMAGE) < np.count_nonzero(named != IMAGE)


def test_save_writes_the_drawing_and_never_replaces_a_user_file():
    detections = DETECTOR.predict(IMAGE, bgr=False)
    np.testing.assert_array_equal(Image.open(detections.save("out/a.png")), detections.draw())
    source = write_photo(Path("photo.png"))
    with pytest.raises(toyssd.InputError, match="overwritten"):
        DETECTOR.predict(source).save(source)
    with pytest.raises(toyssd.InputError, match=r"\.jpg"):
        detections.save("a.txt")


def test_show_passes_the_drawing_to_the_viewer():
    detections = DETECTOR.predict(IMAGE, bgr=False)
    with mock.patch("PIL.ImageShow.show") as show:
        detections.show(labels=False)
    np.testing.assert_array_equal(show.call_args.args[0], detections.draw(labels=False))
