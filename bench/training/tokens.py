"""Ranked and binned tokens, against plain batches and against NumPy in DataLoader workers."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import anndata
import numpy as np
import torch

import annfeed
from annfeed.tokens import Binned, Ranked, Tokenizer
from bench.data import counts
from bench.harness import cache
from bench.harness.measure import in_turns, rate_of_epochs, ratio_in_turns
from bench.harness.processes import CORES
from bench.harness.report import SHARE, TIMES, Outcome, at_least, none_wrong, rate_table
from bench.harness.workload import Sizes
from bench.training import numpy_tokens

_PLAIN = "plain batches"
_BATCH_SIZE = 256  # of tokens
_PEER_CELLS = 4096  # in an epoch of NumPy's
_SECONDS_A_TURN = 0.5


def _rules(collection: annfeed.DatasetCollection) -> dict[str, Tokenizer]:
    stats = annfeed.gene_stats(collection, normalize_total=1e4, median_nonzero=True)
    medians = stats["median_nonzero"].fillna(1).to_numpy()
    ids = np.random.default_rng(0).permutation(len(medians)) + 4
    return {
        "Ranked, 2,048": Ranked(ids, 2048, divide_by=medians),
        "Ranked, 4,096": Ranked(ids, 4096, divide_by=medians, first=[2], last=[3]),
        "Binned, 1,200": Binned(ids, 1200, first=[1], pad_value=-2),
    }


def _loader(path: Path, batch_size: int = _BATCH_SIZE, **options: Any) -> annfeed.Loader:
    return annfeed.Loader(batch_size=batch_size, **options).add_paths(path, obs=[])


def _by_numpy(rule: Tokenizer, way: numpy_tokens.Way, batch: Any) -> dict[str, Any]:
    made = numpy_tokens.tokens(rule, way(rule, batch["X"]), batch["X"].shape[0])
    return {"tokens": {name: torch.from_numpy(array) for name, array in made.items()}}


def _in_workers(path: Path, rule: Tokenizer, way: numpy_tokens.Way) -> Iterable[Any]:
    """annfeed reads the rows for them."""
    return torch.utils.data.DataLoader(
        _loader(path, shuffle=True, mask=slice(0, _PEER_CELLS), preload_nchunks=2),
        batch_size=None,
        num_workers=CORES,
        collate_fn=partial(_by_numpy, rule, way),
        persistent_workers=True,
    )


def _wrong_rows(path: Path, rule: Tokenizer) -> int:
    """Of a first batch. Where there are draws, only the lengths can be compared."""
    batch = next(iter(_loader(path, tokens=rule, arrays=["X"])))
    exact = next(iter(numpy_tokens.WAYS[type(rule)].values()))
    expected = numpy_tokens.tokens(rule, exact(rule, batch["counts"]), _BATCH_SIZE)
    names = expected if isinstance(rule, Ranked) else ["mask"]
    return int(np.any([batch["tokens"][name] != expected[name] for name in names], (0, 2)).sum())


def _epoch(batches: Iterable[Any]) -> int:
    return sum(
        (each["tokens"]["ids"] if "tokens" in each else each["X"]).shape[0] for each in batches
    )


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    pool = counts.read_pool(sorted(folder.glob("*.h5ad")))
    X = pool.X[counts.resample(pool.n_obs, cells, np.random.default_rng(0))]
    with cache.scratch() as scratch:
        path = scratch / "cells.zarr"
        collection = annfeed.DatasetCollection(path).add_adatas(
            [anndata.AnnData(X, var=pool.var[[]])], encoding="packed", gene_order="frequency"
        )
        rules = _rules(collection)
        wrong = sum(_wrong_rows(path, rule) for rule in rules.values())
        # The workers start first: after a fork, a loader would have to copy its memory.
        feeds = {
            f"{name}, NumPy's {label}": _in_workers(path, rule, way)
            for name, rule in rules.items()
            for label, way in numpy_tokens.WAYS[type(rule)].items()
        }
        feeds[_PLAIN] = _loader(path, Sizes().batch_size, shuffle=True)
        for name, rule in rules.items():
            feeds[name] = _loader(path, shuffle=True, tokens=rule, to="torch")
        rows = {name: _epoch(feed) for name, feed in feeds.items()}
        rates = in_turns(
            rounds,
            lambda: {
                name: rate_of_epochs(_SECONDS_A_TURN, partial(_epoch, feed))
                for name, feed in feeds.items()
            },
        )
    targets = [none_wrong(wrong, len(rules) * _BATCH_SIZE)]
    for name in rules:
        best = max((rates[other] for other in rates if other.startswith(f"{name}, ")), key=median)
        share, times = (ratio_in_turns(rates[name], each) for each in (rates[_PLAIN], best))
        targets.append(at_least(f"{name}, of {_PLAIN}", share, 0.15, SHARE))
        targets.append(at_least(f"{name}, against NumPy", times, 5, TIMES))
    return Outcome(
        f"Tokens of {cells:,} cells with {X.nnz / cells:,.0f} non-zeros each, in batches of "
        f"{_BATCH_SIZE}; packed, warm cache. NumPy runs in {CORES} DataLoader workers\n\n"
        + rate_table("rows/s", "epoch", rates, rows),
        targets,
        {"rates": rates},
    )
