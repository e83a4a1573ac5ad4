"""The wheel cache: MXNet, GluonCV and the CUDA libraries, unpacked outside the user's environment.

They cannot be ordinary dependencies. MXNet's metadata requires NumPy 1, which has no build for Python 3.14, and
GluonCV's requires a second OpenCV. Like pretrained weights, they are downloaded on first use, with pinned hashes.
"""

import logging
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from toyssd._runtime.platform_support import ONNX_ALTERNATIVE, format_setup_command, get_install_command
from toyssd.errors import SetupError

log = logging.getLogger(__name__)

Build = Literal["cpu", "cuda"]  # the stem of a file in REQUIREMENTS_DIRECTORY

REQUIREMENTS_DIRECTORY = Path(__file__).with_name("requirements")
DESCRIPTIONS = {"cpu": "MXNet and GluonCV (50 MB)", "cuda": "MXNet's CUDA build and NVIDIA's libraries (2.4 GB)"}


def get_cache_root() -> Path:
    """Return toyssd's cache directory: TOYSSD_CACHE, or else one in the user's cache."""
    return Path(os.environ.get("TOYSSD_CACHE") or user_cache_path("toyssd")).expanduser().absolute()


def get_wheel_cache() -> Path:
    """Return the directory that contains the builds: `mxnet` in TOYSSD_CACHE or in the user's cache."""
    return get_cache_root() / "mxnet"


def get_build_directory(build: Build) -> Path:
    """Return the directory of `build`. It exists only if the download is complete."""
    return get_wheel_cache() / f"1.9.1-{build}-{platform.machine()}"


def download_build(build: Build) -> Path:
    """Download `build` from the user's package index unless it is cached, and return its directory."""
    directory = get_build_directory(build)
    if directory.exists():
        return directory

    from filelock import FileLock  # slow to import

    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not directory.exists():  # another process may have downloaded it while this one waited for the lock
            log.warning("Downloading %s from your package index to %s", DESCRIPTIONS[build], directory)
            partial_directory = Path(f"{directory}.partial")
            shutil.rmtree(partial_directory, ignore_errors=True)
            _install_wheels(build, partial_directory)
            partial_directory.rename(directory)
    return directory


def _install_wheels(build: Build, target_directory: Path) -> None:
    """Unpack the wheels of `build` into `target_directory`, or raise SetupError with the installer's output."""
    requirements = REQUIREMENTS_DIRECTORY / f"{build}.txt"
    # Both installers verify the hashes. With --require-hashes, uv would reject the constraints of the user's project.
    options = ["--quiet", "--no-deps", "--only-binary=:all:"]
    command = [*get_install_command(), *options, "--target", str(target_directory), "-r", str(requirements)]
    # The first two settings would reject --target. Python compiles a module when it is first imported.
    environment = os.environ | {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_COMPILE": "0"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if process.returncode:
        setup_command = format_setup_command(gpu=build == "cuda")
        raise SetupError(
            f"Cannot download {DESCRIPTIONS[build]}:",
            process.stderr.strip(),
            f"Run `{setup_command}` with access to a package index, here or on a machine of the same platform "
            f"from which you copy the result to {get_wheel_cache()}.",
            ONNX_ALTERNATIVE,
        )
