"""NVIDIA's driver and libraries: which GPUs MXNet's CUDA build supports, and loading what that build links."""

import ctypes
import os
from pathlib import Path

SUPPORTED_GPUS = "MXNet's CUDA build supports sm_50 to sm_89 (Maxwell to Ada)"

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # values of the driver API's CUdevice_attribute

# What libmxnet.so links, and what those libraries open by name. Each finds its other dependencies by its RUNPATH.
LIBRARIES = (
    "cuda_runtime/lib/libcudart.so.11.0",
    "cuda_nvrtc/lib/libnvrtc-builtins.so.11.8",
    "cuda_nvrtc/lib/libnvrtc.so.11.2",
    "cublas/lib/libcublas.so.11",
    "cudnn/lib/libcudnn.so.8",
    "cufft/lib/libcufft.so.10",
    "curand/lib/libcurand.so.10",
    "cusolver/lib/libcusolver.so.11",
    "cusparse/lib/libcusparse.so.11",
    "nccl/lib/libnccl.so.2",
    "nvtx/lib/libnvToolsExt.so.1",
)


def get_compute_capabilities() -> list[int]:
    """Return the compute capability of each visible GPU, such as 86 for sm_86. Without a driver the list is empty."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    gpu_count, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(gpu_count)):  # 0 is success
        return []
    capabilities = []
    for index in range(gpu_count.value):
        driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, index)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, index)
        capabilities.append(10 * major.value + minor.value)
    return capabilities


def is_supported(capability: int) -> bool:
    """Return whether the CUDA build has machine code for `capability`. It has no PTX, and sm_89 runs sm_86's code."""
    return 50 <= capability < 90


def describe_gpus(capabilities: list[int]) -> str:
    """Return a sentence that compares the detected `capabilities` with the supported ones."""
    detected = ", ".join(f"GPU {index} (sm_{capability})" for index, capability in enumerate(capabilities))
    return f"{SUPPORTED_GPUS}; detected: {detected or 'no NVIDIA driver or no GPU'}"


def load_libraries(build_directory: Path) -> None:
    """Load the NVIDIA libraries in `build_directory`. The dynamic linker then resolves libmxnet.so against them."""
    for library in LIBRARIES:
        ctypes.CDLL(build_directory / "nvidia" / library)
    # MXNet warns unless their versions equal those that it was compiled against. Later minor versions are compatible.
    os.environ.setdefault("MXNET_CUDA_LIB_CHECKING", "0")
    os.environ.setdefault("MXNET_CUDNN_LIB_CHECKING", "0")
