"""Decoding of the image formats that datasets contain."""

import struct
import zlib

import numpy as np
import pytest
from helpers import generate_noise_image, save_image, write_file
from PIL import Image, ImageOps

import toyssd
from toyssd._runtime import cv2
from toyssd.utils.image_decoding import decode_image, to_rgb_array


@pytest.mark.parametrize(
    ("mode", "kind"), [("L", "JPEG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("I;16", "PNG"), ("RGB", "WEBP"), ("P", "PNG")]
)
def test_image_modes_decode_regardless_of_suffix(tmp_path, mode, kind):
    image = generate_noise_image(0).convert("L" if mode == "I;16" else mode)
    (Image.fromarray(np.array(image).astype(np.uint16) * 257) if mode == "I;16" else image).save(
        tmp_path / "a.jpg", kind, quality=98
    )
    assert np.abs(decode_image(tmp_path / "a.jpg")[0] - np.array(image.convert("RGB"), float)).mean() < 4


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, kind):
    (exif := Image.Exif())[0x0112] = orientation
    path = save_image(tmp_path / f"a.{kind}", 0, (256, 128), exif=exif)
    with path.open("rb") as file:
        upright = ImageOps.exif_transpose(Image.open(file))
    pixels, size, _ = decode_image(path)
    assert size == upright.size == decode_image(path, side=16)[1]
    assert np.abs(pixels - np.array(upright, float)).mean() < 2


@pytest.mark.parametrize("side", [13_300, 60_000])
def test_oversized_image_is_rejected_from_header(tmp_path, side):
    content = save_image(tmp_path / "a.png", 0).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    write_file(tmp_path / "a.png", content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(toyssd.InputError, match="175 megapixels"):
        decode_image(tmp_path / "a.png")


@pytest.mark.parametrize("shape", [0, 255])
def test_transparent_background_keeps_shapes_visible(tmp_path, shape):
    pixels = np.full((20, 30, 4), shape, np.uint8)
    pixels[..., 3] = 0
    pixels[5:15, 5:15, 3] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    for image in (
        decode_image(tmp_path / "a.png").pixels,
        to_rgb_array(pixels),
        to_rgb_array(Image.open(tmp_path / "a.png")),
    ):
        assert (image[10, 10] == shape).all() and (image[0, 0] == 114).all()


@pytest.mark.parametrize(
    ("name", "low", "high", "dtype"),
    [("12-bit.png", 0, 4095, "u2"), ("thermal.tif", 7700, 7900, "u2"), ("celsius.tif", -5.5, 40, "f4")],
)
def test_high_bit_depth_keeps_contrast_despite_hot_pixel(tmp_path, name, low, high, dtype):
    pixels = np.full((20, 30), low, dtype)
    pixels[5:15, 5:15], pixels[18, 28] = high, 60_000
    Image.fromarray(pixels).save(tmp_path / name)
    from_file = decode_image(tmp_path / name).pixels
    assert from_file[10, 10].tolist() == [255] * 3 and from_file[0, 0].tolist() == [0] * 3
    assert (to_rgb_array(Image.open(tmp_path / name)) == from_file).all()


def test_float_tiff_and_misnamed_gif_decode(tmp_path):
    expected = np.array(generate_noise_image(0))
    cv2.imwrite(str(tmp_path / "a.tif"), np.float32(expected[..., ::-1] / 255), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    generate_noise_image(0).save(tmp_path / "b.jpg", "GIF")
    assert (decode_image(tmp_path / "a.tif").pixels == expected).all()
    assert np.abs(decode_image(tmp_path / "b.jpg").pixels - expected.astype(int)).mean() < 10
