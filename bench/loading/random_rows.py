"""What single rows cost: truly random order against cellstream, a sparse mask, and weights."""

import contextlib
from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from bench.data import values
from bench.data.formats import Formats
from bench.harness import disk
from bench.harness.measure import in_turns, rate_over, ratio_in_turns
from bench.harness.processes import cores
from bench.harness.report import (
    SHARE,
    TIMES,
    Outcome,
    Target,
    at_least,
    at_most,
    none_wrong,
    rate_table,
)
from bench.harness.session import Session
from bench.harness.workload import Workload
from bench.loading import ceiling
from bench.loading.loaders import ANNFEED_PACKED, CELLSTREAM, Contender, Feed, feed_of
from bench.loading.reads import read_over_stored
from bench.loading.suite import Origin

_RANDOM, _TENFOLD = "annfeed, random order", "the same, 10 times the rows"
_MASK, _WEIGHTS = "annfeed, a scattered 10% mask", "annfeed, weights up to 5 times the mean"
_PEER, _PEER_AHEAD = "cellstream", "cellstream, gathering ahead"
_SECONDS_A_TURN = 1.0


@dataclass(frozen=True)
class _Entry:
    contender: Contender
    workload: Workload  # whose rows are those of an epoch
    reference: values.Keys  # the rows that an epoch may have, each as often as it may
    workers: int = 0


def row_by_row(workload: Workload) -> Workload:
    """The same windows, of chunks of one row."""
    sizes = replace(workload.sizes, chunk_size=1, preload_nchunks=workload.sizes.window_rows)
    return replace(workload, sizes=sizes)


def _open_sampled(workload: Workload, _workers: int, **options: Any) -> Feed:
    import annfeed

    batch_size, *window = astuple(workload.sizes)
    rng = np.random.default_rng(0)
    sampler = annfeed.samplers.RandomSampler(*window, batch_size, rng=rng, **options)
    loader = annfeed.Loader(batch_sampler=sampler, to=None)
    return feed_of(loader.add_paths(workload.paths, obs=[workload.obs_column]), workload)


def _sampled(**options: Any) -> Contender:
    return replace(ANNFEED_PACKED, open=partial(_open_sampled, **options))


def _entries(source: Workload, formats: Formats) -> dict[str, _Entry]:
    packed, tenfold, archive = (
        formats.workload(source, format) for format in ("packed", "tenfold", "cellstream")
    )
    keys = formats.keys(source)
    tenth = np.random.default_rng(0).random(source.rows) < 0.1
    weighted = _sampled(weights=np.where(tenth, 9, 1), num_samples=source.rows)
    return {
        _RANDOM: _Entry(ANNFEED_PACKED, row_by_row(packed), keys),
        _PEER: _Entry(CELLSTREAM, archive, keys),
        _PEER_AHEAD: _Entry(CELLSTREAM, archive, keys, workers=cores()),
        _TENFOLD: _Entry(ANNFEED_PACKED, row_by_row(tenfold), np.tile(keys, 10)),
        _MASK: _Entry(_sampled(mask=tenth), replace(packed, rows=int(tenth.sum())), keys),
        _WEIGHTS: _Entry(weighted, packed, keys),
    }


def _check(sessions: dict[str, Session], entries: dict[str, _Entry]) -> list[Target]:
    """Which also gives every loader its buffers."""
    wrong, checked, types = 0, 0, set()
    for name, session in sessions.items():
        sample = session.sample(_SECONDS_A_TURN)
        keys = np.unique(sample.keys) if name == _WEIGHTS else sample.keys  # drawn again and again
        wrong += values.count_strangers(keys, entries[name].reference)
        checked += len(sample.keys)
        types.add(sample.output_type)
    one_type = Target("output types among the loaders", "1", str(len(types)), len(types) == 1)
    return [none_wrong(wrong, checked), one_type]


def _turn(session: Session) -> float:
    """Over whole epochs, so that what an epoch's start costs is counted at every size."""
    disk.warm(session.workload.paths)
    return rate_over(_SECONDS_A_TURN, session.timed_pass)


def _longer_reads(few: Workload, many: Workload) -> float:
    """The seconds that the system alone adds to a row, as its tables outgrow the CPU's caches."""
    disk.warm([*few.paths, *many.paths])
    seconds = ceiling.scattered_read_seconds
    return median(seconds(many) - seconds(few) for _ in range(5))


def _speeds(rates: dict[str, list[float]], read: float, longer: float) -> list[Target]:
    share = {name: ratio_in_turns(rounds, rates[_RANDOM]) for name, rounds in rates.items()}
    peer = max(share[_PEER], share[_PEER_AHEAD])
    most = 1 / (1 + longer * median(rates[_RANDOM]) / cores())
    tenfold = f"10 times the rows, of that rate (the system's slower reads allow {most:.0%})"
    return [
        at_least("random order, against cellstream at its best", 1 / peer, 1.3, TIMES),
        at_most("random order, bytes read over stored", read, 4, TIMES),
        at_least(tenfold, share[_TENFOLD], 0.8, SHARE),
        at_least("a scattered 10% mask, of that rate", share[_MASK], 1, SHARE),
        at_least("weights up to 5 times the mean, of that rate", share[_WEIGHTS], 1, SHARE),
    ]


def run(origin: Origin, rounds: int, *, keep: bool, rebuild: Collection[str]) -> Outcome:
    with contextlib.ExitStack() as stack:
        formats = stack.enter_context(Formats(origin.name, keep=keep, by_frequency=True))
        for format in rebuild:
            formats.delete(format)
        source = origin.open(formats)
        entries, sessions = _entries(source, formats), {}
        for name, entry in entries.items():
            disk.warm(entry.workload.paths)
            sessions[name] = stack.enter_context(Session(entry.contender, entry.workload))
            sessions[name].open(entry.workers)
        checks = _check(sessions, entries)
        rates = in_turns(rounds, lambda: {name: _turn(each) for name, each in sessions.items()})
        read = read_over_stored(entries[_RANDOM].workload)
        longer = _longer_reads(entries[_RANDOM].workload, entries[_TENFOLD].workload)
    rows = {name: entry.workload.rows for name, entry in entries.items()}
    return Outcome(
        f"{source.description}; packed by frequency, warm cache\n"
        f"Random order: {row_by_row(source).sizes}. Mask and weights: {source.sizes}\n\n"
        + rate_table("rows/s", "epoch", rates, rows),
        [*checks, *_speeds(rates, read, longer)],
        {"rates": rates, "read_over_stored": read},
    )
