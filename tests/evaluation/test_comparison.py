import json
from dataclasses import replace
from pathlib import Path

import pytest
from evaluation.builders import CLASSES, generate_noisy_results
from helpers import SMALL_SETTINGS, run_cli

import toyssd


def compare_models(first, second, image_count=60):
    """`first` and `second` are the seed and the localization error of a simulated model."""
    results = (generate_noisy_results(seed, image_count, error) for seed, error in (first, second))
    return toyssd.Comparison(*(toyssd.Evaluation(CLASSES, *result, 0.5) for result in results), ("a", "b"))


def test_the_verdict_separates_noise_from_a_real_difference():
    assert [compare_models((1, 6), (seed, 6)).verdict for seed in (2, 3)] == ["too close to call"] * 2
    assert (compare_models((1, 3), (2, 6)).verdict, compare_models((1, 6), (2, 3)).verdict) == ("better", "worse")


def test_there_is_no_verdict_where_the_score_is_mostly_chance():
    comparison = compare_models((1, 1), (2, 12), image_count=19)
    assert comparison.interval[0] > 0 and comparison.verdict == "too close to call"
    assert comparison.summary == "No verdict on a and b: it requires 20 images, got 19"
    assert compare_models((1, 1), (2, 12), image_count=20).verdict == "better"


@pytest.mark.slow
def test_two_models_are_scored_on_images_that_trained_neither(run, shapes):
    dataset = toyssd.load_dataset(shapes)
    dataset = replace(dataset, splits={"train": dataset.val[:4], "val": dataset.train[:2]})
    other_run = toyssd.fit("scratch", dataset, epochs=1, output="other", **SMALL_SETTINGS).run
    output = run_cli("evaluate", run, other_run, "--json", "a.json", "--output", "out").stdout
    content = json.loads(Path("a.json").read_text())
    assert [model["images"] for model in content["models"]] == [20, 20] and content["verdict"] == "better"
    assert all(f"is better than {other_run}" in text for text in (output, Path("out/report.html").read_text()))
