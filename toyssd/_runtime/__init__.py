"""The only package that downloads, patches and imports MXNet, GluonCV and OpenCV.

`from toyssd._runtime import mx, nd, nn` loads MXNet; importing this module alone does not.
"""

import ctypes
import importlib
import math
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import psutil

from toyssd._runtime.importer import PatchingFinder, find_installed_source
from toyssd._runtime.platform_support import get_import_advice, get_onnx_import_advice
from toyssd._runtime.wheels import get_build_directory, get_wheel_cache
from toyssd.errors import SetupError

START_TIME = time.monotonic()

CGROUP = Path("/sys/fs/cgroup")

Tensor = Any  # an NDArray, or a Symbol while a block is being hybridized

if TYPE_CHECKING:
    import mxnet as mx  # noqa: F401
    from mxnet import nd  # noqa: F401
    from mxnet.gluon import nn  # noqa: F401

    cv2: Any
    gluoncv: Any


def get_core_count() -> int:
    """Return the number of physical cores available, limited by the CPU affinity and the cgroup quota."""
    core_count = psutil.cpu_count(logical=False) or 1
    with suppress(AttributeError):
        core_count = min(core_count, len(os.sched_getaffinity(0)))
    for file_names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, and v1
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in file_names).split())
            core_count = min(core_count, math.ceil(quota / period)) if quota > 0 else core_count
    return core_count


def get_thread_count() -> int:
    """Return the number of compute threads: OMP_NUM_THREADS if it is set, else one per core."""
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return max(int(setting), 1) if setting.isdigit() else get_core_count()


def prepare_environment() -> None:
    """Set the environment variables that MXNet reads on import. Existing values are not overwritten."""
    # By default MXNet assumes hyperthreading, and starts one thread per two cores.
    os.environ.setdefault("OMP_NUM_THREADS", str(get_core_count()))
    # By default an idle OpenMP thread spin-waits for milliseconds, occupying a core that other threads need.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("MXNET_SUBGRAPH_VERBOSE", "0")
    # On a GPU, run-time fusion of element-wise operators has computed wrong results around slice_axis.
    os.environ.setdefault("MXNET_USE_FUSION", "0")


def install_import_hook() -> None:
    """Make `import mxnet` and `import gluoncv` work, in toyssd and in the user's code."""
    sys.meta_path.insert(0, PatchingFinder())


def release_memory() -> None:
    """Return freed heap memory to the OS. Arrays of varying sizes fragment the heap, which would otherwise grow."""
    with suppress(AttributeError):  # other C libraries have no such call
        ctypes.CDLL(None).malloc_trim(0)


def _import_module(name: str) -> ModuleType:
    """Import the module `name`, or raise SetupError with the fix."""
    try:
        return importlib.import_module(name)
    except SetupError:
        raise
    except (ImportError, OSError) as error:
        advice = get_import_advice(error) or f"Delete {get_wheel_cache()}, and reinstall toyssd in a new environment"
        raise SetupError(f"Cannot load {name}: {error}", advice) from error


def has_mxnet() -> bool:
    """Return whether MXNet is installed or cached, so that importing it downloads nothing."""
    return bool(find_installed_source("mxnet")) or get_build_directory("cpu").exists()


def import_optional(name: str) -> Any:
    """Import `name`, a module of onnx or onnxruntime, or raise SetupError with installation instructions."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise SetupError(f"Cannot load {name}: {error}", get_onnx_import_advice(name)) from error


def __getattr__(name: str) -> Any:
    if name == "cv2":
        return _import_module("cv2")
    if name not in ("mx", "nd", "nn", "gluoncv"):
        raise AttributeError(name)
    mxnet = _import_module("mxnet")
    if name == "gluoncv":
        return _import_module("gluoncv")
    return {"mx": mxnet, "nd": mxnet.nd, "nn": mxnet.gluon.nn}[name]
