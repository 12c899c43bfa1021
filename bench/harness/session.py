"""One loader in a process of its own, which waits between its turns."""

import contextlib
import math
import os
import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from bench.data import values
from bench.harness import processes, throttle
from bench.harness.measure import Pass, timed_pass
from bench.harness.workload import Workload
from bench.loading.loaders import Contender, Feed

_feed: Feed  # in the loader's process


@dataclass(frozen=True)
class Sample:
    """What a loader delivered first."""

    first_batch_seconds: float
    keys: values.Keys
    output_type: str


def _open(contender: Contender, workload: Workload, workers: int) -> tuple[float, str]:
    global _feed
    start = time.perf_counter()
    _feed = contender.open(workload, workers)
    return time.perf_counter() - start, _feed.settings


def _timed_pass(epoch_rows: int, limit: float, pause: float) -> Pass:
    return timed_pass(_feed, epoch_rows, limit, pause)


def _sample(limit: float, source_columns: values.Columns | None) -> Sample:
    keys, types, arrivals, start = [], set(), [], time.perf_counter()
    for x, labels in map(_feed.unpack, _feed.epoch()):
        arrivals.append(time.perf_counter() - start)
        keys.append(values.row_keys(values.in_source_order(x, source_columns), labels))
        types.add(values.output_type(x))
        if arrivals[-1] > limit:
            break
    return Sample(arrivals[0], np.concatenate(keys), " and ".join(sorted(types)))


class Session:
    def __init__(self, contender: Contender, workload: Workload, condition: str = "warm") -> None:
        self.contender, self.workload = contender, workload
        self._condition = condition

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            group = stack.enter_context(contextlib.ExitStack())  # which must outlast the process
            self._process = stack.enter_context(processes.forked())
            self._process.submit(self.contender.import_packages).result()
            pid = self._process.submit(os.getpid).result()
            self.throttled = group.enter_context(
                throttle.limited(pid, self.workload.paths[0], self._condition)
            )
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def open(self, workers: int = 0) -> None:
        opening = self._process.submit(_open, self.contender, self.workload, workers)
        self.open_seconds, self.settings = opening.result()

    def timed_pass(self, limit: float = math.inf, pause: float = 0) -> Pass:
        return self._process.submit(_timed_pass, self.workload.rows, limit, pause).result()

    def sample(self, limit: float = math.inf) -> Sample:
        return self._process.submit(_sample, limit, self.workload.source_columns).result()

    def peak_memory(self, limit: float) -> int:
        """`processes.memory_held` at its highest during a pass, which looking slows down."""
        return processes.peak_memory_during(
            self._process.submit(_timed_pass, self.workload.rows, limit, 0)
        )
