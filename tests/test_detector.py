"""Loading a detector, and evaluating with it."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, run_cli, write_file

import toyssd


@pytest.mark.slow
def test_evaluation_matches_classes_by_name(run, detector, shapes):
    run_cli("evaluate", run, "--json", "a.json", "--output", "figures")
    reordered = detector.evaluate(toyssd.load_dataset(shapes, classes=["triangle", "square", "star"]))
    assert json.loads(Path("a.json").read_text())["map50"] == pytest.approx(reordered.map50, abs=1e-3)
    with pytest.raises(toyssd.InputError, match=r"(?s)\['sun'\].*data\.rename"):
        detector.evaluate(shapes, rename={"star": "sun"})


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
def test_load_rejects_a_file_that_is_not_a_model(name):
    with pytest.raises(toyssd.InputError, match=name):
        toyssd.load(write_file(Path(name), b"\x80\x04cos\nsystem\n"))


def test_export_carries_the_record_of_its_training_images(exported, shapes):
    detector = toyssd.load(exported)
    assert detector.run is None and len(detector.evaluate(shapes, split=None).samples) == 24
    with pytest.raises(toyssd.InputError, match="trained"):
        detector.compare(detector, shapes, split="train")


@pytest.mark.parametrize("name", ["copy.onnx", "copy.safetensors", "model.safetensors"])
def test_model_uses_only_the_directory_of_its_own_run(run, exported, name):
    source = exported if name.endswith("onnx") else run / "model.safetensors"
    own_run, other_run = shutil.copytree(run, "own"), shutil.copytree(ROOT / "tests/fixtures/format_2", "other")
    own, foreign = (toyssd.load(shutil.copy(source, Path(directory, name))) for directory in (own_run, other_run))
    assert own.run == Path("own").absolute() and len(own.history) == 24
    assert foreign.run is None and foreign.history == []
    with pytest.raises(toyssd.InputError, match="--data"):
        foreign.evaluate()


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_stored_run_is_the_run_of_its_model(name):
    assert toyssd.load(directory := ROOT / "tests/fixtures" / name).run == directory


def test_integer_device_is_a_gpu_index(run):
    with pytest.raises(toyssd.InputError, match="GPU 9"):
        toyssd.load(run, device=9)
