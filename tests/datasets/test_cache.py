"""The index of a dataset in the user's cache directory."""

import errno
import json
import os
from pathlib import Path

import pytest
from dataset_helpers import ROW, write_dataset, write_yolo
from helpers import save_image, write_file, write_voc_dataset

import toyssd
from toyssd.datasets import cache, image_summary, loading
from toyssd.datasets.config import DataConfig
from toyssd.datasets.reading import files
from toyssd.datasets.splits.manifest import SplitManifest


@pytest.fixture
def read_names(monkeypatch, tmp_path_factory):
    """The names of the files that have been decoded or parsed, with an empty cache that accepts new files."""
    monkeypatch.setenv("TOYSSD_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(cache, "MIN_FILE_AGE_NS", 0)
    names = []

    def record_calls(function):
        return lambda path, *arguments, **options: names.append(path.name) or function(path, *arguments, **options)

    monkeypatch.setattr(image_summary, "read_image_source", record_calls(image_summary.read_image_source))
    monkeypatch.setattr(files, "_read_content", record_calls(files._read_content))
    return names


def summarize_dataset(dataset):
    """Return every field of `dataset` and of its samples, with the type and shape of each array."""

    def summarize_value(value):
        return (value.dtype, value.shape, value.tolist()) if hasattr(value, "dtype") else value

    splits = {
        name: [list(map(summarize_value, vars(s).values())) for s in split] for name, split in dataset.splits.items()
    }
    return vars(dataset) | {"splits": splits}


def test_second_load_reads_no_file_and_is_equal(tmp_path, read_names):
    expected = summarize_dataset(toyssd.load_dataset(write_voc_dataset(tmp_path)))
    assert len(read_names) == len(list(tmp_path.iterdir())) == 20
    assert summarize_dataset(toyssd.load_dataset(tmp_path)) == expected and len(read_names) == 20


def test_changed_files_are_read_again_despite_restored_timestamp(tmp_path, read_names):
    toyssd.load_dataset(write_voc_dataset(tmp_path))
    status = (file := tmp_path / "3.xml").stat()
    file.write_text(file.read_text().replace("cat", "dog"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns + (os.name == "nt") * 100))  # Windows has no change time
    save_image(tmp_path / "4.jpg", 40, (200, 100))
    read_names.clear()
    dataset = toyssd.load_dataset(tmp_path, val_fraction=0)
    assert (
        read_names == ["3.xml", "4.jpg"] and dataset.classes == ["cat", "dog"] and dataset.train[4].size == (200, 100)
    )


def test_recently_changed_files_are_not_cached(tmp_path, read_names, monkeypatch):
    monkeypatch.setattr(cache, "MIN_FILE_AGE_NS", 3600 * 10**9)
    toyssd.load_dataset(write_voc_dataset(tmp_path)), toyssd.load_dataset(tmp_path)
    assert len(read_names) == 40


def test_corrupt_or_unwritable_cache_is_ignored(tmp_path, read_names, monkeypatch):
    expected = summarize_dataset(toyssd.load_dataset(write_voc_dataset(tmp_path)))
    cache_files = list(Path(os.environ["TOYSSD_CACHE"]).glob("datasets/*"))
    for file in cache_files:
        file.write_bytes(file.read_bytes()[:100])
    assert len(cache_files) == 3 and summarize_dataset(toyssd.load_dataset(tmp_path)) == expected
    monkeypatch.setenv("TOYSSD_CACHE", str(cache_files[0]))
    assert summarize_dataset(toyssd.load_dataset(tmp_path)) == expected


@pytest.mark.parametrize("format", ["coco", "ultralytics list", "tensorflow", "cvat", "lst"])
def test_unchanged_dataset_of_any_format_is_not_parsed_again(tmp_path, read_names, format):
    write_file(write_dataset(tmp_path, format) / "images/b.JPG", "not an image")
    expected = summarize_dataset(toyssd.load_dataset(tmp_path))
    read_names.clear()
    assert summarize_dataset(toyssd.load_dataset(tmp_path)) == expected and expected["problems"] and not read_names


PRELABEL_RECORD = {"images": [{"name": "a", "digest": "", "labels": ["cat"], "boxes": [[0.1, 0.1, 0.4, 0.5]]}]}
CHANGES = {
    "annotation": lambda: write_file(Path("project/data/labels/a.txt"), ROW.replace("0", "1", 1)),
    "image": lambda: save_image(Path("project/data/images/a.jpg"), 99),
    "added file": lambda: write_yolo(Path("project/data"), "images/e"),
    "deleted file": lambda: Path("project/data/labels/a.txt").unlink(),
    "class names beside the root": lambda: write_file(Path("project/classes.txt"), "cow\ndog"),
    "descriptor beside the root": lambda: write_file(Path("project/data.yaml"), "names: [ant, bee]"),
    "image list beside the root": lambda: write_file(Path("project/val.txt"), "b.jpg\nc.jpg"),
    "pre-label record": lambda: write_file(Path("runs/first/prelabels/1.json"), json.dumps(PRELABEL_RECORD)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_snapshot_is_not_used_after_a_change(read_names, monkeypatch, change):
    root = write_yolo(Path("project/data"), "images/a", "images/b", "images/c", "images/d")
    write_file(Path("project/classes.txt"), "cat\ndog")
    original = summarize_dataset(toyssd.load_dataset(root))
    CHANGES[change]()
    reloaded = summarize_dataset(toyssd.load_dataset(root))
    monkeypatch.setenv("TOYSSD_CACHE", "empty-cache")
    assert original != reloaded == summarize_dataset(toyssd.load_dataset(root))


def test_snapshot_depends_on_settings_and_manifest(tmp_path, read_names):
    assert len(toyssd.load_dataset(write_voc_dataset(tmp_path)).val) == 2
    manifest = SplitManifest.from_dataset(toyssd.load_dataset(tmp_path, val_fraction=0))
    assert len(manifest.splits["train"]) == len(loading.read_dataset(tmp_path, DataConfig(), manifest).train) == 10


def test_image_with_an_io_error_is_read_again(tmp_path, read_names, monkeypatch):
    def open_or_fail(path, *arguments, open_file=Path.open, **options):
        if path.name == "3.jpg":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return open_file(path, *arguments, **options)

    write_voc_dataset(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_or_fail)
        dataset = toyssd.load_dataset(tmp_path)
    assert len(dataset.samples) == 9 and [problem.kind.name for problem in dataset.problems] == ["IO_ERROR"]
    assert len(toyssd.load_dataset(tmp_path).samples) == 10
