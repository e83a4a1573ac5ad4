import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import TINY_ARGUMENTS, build_command, have_equal_weights, run_cli, run_python, wait_until, write_file

from toyssd.storage.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

# The train command, in which each worker also logs its trainable weights and its images at every step.
SPY = """
import os, sys, zlib
from toyssd.train import main
from toyssd.training.learner import Learner

gradient, update = Learner.compute_gradient, Learner.apply_gradient
log = open(f"worker{os.environ['TOYSSD_RANK']}.txt", "w", 1)

def spy_gradient(self, images, labels):
    print(zlib.crc32(images), end=" ", file=log)
    return gradient(self, images, labels)

def spy_update(self, summed, *rest):
    update(self, summed, *rest)
    print(zlib.crc32(self.parameters[: summed.size].asnumpy()), file=log)

Learner.compute_gradient, Learner.apply_gradient = spy_gradient, spy_update
main(sys.argv[1:])
os._exit(0)
"""


@pytest.mark.parametrize("length", [("--epochs", "3"), ("--time-limit", "20")])
def test_workers_hold_identical_weights_after_every_step(length):
    worker = [sys.executable, str(write_file(Path("spy.py"), SPY)), "--workers", "2", *length, *TINY_ARGUMENTS]
    subprocess.run(
        [
            sys.executable,
            "-c",
            f"from toyssd.training.distributed.launch import launch_workers; exit(launch_workers({worker}, 2))",
        ],
        check=True,
        timeout=200,
    )
    (images0, weights0), (images1, weights1) = (
        zip(*map(str.split, Path(f"worker{n}.txt").read_text().splitlines())) for n in (0, 1)
    )
    assert weights0 == weights1 and len(set(weights0)) == len(weights0) and not set(images0) & set(images1)
    assert [Checkpoint.load_if_exists(run).training_state.step for run in Path("runs").iterdir()] == [len(weights0)]


def test_dead_worker_ends_the_job_and_the_run_resumes():
    arguments = ["--workers", 2, "--epochs", 15, *TINY_ARGUMENTS, "checkpoint_seconds=0"]
    run_cli("train", "--output", "whole", *arguments)
    launcher = psutil.Popen(build_command("train", "--output", "run", *arguments), stderr=subprocess.PIPE, text=True)
    wait_until(Path("run/model.safetensors").exists)
    children = launcher.children()
    assert {c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    next(child for child in children if child.environ().get("TOYSSD_RANK") == "1").kill()
    assert "worker 1 process has died" in launcher.communicate(timeout=60)[1] and launcher.returncode == 1
    assert len(children) == 4 and not any(child.is_running() for child in children)
    run_cli("train", "--output", "run", "--resume", *arguments)
    assert have_equal_weights("whole", "run")


def test_signal_on_one_host_stops_all_hosts():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    arguments = [
        "--workers",
        2,
        "--coordinator",
        address,
        "--time-limit",
        500,
        *TINY_ARGUMENTS,
        "checkpoint_seconds=0.5",
    ]
    hosts = [
        subprocess.Popen(build_command("train", "--rank", rank, "--output", f"host{rank}", *arguments))
        for rank in (0, 1)
    ]
    try:
        wait_until(Path("host0/model.safetensors").exists)
        hosts[1].terminate()
        assert [host.wait(60) for host in hosts] == [128 + signal.SIGTERM, 0] and not Path("host1").exists()
    finally:
        for host in hosts:
            host.kill()


@pytest.fixture
def two_hosts():
    """The commands that run a program on each of two network namespaces, whose own names are 127.0.1.1."""
    names = {host: f"toyssd{os.getpid()}{host[0]}" for host in ("first", "second")}
    first, second = names.values()
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", first], capture_output=True).returncode:
        pytest.skip("making network namespaces needs iproute2, and root")
    try:
        steps = [f"netns add {second}", f"-n {first} link add wire type veth peer name wire netns {second}"]
        for number, name in enumerate(names.values(), 1):
            steps += [
                f"-n {name} {step}"
                for step in (f"addr add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up")
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        write_file(Path("first.hosts"), "127.0.0.1 localhost\n127.0.1.1 first\n")
        write_file(Path("second.hosts"), "127.0.0.1 localhost\n127.0.1.1 second\n10.77.0.1 first\n")
        script = 'mount --bind "$0" /etc/hosts && exec "$@"'  # within the program's own mount namespace
        yield [["ip", "netns", "exec", name, "sh", "-c", script, f"{host}.hosts"] for host, name in names.items()]
    finally:
        for name in names.values():
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_documented_command_trains_across_two_hosts(two_hosts):
    arguments = ["--workers", 2, "--coordinator", "first:9091", "--output", "run", "--epochs", 2, *TINY_ARGUMENTS]
    ranks = [
        subprocess.Popen(host + build_command("train", "--rank", rank, *arguments))
        for rank, host in enumerate(two_hosts)
    ]
    try:
        assert [rank.wait(90) for rank in ranks] == [0, 0] and Checkpoint.load_if_exists(
            Path("run")
        ).training_state.progress == 1
    finally:
        for rank in ranks:
            rank.kill()


# A worker that sends the parameter server a pickle, which creates a file if it is loaded.
PICKLE_SENDER = """
import os
from toyssd._runtime import mx, nd

store = mx.kv.create("dist_sync")
store._send_command_to_servers(0, "cbuiltins\\nopen\\n(Vunpickled\\nVw\\ntR.")
store.init(0, nd.ones(1))
nd.waitall()
os._exit(0)
"""


def test_parameter_server_does_not_unpickle_commands():
    worker = [sys.executable, str(write_file(Path("sender.py"), PICKLE_SENDER))]
    run_python(f"from toyssd.training.distributed.launch import launch_workers; exit(launch_workers({worker}, 1))")
    assert not Path("unpickled").exists()
