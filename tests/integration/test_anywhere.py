"""An exported model in a browser, and installs that lack MXNet or onnxruntime."""

import json
import re
import shutil
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, require_env_path, run_process, write_video
from packaging.requirements import Requirement
from PIL import Image

import toyssd
from toyssd.cli.prediction_outputs import predict_files


@pytest.fixture
def photo(shapes):
    image = max(toyssd.load_dataset(shapes).val, key=lambda sample: len(sample.boxes)).read()
    Image.fromarray(image).resize((2048, 1536)).save("photo.jpg", quality=95)
    return Path("photo.jpg")


@pytest.fixture
def page(exported):
    """The exported HTML page in Chromium, whose camera shows a test pattern."""
    modules = require_env_path("TOYSSD_NODE_MODULES", "a node_modules directory with onnxruntime-web")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium")
    from playwright.sync_api import sync_playwright

    shutil.copytree(exported.parent, "web")
    Path("web/node_modules").symlink_to(modules)
    handler = partial(SimpleHTTPRequestHandler, directory=Path("web").absolute())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/model.html")
        page.get_by_text("Choose a photo").wait_for()
        yield page
        server.shutdown()


@pytest.mark.slow
def test_page_matches_predict_and_the_browser_plays_an_output_video(page, detector, photo):
    page.set_input_files("#photo", photo)
    page.get_by_text("Found").wait_for()
    actual, expected = json.loads(page.text_content("pre")), detector.predict(photo)
    assert [entry["label"] for entry in actual] == expected.labels != []
    assert toyssd.box_iou([entry["box"] for entry in actual], expected.boxes).diagonal().min() > 0.95

    before = page.text_content("pre")
    page.click("#camera")
    page.wait_for_function("before => document.querySelector('pre').textContent != before", arg=before)
    page.get_by_text("Stop the camera").click()
    assert page.text_content("[role=status]").startswith("Found")

    predict_files(detector, [write_video("clip.mkv", [np.zeros((64, 96, 3), np.uint8)] * 5)], Path("web/out"))
    play = """async () => {
        const video = Object.assign(document.createElement("video"), { src: "out/clip.mp4", muted: true });
        await video.play();
        return [video.videoWidth, video.duration];
    }"""
    assert page.evaluate(play) == [96, pytest.approx(0.5, abs=0.02)]


def run_python(python, *arguments, status=0):
    process = run_process([python, *map(str, arguments)], status)
    return process.stdout + process.stderr


@pytest.mark.slow
def test_exported_model_works_without_mxnet(exported, detector, shapes, photo, monkeypatch):
    monkeypatch.setenv("TOYSSD_CACHE", str(cache := Path("cache").absolute()))
    run = partial(
        run_python, require_env_path("TOYSSD_WITHOUT_MXNET", "a Python in which toyssd is installed without MXNet")
    )
    assert run("-c", "import importlib.util; print(importlib.util.find_spec('mxnet'))") == "None\n"
    shutil.copy(exported, "model.onnx")
    Path("new").mkdir()
    Image.fromarray(toyssd.generate(2, seed=9).train[0].read()).save("new/unseen.jpg")
    write_video("new/clip.mp4", [np.zeros((64, 64, 3), np.uint8)])
    for line in (
        "predict model.onnx new",
        "prelabel model.onnx new --output drafts --count 1",
        "review model.onnx --data DATA --split val",
        "evaluate model.onnx --data DATA --json a.json",
        "convert DATA --format coco --output copy",
        "check DATA",
    ):
        run("-m", "toyssd", *(shapes if word == "DATA" else word for word in line.split()))
    assert json.loads(Path("a.json").read_text())["map50_95"] == pytest.approx(detector.evaluate().map50_95, abs=2e-3)
    assert not (cache / "mxnet").exists()

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    output = run("-c", next(code for code in blocks if "onnxruntime" in code))
    assert [line.split()[0] for line in output.splitlines()] == detector.predict(photo).labels


@pytest.mark.slow
def test_python_315_predicts_and_explains_that_it_cannot_export(detector, photo):
    run = partial(run_python, require_env_path("TOYSSD_PYTHON315", "a Python 3.15 in which toyssd is installed"))
    labels = run(
        "-c", "import sys, toyssd; print(toyssd.load(sys.argv[1]).predict(sys.argv[2]).labels)", detector.run, photo
    )
    assert labels == f"{detector.predict(photo).labels}\n"
    assert "builds for Python 3.14" in run("-m", "toyssd", "export", detector.run, "--output", "model.onnx", status=2)


@pytest.mark.parametrize(
    ("python", "system", "machine", "engines"),
    [
        ("3.14", "linux", "x86_64", {"mxnet", "gluoncv", "onnxruntime"}),
        ("3.14", "linux", "aarch64", {"mxnet", "gluoncv", "onnxruntime"}),
        ("3.15", "linux", "x86_64", {"mxnet", "gluoncv"}),
        ("3.14", "darwin", "x86_64", {"mxnet", "gluoncv"}),
        ("3.14", "darwin", "arm64", {"onnxruntime"}),
        ("3.14", "win32", "AMD64", {"onnxruntime"}),
    ],
)
def test_each_platform_gets_its_engines_and_one_opencv(python, system, machine, engines):
    environment = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = map(Requirement, project["project"]["dependencies"] + project["dependency-groups"]["mxnet"])
    names = {r.name for r in requirements if not r.marker or r.marker.evaluate(environment)}
    assert names & {"mxnet", "gluoncv", "onnxruntime"} == engines
    assert names & {"opencv-python", "opencv-python-headless"} == {"opencv-python-headless"}
