import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SMALL_SETTINGS,
    have_equal_weights,
)

import toyssd


def test_full_disk_keeps_the_last_checkpoint(run, monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(run, "copy")
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with pytest.raises(OSError, match="No space left"):
        toyssd.fit(output="copy", resume=True)
    assert have_equal_weights("copy", run) and sorted(os.listdir("copy")) == sorted(os.listdir(run))


def test_early_divergence_saves_no_model(shapes):
    with pytest.raises(toyssd.TrainingError, match="learning rate"):
        toyssd.fit("tutorial", shapes, output="run", lr=1e12, size=64, batch_size=4, checkpoint_seconds=0)
    assert not Path("run/model.safetensors").exists()


def test_late_divergence_keeps_the_last_good_model(shapes, monkeypatch):
    monkeypatch.setattr(
        "toyssd.training.loop.get_learning_rate", lambda config, progress: 1e-3 if progress < 0.1 else 1e12
    )
    with pytest.raises(toyssd.TrainingError, match="last good model is kept"):
        toyssd.fit("scratch", shapes, output="run", epochs=1, checkpoint_seconds=0, **SMALL_SETTINGS)
    assert all(np.abs(values).max() < 1e3 for values in toyssd.load("run").model.weights.values())
