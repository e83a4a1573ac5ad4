"""Tracking objects across frames."""

import csv
import json
from pathlib import Path

from helpers import draw_patches, write_video
from prediction_helpers import DETECTOR

from toyssd.cli.prediction_outputs import predict_files


def draw_frame(index):
    """A red and a blue object cross the image, the red one hidden in two frames. A green one appears in one frame."""
    red, blue, green = (
        [2 * index, 10, 2 * index + 20, 30, 0],
        [70 - 2 * index, 50, 90 - 2 * index, 70, 2],
        [8, 76, 24, 92, 1],
    )
    return draw_patches((96, 96), blue, *[red] * (index not in (12, 13)), *[green] * (index == 7))


def test_each_object_keeps_one_id_and_a_flicker_gets_none():
    results = DETECTOR.predict([draw_frame(index) for index in range(30)], bgr=False, track=True)
    tracks = {(row["track_id"], row["label"]) for result in results for row in result.records()}
    assert sorted(label for _, label in tracks) == ["blue", "red"] and len(dict(tracks)) == 2
    assert [len(result) for result in results] == [0, 0, *[2] * 10, 1, 1, *[2] * 16]
    assert results[-1].only("blue").track_ids.tolist() == results[12].track_ids.tolist()


def test_command_counts_distinct_objects_and_writes_their_ids(caplog):
    path = write_video("a.mkv", [draw_frame(index) for index in range(30)])
    predict_files(DETECTOR, [path], None, Path("a.json"), Path("a.csv"), track=True)
    assert "2 distinct objects: 1 red, 1 blue" in caplog.text
    assert {row["track_id"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())} == {"", "1", "2"}
    assert {row["track_id"] for row in json.loads(Path("a.json").read_text())[-1]["detections"]} == {1, 2}
