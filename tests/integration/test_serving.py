"""A detector in threads, in process pools and after a fork."""

import json
import multiprocessing
import os
import pickle
import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
import pytest
from helpers import ROOT, run_process
from prediction_helpers import JPEG

import toyssd

FORK_PROGRAM = """
import multiprocessing, sys, toyssd
detector, path = toyssd.load(sys.argv[1]), sys.argv[2]
def predict_rows(_):
    return detector.predict(path, 0.1).to_list()
expected = predict_rows(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(predict_rows, range(4)).get(60) == [expected] * 4 and expected
assert predict_rows(0) == expected
"""


@pytest.fixture(params=["run", "exported"])
def model_path(request):
    return request.getfixturevalue(request.param)


def test_memory_does_not_grow_with_the_number_of_threads(model_path):
    detector, sizes = toyssd.load(model_path), []
    for _ in range(40):
        thread = threading.Thread(target=detector.predict, args=[JPEG])
        thread.start()
        thread.join()
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    assert sizes[-1] - sizes[5] < 20


def test_concurrent_calls_and_a_pickled_detector_match_sequential_calls(model_path, shapes):
    detector, paths = toyssd.load(model_path), sorted(shapes.glob("images/val/*"))
    expected = [detector.predict(path).to_list() for path in paths]
    copy = pickle.loads(pickle.dumps(detector))
    with ThreadPoolExecutor(6) as pool:
        assert [result.to_list() for result in pool.map(copy.predict, paths)] == expected
    assert any(expected) and copy.run == detector.run


@pytest.mark.slow
def test_detector_predicts_after_a_fork_with_several_compute_threads(model_path, shapes):
    arguments = [sys.executable, "-c", FORK_PROGRAM, model_path, next(shapes.glob("images/val/*"))]
    run_process(arguments, env=os.environ | {"OMP_NUM_THREADS": "3"})


@pytest.mark.slow
def test_detector_is_sent_to_a_spawned_process(detector, shapes):
    path = next(shapes.glob("images/val/*"))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert (
            pool.apply_async(detector.predict, [path, 0.1]).get(120).to_list() == detector.predict(path, 0.1).to_list()
        )


def test_server_example_of_the_manual(run, detector, shapes):
    shutil.copytree(run, "runs/my-data")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    exec(next(code for code in blocks if "do_POST" in code), namespace := {})
    path = next(shapes.glob("images/val/*"))
    with ThreadingHTTPServer(("127.0.0.1", 0), namespace["Handler"]) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert json.load(urlopen(url, path.read_bytes())) == detector.predict(path).to_list()
        with pytest.raises(HTTPError, match="400"):
            urlopen(url, b"text")
        server.shutdown()
