import pytest
from evaluation.builders import ELSEWHERE, FIRST, SECOND, evaluate_image, make_detections, make_sample


@pytest.mark.parametrize("flag", ["difficult", "crowd"])
@pytest.mark.parametrize("boxes", [[FIRST], [SECOND, FIRST], [SECOND, SECOND, FIRST]])
def test_ignored_boxes_are_neither_positives_nor_negatives(flag, boxes):
    sample = make_sample([FIRST, SECOND], **{flag: [False, True]})
    result = evaluate_image(sample, make_detections(boxes, [0.9, 0.8, 0.7][: len(boxes)]))
    assert [result.map50_95, result.voc07_map] == pytest.approx([1, 1]) and result.confusion.sum() == 1


def test_the_confusion_matrix_has_a_background_row_and_column():
    result = evaluate_image(make_sample([FIRST, SECOND]), make_detections([FIRST, ELSEWHERE], [0.9, 0.8], [1, 0]))
    assert result.confusion.tolist() == [[0, 1, 1], [0, 0, 0], [1, 0, 0]]


def test_the_correct_class_matches_before_a_wrong_class_with_a_higher_score():
    result = evaluate_image(make_sample([FIRST]), make_detections([FIRST] * 3, [0.9, 0.8, 0.2], [1, 0, 0]))
    assert result.confusion.tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert result.false_positives[0].tolist() == [True, False, False]
