"""Environments that were created by one install command, outside the checkout. .ci/run creates them."""

import os

import pytest
from helpers import TINY_ARGUMENTS, require_env_path, run_process

import toyssd


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["TOYSSD_WITHOUT_MXNET", "TOYSSD_PYTHON315"], ids=["uv-3.14", "pip-3.15"])
def test_first_training_downloads_mxnet_and_later_use_is_offline(variable, tmp_path):
    python = require_env_path(variable, "a Python in which only toyssd is installed")
    environment = os.environ | {"TOYSSD_CACHE": str(tmp_path / "cache"), "PYTHONPATH": ""}
    list_packages = [python, "-m", "pip", "freeze"]
    packages = run_process(list_packages, env=environment).stdout

    train = [python, "-m", "toyssd.train", "--output", "run", "--epochs", "1", *TINY_ARGUMENTS]
    assert "Downloading MXNet" in run_process(train, env=environment).stderr
    assert toyssd.load("run").classes == toyssd.generate(1).classes
    assert run_process(list_packages, env=environment).stdout == packages
    assert str(tmp_path / "cache") in run_process([python, "-m", "toyssd", "setup"], env=environment).stdout

    code = "import toyssd, mxnet; toyssd.load('run').evaluate(); print(mxnet.__file__)"
    process = run_process([python, "-c", code], env=environment | {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"})
    assert process.stdout.startswith(str(tmp_path / "cache")) and "Downloading" not in process.stderr
