import pytest
import timm_reference
from helpers import SMALL_SETTINGS, require_env_path
from hypothesis import HealthCheck, settings
from safetensors.numpy import save_file

import toyssd
from toyssd._runtime.wheels import get_wheel_cache
from toyssd.config.backbones import MOBILENETV4

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _use_temporary_cache(tmp_path_factory):
    """Use an empty cache directory, except for MXNet, which is too large to download for each session."""
    cache_directory = tmp_path_factory.mktemp("cache")
    get_wheel_cache().mkdir(parents=True, exist_ok=True)
    (cache_directory / "mxnet").symlink_to(get_wheel_cache())
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TOYSSD_CACHE", str(cache_directory))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Escape undecodable file names in captured output, which pytest-xdist cannot serialize."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def samples():
    """Real datasets, which are not part of the repository."""
    return require_env_path("TOYSSD_SAMPLES", "a directory with real datasets in data/")


@pytest.fixture(scope="session")
def mock_hub_cache(tmp_path_factory):
    """A Hugging Face cache with seeded weights in place of MobileNetV4's."""
    cache = tmp_path_factory.mktemp("hub")
    directory = cache / f"models--{MOBILENETV4.repository.replace('/', '--')}" / "snapshots" / MOBILENETV4.revision
    directory.mkdir(parents=True)
    save_file(timm_reference.generate_weights("mobilenetv4"), directory / "model.safetensors")
    return cache


@pytest.fixture(scope="session")
def mock_weights_file(mock_hub_cache):
    return next(mock_hub_cache.rglob("model.safetensors"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A COCO directory of generated images."""
    return toyssd.save_dataset(toyssd.generate(240, size=96), tmp_path_factory.mktemp("data") / "shapes")


@pytest.fixture(scope="session")
def run(shapes, tmp_path_factory):
    """A small run that is trained to detect the shapes."""
    return toyssd.fit(
        "scratch", shapes, output=tmp_path_factory.mktemp("runs") / "run", epochs=24, **SMALL_SETTINGS | {"size": 96}
    ).run


@pytest.fixture(scope="session")
def detector(run):
    return toyssd.load(run)


@pytest.fixture(scope="session")
def exported(detector, tmp_path_factory):
    return detector.export(tmp_path_factory.mktemp("onnx") / "model.onnx", page=True)
