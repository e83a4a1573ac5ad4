import csv
import json
import os

import numpy as np
import pytest
from helpers import (
    SMALL_SETTINGS,
    format_voc_xml,
    generate_noise_image,
    write_file,
    write_voc_dataset,
)

import toyssd
from toyssd.datasets.loading import read_dataset
from toyssd.training import trainer


def test_run_learns_and_writes_its_artifacts(run):
    names = {
        "config.yaml",
        "model.safetensors",
        "checkpoint.safetensors",
        "metrics.csv",
        "curves.png",
        "samples.jpg",
        "batch.jpg",
        "split.json",
    }
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    assert names <= set(os.listdir(run)) and len(rows) == 24 and float(rows[-1]["map50"]) > 0.25


def test_run_handles_five_images_with_a_dense_and_an_empty_one(tmp_path):
    data = write_voc_dataset(tmp_path / "data", 5)
    write_file(
        data / "0.xml",
        format_voc_xml(
            *[("dot", x, y, x + 3, y + 3) for x in range(0, 100, 5) for y in range(0, 45, 3)], ("dot", 1, 1, 1, 1)
        ),
    )
    write_file(data / "1.xml", format_voc_xml())
    detector = toyssd.fit("scratch", data, epochs=2, keep_aspect=True, **SMALL_SETTINGS)
    assert detector.classes == ["cat", "dot"] and "0.xml, object 301" in (detector.run / "problems.txt").read_text()
    (held_out,) = json.loads((detector.run / "split.json").read_text())["splits"]["val"]
    write_voc_dataset(data, 20, first=5)
    assert [sample.name for sample in detector.evaluate().samples if int(sample.name[:-4]) < 5] == [held_out["name"]]


def test_run_accepts_a_list_of_arrays():
    items = [(np.array(generate_noise_image(seed)), np.array([[10, 5, 40, 25, 0]])) for seed in range(6)]
    assert toyssd.fit("scratch", items, epochs=1, **SMALL_SETTINGS).classes == ["0"]


def test_run_directory_is_never_overwritten(run, shapes):
    with pytest.raises(toyssd.InputError, match="--resume"):
        toyssd.fit("scratch", shapes, output=run)
    assert [toyssd.fit("scratch", shapes, epochs=1, **SMALL_SETTINGS).run.name for _ in range(2)] == [
        "shapes",
        "shapes-2",
    ]


def test_two_runs_that_start_together_get_different_directories(monkeypatch):
    dataset, directories = toyssd.generate(4, size=64), []

    def start_other_run(*arguments, **options):
        monkeypatch.setattr(trainer, "read_dataset", read_dataset)
        directories.append(toyssd.fit("scratch", dataset, epochs=1, **SMALL_SETTINGS).run.name)
        return read_dataset(*arguments, **options)

    monkeypatch.setattr(trainer, "read_dataset", start_other_run)
    directories.append(toyssd.fit("scratch", dataset, epochs=1, **SMALL_SETTINGS).run.name)
    assert directories == ["scratch", "scratch-2"]
