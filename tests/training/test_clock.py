from toyssd.storage.checkpoint import TrainingState
from toyssd.training.clock import Clock


def test_progress_reaches_1_at_the_time_limit_less_the_reserve(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    clock = Clock(state := TrainingState(progress=0.5, seconds=30), start_time=98, step_count=None, time_limit=60)
    while state.progress < 1:
        now[0] += 1
        state.progress = clock.measure_progress(reserved_seconds=3)
    assert clock.get_elapsed_seconds() == 57
