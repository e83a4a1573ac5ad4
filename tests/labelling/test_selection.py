import numpy as np

import toyssd
from toyssd.labelling.selection import select_images


def test_near_duplicates_of_labelled_and_selected_images_come_last():
    def make_sample(seed):
        return toyssd.Sample("", None, (9, 9), *[None] * 4, thumbnail=np.random.default_rng(seed).random(256))

    scenes = np.array([0, 0, 0, 0, 3, 2, 2, 1, 1, 1])
    indices = select_images([make_sample(seed) for seed in scenes], [make_sample(0)], 99)
    assert sorted(scenes[indices[:3]]) == [1, 2, 3] and sorted(indices) == list(range(10))
