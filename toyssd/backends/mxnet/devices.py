"""Resolution of the `device` setting to MXNet contexts."""

import logging
import re
from collections.abc import Sequence

from toyssd._runtime import cuda, mx
from toyssd._runtime.platform_support import format_setup_command
from toyssd.errors import InputError

log = logging.getLogger(__name__)

type Device = str | int | mx.Context


def find_devices(setting: Device | Sequence[Device]) -> list[mx.Context]:
    """Return the contexts that `setting` selects.

    `auto` selects every supported GPU, or the CPU if there is none. Otherwise `setting` is a GPU index, a context, a
    name such as `cpu` or `gpu:0`, or several of those in a list or a comma-separated string.
    """
    if setting == "auto":
        capabilities = cuda.get_compute_capabilities() if _is_cuda_build() else []
        if not all(map(cuda.is_supported, capabilities)):
            log.warning("Ignoring unsupported GPUs. %s", cuda.describe_gpus(capabilities))
        return [mx.gpu(index) for index, value in enumerate(capabilities) if cuda.is_supported(value)] or [mx.cpu()]
    entries = setting if isinstance(setting, list | tuple) else str(setting).split(",")
    devices = [_parse_device(entry) for entry in entries]
    if not devices or len(set(devices)) < len(devices):
        raise InputError(f"device: expected one or more distinct devices, got {setting}")
    for device in devices:
        if device.device_type == "gpu":
            _require_gpu(device.device_id)
    return devices


def _is_cuda_build() -> bool:
    return mx.runtime.Features().is_enabled("CUDA")


def _parse_device(device: Device) -> mx.Context:
    """Return the context that `device` names. A number without a device type is a GPU index."""
    match = re.fullmatch(r"(?=.)(cpu|gpu|cuda)?(?:[:(]?(\d+)\)?)?", str(device).strip().lower())
    if not match:
        raise InputError(f"device: expected auto, cpu, a GPU index or a list such as [0, 1], got {device!r}")
    return mx.Context("cpu" if match[1] == "cpu" else "gpu", int(match[2] or 0))


def _require_gpu(index: int) -> None:
    """Raise InputError unless MXNet can compute on the GPU `index`."""
    capabilities = cuda.get_compute_capabilities()
    if index >= len(capabilities) or not cuda.is_supported(capabilities[index]):
        raise InputError(f"device: cannot use GPU {index}. {cuda.describe_gpus(capabilities)}", "Set device=cpu")
    if not _is_cuda_build():
        raise InputError(
            f"device: GPU {index} needs MXNet's CUDA build",
            f"Run `{format_setup_command(gpu=True)}`, or set device=cpu",
        )
