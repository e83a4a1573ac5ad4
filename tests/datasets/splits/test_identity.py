"""The rule that identifies an image."""

import json

import pytest
from helpers import (
    format_voc_xml,
    generate_noise_image,
    write_file,
)

import toyssd
from toyssd.datasets.splits.manifest import SplitManifest


def write_frames(directory, positions, quality=95):
    """Write frames of a fixed camera, named from 0, with a small object at each of `positions`."""
    for index, position in enumerate(positions):
        image, box = generate_noise_image(0, (640, 360)), (20 + 30 * position, 50, 28 + 30 * position, 58)
        image.paste((255, 0, 0), box)
        write_file(directory / f"{index}.xml", format_voc_xml(("cat", *box)))
        image.save(directory / f"{index}.jpg", quality=quality)
    return toyssd.load_dataset(directory, val_fraction=0)


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_fixed_camera_frames_are_new_unless_recompressed_copies(tmp_path, is_anonymous):
    manifest = SplitManifest.from_dataset(write_frames(tmp_path / "first", range(10)))
    if is_anonymous:
        manifest = SplitManifest.model_validate_json(manifest.to_anonymous_json())
    later = write_frames(tmp_path / "second", range(8, 18), quality=70)
    assert manifest.lookup_splits(later.train) == ["train"] * 2 + [None] * 8


def test_anonymous_manifest_is_small_and_has_the_same_images():
    dataset = toyssd.generate(200, size=32)
    dataset.train[0].prelabel = True
    manifest = SplitManifest.from_dataset(dataset)
    content = manifest.to_anonymous_json()
    restored = SplitManifest.parse(json.loads(content), "model")
    assert len(content) < 31 * 220 and restored.has_same_images(manifest)
    assert restored.exclude_prelabels().lookup_splits(dataset.samples) == [None] + ["train"] * 199 + ["val"] * 20
    assert not restored.has_same_images(SplitManifest.from_dataset(toyssd.generate(199, size=32)))
