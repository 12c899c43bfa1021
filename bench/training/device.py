"""preload_to_gpu against moving each batch in the training loop. `make gpu` runs it."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

import annfeed
from bench.data import synthetic
from bench.harness.report import rate_table

Pair = tuple[torch.Tensor, torch.Tensor]  # dense rows and their labels, on the device
Step = Callable[[torch.Tensor, torch.Tensor], None]

DEVICE = "cuda"
DISTINCT_CELLS = 8192
HIDDEN_UNITS = 1024
LONGER = 8  # Epochs of plain counts have this many times the batches, since they are so fast.


def _as_given(batch: Any) -> Pair:
    return batch["X"], batch["codes"]["cell_type"]


def _moved(batch: Any) -> Pair:
    X, labels = _as_given(batch)
    return X.to(DEVICE).to_dense(), labels.to(DEVICE)


def _pinned(batch: Any) -> Pair:
    X, labels = (each.pin_memory().to(DEVICE, non_blocking=True) for each in _as_given(batch))
    return X, labels


# The loader's arguments, and what the loop does to each batch.
METHODS: dict[str, tuple[dict[str, bool], Callable[[Any], Pair]]] = {
    "preload_to_gpu": ({"dense": True, "preload_to_gpu": True}, _as_given),
    "sparse, .to(), .to_dense()": ({}, _moved),
    "dense, .to()": ({"dense": True}, _moved),
    "dense, .pin_memory(), .to()": ({"dense": True}, _pinned),
}


def _training_step() -> Step:
    model = torch.nn.Sequential(
        torch.nn.Linear(synthetic.GENES, HIDDEN_UNITS),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN_UNITS, len(synthetic.CELL_TYPES)),
    ).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step(X: torch.Tensor, labels: torch.Tensor) -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(X), labels).backward()
        optimizer.step()

    return step


def _loader(path: Path, batch_size: int, batches: int, **arguments: Any) -> annfeed.Loader:
    sampler = annfeed.samplers.RandomSampler(
        64,
        max(32, batch_size // 16),
        batch_size,
        replacement=True,
        num_samples=batches * batch_size,
        rng=np.random.default_rng(0),
    )
    return annfeed.Loader(batch_sampler=sampler, **arguments).add_paths(path, obs=[])


def _epoch(path: Path, method: str, options: argparse.Namespace) -> Callable[[], Iterator[Pair]]:
    arguments, move = METHODS[method]
    shared = {"to": "torch", "normalize_total": 1e4, "log1p": True, "codes": ["cell_type"]}
    loader = _loader(path, options.batch_size, options.batches, **shared, **arguments)
    return lambda: map(move, loader)


def _check_agreement(epochs: Iterable[Callable[[], Iterator[Pair]]]) -> None:
    expected, *others = (next(epoch()) for epoch in epochs)
    if not all(all(map(torch.equal, pair, expected)) for pair in others):
        raise SystemExit("the methods give different batches")


def _rate(batches: Callable[[], Iterator[Pair]], step: Step) -> float:
    torch.cuda.synchronize()
    start, rows = time.perf_counter(), 0
    for X, labels in batches():
        step(X, labels)
        rows += len(X)
    torch.cuda.synchronize()
    return rows / (time.perf_counter() - start)


def measure(path: Path, options: argparse.Namespace) -> Iterator[str]:
    epochs = {method: _epoch(path, method, options) for method in METHODS}
    _check_agreement(epochs.values())
    rows = dict.fromkeys(METHODS, options.batches * options.batch_size)
    for title, step in ("no model", lambda X, labels: None), ("training", _training_step()):
        # The methods take turns, and the first round only warms up.
        rounds = [
            {method: _rate(epoch, step) for method, epoch in epochs.items()}
            for _ in range(1 + options.rounds)
        ]
        rates = {method: [each[method] for each in rounds[1:]] for method in METHODS}
        yield rate_table(f"cells/s, normalised and dense, {title}", "epoch", rates, rows)


def _count_methods() -> Iterator[tuple[str, dict[str, Any], Callable[[Any], Any]]]:
    """Each has a name, the loader's arguments, and what the loop does to X."""
    sent = {"preload_to_gpu": True}
    yield "left on the CPU", {"to": "torch"}, lambda X: X
    yield "torch, .to()", {"to": "torch"}, lambda X: X.to(DEVICE)
    yield "torch, preload_to_gpu", {"to": "torch", **sent}, lambda X: X
    yield "torch, preload_to_gpu, dense", {"to": "torch", "dense": True, **sent}, lambda X: X
    if find_spec("cupy"):
        yield "CuPy, preload_to_gpu", sent, lambda X: X
    if find_spec("jax"):
        # JAX would take most of the GPU's memory at once.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        if jax.default_backend() != "cpu":
            dense = {"to": "jax", "dense": True, **sent}
            yield "JAX, preload_to_gpu, dense", dense, lambda X: X.block_until_ready()


def measure_counts(path: Path, options: argparse.Namespace) -> str:
    batches, rates = LONGER * options.batches, {}
    for name, arguments, move in _count_methods():
        loader = _loader(path, options.batch_size, batches, **arguments)
        rounds = []
        for _ in range(1 + options.rounds):
            start = time.perf_counter()
            for batch in loader:
                move(batch["X"])
            torch.cuda.synchronize()
            rounds.append(batches * options.batch_size / (time.perf_counter() - start))
        rates[name] = rounds[1:]
    rows = dict.fromkeys(rates, batches * options.batch_size)
    return rate_table("cells/s, counts, no model", "epoch", rates, rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.training.device", description=__doc__)
    parser.add_argument("--batch-size", type=int, default=4096)
    parser.add_argument("--batches", type=int, default=32, help="in an epoch")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(vars(options).values()) < 1:
        parser.error("each number must be at least 1")
    if not torch.cuda.is_available():
        print("skipped: the device benchmark needs a GPU that torch can use")
        return
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(
        f"float32 batches of {options.batch_size:,} x {synthetic.GENES:,} from a packed collection"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.zarr"
        cells = synthetic.counts(DISTINCT_CELLS)
        annfeed.DatasetCollection(path).add_adatas([cells], encoding="packed")
        print(f"\n{measure_counts(path, options)}", flush=True)
        for table in measure(path, options):
            print(f"\n{table}", flush=True)


if __name__ == "__main__":
    main()
