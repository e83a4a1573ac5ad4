"""No command changes a user's file or leaves a partial output, whatever its output paths and whenever it fails."""

import errno
import json
import os
import resource
import shutil
import signal
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import pytest
from helpers import run_cli, write_file, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from prediction_helpers import DETECTOR, write_photo

import toyssd
from toyssd.__main__ import COMMANDS
from toyssd.cli.prediction_outputs import predict_files
from toyssd.errors import OutputError


def read_visible_files(root):
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name not in (".toyssd", ".lock")}


# Each command line has output paths at which it must succeed.
COMMAND_LINES = {
    "predict RUN data/images/val --output {} --labels yolo": ["new"],
    "predict RUN data/images/val --json {} --csv {}": ["new.json", "new.csv"],
    "evaluate RUN --data data --output {} --json {}": ["new", "new.json"],
    "review RUN --data data --output {} --csv {}": ["new", "new.csv"],
    "prelabel RUN new-images --format yolo --output {}": ["new"],
    "export RUN --page --output {}": ["new/deep.onnx"],
    "export RUN --format mxnet --output {}": ["new"],
    "check data --config scratch --output {} --json {}": ["new", "new.json"],
    "convert data --format coco --output {}": ["new"],
    "convert data --format recordio --output {}": ["new"],
    "train --config scratch --data data --epochs 1 --output {} --set size=64 neck=8": ["new"],
}
DISK_FULL = OSError(errno.ENOSPC, "No space left on device")
USER_FILES = [
    "mine/report.html",
    "mine/worst.jpg",
    "mine/labels/classes.txt",
    "mine.onnx",
    "mine-info.json",
    "mine.json",
]
OUTPUT_PATHS = ["new", "other.onnx", ".", "data", "data/images/val", "mine", "mine.onnx", "mine.json"]


def is_complete(path, content):
    with suppress(Exception):
        if path.suffix == ".json":
            json.loads(content)
        elif path.suffix in (".jpg", ".png"):
            Image.open(path).load()
        elif path.name == "model.safetensors" or (
            path.suffix == ".onnx" and not content.startswith((b"[", b"{", b"f", b"image,"))
        ):
            toyssd.load(path)
        return not path.name.startswith(".partial") and (bool(content) or path.suffix == ".txt")


def run_and_check_files(run, line, paths, failure=None, failure_index=None):
    """Run `line`, raising `failure` at write number `failure_index`. Return its error and its new files."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        generated = toyssd.save_dataset(toyssd.generate(3, size=64), "generated")
        shutil.copytree(generated, "data", ignore=lambda *_: [".toyssd"])
        shutil.rmtree(generated)
        write_photo(Path("new-images/x.png"))
        for name in USER_FILES:
            write_file(Path(name), "mine")
        before, write_indices, error = read_visible_files("."), iter(range(10**6)), None

        def inject_failure(function):
            def call_or_fail(target, *arguments):
                if next(write_indices) == failure_index:
                    if arguments:
                        function(target, arguments[0][:9])
                    raise failure
                return function(target, *arguments)

            return call_or_fail

        name, *arguments = line.format(*paths).replace("RUN", str(run)).split()
        with (
            mock.patch("os.fsync", inject_failure(os.fsync)),
            mock.patch("pathlib.Path.write_bytes", inject_failure(Path.write_bytes)),
        ):
            try:
                COMMANDS[name].main(arguments)
            except (toyssd.InputError, OutputError, KeyboardInterrupt) as raised:
                error = raised
        after = read_visible_files(".")
        new_files = after.keys() - before
        assert {path: after.get(path) for path in before} == before
        assert [path for path in new_files if not is_complete(path, after[path])] == []
        if name == "convert" and new_files:
            assert len(toyssd.load_dataset(paths[0]).samples) == 5
        return error, new_files


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_command_writes_to_unused_paths_and_reports_a_full_disk(run, line):
    error, new_files = run_and_check_files(run, line, COMMAND_LINES[line])
    assert error is None and new_files
    error, _ = run_and_check_files(run, line, COMMAND_LINES[line], DISK_FULL, 0)
    assert isinstance(error, OutputError)


@pytest.mark.slow
@pytest.mark.parametrize("line", COMMAND_LINES)
@settings(max_examples=4)
@given(
    paths=st.none() | st.lists(st.sampled_from(OUTPUT_PATHS), min_size=2, max_size=2),
    failure=st.sampled_from([KeyboardInterrupt(), DISK_FULL]),
    failure_index=st.integers(0, 9),
)
def test_failing_command_changes_no_user_file_and_leaves_no_partial_file(run, line, paths, failure, failure_index):
    error, new_files = run_and_check_files(run, line, paths or COMMAND_LINES[line], failure, failure_index)
    assert error or new_files
    assert paths or not isinstance(error, toyssd.InputError)


def test_only_unchanged_outputs_are_replaced():
    source = write_photo(Path("in/x.png"))
    for _ in range(2):
        predict_files(DETECTOR, [source], Path("out"), Path("a.json"), labels="yolo")
    for name in ("out/x.png", "out/labels/x.txt", "out/labels/classes.txt", "a.json"):
        original = Path(name).read_bytes()
        write_file(Path(name), original + b" ")
        before = read_visible_files(".")
        with pytest.raises(toyssd.InputError, match=name):
            predict_files(DETECTOR, [source], Path("out"), Path("a.json"), labels="yolo")
        assert read_visible_files(".") == before
        write_file(Path(name), original)


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))


@pytest.mark.slow
def test_full_disk_leaves_no_partial_video_or_conversion(run, shapes):
    write_video("clip.avi", [sample.read() for sample in toyssd.generate(12, size=96).train])
    assert (
        "Cannot write"
        in run_cli("predict", run, "clip.avi", "--output", "out", status=1, preexec_fn=limit_file_size).stderr
    )
    run_cli("convert", shapes, "--format", "recordio", "--output", "out", status=1, preexec_fn=limit_file_size)
    assert os.listdir() == ["clip.avi"]
