from dataclasses import replace

import numpy as np
import pytest
from evaluation.builders import (
    CLASSES,
    ELSEWHERE,
    FIRST,
    SECOND,
    evaluate_image,
    generate_noisy_results,
    make_detections,
    make_sample,
)
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import toyssd
from toyssd.evaluation.metrics import compute_weighted_map


def compute_reference_precision(samples, detections, class_count, max_detections):
    """Return the precision array of pycocotools, with shape (10, 101, `class_count`)."""
    annotations, results = [], []
    for image_id, (sample, image_detections) in enumerate(zip(samples, detections)):
        for (x1, y1, x2, y2), class_id, crowd in zip(sample.pixel_boxes, sample.class_ids, sample.crowd):
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": class_id}
            annotations.append(ids | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1, "iscrowd": int(crowd)})
        for (x1, y1, x2, y2), score, class_id in image_detections.rows():
            ids = {"image_id": image_id, "category_id": class_id}
            results.append(ids | {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": score})
    coco = COCO()
    images, categories = ([{"id": index} for index in range(count)] for count in (len(samples), class_count))
    coco.dataset = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.params.areaRng, reference.params.maxDets = [[0, 1e10]], [max_detections]
    reference.evaluate(), reference.accumulate()
    precision = reference.eval["precision"][..., 0, 0]
    return np.where(precision < 0, np.nan, precision)


@given(
    seed=st.integers(0, 999),
    counts=st.sampled_from([(12, 8, 4), (2, 60, 1), (1, 170, 1)]),  # of images, of boxes per image, and of classes
    step=st.sampled_from([1e-3, 8]),
)
def test_precision_equals_pycocotools(seed, counts, step):
    """Covers crowds, empty images, the detection limit and, with a coarse `step`, ties in IoU and in score."""
    rng, (image_count, box_count, class_count), samples, detections = np.random.default_rng(seed), counts, [], []
    for index in range(image_count):
        gt_count = 0 if index == 3 else box_count
        origins = rng.uniform(0, 200, (box_count, 2))
        boxes = np.hstack([origins, origins + rng.uniform(30, 90, (box_count, 2))]) // step * step
        class_ids = rng.integers(class_count, size=box_count)
        samples.append(make_sample(boxes[:gt_count], class_ids[:gt_count], crowd=rng.random(gt_count) < 0.1))
        rows = rng.integers(box_count, size=0 if index == 5 else 5 * box_count // 2)
        predicted_boxes = boxes[rows] + (rng.uniform(-8, 8, (len(rows), 4)) / step).round() * step
        predicted_ids = np.where(rng.random(len(rows)) < 0.2, 0, class_ids[rows])
        detections.append(
            make_detections(predicted_boxes, rng.random(len(rows)).round(1 if step > 1 else 9), predicted_ids)
        )
    scores = toyssd.coco_scores(samples, detections, list("abcde"))
    expected = compute_reference_precision(samples, detections, 5, 340 if box_count == 170 else 100)
    np.testing.assert_allclose(scores.precision, expected, atol=1e-9)
    assert (scores.map50, scores.map50_95) == pytest.approx((np.nanmean(expected[0]), np.nanmean(expected)))
    assert 0.05 < scores.map50_95 < scores.map50


@given(st.integers(0, 999), st.lists(st.integers(0, 11), min_size=8, max_size=12))
def test_weighting_images_equals_repeating_them(seed, indices):
    samples, detections = generate_noisy_results(seed)
    weights = np.bincount(indices, minlength=12)[None]
    map_by_iou = compute_weighted_map(toyssd.coco_scores(samples, detections, CLASSES).matches, weights)[0]
    expected = toyssd.coco_scores([samples[i] for i in indices], [detections[i] for i in indices], CLASSES)
    assert (map_by_iou[0], map_by_iou.mean()) == pytest.approx((expected.map50, expected.map50_95))


def test_an_iou_of_exactly_three_quarters_survives_normalized_coordinates():
    sample = replace(make_sample([FIRST]), size=(49, 49), boxes=np.array([[1, 2, 5, 27]]) / 49)
    scores = toyssd.coco_scores([sample], [make_detections([[1, 2, 4, 27]], [0.9])], CLASSES)
    assert scores.map50_95 == pytest.approx(0.6)


def test_300_perfect_detections_score_one():
    boxes = [[x, y, x + 20, y + 20] for x in range(0, 600, 30) for y in range(0, 450, 30)]
    result = evaluate_image(make_sample(boxes), make_detections(boxes, np.linspace(1, 0.5, 300)))
    assert result.map50_95 == pytest.approx(1) and "raised to 600" in str(result)


def test_metrics_equal_manually_computed_values():
    result = evaluate_image(make_sample([FIRST, SECOND]), make_detections([FIRST, ELSEWHERE, SECOND], [0.9, 0.8, 0.4]))
    assert result.map50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert result.voc07_map == pytest.approx((6 + 5 * 2 / 3) / 11)
    assert result.per_class["a"]["precision"] == result.per_class["a"]["recall"] == 0.5
    assert result.per_class["b"]["ap50"] is None


def test_disjoint_boxes_score_zero():
    detections = [make_detections([ELSEWHERE], [0.9]), make_detections([], [])]
    result = toyssd.Evaluation(CLASSES, [make_sample([FIRST]), make_sample([SECOND])], detections, 0.5)
    assert (result.map50, result.voc07_map, result.coco.best_threshold) == (0, 0, None)
