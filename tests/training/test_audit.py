"""The audit, and the `check` command."""

import json

import numpy as np
import pytest
from helpers import (
    format_voc_xml,
    generate_noise_image,
    run_cli,
    save_image,
    write_file,
    write_voc_dataset,
)

import toyssd


def test_check_reports_problems_as_escaped_text(tmp_path):
    data = tmp_path / "data"
    write_voc_dataset(data / "train", 12), write_voc_dataset(data / "val", 3, first=11)
    write_file(
        data / "train/0.xml",
        format_voc_xml(
            ("Cat", 1, 1, 2, 2), ("&lt;script&gt;$x^$", 5, 5, 5, 9), ("猫", 3, 3, 4, 4), ("cat", 7, 7, 8, 8)
        ),
    )
    verdict = run_cli("check", data, "--output", "out", "--json", "out.json", "--set", "size=256").stdout
    for expected in (
        "differ only in case",
        "identical images",
        "Rare classes",
        "input size is the limit",
        "without area",
    ):
        assert expected in verdict
    html, summary = (
        (tmp_path.cwd() / "out/report.html").read_text(),
        json.loads((tmp_path.cwd() / "out.json").read_text()),
    )
    assert (
        "<script" not in html
        and "&lt;script&gt;" in html
        and "0.xml, object 2" in html
        and html.count('src="data:') == 2
    )
    assert (summary["images"], summary["boxes"], summary["classes"]["cat"]) == (14, 16, 14)


def test_xywh_read_as_xyxy_raises_or_warns(tmp_path):
    for number in range(8):
        save_image(tmp_path / f"{number}.jpg", number)
    write_file(tmp_path / "labels.csv", "".join(f"{number}.jpg,60,30,20,10,cat\n" for number in range(8)))
    with pytest.raises(toyssd.InputError, match=r"(?s)8 boxes with swapped corners.*width"):
        toyssd.load_dataset(tmp_path)
    report = toyssd.audit(toyssd.load_dataset(tmp_path, allow_faulty=True), "scratch")
    assert "8 of 8 boxes were swapped" in str(report) and report.verdict.startswith("Read the warnings")


def test_low_anchor_coverage_is_a_warning():
    items = [
        (np.array(generate_noise_image(seed, (256, 256))), [[9 * seed, 50, 9 * seed + 16, 66, "dot"]])
        for seed in range(20)
    ]
    report = toyssd.audit(items, "tutorial")
    assert "Anchors cover only 0%" in str(report) and report.verdict.startswith("Read the warnings")


def test_audit_without_mxnet_says_that_anchors_are_not_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("toyssd.training.audit.has_mxnet", lambda: False)
    report = toyssd.audit(write_voc_dataset(tmp_path, 20), "scratch")
    assert report.verdict.endswith("Anchor coverage was not checked.") and report.to_dict()["anchors"] is None
    assert "needs MXNet" in str(report) and "needs MXNet" in report.save("out").read_text()
