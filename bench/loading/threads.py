"""Rates against threads, on all cores. It needs only annfeed, h5py and what those require."""

import importlib.util
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench.data import counts
from bench.harness import cache
from bench.harness.measure import rate_over, timed_pass
from bench.harness.processes import cores
from bench.harness.progress import say
from bench.harness.report import Outcome, table
from bench.harness.workload import Sizes, Workload, of_files
from bench.loading.loaders import annfeed_loader, feed_of
from bench.loading.random_rows import row_by_row

_REPEATS = 8  # of one input, which is quicker to write and stays in the page cache
_SECONDS_A_TURN = 0.4
_PRESHUFFLING = "preshuffling, packed"


def _thread_counts() -> list[int]:
    return sorted({cores(), *(2**power for power in range(cores().bit_length()))})


def _generate(path: Path, cells: int) -> Workload:
    counts.write_h5ad(path, [], -(-cells // _REPEATS))
    return of_files("generated", (path,) * _REPEATS, "X", counts.COLUMN, Sizes())


def _preshuffle(source: Workload, output: Path, encoding: str, threads: int) -> float:
    """Rows a second. Through the package, since the GPU kit installs no program."""
    import annfeed

    shutil.rmtree(output, ignore_errors=True)
    start = time.perf_counter()
    annfeed.DatasetCollection(output).add_adatas(
        source.paths,
        encoding=encoding,
        gene_order="frequency" if encoding == "packed" else None,
        rng=np.random.default_rng(0),
        threads=threads,
        allow_repeats=True,
    )
    return source.rows / (time.perf_counter() - start)


def _load(workload: Workload, threads: int, rounds: int) -> float:
    """Rows a second, after an epoch in which the loader gets its buffers."""
    feed = feed_of(annfeed_loader(workload, threads=threads), workload)
    timed_pass(feed, workload.rows)
    one_pass = partial(timed_pass, feed, workload.rows, _SECONDS_A_TURN)
    return median(rate_over(_SECONDS_A_TURN, one_pass) for _ in range(rounds))


def _measure(source: Workload, folder: Path, rounds: int) -> dict[str, list[float]]:
    packed, portable = (replace(source, paths=(folder / f"{n}.zarr",)) for n in ("a", "b"))
    _preshuffle(source, portable.paths[0], "portable", cores())
    loads = {"packed": packed, "portable": portable, "packed, random order": row_by_row(packed)}
    rates: dict[str, list[float]] = {name: [] for name in (*loads, _PRESHUFFLING)}
    for threads in _thread_counts():
        rates[_PRESHUFFLING].append(_preshuffle(source, packed.paths[0], "packed", threads))
        for name, workload in loads.items():
            rates[name].append(_load(workload, threads, rounds))
        say(f"{threads} threads: " + ", ".join(f"{n} {r[-1]:,.0f}/s" for n, r in rates.items()))
    return rates


def _draw(rates: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    threads, figure = _thread_counts(), Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, each in rates.items():
        (line,) = axes.loglog(threads, each, "o-", label=name)
        axes.loglog(threads, np.multiply(threads, each[0]), ":", color=line.get_color())
    axes.set_xticks(threads, map(str, threads))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Threads (dotted: in proportion to one)", ylabel="Cells a second")
    figure.legend(loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    say(f"wrote {path}")


def run(cells: int, rounds: int, output_folder: Path) -> Outcome:
    with cache.scratch() as folder:
        source = _generate(folder / "cells.h5ad", cells)
        rates = _measure(source, folder, rounds)
    if importlib.util.find_spec("matplotlib"):
        _draw(rates, output_folder / "threads.svg")
    lines = [
        [
            str(threads),
            *(f"{each[row]:,.0f} ({each[row] / each[0]:.1f}x)" for each in rates.values()),
        ]
        for row, threads in enumerate(_thread_counts())
    ]
    return Outcome(
        f"Cells a second on all {cores()} cores, warm cache: {source.description}; {source.sizes}"
        f"\n\n{table([['Threads', *rates], *lines])}",
        [],
        {"threads": _thread_counts(), "rates": rates},
    )
