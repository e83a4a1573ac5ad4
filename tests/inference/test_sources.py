"""Parsing sources: bytes, file objects, glob patterns and URLs."""

import io
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import write_file, write_video
from PIL import Image
from prediction_helpers import DETECTOR, IMAGE, JPEG, assert_red_box, serve_media, write_photo

import toyssd
from toyssd.inference.sources import parse_source


@pytest.fixture
def server():
    with serve_media() as server:
        yield server


def test_bytes_files_patterns_and_iterables():
    path = write_file(Path("in/a [1].jpg"), JPEG)
    write_file(Path("in/deep/b.jpg"), JPEG)
    assert_red_box([DETECTOR.predict(one) for one in (JPEG, bytearray(JPEG), io.BytesIO(JPEG), str(path))], 4)
    assert_red_box(DETECTOR.predict("in/**/*.jpg"), 2)
    assert_red_box(DETECTOR.predict(iter([JPEG, IMAGE, Image.fromarray(IMAGE), path]), bgr=False), 4)
    assert_red_box(list(DETECTOR.stream((IMAGE[..., ::-1] for _ in range(2)), bgr=True)), 2)
    assert_red_box(DETECTOR.predict(write_video("a.mkv", [IMAGE] * 3).read_bytes()), 3)
    with pytest.raises(toyssd.InputError, match="matches no images"):
        DETECTOR.predict("in/*.png")


def test_home_directory_is_expanded_in_a_list_of_paths(monkeypatch):
    monkeypatch.setenv("HOME", str(write_photo(Path("me/x.png")).parent.absolute()))
    np.testing.assert_allclose(DETECTOR.predict(["~/x.png"])[0].boxes, [[12, 24, 48, 60]], atol=0.01)


def test_image_and_video_are_read_over_http(server):
    assert_red_box([DETECTOR.predict(f"{server.url}/still.jpg")], 1)
    assert_red_box([time.sleep(0.01) or detections for detections in DETECTOR.stream(f"{server.url}/clip.mkv")], 30)


@pytest.mark.parametrize("name", ["gone", "gone.jpg"])
def test_error_omits_the_password_and_the_query(server, name):
    with pytest.raises(toyssd.InputError, match=name) as error:
        DETECTOR.predict(server.url.replace("//", "//me:secret@") + f"/{name}?key=secret")
    assert "secret" not in str(error.value) and error.value.__suppress_context__


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://me:p@ss@camera:554/live", "rtsp://camera:554/live"),
        ("http://host/clip.avi?user=me@host&token=secret#secret", "http://host/clip.avi"),
        ("HTTPS://host/logo@2x.png", "https://host/logo@2x.png"),
        ("http://[::1]:80/a", "http://[::1]:80/a"),
    ],
)
def test_url_is_displayed_without_credentials_and_query(url, expected):
    assert str(parse_source(url)) == expected


@pytest.mark.parametrize("password", ["secret/secret", "/secret", "secret?secret", "12#secret", "[secret"])
def test_url_with_an_unescaped_password_is_rejected_without_printing_it(password):
    with pytest.raises(toyssd.InputError, match="%2F") as error:
        parse_source(f"rtsp://me:{password}@camera/live")
    assert "secret" not in str(error.value)


def test_unsupported_scheme_is_rejected_without_its_password():
    with pytest.raises(toyssd.InputError, match=r"ftp://host/a\.jpg: the scheme"):
        parse_source("ftp://me:secret@host/a.jpg")


def test_url_may_contain_an_at_sign_a_space_or_an_accent(server):
    server.files |= {"/logo@2x.jpg": JPEG, "/caf%C3%A9%201.jpg": JPEG, "/a%20b.mkv": server.files["/clip.mkv"]}
    assert_red_box([DETECTOR.predict(server.url + p) for p in ("/logo@2x.jpg", "/café 1.jpg", "/caf%C3%A9%201.jpg")], 3)
    assert_red_box(DETECTOR.predict(f"{server.url}/a b.mkv"), 30)


def test_incomplete_image_download_raises(server):
    server.byte_limit = len(JPEG) - 1
    with pytest.raises(toyssd.InputError, match="connection closed"):
        DETECTOR.predict(f"{server.url}/still.jpg")


@pytest.mark.parametrize("source", [IMAGE, [IMAGE], IMAGE[None]])
def test_color_array_requires_its_channel_order(source):
    with pytest.raises(toyssd.InputError, match="bgr=True"):
        DETECTOR.predict(source)


def test_grayscale_array_needs_no_channel_order():
    assert DETECTOR.predict(IMAGE[:50, :, 0]).size == (96, 50)
