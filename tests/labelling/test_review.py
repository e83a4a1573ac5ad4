import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ColorPatchEngine,
    format_voc_xml,
    run_cli,
    write_file,
)
from labelling.photos import DETECTOR, write_photo

import toyssd


@pytest.fixture
def planted_errors():
    """Thirty images with two objects each, and one error of each kind."""
    for index in range(30):
        objects = [[10, 10, 40, 40, 0], [50, 50, 80, 90, 1]]
        write_photo(Path(f"data/{index}.png"), index, *objects)
        first, second = (("red", 10, 10, 40, 40), ("green", 50, 50, 80, 90))
        errors = {3: [first], 4: [first, ("blue", *second[1:])], 5: [first, ("green", 35, 42, 90, 96)]}
        errors[6] = [first, second, ("red", 60, 5, 90, 35)]
        write_file(Path(f"data/{index}.xml"), format_voc_xml(*errors.get(index, [first, second])))
    return Path("data")


def test_review_finds_each_kind_of_error_and_nothing_else(planted_errors):
    review = DETECTOR.review(planted_errors)
    entries = review.to_dict()["suspects"]
    assert {Path(e["image"]).name: (e["kind"], e["label"], e["predicted"], e["box"]) for e in entries} == {
        "3.png": ("missing", None, "green", [50, 50, 80, 90]),
        "4.png": ("wrong_class", "blue", "green", [50, 50, 80, 90]),
        "5.png": ("loose", "green", "green", [35, 42, 90, 96]),
        "6.png": ("spurious", "red", None, [60, 5, 90, 35]),
    }
    assert len(entries) == 4 and (np.diff([entry["score"] for entry in entries]) <= 0).all()
    assert "labelled blue, predicted green 0.90" in review.save("report").read_text()


def test_review_escapes_class_names_in_html_and_csv(planted_errors):
    detector = toyssd.Detector(ColorPatchEngine())
    detector.classes = ["red", "=<script>", "blue"]
    review = detector.review(planted_errors, rename={"green": "=<script>"})
    assert "<script>" not in review.save("report").read_text()
    assert {row["predicted"] for row in csv.DictReader(review.to_csv().splitlines())} == {"'=<script>", ""}


@pytest.mark.slow
def test_the_review_command_covers_every_split(run):
    run_cli("review", run, "--json", "a.json", "--csv", "a.csv", "--output", "report")
    content = json.loads(Path("a.json").read_text())
    assert content["images"] == 264 and len(Path("a.csv").read_text().splitlines()) == 1 + len(content["suspects"])


def test_images_of_an_archive_are_listed_by_name(planted_errors):
    suspects = DETECTOR.review(shutil.make_archive("archive", "zip", planted_errors)).to_dict()["suspects"]
    assert sorted(suspect["image"] for suspect in suspects) == ["3.png", "4.png", "5.png", "6.png"]
