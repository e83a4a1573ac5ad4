"""Workers that train one model. MXNet's `dist_sync` parameter server serves only as their all-reduce."""

import logging
import os
import sys
import threading
import time
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toyssd._runtime import Tensor, mx, nd
from toyssd.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 45  # for the other workers, once training has started


class StepStatus(NamedTuple):
    """The values that workers synchronize after each step."""

    losses: list[float]
    should_stop: bool  # a signal was received
    progress: float


class Workers:
    """Worker `rank` of `size`. Only rank 0 writes files and measures time. With one worker, nothing is exchanged."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size, self.is_main = rank, size, rank == 0
        self._store: mx.kv.KVStore = None
        self._keys: dict[int, int] = {}  # by the vector's length
        self._waiting_since: float | None = None

    def connect(self, identity: str) -> None:
        """Wait until every worker is ready, and check that all have the same `identity`: their data and settings."""
        if self.size == 1:
            return
        log.info("Waiting for all %d workers", self.size)
        self._store = mx.kv.create("dist_sync")
        threading.Thread(target=self._exit_on_timeout, daemon=True).start()
        checksum = zlib.crc32(identity.encode()) % 2**16  # small enough to add up exactly in float32
        if self._sum_numbers([checksum]) != [checksum * self.size]:
            raise InputError("The workers differ in their data or settings", "Give each the same command and files")

    def get_batch_indices(self, batch_size: int) -> range:
        """Return this worker's indices in a batch of `batch_size`."""
        return range(self.rank, batch_size, self.size)

    def all_reduce(self, vector: Tensor) -> None:
        """Replace the flat `vector` with its sum over the workers."""
        if self.size == 1:
            return
        vector.wait_to_read()
        self._waiting_since = time.monotonic()
        if vector.size not in self._keys:
            self._keys[vector.size] = len(self._keys)
            self._store.init(self._keys[vector.size], vector)
        self._store.push(self._keys[vector.size], vector)
        self._store.pull(self._keys[vector.size], out=vector)
        vector.wait_to_read()
        self._waiting_since = None

    def broadcast_vector(self, vector: Tensor) -> None:
        """Replace the flat `vector` with that of rank 0."""
        if not self.is_main:
            vector[:] = 0
        self.all_reduce(vector)

    def broadcast_numbers(self, values: Sequence[float]) -> list[float]:
        """Return the `values` of rank 0. They are transferred as float32."""
        return self._sum_numbers(values if self.is_main else [0] * len(values))

    def reduce_status(self, status: StepStatus) -> StepStatus:
        """Combine each worker's `status`: the sum of the losses, whether any must stop, and the progress of rank 0."""
        losses = self._sum_numbers(status.losses)
        (stop_count,) = self._sum_numbers([status.should_stop])
        (progress,) = self.broadcast_numbers([status.progress])
        return StepStatus(losses, stop_count > 0, progress)

    def _sum_numbers(self, values: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(values)
        vector = nd.array(np.array(values, np.float32))
        self.all_reduce(vector)
        return vector.asnumpy().tolist()

    def _exit_on_timeout(self) -> None:
        """Exit after TIMEOUT_SECONDS in an all-reduce, which has no timeout and cannot be interrupted."""
        while (since := self._waiting_since) is None or time.monotonic() - since < TIMEOUT_SECONDS:
            time.sleep(1)
        print(
            f"The other workers have not answered for {TIMEOUT_SECONDS} s\nStart all again with --resume",
            file=sys.stderr,
        )
        os._exit(1)
