"""The wheel cache, with a local directory as the package index."""

import hashlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import pytest
from helpers import write_file

from toyssd._runtime import wheels
from toyssd.errors import SetupError


@pytest.fixture(params=["pip", "uv"])
def wheel_path(request, tmp_path, monkeypatch):
    """The only wheel of the CPU build, in an index that only the installer's configuration names."""
    if not (shutil.which("uv") if request.param == "uv" else find_spec("pip")):
        pytest.skip(f"install {request.param}")
    path = write_file(tmp_path / "index/sample-1.0-py3-none-any.whl", b"")
    with ZipFile(path, "w") as archive:
        archive.writestr("sample.py", "VALUE = 1")
        archive.writestr(
            "sample-1.0.dist-info/METADATA", "Name: sample\nVersion: 1.0\nMetadata-Version: 2.1\nRequires-Dist: numpy<2"
        )
        archive.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("sample-1.0.dist-info/RECORD", "")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    requirements = write_file(tmp_path / "path with spaces/cpu.txt", f"sample==1.0 --hash=sha256:{digest}")
    command = {
        "pip": [sys.executable, "-m", "pip", "install"],
        "uv": ["uv", "pip", "install", "--python", sys.executable],
    }
    monkeypatch.setattr(wheels, "REQUIREMENTS_DIRECTORY", requirements.parent)
    monkeypatch.setattr(wheels, "get_install_command", lambda: command[request.param])
    monkeypatch.setenv("TOYSSD_CACHE", str(tmp_path / "user cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    for variable in ("UV_NO_CACHE", "UV_COMPILE_BYTECODE", "PIP_USER"):  # the last two are common in container images
        monkeypatch.setenv(variable, "1")
    uv_settings = f"no-index = true\nfind-links = ['{path.parent}']\nconstraint-dependencies = ['scipy>1']"
    write_file(Path("pyproject.toml"), f"[project]\nname = 'user'\nversion = '1'\n[tool.uv]\n{uv_settings}")
    return path


def test_concurrent_downloads_replace_an_interrupted_one_and_are_cached(wheel_path):
    directory = wheels.get_build_directory("cpu")
    write_file(directory.with_name(f"{directory.name}.partial") / "truncated.py", "")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(wheels.download_build, ["cpu", "cpu"])) == [directory] * 2
    assert [path.name for path in directory.glob("*.py")] == ["sample.py"]
    wheel_path.unlink()
    assert (wheels.download_build("cpu") / "sample.py").read_text() == "VALUE = 1"


def test_wheel_with_another_hash_is_rejected(wheel_path):
    with ZipFile(wheel_path, "a") as archive:
        archive.writestr("extra.py", "")
    with pytest.raises(
        SetupError, match=r"(?is)Cannot download.*(hash mismatch|do not match the hashes).*toyssd setup"
    ):
        wheels.download_build("cpu")
    assert not wheels.get_build_directory("cpu").exists()
