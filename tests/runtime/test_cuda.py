import os
import platform
import shutil
import sys
from pathlib import Path

import pytest
from helpers import run_process

from toyssd._runtime import cuda, importer
from toyssd._runtime.platform_support import has_cuda_build
from toyssd._runtime.wheels import get_build_directory, get_wheel_cache

pytestmark = pytest.mark.skipif(not has_cuda_build(), reason=f"no CUDA build for {platform.machine()}")


@pytest.fixture(scope="module")
def run_with_gpu(tmp_path_factory):
    """A function that runs Python with a mock driver that reports one GPU of the given compute capability."""
    if not shutil.which("cc"):
        pytest.skip("install a C compiler")
    directory, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("mock_driver.c")
    run_process(["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", directory / "libcuda.so.1", source])

    def run_python_with_gpu(capability, *arguments, status=0):
        environment = os.environ | {"LD_LIBRARY_PATH": str(directory), "MOCK_CAPABILITY": str(capability)}
        return run_process([sys.executable, *arguments], status, env=environment)

    return run_python_with_gpu


def test_compute_capability_is_read_from_the_driver(run_with_gpu):
    code = "from toyssd._runtime import cuda; print(cuda.get_compute_capabilities())"
    assert run_with_gpu(89, "-c", code).stdout == "[89]\n"


def test_setup_rejects_an_unsupported_gpu_before_downloading(run_with_gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("TOYSSD_CACHE", str(tmp_path))
    assert "GPU 0 (sm_90)" in run_with_gpu(90, "-m", "toyssd", "setup", "--gpu", status=2).stderr
    assert not get_wheel_cache().exists()


@pytest.mark.parametrize(
    ("capabilities", "uses_cuda"), [([50], True), ([90, 89], True), ([37], False), ([90, 120], False), ([], False)]
)
def test_cached_cuda_build_is_selected_only_for_a_supported_gpu(capabilities, uses_cuda, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setenv("TOYSSD_CACHE", str(tmp_path))
    monkeypatch.setattr(cuda, "get_compute_capabilities", lambda: capabilities)
    monkeypatch.setattr(importer.log, "warning", lambda *arguments: warnings.append(arguments))
    get_build_directory("cuda").mkdir(parents=True)
    assert importer.locate_package("mxnet").is_relative_to(get_build_directory("cuda")) == uses_cuda
    assert len(warnings) == (0 if uses_cuda else 1)


@pytest.mark.slow
def test_cuda_build_imports_from_the_wheels_alone(run_with_gpu):
    if not get_build_directory("cuda").exists():
        pytest.skip("run toyssd setup --gpu")
    code = """
import ctypes, psutil, toyssd
import mxnet as mx
print(mx.runtime.Features().is_enabled("CUDNN"), mx.nd.arange(4).sum().asscalar())
print(ctypes.CDLL("libcudnn.so.8").cudnnGetVersion())
for library in ("ops_infer", "ops_train", "cnn_infer", "cnn_train"):  # cuDNN opens these on first use
    ctypes.CDLL(f"{mx.__path__[0]}/../nvidia/cudnn/lib/libcudnn_{library}.so.8")
print(*{mapping.path for mapping in psutil.Process().memory_maps()}, sep="\\n")
"""
    result, cudnn_version, *paths = run_with_gpu(86, "-c", code).stdout.splitlines()
    assert (result, cudnn_version) == ("True 6.0", "8906")
    libraries = [Path(path) for path in paths if Path(path).name.startswith(("libcu", "libnv", "libnccl", "libmxnet"))]
    outside_cache = [path.name for path in libraries if not path.is_relative_to(get_build_directory("cuda").resolve())]
    assert len(libraries) > len(cuda.LIBRARIES) and outside_cache == ["libcuda.so.1"]
