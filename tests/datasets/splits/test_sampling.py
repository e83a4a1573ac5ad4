"""Sampling of a validation split."""

import numpy as np
from dataset_helpers import (
    CAT,
)
from helpers import format_voc_xml, generate_noise_image, write_file
from PIL import Image

import toyssd
from toyssd.datasets.splits.assignment import assign_splits
from toyssd.datasets.validation import DeclaredSample, ValidatedDataset


def sample_val_indices(thumbnails, has_box=lambda number: True):
    """Return the indices of the `thumbnails` that the sampled validation split contains."""
    samples = []
    for number, thumbnail in enumerate(np.clip(thumbnails, 0, 255).astype(np.uint8)):
        boxes = np.array([[0.1, 0.1, 0.5, 0.5]] * has_box(number)).reshape(-1, 4)
        flags = np.zeros(len(boxes), bool)
        samples.append(toyssd.Sample(str(number), None, (9, 9), boxes, flags * 0, flags, flags, str(number), thumbnail))
    dataset = assign_splits([ValidatedDataset([DeclaredSample(sample, None) for sample in samples])], ["cat"], 0.2)
    return [int(sample.name) for sample in dataset.val]


def test_bursts_stay_in_one_split(tmp_path):
    for number in range(60):
        frame = np.array(generate_noise_image(number % 20, (104, 50)))[:, number // 20 :][:, :100]
        Image.fromarray(frame).save(tmp_path / f"{number}.jpg")
        write_file(tmp_path / f"{number}.xml", format_voc_xml(CAT))
    first, second = (toyssd.load_dataset(tmp_path) for _ in range(2))
    train, val = ({int(s.name[:-4]) % 20 for s in split} for split in (first.train, first.val))
    assert not train & val and len(first.val) == 12 and [s.name for s in first.val] == [s.name for s in second.val]


def test_fixed_camera_validates_on_last_frames():
    rng = np.random.default_rng(0)
    frames = rng.uniform(0, 255, 256) + rng.normal(0, 2, (300, 256))
    frames[77] = rng.uniform(0, 255, 256)
    assert sample_val_indices(frames) == list(range(240, 300))


def test_both_splits_have_boxes():
    held_out = sample_val_indices(np.random.default_rng(0).uniform(0, 255, (30, 256)), lambda number: number < 5)
    assert len(held_out) == 6 and sum(number < 5 for number in held_out) == 1


def test_near_duplicates_stay_together_in_large_dataset():
    rng = np.random.default_rng(0)
    groups = rng.permutation(20_000) // 5
    held_out = sample_val_indices(rng.uniform(0, 255, (4000, 256))[groups] + rng.normal(0, 4, (20_000, 256)))
    assert 3600 < len(held_out) < 4400 and 5 * len(set(groups[held_out])) == len(held_out)


def test_added_images_keep_earlier_selection():
    thumbnails = np.random.default_rng(0).uniform(0, 255, (1100, 256))
    before, after = set(sample_val_indices(thumbnails[:1000])), set(sample_val_indices(thumbnails))
    assert before == after - set(range(1000, 1100))
