"""The import hook for MXNet and GluonCV. It finds them in the environment or the wheel cache, and patches them."""

import logging
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from toyssd._runtime import cuda
from toyssd._runtime.patches import PATCHES, patch_source
from toyssd._runtime.platform_support import get_unsupported_reason
from toyssd._runtime.wheels import download_build, get_build_directory

log = logging.getLogger(__name__)

PACKAGES = ("mxnet", "gluoncv")


class PatchingFinder:
    """An entry of `sys.meta_path` that handles the two packages and their patched modules, and no other import."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return the spec of the module `name`, whose parent package's directories are `path`."""
        if name in PACKAGES and (source_path := locate_package(name)):
            return spec_from_file_location(name, source_path, loader=PackageLoader(name, str(source_path)))
        if name in PATCHES and (source_path := find_installed_source(name, path)):
            return spec_from_file_location(name, source_path, loader=PatchingLoader(name, str(source_path)))
        return None


class PatchingLoader(SourceFileLoader):
    """Compiles a module from its patched source, bypassing the bytecode cache."""

    def get_code(self, fullname: str) -> CodeType:
        """Return the code of the module `fullname`."""
        return compile(patch_source(fullname, self.get_source(fullname) or ""), self.path, "exec", dont_inherit=True)


class PackageLoader(PatchingLoader):
    """Loads `mxnet` or `gluoncv` itself. The download happens here, so that `find_spec` has no side effect."""

    def exec_module(self, module: ModuleType) -> None:
        """Prepare the build that contains `module`, and execute it."""
        directory = Path(self.path).parents[1]
        if directory == get_build_directory("cuda"):
            cuda.load_libraries(directory)
        elif directory == get_build_directory("cpu"):
            download_build("cpu")
        # A failed import leaves its submodules in sys.modules, and they would not be bound to the new package.
        for name in [name for name in sys.modules if name.startswith(f"{self.name}.")]:
            del sys.modules[name]
        with warnings.catch_warnings(action="ignore"):
            super().exec_module(module)


def find_installed_source(name: str, path: Sequence[str] | None = None) -> Path | None:
    """Return the source file that the other finders locate for the module `name`, searching `path` or sys.path."""
    specs = (finder.find_spec(name, path) for finder in sys.meta_path if not isinstance(finder, PatchingFinder))
    return next((Path(spec.origin) for spec in specs if spec and spec.origin), None)


def locate_package(name: str) -> Path | None:
    """Return the `__init__.py` of the package `name`, or None if it is not installed and has no build here.

    The order is: the cached CUDA build if a GPU can run it, the installed package, and the cached CPU build.
    """
    if name == "mxnet" and get_build_directory("cuda").exists():
        capabilities = cuda.get_compute_capabilities()
        if any(map(cuda.is_supported, capabilities)):
            return get_build_directory("cuda") / name / "__init__.py"
        log.warning("Using the CPU. %s", cuda.describe_gpus(capabilities))
    cached_source = None if get_unsupported_reason() else get_build_directory("cpu") / name / "__init__.py"
    return find_installed_source(name) or cached_source
