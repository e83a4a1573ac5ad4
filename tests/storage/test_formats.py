import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, build_tiny_backbone

import toyssd
from toyssd.storage.checkpoint import Checkpoint
from toyssd.storage.model import Model


@pytest.mark.parametrize("version", [1, 2, 3])
def test_run_of_each_format_predicts_and_resumes(version):
    directory = Path(shutil.copytree(ROOT / f"tests/fixtures/format_{version}", "run"))
    expected = json.loads((directory / "expected.json").read_text())
    actual = toyssd.load(directory).predict(directory / "picture.png", threshold=0)
    np.testing.assert_allclose(
        np.column_stack([actual.boxes, actual.scores, actual.class_ids])[:3], expected, atol=0.02
    )
    stopped = Checkpoint.load_if_exists(directory).training_state
    toyssd.fit(output=directory, resume=True, backbone=build_tiny_backbone())
    assert 0 < stopped.progress < 1 == Checkpoint.load_if_exists(directory).training_state.progress
    assert len((directory / "metrics.csv").read_text().splitlines()) == 1 + 40


@pytest.mark.parametrize("version", [1, 2, 3])
def test_run_of_each_format_can_be_fine_tuned(version):
    parent = ROOT / f"tests/fixtures/format_{version}"
    dataset = toyssd.generate(8, size=64, seed=7)
    detector = toyssd.fit(data=dataset, finetune=parent, backbone=build_tiny_backbone(), epochs=1, lr=1e-9)
    name = "box_predictors.0.weight"
    np.testing.assert_allclose(detector.model.weights[name], Model.load(parent).weights[name], atol=1e-5)
