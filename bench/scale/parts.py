"""A hundred million rows, and thousands of files: time and memory to preshuffle, open and load."""

import contextlib
import os
import resource
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from pathlib import Path

from bench.harness import disk
from bench.harness.processes import isolated
from bench.harness.progress import say
from bench.harness.report import MB, Outcome, Target, table
from bench.preshuffle import shufflers
from bench.scale import inputs as scale_inputs
from bench.scale import probes
from bench.scale.probes import Data, Timing
from bench.scale.thin_rows import GENES, Design

_LARGE_FILES = 8
_BUDGET = 2 << 30
_FIRST_BATCH_SECONDS = 1
_LOADING_BYTES = 600e6
_ROWS_A_SMALL_FILE = 200
_GENE_SHIFT = 500
_MOST_GROWTH = 12
_OPEN_FILES = 1024
_SECONDS_BETWEEN_LOOKS = 0.25


class _Timings(dict[str, Timing]):
    def __setitem__(self, name: str, timing: Timing) -> None:
        say(f"{name}: {timing.seconds:.2f} s, {timing.peak / MB:.0f} MB")
        super().__setitem__(name, timing)

    def text(self) -> str:
        lines = [[name, f"{t.seconds:.2f} s", f"{t.peak / MB:,.0f} MB"] for name, t in self.items()]
        return table([["", "time", "peak memory"], *lines])

    def figures(self) -> dict[str, object]:
        return {name: asdict(timing) for name, timing in self.items()}


@contextlib.contextmanager
def _inputs_and_scratch(design: Design, *, keep: bool) -> Iterator[tuple[list[Path], Path]]:
    folder = scale_inputs.folder_of(design)
    try:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            yield sorted(folder.iterdir()), Path(scratch)
    finally:
        if not keep:
            shutil.rmtree(folder)


def _space_taken(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += 512 * Path(parent, name).stat().st_blocks
    return total


def _preshuffle(inputs: list[Path], count: int, output: Path) -> tuple[Timing, int]:
    """With the program; also the most that its temporary files took."""
    temporary, most = output.with_suffix(".tmp"), 0
    temporary.mkdir()
    options = "--memory", str(_BUDGET), "--tmp-dir", str(temporary)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(shufflers.annfeed, inputs, count, output, *options)
        while not wait([run], _SECONDS_BETWEEN_LOOKS).done:
            most = max(most, _space_taken(temporary))
    return Timing(*run.result()), most


def _at_most(name: str, limit: float, size: int) -> Target:
    return Target(name, f"under {limit / MB:,.0f} MB", f"{size / MB:,.0f} MB", size < limit)


def _exact(name: str, is_exact: bool) -> Target:
    return Target(name, "exact", "exact" if is_exact else "wrong", is_exact)


def _measure_loading(
    name: str, data: Data, timings: _Timings, *, whole: bool
) -> tuple[list[Target], int]:
    """Also returns the size of the state."""
    targets = []
    for cache, prepare in ("cold", disk.evict), ("warm", disk.warm):
        prepare(data.paths)
        label = f"{name}: first batch, {cache}"
        timings[label], _ = isolated(probes.first_batch, data)
        seconds = timings[label].seconds
        is_quick = seconds < _FIRST_BATCH_SECONDS
        targets.append(
            Target(label, f"under {_FIRST_BATCH_SECONDS} s", f"{seconds:.2f} s", is_quick)
        )
    label = f"{name}: {'an' if whole else 'half an'} epoch"
    timings[label], state, expected = isolated(probes.epoch, data, whole)
    timings[f"{name}: resuming half-way"], found = isolated(probes.first_batch, data, state)
    peak = max(timing.peak for label, timing in timings.items() if label.startswith(name))
    targets.append(_at_most(f"{name}: memory", _LOADING_BYTES, peak))
    return [*targets, _exact(f"{name}: the place resumed at", found == expected)], len(state)


def rows(count: int, *, keep: bool) -> Outcome:
    design, timings = Design(count, -(-count // _LARGE_FILES)), _Timings()
    timings["importing annfeed"] = isolated(probes.imports)
    with _inputs_and_scratch(design, keep=keep) as (inputs, scratch):
        in_place, _ = _measure_loading("h5ad files", Data(inputs), timings, whole=False)
        output = scratch / "shuffled.zarr"
        timings["preshuffling"], temporary = _preshuffle(inputs, count, output)
        loading, state_bytes = _measure_loading("collection", Data([output]), timings, whole=True)
        is_exact = isolated(probes.is_exact, Data([output]), design)
        sizes = {"inputs": disk.size(inputs), "temporary": temporary, "output": disk.size([output])}
    rate = count / timings["collection: an epoch"].seconds
    return Outcome(
        f"{count:,} rows of 8 non-zeros among {GENES:,} genes, with names and two obs columns, "
        f"from {design.files} h5ad files of {sizes['inputs'] / MB:,.0f} MB\n"
        f"batches of {probes.BATCH_SIZE:,}; times count from before opening; "
        "memory is the whole process's, without torch\n\n"
        f"{timings.text()}\n\n"
        f"The collection takes {sizes['output'] / MB:,.0f} MB, its temporary files took "
        f"{temporary / MB:,.0f} MB, and it streams {rate:,.0f} rows/s. "
        f"A loader's state is {state_bytes} bytes of JSON.",
        [
            _at_most("preshuffling with --memory 2GB", _BUDGET, timings["preshuffling"].peak),
            *loading,
            _exact("collection: all rows", is_exact),
            *in_place,
        ],
        {"rows": count, "timings": timings.figures(), "bytes": sizes | {"state": state_bytes}},
    )


@contextlib.contextmanager
def _few_open_files() -> Iterator[None]:
    """New processes inherit the limit."""
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def files(count: int) -> Outcome:
    design = Design(count * _ROWS_A_SMALL_FILE, _ROWS_A_SMALL_FILE, _GENE_SHIFT)
    timings, targets = _Timings(), []
    with _inputs_and_scratch(design, keep=False) as (inputs, scratch), _few_open_files():
        by_program, by_python = scratch / "program.zarr", scratch / "python.zarr"
        timings["preshuffling: program"], _ = _preshuffle(inputs, design.rows, by_program)
        timings["preshuffling: Python"] = isolated(probes.preshuffle, inputs, by_python)
        ways = {
            "h5ad files": Data(inputs),
            "h5ad files, added one by one": Data(inputs, one_by_one=True),
            "the program's collection": Data([by_program]),
            "Python's collection": Data([by_python]),
        }
        for name, data in ways.items():
            timings[f"opening and an epoch: {name}"], *_ = isolated(probes.epoch, data)
            if not data.one_by_one:
                targets.append(_exact(name, isolated(probes.is_exact, data, design)))
    return Outcome(
        f"{count:,} h5ad files of {_ROWS_A_SMALL_FILE} rows, with two lists of {GENES:,} genes and "
        f"differing categories, under a limit of {_OPEN_FILES:,} open files\n\n{timings.text()}",
        targets,
        {"files": count, "timings": timings.figures()},
    )


def growth(count: int) -> Outcome:
    design = Design(count * _ROWS_A_SMALL_FILE, _ROWS_A_SMALL_FILE, _GENE_SHIFT)
    timings, few = _Timings(), max(count // 10, 1)
    steps = "preshuffling", "opening and an epoch"
    with _inputs_and_scratch(design, keep=False) as (inputs, scratch), _few_open_files():
        disk.warm(inputs)
        for number in few, count:
            chosen, output = inputs[:number], scratch / f"{number}.zarr"
            timings[f"{steps[0]}: {number:,} files"] = isolated(probes.preshuffle, chosen, output)
            timings[f"{steps[1]}: {number:,} files"], *_ = isolated(probes.epoch, Data(chosen))
    targets = []
    for step in steps:
        short, long = (timings[f"{step}: {number:,} files"].seconds for number in (few, count))
        wanted, ratio = f"at most {_MOST_GROWTH} times the time", long / short
        name = f"{step}: ten times the files"
        targets.append(Target(name, wanted, f"{ratio:.1f} times", ratio <= _MOST_GROWTH))
    return Outcome(
        f"h5ad files of {_ROWS_A_SMALL_FILE} rows and {GENES:,} genes\n\n{timings.text()}",
        targets,
        {"files": count, "timings": timings.figures()},
    )
