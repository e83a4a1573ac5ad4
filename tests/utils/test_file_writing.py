import os
import subprocess
import sys
from pathlib import Path

import pytest

import toyssd
from toyssd.utils.file_writing import (
    check_replaceable,
    claim_unused_directory,
    create_directory_atomically,
    write_atomically,
    write_file,
)
from toyssd.utils.output_manifest import OutputKind


def test_only_an_unchanged_output_is_replaced():
    write_file(path := Path("out/a.json"), "[1]")
    write_file(path, "[2]")
    assert path.read_text() == "[2]"
    path.write_text("edited")
    with pytest.raises(toyssd.InputError, match="will not be overwritten"):
        write_file(path, "[3]")
    assert path.read_text() == "edited"


def test_one_path_for_two_outputs_is_rejected():
    with pytest.raises(toyssd.InputError, match="two outputs"):
        check_replaceable(Path("same"), Path("out/../same"))


def test_two_writers_of_one_file_leave_a_complete_file():
    with write_atomically(path := Path("a.json")) as temporary_path:
        temporary_path.write_text("[1, 2]")
        write_file(path, "[3]")
    assert path.read_text() == "[1, 2]" and sorted(os.listdir()) == [".toyssd", "a.json"]


def test_a_failed_write_leaves_no_file_or_directory():
    with pytest.raises(ZeroDivisionError), write_atomically(Path("new/directory/a.json")) as temporary_path:
        temporary_path.write_text("[1")
        raise ZeroDivisionError
    assert os.listdir() == []


def test_claimed_directories_are_distinct_and_removed_if_empty():
    with claim_unused_directory(Path("runs/out")) as first, claim_unused_directory(Path("runs/out")) as second:
        (second / "a.txt").touch()
    assert first.name == "out" and os.listdir("runs") == ["out-2"]


KILLED_WRITER = """
import os, pathlib
from toyssd.utils.file_writing import create_directory_atomically
with create_directory_atomically(pathlib.Path("out"), "copy") as directory:
    (directory / "partial.txt").touch()
    os._exit(0)
"""


@pytest.mark.parametrize("output_exists", [False, True])
def test_the_temporary_directory_of_a_killed_process_is_removed(output_exists):
    if output_exists:
        Path("out").mkdir()
    subprocess.run([sys.executable, "-c", KILLED_WRITER], check=True)
    assert list(Path().rglob("partial.txt"))
    with create_directory_atomically(Path("out"), OutputKind.COPY) as directory:
        (directory / "a.txt").touch()
    assert sorted(path.name for path in Path().rglob("*")) == [".toyssd", "a.txt", "out"]


def test_the_temporary_directory_of_a_running_writer_is_kept():
    with create_directory_atomically(Path("first"), OutputKind.COPY) as first:
        (first / "a.txt").touch()
        with create_directory_atomically(Path("second"), OutputKind.COPY) as second:
            (second / "b.txt").touch()
    assert Path("first/a.txt").exists() and sorted(os.listdir()) == ["first", "second"]
