"""What thinning costs, and whether memory grows with any of the stages or with sets."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import annfeed
from annfeed.samplers import SetSampler
from annfeed.tokens import Binned, Ranked, Sampled
from bench.data import counts
from bench.harness import cache, memory
from bench.harness.measure import in_turns, rate_of_epochs, ratio_in_turns
from bench.harness.processes import isolated
from bench.harness.progress import say
from bench.harness.report import MB, SHARE, Outcome, at_least, rate_table
from bench.harness.workload import Sizes

_PLAIN, _THINNED = "plain batches", "thin=0.5"
_CHANCES = {_PLAIN: None, _THINNED: 0.5, "thin=(0.2, 0.8)": (0.2, 0.8)}
_SECONDS_A_TURN = 0.5
_GENES = 2000
_SMALL = {"batch_size": 256, "preload_nchunks": 4, "shuffle": True}


@contextlib.contextmanager
def _packed(folder: Path, cells: int) -> Iterator[Path]:
    with cache.scratch() as scratch:
        source, path = scratch / "cells.h5ad", scratch / "cells.zarr"
        counts.write_h5ad(source, sorted(folder.glob("*.h5ad")), cells)
        collection = annfeed.DatasetCollection(path)
        collection.add_adatas([source], encoding="packed", gene_order="frequency")
        yield path


def _epoch(loader: annfeed.Loader) -> int:
    return sum(len(batch["obs"]) for batch in loader)


def thinning(folder: Path, cells: int, rounds: int) -> Outcome:
    with _packed(folder, cells) as path:
        loader = partial(annfeed.Loader, batch_size=Sizes().batch_size, shuffle=True)
        epochs = {
            name: partial(_epoch, loader(thin=thin).add_paths(path))
            for name, thin in _CHANCES.items()
        }
        rows = {name: epoch() for name, epoch in epochs.items()}  # so that each has its buffers
        rates = in_turns(
            rounds,
            lambda: {name: rate_of_epochs(_SECONDS_A_TURN, each) for name, each in epochs.items()},
        )
    share = ratio_in_turns(rates[_THINNED], rates[_PLAIN])
    return Outcome(
        f"Thinning {cells:,} resampled cells; packed, warm cache\n\n"
        + rate_table("cells/s", "epoch", rates, rows),
        [at_least(f"{_THINNED}, of {_PLAIN}", share, 0.5, SHARE)],
        {"rates": rates},
    )


def _sets(collection: annfeed.DatasetCollection) -> dict[str, Any]:
    obs = collection.obs([counts.COLUMN])
    control = {counts.COLUMN: obs[counts.COLUMN].iloc[0]}
    sampler = SetSampler(obs, by=[counts.COLUMN], set_size=64, sets_per_batch=4, control=control)
    return {"batch_sampler": sampler, "thin": 0.5}


def _tokens(kind: Any, collection: annfeed.DatasetCollection) -> dict[str, Any]:
    return _SMALL | {"tokens": kind(np.arange(_GENES) + 1, length=512), "thin": 0.5}


def _scaled(_: annfeed.DatasetCollection) -> dict[str, Any]:
    steps = {"thin": (0.2, 0.8), "normalize_total": 1e4, "log1p": True, "scale": (1, 2), "clip": 10}
    return _SMALL | steps | {"dense": True, "arrays": ["X"], "measured": True, "transform": dict}


_CASES: dict[str, Callable[[annfeed.DatasetCollection], dict[str, Any]]] = {
    "every step on values": _scaled,
    "sets with controls": _sets,
    **{f"{kind.__name__} tokens": partial(_tokens, kind) for kind in (Ranked, Binned, Sampled)},
}


def _open(path: Path, case: str) -> Callable[[], int]:
    collection = annfeed.DatasetCollection(path, mode="r")
    loader = annfeed.Loader(**_CASES[case](collection))
    return partial(_epoch, loader.add_paths(path, var=collection.var.index[:_GENES]))


def growth(folder: Path, cells: int) -> Outcome:
    found = {}
    with _packed(folder, cells) as path:
        for case in _CASES:
            found[case] = isolated(memory.over_epochs, partial(_open, path, case))
            say(f"{case}: {', '.join(f'{peak / MB:.0f}' for peak in found[case].peaks)} MB")
    return Outcome(
        f"Peak memory with {cells:,} resampled cells and their {_GENES:,} commonest genes",
        [each.growth_target(f"{case},") for case, each in found.items()],
        {case: asdict(each) for case, each in found.items()},
    )
