import numpy as np
import pytest

import toyssd
from toyssd._runtime import cuda, mx
from toyssd.backends.mxnet import devices
from toyssd.backends.mxnet.devices import find_devices


@pytest.fixture(autouse=True)
def _mock_gpus(monkeypatch):
    """Simulate the CUDA build with an Ampere, an Ada and a Hopper GPU."""
    monkeypatch.setattr(cuda, "get_compute_capabilities", lambda: [86, 89, 90])
    monkeypatch.setattr(devices, "_is_cuda_build", lambda: True)


@pytest.mark.parametrize("setting", [1, np.int64(1), "1", [1], "gpu:1", "CUDA:1", "gpu(1)", mx.gpu(1), (mx.gpu(1),)])
def test_spellings_of_one_gpu(setting):
    assert find_devices(setting) == [mx.gpu(1)]


@pytest.mark.parametrize("setting", ["cpu, cpu:1, 0", ["cpu", "cpu:1", "gpu"], [mx.cpu(), mx.cpu(1), 0]])
def test_several_devices(setting):
    assert find_devices(setting) == [mx.cpu(0), mx.cpu(1), mx.gpu(0)]


@pytest.mark.parametrize("setting", ["tpu", "", [], -1, 0.5, None, True, [0, "gpu:0"]])
def test_invalid_setting_raises(setting):
    with pytest.raises(toyssd.InputError, match="device: expected"):
        find_devices(setting)


def test_auto_skips_unsupported_gpus(monkeypatch):
    assert find_devices("auto") == [mx.gpu(0), mx.gpu(1)]
    monkeypatch.setattr(cuda, "get_compute_capabilities", lambda: [90])
    assert find_devices("auto") == [mx.cpu()]


@pytest.mark.parametrize("index", [2, 3])
def test_unsupported_or_missing_gpu_raises(index):
    with pytest.raises(toyssd.InputError, match=rf"cannot use GPU {index}.*GPU 2 \(sm_90\)"):
        find_devices(index)


def test_cpu_build_error_names_the_setup_command(monkeypatch):
    monkeypatch.setattr(devices, "_is_cuda_build", lambda: False)
    assert find_devices("auto") == [mx.cpu()]
    with pytest.raises(toyssd.InputError, match="-m toyssd setup --gpu"):
        find_devices(0)
