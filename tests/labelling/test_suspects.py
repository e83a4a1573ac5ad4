import numpy as np
import pytest
from evaluation.builders import ELSEWHERE, FIRST, SECOND, make_detections, make_sample

from toyssd.labelling.suspects import find_suspects


def list_suspects(samples, detections, is_trained=False):
    suspects = find_suspects(samples, detections, is_trained)
    return [(samples.index(suspect.sample), suspect.kind) for suspect in suspects]


@pytest.mark.parametrize("unseen_scores", [np.linspace(0.5, 0.7, 7), np.linspace(0.2, 0.3, 7)])
def test_unseen_images_are_not_held_to_the_accuracy_on_training_images(unseen_scores):
    samples = [make_sample([SECOND]) for _ in range(40)]
    detections = [make_detections([], [])] + [make_detections([SECOND], [0.97])] * 32
    detections += [make_detections([[50, 50, 90, 78]], [score]) for score in unseen_scores]
    assert list_suspects(samples, detections, np.arange(40) < 33) == [(0, "spurious")]


def test_an_object_that_is_detected_with_a_lower_score_than_usual_is_not_spurious():
    scores = [0.5, 0.6, 0.7] + [0.97] * 37
    assert list_suspects([make_sample([FIRST]) for _ in scores], [make_detections([FIRST], [s]) for s in scores]) == []


def test_the_frequent_confusions_of_a_weak_model_do_not_bury_a_confident_one():
    scores = [[0.9, 0.05], *([score, 0.25] for score in np.linspace(0.3, 0.35, 199))]
    detections = [make_detections([FIRST, FIRST], pair, [1, 0]) for pair in scores]
    suspects = list_suspects([make_sample([FIRST]) for _ in scores], detections)
    assert suspects[0] == (0, "wrong_class") and len(suspects) < 20


def test_a_frequent_error_is_listed_in_full_when_the_model_is_confident():
    samples = [make_sample([ELSEWHERE], int(index < 30)) for index in range(100)]
    suspects = list_suspects(samples, [make_detections([ELSEWHERE], [0.9])] * 100)
    assert sorted(suspects) == [(index, "wrong_class") for index in range(30)]
