"""The timed loop, and taking turns at it."""

import math
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.harness.progress import say
from bench.loading.loaders import Feed


@dataclass(frozen=True)
class Pass:
    """An epoch, or its beginning."""

    rows: int
    seconds: float
    first_batch_seconds: float
    waiting_seconds: float  # in asking for the batches after the first
    blocked_seconds: float  # the part of that before their rows were ready
    bytes_read: int  # from the disk
    stolen_seconds: float  # that a hypervisor kept from the cores, which it may serve the disk with
    marks: list[tuple[int, float]]  # the rows and seconds so far, after each burst

    @property
    def rate(self) -> float:
        return self.rows / self.seconds


def rate_over(seconds: float, one_pass: Callable[[], Pass]) -> float:
    """Rows a second over as many passes as take that long."""
    passes = [one_pass()]
    while (spent := sum(each.seconds for each in passes)) < seconds:
        passes.append(one_pass())
    return sum(each.rows for each in passes) / spent


def rate_of_epochs(seconds: float, epoch: Callable[[], int]) -> float:
    """Over whole epochs, which give their rows, so that nothing is read ahead outside the time."""
    rows, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        rows += epoch()
    return rows / (time.perf_counter() - start)


def in_turns(rounds: int, take_turns: Callable[[], dict[str, float]]) -> dict[str, list[float]]:
    """Each round measures every rate once, so that a slow spell of the machine falls on all."""
    rates: dict[str, list[float]] = {}
    for number in range(1, rounds + 1):
        turn = take_turns()
        for name, rate in turn.items():
            rates.setdefault(name, []).append(rate)
        figures = ", ".join(f"{name} {rate:,.0f}/s" for name, rate in turn.items())
        say(f"round {number} of {rounds}: {figures}")
    return rates


def ratio_in_turns(rates: list[float], others: list[float]) -> float:
    """The median of each round's own ratio, which a change of the machine's speed leaves alone."""
    return median(rate / other for rate, other in zip(rates, others, strict=True))


def _bytes_read() -> int:
    users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return 512 * sum(resource.getrusage(user).ru_inblock for user in users)


def _stolen_seconds() -> float:
    """The mean over the cores in use."""
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    lines = map(str.split, Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(fields[8]) for fields in lines if fields[0] in names)
    return ticks / os.sysconf("SC_CLK_TCK") / len(names)


def timed_pass(feed: Feed, epoch_rows: int, limit: float = math.inf, pause: float = 0) -> Pass:
    """An epoch, cut short after the first burst that ends beyond `limit` seconds.

    The consumer counts each batch's rows and labels, and sleeps for `pause` seconds.
    """
    rows, waits, marks, read_before = 0, [], [(0, 0.0)], _bytes_read()
    stolen_before = _stolen_seconds()
    start = asked = time.perf_counter()
    for batch in feed.epoch():
        now = time.perf_counter()
        waits.append(now - asked)
        if len(waits) == 1:
            blocked_before = feed.blocked()
        x, labels = feed.unpack(batch)
        if x.shape[0] != len(labels):
            raise RuntimeError(f"a batch of {x.shape[0]} rows has {len(labels)} labels")
        rows += x.shape[0]
        if rows >= marks[-1][0] + feed.burst:
            marks.append((rows, now - start))
            if now - start > limit and rows < epoch_rows:
                seconds = now - start
                break
        if pause:
            time.sleep(pause)
        asked = time.perf_counter()
    else:
        seconds = time.perf_counter() - start
        if rows != epoch_rows:
            raise RuntimeError(f"an epoch of {epoch_rows} rows had {rows}")
    blocked, read = feed.blocked() - blocked_before, _bytes_read() - read_before
    stolen = _stolen_seconds() - stolen_before
    return Pass(rows, seconds, waits[0], sum(waits[1:]), blocked, read, stolen, marks)
