"""Repair, exclusion and rejection of defective annotations and images."""

import numpy as np
import pytest
from dataset_helpers import (
    ANNOTATIONS,
    CAT,
    NAMES,
    write_dataset,
)
from helpers import format_voc_xml, get_annotations, save_image, write_file, write_voc_dataset
from PIL import Image, ImageOps

import toyssd
from toyssd.datasets.dataset import ProblemKind
from toyssd.datasets.warnings import find_warnings
from toyssd.utils.image_decoding import decode_image
from toyssd.utils.output_manifest import OutputKind, record_outputs


def test_boxes_refer_to_upright_image(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    save_image(tmp_path / "a.jpg", 0, exif=exif)
    write_file(
        tmp_path / "a.xml",
        format_voc_xml(("cat", 0, 50, 25, 100), head="<size><width>100</width><height>50</height></size>"),
    )
    dataset = toyssd.load_dataset(tmp_path)
    assert dataset.train[0].boxes.tolist() == [[0, 0.5, 0.5, 1]] and dataset.problems[0].kind is ProblemKind.TURNED


@pytest.mark.parametrize(
    ("boxes", "expected", "kind"),
    [
        ([("cat", 40, 25, 10, 5)], [CAT], ProblemKind.SWAPPED),
        ([("cat", -9, 5, 140, 25)], [("cat", 0, 5, 100, 25)], ProblemKind.PARTLY_OUTSIDE),
        ([CAT, CAT], [CAT], ProblemKind.DUPLICATE),
    ],
)
def test_defective_boxes_are_repaired_or_skipped(tmp_path, boxes, expected, kind):
    write_file(write_voc_dataset(tmp_path) / "0.xml", format_voc_xml(*boxes))
    dataset = toyssd.load_dataset(tmp_path)
    assert get_annotations(dataset)["0"] == expected and [p.kind for p in dataset.problems] == [kind]
    assert "0.xml, object" in dataset.format_problems() and f"1 x {kind.value}" in str(dataset)


def test_unreadable_images_are_skipped(tmp_path):
    write_voc_dataset(tmp_path)
    content = save_image(tmp_path / "0.jpg", 0, (640, 480)).read_bytes()
    write_file(tmp_path / "0.jpg", content[: len(content) // 2])
    write_file(tmp_path / "1.jpg", b"")
    write_file(tmp_path / "2.jpg", b"\0\0\0\x18ftypheic" + bytes(64))
    (tmp_path / "3.jpg").unlink()
    (tmp_path / "4.xml").unlink()
    dataset = toyssd.load_dataset(tmp_path)
    assert sorted(get_annotations(dataset)) == list("56789")
    assert sorted(p.kind.name for p in dataset.problems) == ["NO_IMAGE", *["UNREADABLE"] * 3]
    assert "HEIC" in dataset.format_problems() and "Convert it" in dataset.format_problems()


def test_many_missing_images_raise(tmp_path):
    write_voc_dataset(tmp_path, 20)
    for number in range(6):
        (tmp_path / f"{number}.jpg").unlink()
    with pytest.raises(toyssd.InputError, match=r"data\.allow_faulty"):
        toyssd.load_dataset(tmp_path)
    assert len(toyssd.load_dataset(tmp_path, allow_faulty=True).samples) == 14


def test_conflicting_annotations_raise(tmp_path):
    save_image(tmp_path / "a.jpg", 0), write_file(tmp_path / "labels.csv", "a.jpg,10,5,40,25,cat\n./a.jpg,1,1,9,9,cat")
    write_file(tmp_path / "found.csv", "filename,class,score,xmin,ymin,xmax,ymax\na.jpg,cat,0.9,11,5,40,25")
    assert len(toyssd.load_dataset(tmp_path).train[0].boxes) == 2
    write_file(tmp_path / "labels old.csv", "a.jpg,12,5,40,25,cat")
    with pytest.raises(toyssd.InputError, match="labelled in two ways"):
        toyssd.load_dataset(tmp_path)


def test_recoverable_jpeg_is_reported_once(tmp_path, capfd):
    content = [(write_voc_dataset(tmp_path) / f"{number}.jpg").read_bytes() for number in (0, 1)]
    (
        write_file(tmp_path / "0.jpg", content[0][:-2]),
        write_file(tmp_path / "1.jpg", content[1].replace(b"\xff\xda", b"abc\xff\xda")),
    )
    dataset = toyssd.load_dataset(tmp_path, val_fraction=0)
    assert all((sample.read() == decode_image(content).pixels).all() for sample, content in zip(dataset.train, content))
    assert [(p.kind, p.source_location) for p in dataset.problems] == [
        (ProblemKind.FLAWED, "1.jpg")
    ] and not capfd.readouterr().err


def test_many_images_without_split_raise(tmp_path):
    (
        write_voc_dataset(tmp_path / "train", 4),
        write_voc_dataset(tmp_path / "val", 2, first=4),
        write_voc_dataset(tmp_path / "batch2", first=6),
    )
    with pytest.raises(toyssd.InputError, match="batch2"):
        toyssd.load_dataset(tmp_path)


def test_classes_are_renamed_and_dropped(tmp_path):
    write_dataset(tmp_path, "voc")
    assert toyssd.load_dataset(tmp_path, rename={"cat": "hot dog"}).classes == ["hot dog"]
    assert get_annotations(toyssd.load_dataset(tmp_path, drop=["hot dog"])) == {
        "a": ANNOTATIONS["a"][:1],
        "b": [],
        "c": [],
    }
    assert toyssd.load_dataset(tmp_path, classes=NAMES[::-1]).classes == NAMES[::-1]
    with pytest.raises(toyssd.InputError, match="Did you mean `cat`"):
        toyssd.load_dataset(tmp_path, drop=["cats"])
    with pytest.raises(toyssd.InputError, match=r"a\.xml.*`hot dog` is not in data\.classes"):
        toyssd.load_dataset(tmp_path, classes=["cat"])


def test_dataset_of_only_crowds_raises():
    dataset = toyssd.generate(4)
    for sample in dataset.train:
        sample.crowd = np.ones(len(sample.boxes), bool)
    with pytest.raises(toyssd.InputError, match="iscrowd"):
        toyssd.fit("scratch", dataset)


@pytest.mark.parametrize(
    ("box", "region"),
    [
        ((30, 5, 30, 25), (10, 5, 50, 25)),
        ((10, 30, 20, 30), (10, 20, 20, 40)),
        ((50, 20, 50, 20), (47.5, 17.5, 52.5, 22.5)),
    ],
)
def test_box_without_area_becomes_ignored_region(tmp_path, box, region):
    write_file(write_voc_dataset(tmp_path) / "0.xml", format_voc_xml(CAT, ("cat", *box)))
    dataset = toyssd.load_dataset(tmp_path, val_fraction=0)
    assert get_annotations(dataset)["0"] == [CAT, ("cat", *region)] and dataset.train[0].crowd.tolist() == [False, True]


def format_size(width, height):
    return f"<size><width>{width}</width><height>{height}</height></size>"


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_stored_pixels_rotate_with_the_image(tmp_path, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    image = Image.new("L", (100, 50))
    image.paste(255, CAT[1:])
    image.save(tmp_path / "a.png", exif=exif)
    write_file(tmp_path / "a.xml", format_voc_xml(CAT, head=format_size(100, 50)))
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.png")).getbbox()
    assert get_annotations(toyssd.load_dataset(tmp_path)) == {"a": [("cat", *expected)]}


@pytest.mark.parametrize("declared_size", [(200, 100), (50, 100)])
def test_image_of_another_size_than_declared_is_skipped(tmp_path, declared_size):
    write_file(write_voc_dataset(tmp_path) / "0.xml", format_voc_xml(CAT, head=format_size(*declared_size)))
    assert sorted(get_annotations(toyssd.load_dataset(tmp_path))) == list("123456789")
    assert get_annotations(toyssd.load_dataset(tmp_path, allow_faulty=True))["0"] == [CAT]


def test_frequent_swapped_corners_are_skipped_up_to_five_and_then_raise(tmp_path):
    write_voc_dataset(tmp_path)
    for index in range(6):
        dataset = toyssd.load_dataset(tmp_path)
        assert len(dataset.samples) == [10, 10, 10, 7, 6, 5][index] and len(dataset.problems) == index
        write_file(tmp_path / f"{index}.xml", format_voc_xml(("cat", 60, 30, 20, 10)))
    assert "5 of 10 boxes were swapped" in " ".join(find_warnings(dataset))
    with pytest.raises(toyssd.InputError, match="6 boxes with swapped corners"):
        toyssd.load_dataset(tmp_path)


def test_box_outside_its_image_makes_the_image_an_ignored_region(tmp_path):
    outside = [("cat", 110, 5, 140, 25), ("cat", 5, 60, 20, 70)]
    write_file(write_voc_dataset(tmp_path) / "0.xml", format_voc_xml(CAT, *outside))
    dataset = toyssd.load_dataset(tmp_path, val_fraction=0)
    assert get_annotations(dataset)["0"] == [CAT, ("cat", 0, 0, 100, 50)] and dataset.train[0].crowd.tolist() == [0, 1]
    assert [problem.kind for problem in dataset.problems] == [ProblemKind.OUTSIDE] * 2
    assert get_annotations(toyssd.load_dataset(tmp_path, allow_faulty=True))["0"] == [CAT]


def test_copies_with_other_classes_raise(tmp_path):
    write_voc_dataset(tmp_path / "first"), write_voc_dataset(tmp_path / "second")
    for path in tmp_path.glob("second/*.xml"):
        path.write_text(path.read_text().replace("cat", "dog"))
    with pytest.raises(toyssd.InputError, match=r"second.0\.jpg: identical to first.0\.jpg"):
        toyssd.load_dataset(tmp_path)


def test_images_that_predict_drew_on_are_skipped(tmp_path):
    record_outputs(write_voc_dataset(tmp_path, 1), {"0.jpg": tmp_path / "0.jpg"}, OutputKind.DRAWING)
    with pytest.raises(toyssd.InputError, match="boxes drawn on them"):
        toyssd.load_dataset(tmp_path)
