"""An image that trained a model never validates it."""

import itertools
import shutil
import tempfile
from pathlib import Path

import pytest
from dataset_helpers import (
    QUICK_SETTINGS,
    recompress_image,
)
from helpers import (
    SMALL_SETTINGS,
    format_voc_xml,
    run_cli,
    save_image,
    write_file,
    write_voc_dataset,
)
from hypothesis import given
from hypothesis import strategies as st

import toyssd
from toyssd.datasets.config import DataConfig
from toyssd.datasets.loading import read_dataset
from toyssd.datasets.splits.manifest import SplitManifest


def write_sample(directory, identity):
    """Write an image whose box has xmin equal to `identity`, which survives renaming."""
    save_image(directory / f"{identity}.jpg", identity, (200, 100), quality=95)
    write_file(directory / f"{identity}.xml", format_voc_xml(("cat", identity, 5, identity + 40, 60)))


def get_identities(samples):
    return {round(sample.pixel_boxes[0, 0]) for sample in samples}


actions = st.tuples(st.sampled_from(["add", "add", "remove", "resave", "rename", "train"]), st.integers(0, 99))


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    for identity in range(30):
        write_sample(data, identity)
    detector = toyssd.fit("scratch", data, output=tmp_path_factory.mktemp("runs") / "run", **QUICK_SETTINGS)
    return detector, data, get_identities(toyssd.load_dataset(data).val)


@given(st.lists(actions, min_size=4, max_size=14))
def test_validation_images_never_trained(steps):
    with tempfile.TemporaryDirectory() as name:
        directory, counter, manifest = Path(name), itertools.count(), None
        trained, validated = set(), set()
        for action, number in [("add", 2), ("add", 2), ("train", 0), *steps, ("train", 0)]:
            images = sorted(path for path in directory.iterdir() if path.suffix != ".xml")
            subset = images[number % 3 :: 1 + number % 4]
            if action == "add":
                for _ in range(3 + number % 5):
                    write_sample(directory, next(counter))
            elif action == "remove" and len(images) > 6 and not {int(subset[0].stem.lstrip("x"))} >= validated:
                subset[0].unlink(), subset[0].with_suffix(".xml").unlink()
            elif action in ("resave", "rename"):
                for path in subset:
                    recompress_image(
                        path, f"x{path.stem}" if action == "rename" else path.stem, (".jpg", ".png")[number % 2]
                    )
            elif action == "train":
                dataset = read_dataset(directory, DataConfig(), manifest)
                assert dataset.val and dataset.train
                assert not get_identities(dataset.val) & (trained | get_identities(dataset.train))
                assert not get_identities(dataset.train) & validated
                trained, validated = trained | get_identities(dataset.train), get_identities(dataset.val)
                manifest = SplitManifest.model_validate_json(
                    SplitManifest.from_dataset(dataset, manifest).to_anonymous_json()
                )


@pytest.mark.parametrize("only_the_model", [False, True])
def test_fine_tuning_keeps_splits_of_recompressed_images(small_run, only_the_model):
    detector, data, held_out = small_run
    grown = Path(shutil.copytree(data, "grown"))
    for path in list(grown.glob("*.jpg")):
        recompress_image(path, f"copy of {path.stem}")
    for identity in range(30, 40):
        write_sample(grown, identity)
    parent = shutil.copy(detector.run / "model.safetensors", ".") if only_the_model else detector.run
    val_identities = get_identities(toyssd.fit(data=grown, finetune=parent, epochs=1).evaluate().samples)
    assert 7 <= len(val_identities) <= 9 and {identity for identity in val_identities if identity < 30} == held_out


def test_evaluation_excludes_trained_images(small_run):
    detector, _, held_out = small_run
    trained = min(set(range(30)) - held_out)
    for identity in (*range(50, 60), min(held_out), trained):
        write_sample(Path("other"), identity)
    recompress_image(Path(f"other/{trained}.jpg"), "renamed")
    result = detector.evaluate("other")
    assert get_identities(result.samples) == {*range(50, 60), min(held_out)}
    assert "only 11 images" in str(result.to_dict()["notes"])
    assert "24 training images" in str(detector.evaluate(split="train"))


def test_corrupt_manifest_falls_back_to_model(small_run):
    run = Path(shutil.copytree(small_run[0].run, "run"))
    write_file(run / "split.json", "[1"), write_file(run / "samples.jpg", "text")
    process = run_cli("evaluate", run)
    assert "split.json is damaged" in process.stderr and "6 images" in process.stdout
    assert toyssd.load(run).export("model.onnx").exists()


def test_run_resumes_after_images_are_deleted_and_moved(tmp_path):
    data = write_voc_dataset(tmp_path / "data", 20)
    dataset = toyssd.load_dataset(data)

    def delete_images(metrics):
        for sample in (dataset.train[3], dataset.val[0]):
            sample.source.unlink(missing_ok=True)
        if metrics["epoch"] >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        toyssd.fit("scratch", data, output="run", cache_mb=0, epochs=4, callback=delete_images, **SMALL_SETTINGS)
    detector = toyssd.fit(data=data.rename(tmp_path / "moved"), output="run", resume=True)
    assert len(detector.evaluate().samples) == 3
