"""Download MXNet now instead of on first use, or add GPU support."""

from pathlib import Path

from toyssd import _runtime
from toyssd._runtime import cuda, platform_support
from toyssd._runtime.importer import PACKAGES, find_installed_source
from toyssd._runtime.wheels import download_build
from toyssd.cli import common
from toyssd.errors import SetupError


def main(argv: list[str]) -> None:
    """Run the command with the arguments `argv`."""
    parser = common.create_parser("setup", __doc__)
    parser.add_argument("--gpu", action="store_true", help="also download MXNet's CUDA build and libraries (2.4 GB)")
    args = parser.parse_args(argv)

    if reason := platform_support.get_unsupported_reason():
        raise SetupError(reason)
    if args.gpu:
        download_cuda_build()
    if not all(map(find_installed_source, PACKAGES)):
        download_build("cpu")

    from toyssd.backends.mxnet.devices import find_devices

    for package in (_runtime.mx, _runtime.gluoncv):
        print(f"{package.__name__}: {Path(package.__file__).parent}")
    print("devices:", *find_devices("auto"))


def download_cuda_build() -> None:
    """Download the CUDA build unless every GPU is unsupported. No GPU is required, as in a container image's build."""
    if not platform_support.has_cuda_build():
        raise SetupError("--gpu requires Linux on x86-64, the only platform with a CUDA build of MXNet")
    capabilities = cuda.get_compute_capabilities()
    if capabilities and not any(map(cuda.is_supported, capabilities)):
        raise SetupError(cuda.describe_gpus(capabilities), "Omit --gpu to train on the CPU")
    directory = download_build("cuda")
    cuda.load_libraries(directory)
    print(f"CUDA libraries: {directory / 'nvidia'}")
