from pathlib import Path

import pytest
from helpers import format_voc_xml, get_annotations, run_cli, save_image, write_file, write_voc_dataset

import toyssd
from toyssd.datasets.warnings import find_warnings


@pytest.mark.parametrize(("suffix", "text"), [("xml", format_voc_xml(("cat", 1, 1, 9, 9))), ("txt", "0 .5 .5 .2 .2")])
def test_unlabelled_images_of_a_half_labelled_directory_are_skipped(suffix, text):
    for index in range(20):
        save_image(Path(f"data/{index}.jpg"), index)
    for index in range(6):
        write_file(Path(f"data/{index}.{suffix}"), text)
    dataset = toyssd.load_dataset("data")
    assert sorted(get_annotations(dataset)) == list("012345") and not dataset.problems
    assert "14 images have no annotations yet" in str(dataset)
    assert len(toyssd.load_dataset("data", unlabelled="background").samples) == 20


def test_empty_annotations_can_be_skipped_as_unlabelled():
    write_voc_dataset(Path("data"), 20)
    for index in range(14):
        write_file(Path(f"data/{index}.xml"), format_voc_xml())
    assert "data.unlabelled=skip_empty" in str(find_warnings(toyssd.load_dataset("data")))
    assert len(toyssd.load_dataset("data", unlabelled="skip_empty").samples) == 6


@pytest.mark.slow
def test_datasets_merge_by_class_name_and_a_repeated_image_counts_once():
    write_voc_dataset(Path("old/train"), 4), write_voc_dataset(Path("old/val"), 2, first=4)
    write_file(Path("new/classes.txt"), "dog\ncat\n")
    for name, seed, class_id in (("0", 50, 0), ("1", 51, 1), ("corrected", 5, 0)):
        save_image(Path(f"new/{name}.jpg"), seed), write_file(Path(f"new/{name}.txt"), f"{class_id} .5 .5 .2 .2")
    dataset = toyssd.load_dataset(["old", "new"])
    names = {
        split: {s.name: dataset.classes[s.class_ids[0]] for s in samples} for split, samples in dataset.splits.items()
    }
    assert names["train"] == {f"old/train/{n}.jpg": "cat" for n in range(4)} | {"new/0.jpg": "dog", "new/1.jpg": "cat"}
    assert names["val"] == {"old/val/4.jpg": "cat", "new/corrected.jpg": "dog"}

    arguments = ["--config", "scratch", "--epochs", 1, "--output", "run", "--set", "size=64", "neck=8"]
    assert "6 train, 2 val" in run_cli("train", "--data", "old", "--data", "new", *arguments).stderr
    assert len(toyssd.load("run").evaluate().samples) == 2
