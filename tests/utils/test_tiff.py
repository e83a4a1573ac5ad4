import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import generate_noise_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from toyssd.errors import UnreadableImageError
from toyssd.utils.image_decoding import decode_image

RGB = np.array(generate_noise_image(0))
GRAY = RGB[..., 0]


def encode_tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


@given(
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    is_planar=st.booleans(),
    has_infrared=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "photometric": st.sampled_from(["rgb", "minisblack"]),
            "compression": st.sampled_from([None, "lzw", "zlib", "zstd", "packbits"]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
            "tile": st.sampled_from([None, (32, 32)]),
        }
    ),
)
def test_every_layout_decodes_to_the_same_rgb(dtype, is_planar, has_infrared, options):
    bands = np.dstack([RGB, GRAY // 3]) if has_infrared else RGB
    bands = (bands * {"u1": 1.0, "u2": 257.0, "f4": 1 / 255}[dtype]).astype(dtype)
    extra_samples = ["unspecified"] * (has_infrared + 2 * (options["photometric"] == "minisblack"))
    layout = {"planarconfig": "separate" if is_planar else "contig", "extrasamples": extra_samples}
    content = encode_tiff(bands.transpose(2, 0, 1) if is_planar else bands, **layout, **options)
    np.testing.assert_array_equal(decode_image(content).pixels, RGB)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "LA", "RGBA"])
def test_color_models_decode_as_in_pillow(mode):
    (image := Image.fromarray(RGB).convert(mode)).save("a.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(decode_image(Path("a.tif")).pixels, image.convert("RGB"))


def test_inverted_jpeg_compressed_and_transparent_files():
    assert (decode_image(encode_tiff(GRAY, photometric="miniswhite")).pixels[..., 0] == 255 - GRAY).all()
    assert np.abs(decode_image(encode_tiff(RGB, compression="jpeg")).pixels - RGB.astype(int)).mean() < 4
    alpha = np.uint8(255 * (GRAY > 128))
    pixels = decode_image(encode_tiff(np.dstack([RGB, alpha]), photometric="rgb", extrasamples=["unassalpha"])).pixels
    np.testing.assert_array_equal(pixels, np.where(alpha[..., None], RGB, 114))


@pytest.mark.parametrize(
    ("dtype", "no_data", "is_declared"),
    [("f4", -9999, True), ("i2", -32768, True), ("u2", 65535, True), ("f4", np.nan, True), ("f4", -3.4e38, False)],
)
def test_no_data_is_black_and_does_not_reduce_contrast(dtype, no_data, is_declared):
    pixels = np.repeat([[no_data, 100, 120, 151]], 10, axis=1).repeat(10, axis=0).astype(dtype)
    content = encode_tiff(pixels, extratags=[(42113, "s", 0, str(no_data))] * is_declared)
    assert decode_image(content).pixels[5, 5::10, 0].tolist() == [0, 0, 100, 255]


def test_a_geotiff_with_overviews_and_a_mask_decodes_without_warnings(capfd):
    with tifffile.TiffWriter("a.tif") as writer:
        writer.write(RGB, extratags=[(33550, "d", 3, (1, 1, 0)), (34735, "H", 4, (1, 1, 0, 0))], metadata=None)
        writer.write(GRAY > 0, subfiletype=4, photometric="mask", metadata=None)
        writer.write(RGB[::2, ::2], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(decode_image(Path("a.tif")).pixels, RGB)
    assert not capfd.readouterr().err


def test_ambiguous_files_are_rejected_by_cause():
    with pytest.raises(UnreadableImageError, match="5 pages"):
        decode_image(encode_tiff(np.stack([GRAY] * 5)))
    with pytest.raises(UnreadableImageError, match="5 bands"):
        decode_image(encode_tiff(np.dstack([GRAY] * 5), photometric="minisblack", planarconfig="contig"))


@given(st.sampled_from([None, "lzw", "zlib"]), st.floats(0.001, 0.95))
def test_a_truncated_file_is_unreadable(compression, fraction):
    content = encode_tiff(RGB, compression=compression)
    with pytest.raises(UnreadableImageError, match="truncated"):
        decode_image(content[: int(fraction * len(content))])
