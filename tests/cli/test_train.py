import os

import pytest
from helpers import run_cli

import toyssd


def test_invalid_input_exits_with_status_2():
    assert "Did you mean `quickstart`" in run_cli("train", "--config", "quikstart", status=2).stderr
    assert "does not exist" in run_cli("train", "--data", "nowhere", status=2).stderr
    assert not os.listdir()


def test_data_given_twice_is_rejected():
    assert "given twice" in run_cli("train", "--data", "a", "--set", "data.path=b", status=2).stderr


@pytest.mark.parametrize(("system", "machine"), [("Darwin", "x86_64"), ("Linux", "aarch64")])
def test_workers_are_rejected_without_a_parameter_server(monkeypatch, system, machine):
    from toyssd.cli.train import main

    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    with pytest.raises(toyssd.InputError, match="parameter server"):
        main(["--workers", "2"])
