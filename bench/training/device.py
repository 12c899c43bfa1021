"""preload_to_gpu against moving each batch in the training loop. `make gpu` runs it."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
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


def _epoch(path: Path, method: str, options: argparse.Namespace) -> Callable[[], Iterator[Pair]]:
    arguments, move = METHODS[method]
    sampler = annfeed.samplers.RandomSampler(
        64,
        max(32, options.batch_size // 16),
        options.batch_size,
        replacement=True,
        num_samples=options.batches * options.batch_size,
        rng=np.random.default_rng(0),
    )
    loader = annfeed.Loader(
        batch_sampler=sampler,
        to="torch",
        normalize_total=1e4,
        log1p=True,
        codes=["cell_type"],
        **arguments,
    ).add_paths(path, obs=[])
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
        yield rate_table(f"cells/s, {title}", "epoch", rates, rows)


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
    print(f"Dense, normalised float32 batches of {options.batch_size:,} x {synthetic.GENES:,}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.h5ad"
        synthetic.counts(DISTINCT_CELLS).write_h5ad(path)
        for table in measure(path, options):
            print(f"\n{table}", flush=True)


if __name__ == "__main__":
    main()
