from dataclasses import replace

import pytest
from evaluation.builders import CLASSES, ELSEWHERE, FIRST, SECOND, evaluate_image, make_detections, make_sample

import toyssd

HALF_RECALL_AP = 51 / 101  # of detecting one object of two


@pytest.mark.parametrize(
    ("error_type", "detections", "expected_cost"),
    [
        ("missed", make_detections([FIRST], [0.9]), 1 - HALF_RECALL_AP),
        ("confused", make_detections([FIRST, SECOND], [0.9, 0.8], [0, 1]), 1 - HALF_RECALL_AP),
        ("loose", make_detections([FIRST, [50, 50, 90, 62]], [0.9, 0.8]), 1 - HALF_RECALL_AP),
        ("duplicate", make_detections([FIRST, FIRST, SECOND], [0.9, 0.8, 0.7]), (1 - HALF_RECALL_AP) / 3),
        ("background", make_detections([ELSEWHERE, FIRST, SECOND], [0.9, 0.8, 0.7]), 1 / 3),
    ],
)
def test_each_error_type_has_its_cost_and_advice(error_type, detections, expected_cost):
    result = evaluate_image(make_sample([FIRST, SECOND]), detections, repeat_count=20)
    assert result.error_costs == pytest.approx(dict.fromkeys(result.error_costs, 0) | {error_type: expected_cost})
    assert result.next_step.startswith(error_type.capitalize())


def test_recall_by_size_and_count_error():
    detections = [make_detections([SECOND], [0.9])] * 15 + [make_detections([SECOND, FIRST], [0.9, 0.8])] * 5
    result = toyssd.Evaluation(CLASSES, [make_sample([FIRST, SECOND])] * 20, detections, 0.5, side=1024)
    assert result.recall_by_size == {"16 to 32 px": (20, 5), "32 to 96 px": (20, 20)}
    assert result.count_error == {"mean_absolute": 0.75, "bias": -0.75, "exact": 0.25}
    assert "scale=1536" in result.next_step
    assert list(replace(result, side=512).recall_by_size) == ["under 16 px", "16 to 32 px"]
