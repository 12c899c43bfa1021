"""Measurements. One of a loader is meant for a process of its own: see `isolated`."""

import hashlib
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bench.loaders import Batches, Contender
from bench.workload import Workload

T = TypeVar("T")


def isolated(function: Callable[..., T], *arguments: object) -> T:
    """Calls a function in a new interpreter, which inherits no memory, threads or settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def in_turns(rounds: int, take_turns: Callable[[], dict[str, float]]) -> dict[str, list[float]]:
    """Each round measures every rate once, so that a slow spell of the machine falls on all."""
    rates: dict[str, list[float]] = {}
    for number in range(1, rounds + 1):
        turn = take_turns()
        for name, rate in turn.items():
            rates.setdefault(name, []).append(rate)
        figures = ", ".join(f"{name} {rate:,.0f}/s" for name, rate in turn.items())
        print(f"round {number} of {rounds}: {figures}", file=sys.stderr)
    return rates


def _epoch(batches: Batches, workload: Workload) -> None:
    """The timed loop."""
    rows = labels = 0
    for batch in batches:
        rows += batch["X"].shape[0]
        labels += len(batch["obs"][workload.obs_column].array.codes)
    if not rows == labels == workload.rows:
        raise RuntimeError(f"an epoch of {workload.rows} had {rows} rows and {labels} labels")


def samples_per_second(contender: Contender, workload: Workload, seconds: float) -> float:
    """Over whole epochs that last at least `seconds`, after one epoch to warm the page cache."""
    batches = contender.open(workload, False)
    _epoch(batches, workload)
    epochs, start = 0, time.perf_counter()
    while epochs == 0 or time.perf_counter() - start < seconds:
        _epoch(batches, workload)
        epochs += 1
    return epochs * workload.rows / (time.perf_counter() - start)


@dataclass(frozen=True)
class Memory:
    interpreter: int  # resident bytes after the imports
    peaks: list[int]  # the most bytes above that, up to the end of each epoch


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def memory(contender: Contender, workload: Workload, epochs: int) -> Memory:
    contender.import_packages()
    interpreter = _status_bytes("VmRSS")
    batches = contender.open(workload, False)
    peaks = []
    for _ in range(epochs):
        _epoch(batches, workload)
        peaks.append(_status_bytes("VmHWM") - interpreter)
    return Memory(interpreter, peaks)


def row_hashes(x: Any) -> NDArray[np.uint64]:
    """Sensitive to every bit of each value and to its column, but not to the order of a row."""
    weights = np.random.default_rng(0).integers(1 << 64, size=x.shape[1], dtype=np.uint64) | 1
    sums = np.zeros(x.nnz + 1, np.uint64)
    np.cumsum(x.data.view(f"u{x.dtype.itemsize}") * weights[x.indices], out=sums[1:])
    return np.diff(sums[x.indptr])


def fingerprint(contender: Contender, workload: Workload) -> str:
    """A digest of one epoch's types, values, row names and labels, whatever their order."""
    rows, types = [], set()
    for batch in contender.open(workload, True):
        x, labels = batch["X"], batch["obs"][workload.obs_column]
        types.add((x.format, x.shape[1], x.dtype.name, x.indices.dtype.name, labels.dtype.name))
        rows += zip(
            batch["index"].tolist(), row_hashes(x).tolist(), labels.index, labels, strict=True
        )
    rows.sort()
    if [row[0] for row in rows] != list(range(workload.rows)):
        raise RuntimeError(f"{contender.name} did not deliver each row once")
    return hashlib.sha256(repr((sorted(types), rows)).encode()).hexdigest()
