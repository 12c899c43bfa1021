"""The wall time until a cell-type classifier reaches a fixed test accuracy, with each loader."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench.data.formats import Formats
from bench.harness import disk
from bench.harness.processes import cores, forked
from bench.harness.progress import say
from bench.harness.report import Outcome, Target, table
from bench.harness.workload import Sizes, Workload
from bench.training import densify, fit_data, ready, softmax
from bench.training.fit_data import Problem
from bench.training.softmax import Fit, Setup

# Chosen on a fifth of the training cells, where this model levels off at 86 to 88%.
_ACCURACY = 0.83
_SIZES = Sizes(batch_size=256)
_WINDOW_CHUNKS = 8, 32
_TRIAL_SEED = 1_000  # none of those that are measured
_FORMATS = {
    "annfeed, packed": "packed",
    "annfeed, portable": "portable",
    "annbatch": "annbatch",
    "MappedCollection": "h5ad",
}


@dataclass(frozen=True)
class Entry:
    """A loader in the setup that suits it best."""

    process: Executor
    setup: Setup
    trials: dict[str, float]  # steps a second in each setup
    agreement: ready.Agreement
    preshuffle_seconds: float
    fits: list[Fit] = field(default_factory=list)


def _setups(format: str, stored: Workload) -> Iterator[Setup]:
    if format == "h5ad":
        for workers, threads in (0, 1), (0, cores()), (cores(), 1), (cores() + 1, 1):
            description = f"{workers} workers, torch threads: {threads}"
            open_feed = ready.open_mapped_collection
            yield Setup(description, open_feed, stored, workers, torch_threads=threads)
        return
    ways = {"": partial(ready.open_annfeed)}
    if format == "annbatch":
        ways = {f", {way}": partial(ready.open_annbatch, way=way) for way in densify.WAYS}
    for chunks, threads, way in itertools.product(_WINDOW_CHUNKS, {1, cores()}, ways):
        sizes = replace(stored.sizes, preload_nchunks=chunks)
        description = f"windows of {sizes.chunk_size} x {chunks}{way}, torch threads: {threads}"
        yield Setup(description, ways[way], replace(stored, sizes=sizes), torch_threads=threads)


def _check(setup: Setup, problem: Problem, source: Workload) -> ready.Agreement:
    feed = setup.open(setup.workload, setup.workers, genes=problem.genes)
    return ready.compare(feed, setup.workload, source, problem.genes)


def _enter(
    process: Executor, format: str, problem: Problem, source: Workload, formats: Formats
) -> Entry:
    setups = {each.description: each for each in _setups(format, formats.workload(source, format))}

    def trial(setup: Setup) -> float:
        disk.warm(setup.workload.paths)
        return process.submit(softmax.trial, setup, problem, _TRIAL_SEED).result()

    trial(next(iter(setups.values())))  # which pays for imports and first calls
    trials = {description: trial(setup) for description, setup in setups.items()}
    best = setups[max(trials, key=trials.__getitem__)]
    say(f"{format}: {best.description}")
    agreement = process.submit(_check, best, problem, source).result()
    return Entry(process, best, trials, agreement, formats.footprint(source, format).build_seconds)


def _spread(figures: Sequence[float], style: str) -> str:
    if not figures:
        return ""
    return f"{median(figures):{style}} ({min(figures):{style}} to {max(figures):{style}})"


def _tables(entries: dict[str, Entry], limit: float) -> Iterator[str]:
    lines = [["median (range)", "seeds", "seconds", "steps", "waiting for data", "first batch, s"]]
    for name, entry in entries.items():
        ends = [each.end for each in entry.fits if each.reached]
        figures = [
            _spread([end.seconds for end in ends], ".2f"),
            _spread([end.steps for end in ends], ".0f"),
            _spread([end.waiting_seconds / end.seconds for end in ends], ".0%"),
            _spread([end.first_batch_seconds for end in ends], ".2f"),
        ]
        lines.append([name, f"{len(ends)} of {len(entry.fits)}", *figures])
    yield table(lines)
    for name, entry in entries.items():
        for seed, each in enumerate(entry.fits):
            if not each.reached:
                yield (
                    f"{name} did not get there in {limit} s with seed {seed}, which the table "
                    f"leaves out: it had {each.accuracy:.1%} after {each.end.steps} steps."
                )
    lines = [["loader", "its fastest setup in a trial", "preshuffling, not counted above"]]
    for name, entry in entries.items():
        seconds = entry.preshuffle_seconds
        lines.append([name, entry.setup.description, f"{seconds:.1f} s" if seconds else "none"])
    yield table(lines)


def _targets(entries: dict[str, Entry]) -> Iterator[Target]:
    yield ready.agreement_target("inputs", [each.agreement for each in entries.values()])
    reached = [each.reached for entry in entries.values() for each in entry.fits]
    measured = f"{sum(reached)} of {len(reached)}"
    yield Target(f"fits that reach {_ACCURACY:.0%}", "all", measured, all(reached))


def _heading(problem: Problem, source: Workload) -> str:
    commonest = np.bincount(problem.test_codes).max() / len(problem.test_codes)
    return (
        f"Time to {_ACCURACY:.0%} accuracy on {len(problem.test_codes):,} test cells of "
        f"{problem.classes} classes, of which the commonest is {commonest:.0%}. Softmax regression "
        f"on {len(problem.genes):,} genes, Adam at {softmax.LEARNING_RATE}, batches of "
        f"{source.sizes.batch_size}, warm cache. The time includes opening the loader, and "
        f"excludes scoring the test cells.\n\nTraining set: {source.description}"
    )


def run(data: Path, cells: int, seeds: int, limit: float, *, keep: bool) -> Outcome:
    problem, origin = fit_data.prepare(data, cells, _SIZES)
    with contextlib.ExitStack() as stack:
        formats = stack.enter_context(Formats(origin.name, keep=keep))
        source = origin.open(formats)
        entries = {
            name: _enter(stack.enter_context(forked()), format, problem, source, formats)
            for name, format in _FORMATS.items()
        }
        for seed, (name, entry) in itertools.product(range(seeds), entries.items()):
            disk.warm(entry.setup.workload.paths)
            arguments = entry.setup, problem, seed, _ACCURACY, limit
            done = entry.process.submit(softmax.fit, *arguments).result()
            entry.fits.append(done)
            say(f"seed {seed}, {name}: {done.accuracy:.1%} after {done.end.seconds:.2f} s")
    figures = {
        name: {"trials": entry.trials, "fits": [*map(asdict, entry.fits)]}
        for name, entry in entries.items()
    }
    text = "\n\n".join([_heading(problem, source), *_tables(entries, limit)])
    return Outcome(text, [*_targets(entries)], {"loaders": figures})
