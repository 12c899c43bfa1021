"""lamindb's MappedCollection, with workers that make its rows ready for a model."""

from typing import Any

import numpy as np
import torch
from lamindb.core import MappedCollection

from bench.data import values
from bench.harness.workload import Workload
from bench.loading.loaders import Feed
from bench.loading.peers.workers import from_workers
from bench.training import densify, ready


class _Rows(MappedCollection):  # type: ignore[misc]
    """Holds the labels in memory, since it would otherwise read each from its file."""

    def __init__(self, workload: Workload, genes: densify.Genes, parallel: bool) -> None:
        super().__init__(list(workload.paths), join=None, parallel=parallel)
        self._genes = slice(None) if genes is None else genes
        labels = (values.read_labels(path, workload.obs_column) for path in workload.paths)
        self._codes = torch.from_numpy(np.concatenate([each.codes for each in labels])).long()

    def __getitem__(self, number: int) -> tuple[Any, float, int]:
        row = super().__getitem__(number)["X"]
        return row[self._genes], row.sum(), number

    def collate(self, items: list[tuple[Any, float, int]]) -> ready.Ready:
        x, totals, numbers = map(np.array, zip(*items, strict=True))
        densify.scale_and_log(x.reshape(-1), totals, x.shape[1])
        return ready.Ready(torch.from_numpy(x), self._codes[numbers], numbers)


def open_feed(workload: Workload, workers: int, *, genes: densify.Genes, seed: int = 0) -> Feed:
    rows = _Rows(workload, genes, parallel=workers > 0)
    options = {
        "batch_size": workload.sizes.batch_size,
        "shuffle": True,
        "generator": torch.Generator().manual_seed(seed),
        "collate_fn": rows.collate,
        "worker_init_fn": rows.torch_worker_init_fn,
    }
    return ready.feed(workload, lambda: from_workers(rows, workers, **options))
