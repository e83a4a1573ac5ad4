"""The predict command and its output files."""

import csv
import json
import signal
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import (
    ColorPatchEngine,
    build_command,
    draw_patches,
    get_annotations,
    run_cli,
    save_image,
    write_file,
    write_video,
    write_voc_dataset,
)
from prediction_helpers import (
    BOX,
    DETECTOR,
    IMAGE,
    find_best_sample,
    replace_info,
    serve_media,
    write_photo,
)

import toyssd
from toyssd._runtime import cv2
from toyssd.cli import predict
from toyssd.cli.prediction_outputs import predict_files
from toyssd.detector import Detector


@pytest.fixture(scope="module")
def sample(detector, shapes):
    return find_best_sample(detector, shapes)


@pytest.fixture
def server():
    with serve_media() as server:
        yield server


@pytest.mark.slow
def test_unreadable_image_is_skipped_and_equal_stems_get_distinct_outputs(run, detector, sample):
    count = len(detector.predict(sample.source))
    for name in ("in/a/x.png", "in/b/x.png", "in/b/x.bmp", "in/b/x.jpg"):
        write_file(Path(name), sample.source.read_bytes())
    write_file(Path("in/broken.jpg"), "text")
    assert (
        "broken.jpg"
        in run_cli(
            "predict", run, "in", "--output", "out", "--json", "a.json", "--csv", "a.csv", "--labels", "voc", status=2
        ).stderr
    )
    assert [len(entry["detections"]) for entry in json.loads(Path("a.json").read_text())] == [count] * 4
    assert len(list(Path("out").glob("[ab]/*"))) == len(list(Path("out/labels").rglob("*.xml"))) == 4
    assert len(Path("a.csv").read_text().splitlines()) == 1 + 4 * count


@pytest.mark.parametrize("kind", ["voc", "yolo"])
def test_annotations_load_and_sources_are_not_overwritten(detector, sample, kind):
    source = write_file(Path("in/x.png"), sample.source.read_bytes())
    predict_files(detector, [source], Path("out"), labels=kind)
    (reloaded,) = toyssd.load_dataset(train={"labels": "out/labels", "images": "in"}).samples
    np.testing.assert_allclose(reloaded.pixel_boxes, detector.predict(source).boxes, atol=0.51)
    with pytest.raises(toyssd.InputError, match="overwritten"):
        predict_files(detector, [source], Path("in"))


@pytest.mark.slow
def test_table_replaces_an_earlier_output_but_not_annotations(exported, sample):
    for _ in range(2):
        run_cli("predict", exported, sample.source, "--json", "a.json", "--csv", "a.csv")
    labels = write_file(Path("labels.csv"), "filename,class,xmin,ymin,xmax,ymax")
    assert "not be overwritten" in run_cli("predict", exported, sample.source, "--csv", labels, status=2).stderr


def test_class_names_are_escaped_in_tables_and_figures(detector, sample):
    renamed = replace_info(detector, classes=["=cmd()", "=$x^$", "=_猫"])
    predict_files(renamed, [sample.source], csv_path=Path("a.csv"))
    assert all(row["class"].startswith("'=") for row in csv.DictReader(Path("a.csv").read_text().splitlines()))
    items = [(sample.read(), [[*box, name] for box, name in zip(sample.pixel_boxes.tolist() * 3, renamed.classes)])]
    assert (renamed.evaluate(items).save("figures") / "confusion.png").exists()


def test_invalid_video_is_skipped_and_a_playlist_opens_no_file(caplog):
    good = write_video("in.mp4", [IMAGE] * 2)
    bad = [
        write_file(Path("code.ts"), "let a = 1"),
        write_file(Path("list.mp4"), "ffconcat version 1.0\nfile in.mp4\n"),
    ]
    predict_files(DETECTOR, [*bad, good], Path("out"))
    assert "2 sources were skipped" in caplog.text and [path.name for path in Path("out").glob("*.mp4")] == ["in.mp4"]


@pytest.mark.slow
def test_ctrl_c_ends_a_live_source_and_keeps_its_outputs(server, exported):
    url = server.url.replace("//", "//me:secret@") + "/live"
    process = subprocess.Popen(
        build_command("predict", exported, url, "--output", "out", "--json", "a.json"), stderr=-1, text=True
    )
    assert "Ctrl-C" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert "secret" not in process.communicate(timeout=30)[1] + Path("a.json").read_text() and process.returncode == 0
    (video,) = Path("out").glob("*.mp4")
    assert len(DETECTOR.predict(video)) == len(json.loads(Path("a.json").read_text())) > 0


@pytest.mark.slow
def test_hide_labels_draws_only_boxes(exported, shapes):
    source = next(shapes.glob("images/val/*"))
    for directory, *flag in (["named"], ["bare", "--hide-labels"]):
        run_cli("predict", exported, source, "--threshold", 0.1, "--output", directory, *flag)
    named, bare = (
        np.count_nonzero(cv2.imread(f"{f}/{source.name}") != cv2.imread(str(source))) for f in ("named", "bare")
    )
    assert named > bare > 0


def test_outputs_inside_a_dataset_are_not_loaded_as_data():
    data = write_voc_dataset(Path("data"))
    expected = get_annotations(dataset := toyssd.load_dataset(data))
    toyssd.save_dataset(dataset, "data/coco")
    predict_files(DETECTOR, [data], Path("data/batch2"), csv_path=Path("data/found.csv"), labels="voc")
    assert (
        get_annotations(reloaded := toyssd.load_dataset(data)) == expected
        and "Pascal VOC" in str(reloaded)
        and not reloaded.problems
    )
    assert "COCO" in str(toyssd.load_dataset("data/coco"))
    write_voc_dataset(data / "batch2", 2, first=10)
    assert len(toyssd.load_dataset(data).samples) == 12


def test_annotations_of_images_that_share_a_stem_load():
    sources = [write_photo(Path("in/a.png")), save_image(Path("in/a.jpg"), 0)]
    predict_files(DETECTOR, sources, Path("out"), labels="yolo")
    dataset = toyssd.load_dataset(train={"labels": "out/labels", "images": "in"}, val_fraction=0)
    counts = {sample.name: len(sample.boxes) for sample in dataset.train}
    assert counts == {source.name: len(DETECTOR.predict(source)) for source in sources}


@pytest.mark.parametrize("name", ["missing.jpg", "text.jpg", "truncated.mkv"])
def test_unreadable_source_sets_the_exit_code_and_keeps_other_results(name, monkeypatch, caplog):
    monkeypatch.setattr("toyssd.detector.load", lambda *_: DETECTOR)
    content = write_video("a.mkv", [np.roll(IMAGE, shift, axis=1) for shift in range(60)]).read_bytes()
    write_file(Path("truncated.mkv"), content[:-500]), write_file(Path("text.jpg"), "text"), write_photo(Path("a.png"))
    assert predict.main(["RUN", "a.png", "a.mkv", "--json", "a.json"]) == 0
    assert predict.main(["RUN", name, "--json", "a.json", "a.png"]) == 2
    entries = json.loads(Path("a.json").read_text())
    assert name in caplog.text and entries[0]["source"] == "a.png" and (len(entries) > 1) == name.endswith("mkv")


@pytest.mark.parametrize("is_video", [True, False])
def test_interrupt_keeps_the_results_so_far(is_video):
    def interrupt_third_call(images, options):
        if engine.call_count == 3:
            signal.raise_signal(signal.SIGINT)
        return ColorPatchEngine()(images, options)

    engine = mock.Mock(side_effect=interrupt_third_call, info=ColorPatchEngine().info)
    sources = [write_video("a.mkv", [IMAGE] * 20)] if is_video else [write_photo(Path(f"{n}.png")) for n in range(40)]
    with pytest.raises(KeyboardInterrupt):
        predict_files(Detector(engine), sources, Path("out"), Path("a.json"))
    assert 3 <= len(json.loads(Path("a.json").read_text())) == len(DETECTOR.predict("out")) < 20


def test_url_query_appears_in_no_output(server, caplog):
    url = f"{server.url}/clip.mkv?user=me@host&token=secret"
    assert predict_files(DETECTOR, [url], Path("out"), Path("out/a.json"), Path("out/a.csv")) == []
    assert "secret" not in caplog.text and "clip.mkv" in Path("out/a.json").read_text()
    assert [path for path in Path("out").iterdir() if b"secret" in bytes(path) + path.read_bytes()] == []


def test_overlapping_commands_get_distinct_default_directories(monkeypatch):
    def start_second_command(images, options):
        if engine.call_count == 1:
            predict.main(["RUN", "b/x.png"])
        return ColorPatchEngine()(images, options)

    engine = mock.Mock(side_effect=start_second_command, info=ColorPatchEngine().info)
    monkeypatch.setattr("toyssd.detector.load", lambda *_: Detector(engine))
    write_photo(Path("b/x.png"))
    assert predict.main(["RUN", str(write_photo(Path("a/x.png")))]) == 0
    assert sorted(map(str, Path().glob("predictions*/*.png"))) == ["predictions-2/x.png", "predictions/x.png"]


def test_command_passes_its_options(monkeypatch):
    monkeypatch.setattr("toyssd.detector.load", lambda *_: DETECTOR)
    write_video("a.mkv", [draw_patches((96, 96), [*BOX, 0], [60, 6, 84, 26, 2], [60, 60, 84, 90, 2])] * 4)
    predict.main(
        ["RUN", "a.mkv", "--json", "a.json", "--classes", "blue", "--max-detections", "1", "--frame-stride", "2"]
    )
    entries = json.loads(Path("a.json").read_text())
    assert [(e["frame"], e["limit_reached"], [d["label"] for d in e["detections"]]) for e in entries] == [
        (0, True, ["blue"]),
        (2, True, ["blue"]),
    ]
