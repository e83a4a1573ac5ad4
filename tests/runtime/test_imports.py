import os

import pytest
from helpers import ROOT, run_cli, run_python, write_file

from toyssd import _runtime
from toyssd._runtime.importer import find_installed_source


def test_import_is_lazy_and_keeps_omp_num_threads():
    code = "import toyssd, toyssd.__main__, os, sys; print(os.environ['OMP_NUM_THREADS'], 'mxnet' in sys.modules)"
    assert run_python(code, env=os.environ | {"OMP_NUM_THREADS": "7"}) == "7 False"
    affinity_code = (
        "import os; os.environ.pop('OMP_NUM_THREADS'); os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    )
    assert run_python(affinity_code + code) == "1 False"


def test_mxnet_imports_after_toyssd():
    code = "import toyssd, mxnet as mx; print(mx.nd.arange(4).sum().asscalar(), mx.np.NINF)"
    assert run_python(code) == "6.0 -inf"


@pytest.mark.slow
def test_gluoncv_imports_with_pytorch_2_installed(tmp_path):
    write_file(tmp_path / "torch/__init__.py", "__version__ = '2.4.0'\nclass Tensor: ...")
    assert (
        run_python("import torch, toyssd, gluoncv; print(gluoncv.model_zoo.__name__)", cwd=tmp_path)
        == "gluoncv.model_zoo"
    )


def test_missing_shared_library_error_names_the_fix(tmp_path):
    write_file(tmp_path / "cv2.py", "raise ImportError('libGL.so.1: cannot open shared object file')")
    assert "opencv-python-headless" in run_cli("train", "--config", "quickstart", status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_cgroup_quota_limits_the_core_count(tmp_path, monkeypatch, files, expected):
    for name, content in files.items():
        write_file(tmp_path / name, content)
    monkeypatch.setattr(_runtime, "CGROUP", tmp_path)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 8)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(8))
    assert _runtime.get_core_count() == expected


def test_numpy_is_not_modified():
    code = """
import numpy as np
np.in1d = np.isin
attributes = dict(vars(np))
import toyssd, mxnet, gluoncv
print([name for name, value in vars(np).items() if attributes.get(name) is not value and type(value) is not type(np)])
print((np.int64(3),))
"""
    assert run_python(code) == "[]\n(np.int64(3),)"


@pytest.mark.skipif(not find_installed_source("mxnet"), reason="MXNet is not installed in this environment")
@pytest.mark.slow
def test_mxnet_imports_after_a_failed_import():
    code = """
try:
    import mxnet
except AttributeError as error:
    print(error)
import toyssd
from toyssd.backends.mxnet.devices import find_devices
import mxnet as mx
net = toyssd.ToySSD(1)
net.initialize(ctx=find_devices("cpu"))
net.hybridize()
print(net(mx.nd.zeros((1, 3, 256, 256)))[0].shape, mx.runtime.__name__)
"""
    message, result = run_python(code).splitlines()
    assert result == "(1, 5444, 4) mxnet.runtime"
    assert message in (ROOT / "docs/troubleshooting.md").read_text()
