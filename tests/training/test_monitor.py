import pytest
from helpers import SMALL_SETTINGS

import toyssd


def test_callback_receives_each_epoch_and_can_stop_the_run():
    rows, dataset = [], toyssd.generate(16, size=64)
    history = toyssd.fit("scratch", dataset, epochs=3, callback=rows.append, **SMALL_SETTINGS).history
    assert [row["epoch"] for row in rows] == [1, 2, 3] and "map50" in rows[-1]
    assert history == [pytest.approx(row, rel=1e-4) for row in rows]
    with pytest.raises(ZeroDivisionError):
        toyssd.fit(
            "scratch",
            dataset,
            epochs=3,
            output="stopped",
            callback=lambda row: 1 / (2 - row["epoch"]),
            **SMALL_SETTINGS,
        )
    assert len(toyssd.load("stopped").history) == 2


@pytest.mark.slow
def test_short_time_limit_subsamples_validation_and_warns(caplog):
    dataset = toyssd.generate(8, size=64)
    dataset.splits = {"train": dataset.train * 2000, "val": toyssd.generate(2000, size=64, seed=1).train}
    toyssd.fit("scratch", dataset, time_limit=0.1, **SMALL_SETTINGS)
    assert "was too short" in caplog.text and "100 of the 2000 validation images" in caplog.text


def test_callback_that_returns_true_finishes_a_resumable_run():
    dataset = toyssd.generate(16, size=64)
    detector = toyssd.fit("scratch", dataset, epochs=4, callback=lambda row: row["epoch"] == 2, **SMALL_SETTINGS)
    assert [row["epoch"] for row in detector.history] == [1, 2] and (detector.run / "samples.jpg").exists()
    assert len(toyssd.fit(data=dataset, output=detector.run, resume=True).history) == 4


def test_long_epoch_is_validated_at_each_interval_and_rows_have_the_learning_rate(monkeypatch):
    monkeypatch.setattr("toyssd.training.monitor.MIN_ROW_SECONDS", 0)
    dataset = toyssd.generate(64, size=64)
    dataset.splits["train"] = dataset.train[:32]  # four steps
    history = toyssd.fit("scratch", dataset, epochs=1, lr=0.0095, validation_interval=0.25, **SMALL_SETTINGS).history
    assert [row["epoch"] for row in history if "map50" in row] == [0.25, 0.5, 0.75, 1]
    assert [row["lr"] for row in history[:3]] == pytest.approx([0.0075, 0.005, 0.0025])
