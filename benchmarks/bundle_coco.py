"""Write a run of configs/coco.yaml as the bundled detector: float16 kernels, and no record of its images."""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from toyssd.config.coco import COCO_MODEL_FILE
from toyssd.storage.model import Model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="run directory")
    model = Model.load(parser.parse_args().run)
    weights = {
        name: values.astype(np.float16) if values.ndim == 4 else values for name, values in model.weights.items()
    }
    with tempfile.TemporaryDirectory() as directory:  # saving also writes an output manifest beside the file
        replace(model, weights=weights, split_manifest_json=b"").save(path := Path(directory, COCO_MODEL_FILE.name))
        shutil.copyfile(path, COCO_MODEL_FILE)
    print(f"{COCO_MODEL_FILE}: {COCO_MODEL_FILE.stat().st_size / 1e6:.1f} MB")
