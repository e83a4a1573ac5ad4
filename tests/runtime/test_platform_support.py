import pytest
from helpers import write_file

from toyssd._runtime import platform_support


@pytest.mark.parametrize(("system", "machine", "advice"), [("Windows", "AMD64", "WSL"), ("Darwin", "arm64", "Rosetta")])
def test_unsupported_platform_message_names_an_alternative(monkeypatch, system, machine, advice):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert advice in platform_support.get_unsupported_reason()


@pytest.mark.parametrize(
    ("installer", "prefix"), [("pip", "{python} -m pip install"), ("uv", "{uv} pip install --python {python}")]
)
def test_install_command_targets_the_running_interpreter(installer, prefix, tmp_path, monkeypatch):
    write_file(tmp_path / "toyssd-1.0.dist-info/INSTALLER", f"{installer}\n")
    (uv := write_file(tmp_path / "uv", "")).chmod(0o755)
    expected = prefix.format(python="'/my env/python'", uv=uv)
    platform_support.get_install_command()  # imports its modules while sys.path is intact
    with monkeypatch.context() as patch:
        patch.setenv("UV", str(uv))
        patch.setattr("sys.path", [str(tmp_path)])
        patch.setattr("sys.executable", "/my env/python")
        assert platform_support.format_install_command("onnx") == f"{expected} onnx"


@pytest.mark.parametrize("name", ["onnx", "onnxruntime"])
def test_onnx_error_on_python_315_names_python_314(name, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("sys.version_info", (3, 15, 0))
    assert "--python 3.14" in platform_support.get_onnx_import_advice(name)
