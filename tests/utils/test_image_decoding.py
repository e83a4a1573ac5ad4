from pathlib import Path

import numpy as np
import pytest
from helpers import generate_noise_image
from PIL import Image

from toyssd.utils.image_decoding import decode_image, to_rgb_array


@pytest.mark.parametrize("block", [bytes(16), b"II*\0", b"MM\0*\xff\xff\xff\xff"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_malformed_exif_block_is_ignored(block, suffix):
    generate_noise_image(0).save(plain_path := Path(f"plain.{suffix}"), dpi=(72, 72))
    generate_noise_image(0).save(path := Path(f"a.{suffix}"), dpi=(72, 72), exif=b"Exif\0\0" + block)
    np.testing.assert_array_equal(decode_image(path).pixels, decode_image(plain_path).pixels)
    np.testing.assert_array_equal(to_rgb_array(Image.open(path)), to_rgb_array(Image.open(plain_path)))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_the_orientation_of_a_pillow_image_is_applied_once(suffix):
    (exif := Image.Exif())[0x0112] = 6
    generate_noise_image(0).save(f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(to_rgb_array(Image.open(f"a.{suffix}")), np.rot90(generate_noise_image(0), -1))


def test_jpeg_2000_is_decoded():
    generate_noise_image(0).save("a.jp2")
    np.testing.assert_array_equal(decode_image(Path("a.jp2")).pixels, generate_noise_image(0))
