from pathlib import Path

import numpy as np
import pytest
from helpers import generate_noise_image

from toyssd.utils.image_frames import count_frames, decode_frames


@pytest.mark.parametrize(
    ("suffix", "mode", "duration"),
    [("tif", "RGB", 0), ("tif", "P", 0), ("gif", "P", 0.2), ("png", "RGB", 0.2), ("webp", "RGB", 0.2)],
)
def test_every_frame_is_decoded(suffix, mode, duration):
    first, *others = images = [generate_noise_image(seed).convert(mode) for seed in range(5)]
    first.save(path := Path(f"a.{suffix}"), save_all=True, append_images=others, duration=200, lossless=True)
    frames, durations = zip(*decode_frames(path))
    assert count_frames(path) == count_frames(path.read_bytes()) == 5 and durations == (duration,) * 5
    np.testing.assert_array_equal(frames, [image.convert("RGB") for image in images])


def test_previews_and_unreadable_files_count_as_one_frame():
    image = generate_noise_image(0)
    image.save("a.mpo", save_all=True, append_images=[image])
    image.save("a.tif", save_all=True, append_images=[image.reduce(4)])
    assert list(map(count_frames, [Path("a.mpo"), Path("a.tif"), Path("absent.gif"), b"II*\0"])) == [1] * 4
