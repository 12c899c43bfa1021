"""Processes to build and measure in, and the memory that they hold."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
CORES = 2  # that comparisons and targets are measured on
_SECONDS_BETWEEN_LOOKS = 0.05


def cores() -> int:
    return len(os.sched_getaffinity(0))


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keeps this process, and those that it starts meanwhile, to that many of its cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def isolated(function: Callable[..., T], *arguments: object) -> T:
    """Calls a function in a new interpreter, which inherits no memory, threads or settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def forked(count: int = 1) -> ProcessPoolExecutor:
    """New processes that have imported the large packages and done nothing else."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bench.harness.warm_imports"])
    return ProcessPoolExecutor(count, context)


def on_all_cores(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    with forked(cores()) as pool:
        return list(pool.map(function, *arguments))


def _held_by(pid: int) -> int:
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError, PermissionError):  # it has just ended
        return 0
    fields = ("Pss_Anon:", "Pss_Shmem:")
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(fields))


def memory_held() -> int:
    """By all descendants: shared pages count once, and mapped files, being cache, not at all."""
    import psutil  # here, since the part `threads` runs without it

    return sum(_held_by(each.pid) for each in psutil.Process().children(recursive=True))


def peak_memory_during(work: Future[Any]) -> int:
    peak = memory_held()
    while not wait([work], _SECONDS_BETWEEN_LOOKS).done:
        peak = max(peak, memory_held())
    work.result()
    return max(peak, memory_held())
