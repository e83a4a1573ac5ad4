"""The pipeline from images to detections in their own pixels."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import ColorPatchEngine, draw_patches, write_file, write_video
from PIL import Image
from prediction_helpers import DETECTOR, IMAGE, assert_red_box, find_best_sample, write_photo

import toyssd
from toyssd.detector import Detector


@pytest.fixture(scope="module")
def sample(detector, shapes):
    return find_best_sample(detector, shapes)


OBJECTS = [[12, 24, 48, 60, 0], [60, 6, 84, 42, 2]]


def to_rows(detections):
    return sorted(np.column_stack([detections.boxes, detections.class_ids]).tolist())


def test_paths_arrays_lists_and_directories_agree(detector, sample, shapes):
    detections = detector.predict(sample.source)
    assert (
        detections.boxes.dtype == np.float32
        and (np.diff(detections.scores) <= 0).all()
        and detections.labels[0] in detector.classes
    )
    for other in detector.predict([sample.read(), str(sample.source), Image.open(sample.source)] * 2, bgr=False):
        np.testing.assert_allclose(other.boxes, detections.boxes, atol=1e-2)
    assert len(detector.predict(shapes / "images/val")) == 24 and detector.predict([]) == []
    assert detector.predict(sample.source, threshold=1).boxes.shape == (0, 4)
    assert detections._repr_jpeg_().startswith(b"\xff\xd8") and (detections.draw() != sample.read()).any()


def test_boxes_are_in_the_pixels_of_the_upright_original():
    (exif := Image.Exif())[0x0112] = 6
    objects = np.multiply(OBJECTS, (30, 20, 30, 20, 1))
    Image.fromarray(draw_patches((2880, 1920), *objects)).rotate(90, expand=True).save(
        "large.jpg", exif=exif, quality=95
    )
    np.testing.assert_allclose(to_rows(Detector(ColorPatchEngine()).predict("large.jpg")), objects, atol=0.01)


@pytest.mark.parametrize("size", [(384, 192), (192, 384)])
def test_letterbox_keeps_the_aspect_ratio_and_boxes_exclude_the_padding(size):
    engine, objects = (
        mock.Mock(wraps=ColorPatchEngine(), info=ColorPatchEngine(keep_aspect=True).info),
        [[40, 80, 120, 160, 0]],
    )
    detections = Detector(engine).predict(draw_patches(size, *objects), bgr=False)
    (network_input,), _ = engine.call_args.args
    expected = np.full((96, 96, 3), 114)
    expected[: size[1] // 4, : size[0] // 4] = draw_patches((size[0] // 4, size[1] // 4), [10, 20, 30, 40, 0])
    np.testing.assert_array_equal(network_input, expected)
    np.testing.assert_allclose(to_rows(detections), objects, atol=0.01)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.jpg", "No such file"),
        (np.zeros((3, 50, 50), np.uint8), "height, width"),
        (np.zeros((9, 9, 3)), "uint8"),
    ],
)
def test_invalid_image_raises_input_error(detector, source, message):
    with pytest.raises(toyssd.InputError, match=message):
        detector.predict(source)


def test_stream_does_not_read_ahead_in_an_iterator():
    frames = iter([IMAGE] * 3)
    next(DETECTOR.stream(frames, bgr=False))
    assert len(list(frames)) == 2


def test_directory_yields_images_then_video_frames(caplog):
    write_photo(Path("in/z.png"))
    write_video("in/a.mkv", [IMAGE] * 2)
    write_file(Path("in/b.mp4"), "text")
    results = DETECTOR.predict("in")
    assert [(result.video, result.frame) for result in results] == [(None, None), ("in/a.mkv", 0), ("in/a.mkv", 1)]
    assert "b.mp4" in caplog.text


def test_detect_accepts_string_paths():
    assert_red_box(list(DETECTOR.detect([str(write_photo(Path("a.png")))])), 1)


@pytest.mark.parametrize(("limit", "expected"), [(2, True), (3, False)])
def test_reaching_the_detection_limit_is_flagged_and_logged_once(limit, expected, caplog):
    results = Detector(ColorPatchEngine(max_detections=limit)).predict(
        [draw_patches((96, 96), *OBJECTS)] * 3, bgr=False
    )
    assert [result.limit_reached for result in results] == [expected] * 3
    assert caplog.text.count("reached the limit of 2 detections") == expected
