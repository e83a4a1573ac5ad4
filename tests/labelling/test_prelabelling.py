import json
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import (
    ColorPatchEngine,
    format_voc_xml,
    generate_noise_image,
    get_annotations,
    require_env_path,
    run_cli,
    save_image,
    write_file,
    write_voc_dataset,
)
from labelling.photos import CLASSES, DETECTOR, get_box
from PIL import Image

import toyssd
from toyssd.cli.prediction_outputs import predict_files
from toyssd.datasets.splits.manifest import SplitManifest
from toyssd.labelling.prelabelling import write_prelabels
from toyssd.utils.output_manifest import OutputKind, record_outputs


@pytest.mark.parametrize("format", ["voc", "yolo", "coco"])
def test_prelabels_cover_the_unlabelled_images_and_count_as_unchecked(half_labelled, format):
    DETECTOR.prelabel(half_labelled, "drafts", format)
    copies = {path.name: path.read_bytes() for path in Path("drafts").rglob("*.png")}
    assert copies == {f"{n}.png": (half_labelled / f"{n}.png").read_bytes() for n in range(10, 20)}
    checked = toyssd.load_dataset("drafts", prelabels_checked=True)
    expected = {str(n): [(CLASSES[n % 3], *get_box(n)[:4])] * (n < 18) for n in range(10, 20)}
    assert get_annotations(checked) == expected

    merged = toyssd.load_dataset([half_labelled, "drafts"])
    assert (merged.prelabels, len(merged.samples), len(merged.val)) == (8, 18, 3) and not any(
        s.prelabel for s in merged.val
    )
    assert "10 images have unchecked pre-labels" in str(merged) and "Warning: 8 images" in str(
        toyssd.audit(merged, "scratch")
    )
    assert len(DETECTOR.evaluate([half_labelled, "drafts"], "all").samples) == 10


def test_prelabels_are_recognized_after_a_tool_has_exported_them_in_another_format(half_labelled):
    DETECTOR.prelabel(half_labelled, "drafts", "coco")
    for index in range(10, 20):
        write_file(Path(f"export/val/ab12cd34-{index}.png"), (half_labelled / f"{index}.png").read_bytes())
        objects = [(CLASSES[index % 3], *get_box(index)[:4])] * (index < 18)
        changes = {10: [("red", *get_box(10)[:4])], 11: [(CLASSES[2], 5, 5, 50, 50)], 12: [], 18: [("red", 1, 1, 9, 9)]}
        write_file(Path(f"export/val/ab12cd34-{index}.xml"), format_voc_xml(*changes.get(index, objects)))
    write_voc_dataset(Path("export/train"), 3, first=90)
    dataset = toyssd.load_dataset("export")
    assert sorted(s.name[-6:-4] for s in dataset.val) == ["10", "11", "12", "18"] and dataset.prelabels == 5


def test_the_run_recognizes_its_prelabels_wherever_they_are_unpacked(half_labelled):
    Path("run").mkdir()
    detector = toyssd.Detector(ColorPatchEngine())
    detector.run = Path("run")
    detector.prelabel(half_labelled, "work/drafts", "coco")
    shutil.copytree("work/drafts", "downloads/task/export", ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree("work")
    with pytest.raises(toyssd.InputError, match="prelabels_checked=true"):
        detector.evaluate("downloads/task/export")
    assert len(detector.evaluate("downloads/task/export", prelabels_checked=True).samples) == 10


def test_new_frames_of_a_fixed_camera_are_prelabelled_but_renamed_training_frames_are_not():
    Path("new").mkdir()
    for index in range(6):
        frame, box = (
            generate_noise_image(0, (1280, 720)).convert("L").convert("RGB"),
            (200 * index, 50, 200 * index + 16, 66),
        )
        frame.paste("red", box)
        frame.save(f"new/{index}.jpg")
        if index < 3:
            write_file(Path(f"old/frame-{index}.xml"), format_voc_xml(("red", *box)))
            frame.save(f"old/frame-{index}.jpg")
    manifest = SplitManifest.from_dataset(toyssd.load_dataset("old"))
    write_prelabels(DETECTOR, None, manifest, Path("new"), Path("drafts"), "coco", None, None)
    assert sorted(path.stem for path in Path("drafts").rglob("*.jpg")) == ["3", "4", "5"]


def test_the_label_files_of_predict_are_prelabels_too(half_labelled):
    predict_files(DETECTOR, [half_labelled / f"{n}.png" for n in (10, 11, 19)], Path("out"), labels="voc")
    write_file(Path("out/labels/10.xml"), format_voc_xml(("red", 1, 1, 9, 9)))
    dataset = toyssd.load_dataset(train={"labels": "out/labels", "images": "half"})
    assert {sample.name: sample.prelabel for sample in dataset.samples} == {"10.png": False, "11.png": True}


@pytest.mark.parametrize("format", ["voc", "yolo"])
def test_the_label_files_of_predict_stay_unchecked_after_a_tool_has_saved_them(half_labelled, format):
    for numbers in ((10, 19), (11,)):  # 19 has no object
        predict_files(DETECTOR, [half_labelled / f"{n}.png" for n in numbers], Path("work/out"), labels=format)
    for path in Path("work/out/labels").glob("1*"):
        write_file(path, path.read_text() + "\n")
    dataset = toyssd.load_dataset(train={"labels": "work/out/labels", "images": "half"})
    assert {sample.name: sample.prelabel for sample in dataset.samples} == {"10.png": True, "11.png": True}


def test_predictions_on_a_labelled_dataset_do_not_make_it_unchecked(half_labelled):
    predict_files(DETECTOR, [half_labelled], Path("predictions"), labels="voc")
    predict_files(DETECTOR, [half_labelled], half_labelled / "predictions", labels="voc")
    assert toyssd.load_dataset(half_labelled).prelabels == 0


def test_label_files_of_format_2_are_recognized_without_a_record(half_labelled):
    files = {
        f"labels/{n}.xml": write_file(Path(f"out/labels/{n}.xml"), format_voc_xml(("red", 1, 1, 9, 9)))
        for n in (10, 11)
    }
    record_outputs(Path("out"), files, OutputKind.RESULT)
    write_file(files["labels/10.xml"], format_voc_xml(("red", 5, 5, 20, 20)))
    dataset = toyssd.load_dataset(train={"labels": "out/labels", "images": "half"})
    assert {sample.name: sample.prelabel for sample in dataset.samples} == {"10.png": False, "11.png": True}


@pytest.mark.parametrize(("side", "first_position", "expected_count"), [(40, 0, 0), (40, 6, 6), (8, 6, 6)])
def test_recompressed_frames_of_a_fixed_camera_are_not_prelabelled(side, first_position, expected_count):
    for directory, first, quality in (("old", 0, 95), ("new", first_position, 60)):
        Path(directory).mkdir()
        for index in range(6):
            frame, left = generate_noise_image(0, (640, 360)).convert("L").convert("RGB"), 50 * (first + index)
            frame.paste("red", box := (left, 50, left + side, 50 + side))
            frame.save(f"{directory}/{index}.jpg", quality=quality)
            if directory == "old":
                write_file(Path(f"old/{index}.xml"), format_voc_xml(("red", *box)))
    save_image(Path("new/other.jpg"), 1)
    manifest = SplitManifest.from_dataset(toyssd.load_dataset("old"))
    write_prelabels(DETECTOR, None, manifest, Path("new"), Path("drafts"), "coco", None, None)
    assert len(list(Path("drafts").rglob("*.jpg"))) == 1 + expected_count


def test_prelabel_rejects_invalid_directories(half_labelled):
    predict_files(DETECTOR, [half_labelled], Path("drawn"))
    arguments_by_message = {
        "drawn on them": ("drawn", "out"),
        "not empty": (half_labelled, half_labelled),
        "no unlabelled image": (write_voc_dataset(Path("done")), "out"),
    }
    for message, arguments in arguments_by_message.items():
        with pytest.raises(toyssd.InputError, match=message):
            DETECTOR.prelabel(*arguments)


@pytest.mark.slow
def test_the_command_skips_the_images_of_the_run_and_selects_count_images(run, shapes):
    shutil.copytree(shapes / "images/val", "pool")
    for index, sample in enumerate(toyssd.generate(6, size=96, seed=5).train):
        Image.fromarray(sample.read()).save(f"pool/new-{index}.png")
    assert "4 of the 6 unlabelled" in run_cli("prelabel", run, "pool", "--output", "out", "--count", 4).stderr
    assert [path.name[:3] for path in Path("out").rglob("*.png")] == ["new"] * 4


IMPORT_SCRIPT = """
import json, sys, datumaro
from label_studio_sdk.converter.imports.coco import convert_coco_to_ls
from label_studio_sdk.converter.imports.yolo import convert_yolo_to_ls
from pathlib import Path

results = {}
for directory in sys.argv[1:]:
    format = directory.partition("-")[0]
    dataset = datumaro.Dataset.import_from(directory, format)
    names = dataset.categories()[datumaro.AnnotationType.label]
    assert all(item.media.data.shape == (96, 96, 3) for item in dataset)
    results[f"CVAT {directory}"] = {
        item.id: [[names[b.label].name, *map(round, b.points)] for b in item.annotations if b.type.name == "bbox"]
        for item in dataset
    }
    if format == "voc":
        continue
    tasks = []
    for source in [directory] if format == "yolo" else Path(directory).glob("annotations/*.json"):
        (convert_yolo_to_ls if format == "yolo" else convert_coco_to_ls)(str(source), "tasks.json")
        tasks += json.loads(Path("tasks.json").read_text())
    results[f"Label Studio {directory}"] = {
        Path(task["data"]["image"].rpartition("=")[2]).stem: [
            v["rectanglelabels"]
            + [round(0.96 * n) for n in (v["x"], v["y"], v["x"] + v["width"], v["y"] + v["height"])]
            for v in (region["value"] for region in task["annotations"][0]["result"])
        ]
        for task in tasks
    }
Path("results.json").write_text(json.dumps(results))
"""


@pytest.mark.slow
def test_cvat_and_label_studio_import_the_written_datasets(half_labelled):
    python, directories = require_env_path("TOYSSD_JUDGES", "a Python with datumaro and label-studio-sdk"), []
    for format in ("voc", "yolo", "coco"):
        directories.append(DETECTOR.prelabel(half_labelled, f"{format}-drafts", format))
        directories.append(toyssd.save_dataset(toyssd.load_dataset(half_labelled), f"{format}-converted", format))
    subprocess.run([python, "-c", IMPORT_SCRIPT, *directories], check=True)
    results = json.loads(Path("results.json").read_text())
    for name, annotations in results.items():
        indices = range(10, 20) if name.endswith("drafts") else range(10)
        assert annotations == {str(n): [[CLASSES[n % 3], *get_box(n)[:4]]] * (n < 18) for n in indices}, name
    assert len(results) == 10
