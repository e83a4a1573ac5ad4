import shutil
from pathlib import Path

import pytest
from helpers import write_voc_dataset

import toyssd


def train_detector(data, **settings):
    return toyssd.fit("scratch", data, output="run", epochs=1, size=64, neck=8, **settings)


def get_stems(result):
    return sorted(int(Path(sample.name).stem) for sample in result.samples)


@pytest.mark.slow
def test_a_run_keeps_its_validation_split_when_the_dataset_grows():
    for split, first in (("train", 0), ("val", 10), ("test", 20)):
        write_voc_dataset(Path("data", split), 4, first)
    detector = train_detector("data")
    write_voc_dataset(Path("data/train"), 3, first=30), write_voc_dataset(Path("data/val"), 1, first=40)
    for result in (detector.evaluate(), detector.evaluate("data")):
        assert get_stems(result) == [10, 11, 12, 13] and "1 validation images are newer" in str(result)
        assert result.to_dict()["data"] == f"{Path('data').absolute()} (val)" and result.model_name == detector.name
    assert get_stems(detector.evaluate(split="val")) == [10, 11, 12, 13, 40]


@pytest.mark.slow
def test_a_run_keeps_its_sampled_split_and_scores_training_images_only_on_request():
    detector = train_detector(write_voc_dataset(Path("data"), 20))
    val_stems = get_stems(detector.evaluate())
    shutil.copytree("data", "training-copy", ignore=lambda *_: [f"{n}.{e}" for n in val_stems for e in ("jpg", "xml")])
    write_voc_dataset(Path("data"), 30, first=20)
    assert get_stems(detector.evaluate()) == val_stems and len(val_stems) == 4
    with pytest.raises(toyssd.InputError, match="--split train"):
        detector.evaluate("training-copy")
    assert "16 training images" in str(detector.evaluate("training-copy", "train"))


@pytest.mark.slow
def test_a_model_class_with_a_decomposed_accent_matches_the_dataset():
    data = write_voc_dataset(Path("data"), 2)
    net = toyssd.get_model(classes=["cafe\u0301"])
    result = toyssd.Detector.from_gluon(net).evaluate(data, "all", rename={"cat": "caf\u00e9"})
    assert [sample.class_ids.tolist() for sample in result.samples] == [[0], [0]]
