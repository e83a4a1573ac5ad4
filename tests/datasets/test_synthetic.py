"""The synthetic dataset."""

import numpy as np

import toyssd


def test_generated_images_are_seeded_and_within_size_range():
    samples = toyssd.generate(300).train
    sides = np.concatenate([(sample.boxes[:, 2:] - sample.boxes[:, :2]).max(axis=1) for sample in samples])
    assert {len(sample.boxes) for sample in samples} == {1, 2, 3} and sides.min() >= 0.15 and sides.max() <= 0.5
    assert (samples[5].read() == toyssd.generate(10).train[5].read()).all()
