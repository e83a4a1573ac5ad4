"""Overfit three images with `ssd300` and `resnet50`, which are too large to train on a full dataset on a CPU."""

import sys

from common import WORK_DIRECTORY

import toyssd
from toyssd.utils.file_writing import find_unused_path

if __name__ == "__main__":
    dataset, no_augmentation = toyssd.generate(3), {"crop": "none", "flip": False, "color": False}
    settings = {"ssd300": {"batch_size": 1, "frozen": 2, "epochs": 30}, "resnet50": {"batch_size": 3, "epochs": 40}}
    for name in sys.argv[1:] or settings:
        detector = toyssd.fit(
            name, dataset, output=find_unused_path(WORK_DIRECTORY / name), augment=no_augmentation, **settings[name]
        )
        result = detector.evaluate(dataset, "train")
        print(f"{name}, on its training images: {100 * result.map50:.1f} / {100 * result.map50_95:.1f}", flush=True)
