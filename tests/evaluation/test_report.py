import json
from pathlib import Path

import pytest
from evaluation.builders import CLASSES, FIRST, evaluate_image, generate_noisy_results, make_detections, make_sample
from helpers import run_cli
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import toyssd


def test_the_report_names_its_model_and_data_and_embeds_every_chart():
    result = toyssd.Evaluation(CLASSES, *generate_noisy_results(0, 2), 0.5, model_name="<m>", data_name="pets (val)")
    html = (result.save("out") / "report.html").read_text()
    assert "&lt;m&gt;" in html and "<m>" not in html and "pets (val)" in html
    assert sorted(path.stem for path in Path("out").glob("*.png")) == ["confusion", "precision_recall", "threshold"]
    assert html.count("data:image/png;base64,iVBOR") == 3


def test_the_result_prints_without_gluoncv(monkeypatch):
    monkeypatch.setattr("toyssd.evaluation.result.find_spec", lambda name: None)
    text = str(evaluate_image(make_sample([FIRST]), make_detections([FIRST], [0.9])))
    assert "mAP50 1.000" in text and "VOC07" not in text


@pytest.mark.slow
@pytest.mark.parametrize("has_ids", [False, True])
def test_pycocotools_reproduces_the_map_of_the_command(run, shapes, has_ids):
    gt_path = shapes / "annotations/instances_val.json" if has_ids else "results.ground_truth.json"
    options = ["--coco-ids", gt_path] * has_ids
    run_cli("evaluate", run, "--coco-json", "results.json", *options, "--json", "a.json", "--output", "out")
    reference = COCOeval(coco := COCO(str(gt_path)), coco.loadRes("results.json"), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    metrics = json.loads(Path("a.json").read_text())
    assert reference.stats[:2] == pytest.approx([metrics["map50_95"], metrics["map50"]]) and metrics["map50"] > 0.3
