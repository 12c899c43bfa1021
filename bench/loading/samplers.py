"""What masks, classes and weights cost, against plain random sampling of the same collection."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import annfeed
from annfeed.abc import Sampler
from annfeed.samplers import ClassSampler, RandomSampler, WeightedClassSampler
from bench.data import counts
from bench.harness.measure import in_turns
from bench.harness.processes import isolated
from bench.harness.report import Outcome, Target, rate_table
from bench.harness.workload import Workload

_PLAIN = "RandomSampler"
_HELD_TO_TARGET = ("90% mask", "ClassSampler", "WeightedClassSampler")
_SECONDS_A_TURN = 1.5


def _samplers(workload: Workload, collection: annfeed.DatasetCollection) -> dict[str, Sampler]:
    sizes = workload.sizes.chunk_size, workload.sizes.preload_nchunks, workload.sizes.batch_size
    labels = collection.obs([workload.obs_column])[workload.obs_column]
    by_class = {"classes": labels.array, "num_samples": workload.rows}
    draws = np.random.default_rng(0).random(workload.rows)
    return {
        _PLAIN: RandomSampler(*sizes),
        "90% mask": RandomSampler(*sizes, mask=draws < 0.9),
        "ClassSampler": ClassSampler(*sizes, **by_class),
        "WeightedClassSampler": WeightedClassSampler(*sizes, **by_class),
        "weights, largest 5x the mean": RandomSampler(*sizes, weights=np.where(draws < 0.1, 9, 1)),
    }


def _rate(loader: "annfeed.Loader", column: str) -> float:
    rows, start = 0, time.perf_counter()
    while time.perf_counter() - start < _SECONDS_A_TURN:
        for batch in loader:
            rows += min(batch["X"].shape[0], len(batch["obs"][column].array.codes))
    return rows / (time.perf_counter() - start)


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    workload = isolated(counts.prepare, folder, cells)
    column = workload.obs_column
    with tempfile.TemporaryDirectory(dir=workload.paths[0].parent) as scratch:
        path = Path(scratch) / "grouped.zarr"
        collection = annfeed.DatasetCollection(path).add_adatas(workload.paths, groupby=column)
        loaders = {
            name: annfeed.Loader(batch_sampler=sampler).add_paths(path, obs=[column])
            for name, sampler in _samplers(workload, collection).items()
        }
        for loader in loaders.values():
            _rate(loader, column)  # so that every loader has its buffers
        rates = in_turns(
            rounds, lambda: {name: _rate(each, column) for name, each in loaders.items()}
        )
    shares = {name: median(rates[name]) / median(rates[_PLAIN]) for name in _HELD_TO_TARGET}
    return Outcome(
        f"Sampling {workload.description}, preshuffled by annfeed with groupby\n\n"
        + rate_table("samples/s", "epoch", rates, dict.fromkeys(rates, cells)),
        [
            Target(name, "at least 80%", f"{share:.1%}", share >= 0.8)
            for name, share in shares.items()
        ],
        {"rates": rates},
    )
