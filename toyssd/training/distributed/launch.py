"""Starting and supervising the local processes of a distributed run. MXNet's launcher cannot stay on loopback."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

import psutil

from toyssd._runtime import get_thread_count
from toyssd.errors import InputError, Interrupted, TrainingError

log = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 30  # for the workers to save after a signal
RANK_VARIABLE = "TOYSSD_RANK"  # set in each worker
SERVICE_CODE = f"import {__name__} as launch; launch.run_service()"


def exit_with_parent() -> None:
    """End this process when its standard input closes, as it does when the launcher ends in any way."""

    def wait_for_eof() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=wait_for_eof, daemon=True).start()


def run_service() -> None:
    """Run the scheduler or the parameter server, as DMLC_ROLE says, until the workers finish."""
    exit_with_parent()
    role = os.environ.pop("DMLC_ROLE")  # with a role set, importing MXNet would run MXNet's own server
    from toyssd._runtime import mx

    os.environ["DMLC_ROLE"] = role
    server = mx.kv.KVStoreServer(mx.kv.create("dist"))
    # MXNet's controller unpickles the commands that it receives. toyssd sends none, so this one ignores them.
    server._controller = lambda: lambda *command: None
    server.run()


def launch_workers(
    command: Sequence[str], workers: int, coordinator: str | None = None, rank: int | None = None
) -> int:
    """Run `command` as all `workers` on loopback or, with a `coordinator`, as worker `rank`. Return the exit status."""
    if (coordinator is None) != (rank is None) or not 0 <= (rank or 0) < workers:
        raise InputError(f"Several machines need both --coordinator HOST:PORT and --rank, from 0 to {workers - 1}")
    ranks = range(workers) if rank is None else [rank]
    shared_environment = (
        os.environ
        | _get_network_environment(coordinator, rank)
        | {"DMLC_NUM_WORKER": str(workers), "DMLC_NUM_SERVER": "1"}
    )

    def start_process(arguments: Sequence[str], role: str, **variables: str) -> subprocess.Popen[bytes]:
        environment = shared_environment | {"DMLC_ROLE": role} | variables
        return subprocess.Popen(arguments, env=environment, stdin=subprocess.PIPE, start_new_session=True)

    roles = ("scheduler", "server") if 0 in ranks else ()
    services = {role: start_process([sys.executable, "-c", SERVICE_CODE], role, OMP_NUM_THREADS="1") for role in roles}
    thread_count = str(max(get_thread_count() // len(ranks), 1))
    local = {
        f"worker {n}": start_process(command, "worker", OMP_NUM_THREADS=thread_count, **{RANK_VARIABLE: str(n)})
        for n in ranks
    }
    signals: list[tuple[float, int]] = []

    def forward_signal(number: int, frame: object) -> None:
        signals.append((time.monotonic(), number))
        for worker in local.values():
            worker.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, forward_signal)
    try:
        while any(worker.poll() is None for worker in local.values()):
            time.sleep(0.1)
            if (
                signals and time.monotonic() - signals[0][0] > SHUTDOWN_TIMEOUT_SECONDS
            ):  # a worker in an all-reduce handles no signal
                raise Interrupted(signals[0][1])
            for name, process in (services | local).items():
                status = process.poll()
                if status and status > 0 and name in local:
                    return status  # the worker has printed the cause
                if status:
                    raise TrainingError(f"The {name} process has died (status {status})", "Start again with --resume")
        return 0
    finally:
        for process in (services | local).values():
            process.kill()
            process.wait()


def _get_network_environment(coordinator: str | None, rank: int | None) -> dict[str, str]:
    """Return the variables that name the scheduler and the only local address that the processes may bind."""
    if coordinator is None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            coordinator = "{}:{}".format(*probe.getsockname())
    host, _, port = coordinator.rpartition(":")
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((host, int(port)))  # sends nothing: it only selects the local address of the route
            (local_address, _), (scheduler, _) = route.getsockname(), route.getpeername()
        if rank == 0 and local_address.startswith("127.") and host != "localhost" and not host.startswith("127."):
            scheduler = _discover_local_address(int(port))
            local_address = "127.0.0.1" if scheduler.startswith("127.") else scheduler
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"--coordinator must be the first worker's HOST:PORT, not `{coordinator}`: {error}") from error
    interface = next(
        name for name, addresses in psutil.net_if_addrs().items() if any(a.address == local_address for a in addresses)
    )
    return {
        "DMLC_PS_ROOT_URI": scheduler,
        "DMLC_PS_ROOT_PORT": port,
        "DMLC_NODE_HOST": local_address,
        "DMLC_INTERFACE": interface,
    }


def _discover_local_address(port: int) -> str:
    """Return the local address at which a worker connects to `port`. Debian resolves a host's own name to 127.0.1.1.

    That connection is closed unread, and the worker retries until the scheduler accepts it.
    """
    log.info("Waiting for another worker to connect")
    with socket.create_server(("", port)) as server, server.accept()[0] as connection:
        return connection.getsockname()[0]
