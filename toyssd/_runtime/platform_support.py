"""The platforms that MXNet and onnxruntime support, and the commands that fix a failed import."""

import os
import platform
import shlex
import shutil
import subprocess
import sys

ONNX_ALTERNATIVE = "Without MXNet, predict, evaluate, review and prelabel accept an exported .onnx model."


def get_unsupported_reason() -> str:
    """Return why MXNet 1.9.1 cannot run on this platform, with alternatives, or an empty string if it can."""
    system, machine = platform.system(), platform.machine()
    if system == "Windows":
        return f"Training needs MXNet, which has no Windows build. Use WSL 2 (`wsl --install`). {ONNX_ALTERNATIVE}"
    if (system, machine) not in (("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "x86_64")):
        return (
            f"Training needs MXNet, which has no build for {system} on {machine}. Use an x86-64 Linux "
            f"container (`docker run --platform linux/amd64`), or an Intel Python under Rosetta. {ONNX_ALTERNATIVE}"
        )
    return ""


def has_cuda_build() -> bool:
    """Return whether MXNet has a CUDA build for this platform."""
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def has_parameter_server() -> bool:
    """Return whether this platform's MXNet build has the parameter server. The macOS and Arm builds do not."""
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def get_install_command() -> list[str]:
    """Return the arguments of `pip install` for this interpreter.

    If uv installed toyssd, the command uses uv, whose configuration then names the user's package index.
    """
    from importlib.metadata import distributions  # slow to import

    installers = {(distribution.read_text("INSTALLER") or "").strip() for distribution in distributions(name="toyssd")}
    if "uv" in installers and (uv := shutil.which(os.environ.get("UV", "uv"))):
        return [uv, "pip", "install", "--python", sys.executable]
    return [sys.executable, "-m", "pip", "install"]


def format_command(arguments: list[str]) -> str:
    """Return `arguments` as a command line for this platform's shell."""
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def format_install_command(*arguments: str) -> str:
    """Return the command line that installs `arguments`, which are packages and options, for this interpreter."""
    return format_command([*get_install_command(), *arguments])


def format_setup_command(gpu: bool) -> str:
    """Return the command line of `toyssd setup` for this interpreter, with `--gpu` if `gpu` is true."""
    return format_command([sys.executable, "-m", "toyssd", "setup", *(["--gpu"] if gpu else [])])


def get_import_advice(error: Exception) -> str:
    """Return the fix for `error`, a failed import of MXNet, GluonCV or OpenCV, or "" if none is known."""
    if isinstance(error, ModuleNotFoundError) and error.name in ("mxnet", "gluoncv"):
        return get_unsupported_reason()
    install_opencv = format_install_command("--force-reinstall", "--no-deps", "opencv-python-headless")
    fixes = {
        ("libGL", "libgthread", "libglib", "libxcb"): "Install it (apt-get install libgl1 libglib2.0-0), or switch "
        f"to OpenCV's headless build: {install_opencv}",
        ("'cv2'",): f"Install it: {install_opencv}",
        ("libgomp",): "Install it: apt-get install libgomp1 (dnf install libgomp)",
        ("libquadmath",): "Install it: apt-get install libquadmath0 (dnf install libquadmath)",
        ("libarmpl", "libamath"): "Install Arm Performance Libraries, and add their lib directory to LD_LIBRARY_PATH",
        ("libcuda.so",): "The installed CUDA build of MXNet needs an NVIDIA driver. Install one, or remove that build",
        ("libcu", "libnccl", "libnv"): f"Download the CUDA libraries: {format_setup_command(gpu=True)}",
    }
    matches = (fix for substrings, fix in fixes.items() if any(substring in str(error) for substring in substrings))
    return next(matches, "")


def get_onnx_import_advice(name: str) -> str:
    """Return the fix for a failed import of `name`, a module of onnx or onnxruntime."""
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return "ONNX support needs onnxruntime, which has no build for an Intel Mac. Use this model on another machine"
    if sys.version_info >= (3, 15):
        return (
            "ONNX support needs onnxruntime, which has builds for Python 3.14 but not for 3.15. "
            "Install toyssd[export] on Python 3.14; uv and uvx select it with --python 3.14"
        )
    package = name.partition(".")[0]
    extra = ", or install toyssd with its extra `export`" if package == "onnx" else ""
    return f"Run `{format_install_command(package)}`{extra}"
