import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT, TINY_ARGUMENTS, build_command, have_equal_weights, run_cli, wait_until

import toyssd
from toyssd.storage.checkpoint import Checkpoint
from toyssd.training.resuming import restore_config


def get_saved_step(directory):
    checkpoint = Checkpoint.load_if_exists(directory)
    return checkpoint.training_state.step if checkpoint else 0


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "scale"), [("aligned", 96), ("mining", "null")])
def test_kills_and_loader_threads_do_not_change_the_weights(loss, scale):
    arguments = ["--epochs", 12, *TINY_ARGUMENTS, "checkpoint_seconds=0", f"loss={loss}", f"scale={scale}"]
    run_cli("train", "--output", "whole", *arguments, "loader_workers=0")
    rng, directory, steps = random.Random(0), Path("killed"), [0]
    for kill in range(3):
        process = subprocess.Popen(
            build_command("train", "--output", directory, "--resume", *arguments, f"loader_workers={kill + 1}")
        )
        target_step = steps[-1] + rng.randint(1, 5)
        wait_until(lambda: get_saved_step(directory) >= target_step)  # noqa: B023
        wait_until(lambda: kill % 2 or any(directory.glob(".partial-*")))  # noqa: B023
        process.kill()
        assert process.wait() == -signal.SIGKILL
        steps.append(get_saved_step(directory))
    run_cli("train", "--resume", "--output", directory)
    assert steps[-1] < 36 and have_equal_weights("whole", directory)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_a_checkpoint_and_the_lock_excludes_a_second_run(number):
    process = subprocess.Popen(
        build_command("train", "--output", "run", "--time-limit", 500, *TINY_ARGUMENTS, "checkpoint_seconds=0.5")
    )
    try:
        wait_until(Path("run/model.safetensors").exists)
        with pytest.raises(toyssd.InputError, match="Another run"):
            toyssd.fit(output="run", resume=True)
        before = Checkpoint.load_if_exists(Path("run")).training_state
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    finally:
        process.kill()
    after = Checkpoint.load_if_exists(Path("run")).training_state
    assert after.step > before.step and after.seconds > before.seconds


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"neck": 32}, "neck was 24, and is now 32"),
        ({"data.drop": ["star"]}, "classes was"),
        ({"epochs": 5}, "epochs was 24"),
    ],
)
def test_resuming_with_different_settings_is_rejected(run, change, message):
    with pytest.raises(toyssd.InputError, match=message):
        toyssd.fit(output=shutil.copytree(run, "copy"), resume=True, **change)


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]])
def test_damaged_checkpoint_leaves_the_model_usable(run, damage):
    file = Path(shutil.copytree(run, "copy"), "checkpoint.safetensors")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(toyssd.InputError, match=r"(?s)damaged.*finetune"):
        toyssd.fit(output="copy", resume=True)
    assert have_equal_weights("copy", run)


def test_resuming_with_one_augment_key_restores_the_others():
    checkpoint = Checkpoint.load_if_exists(ROOT / "tests/fixtures/format_2")
    augment = restore_config(toyssd.load_config(augment={"color": True}), checkpoint).augment
    assert (augment.flip, augment.zoom) == (True, 1.5)
    with pytest.raises(toyssd.InputError, match="augment was"):
        restore_config(toyssd.load_config(augment={"color": False}), checkpoint)
