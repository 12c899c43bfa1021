"""scDataset's block sampling of h5ad files, with one of annfeed's windows in each fetch."""

import os
from typing import Any

import h5py
import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from pandas.api.types import union_categoricals
from scdataset import BlockShuffling, scDataset

from bench.data.values import backed, read_labels
from bench.harness.workload import Workload
from bench.loading.loaders import Batch, Feed
from bench.loading.peers.workers import TensorBatch, as_tensors, batches


def _read_runs(x: Any, rows: NDArray[np.int64]) -> Any:
    """Given row numbers, anndata and h5py would read row by row, and blocks would gain nothing."""
    if isinstance(x, h5py.Dataset):
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return np.concatenate([x[run[0] : run[-1] + 1] for run in runs])
    mask = np.zeros(x.shape[0], bool)
    mask[rows] = True
    return x[mask]


class _Files:
    """Backed matrices, read and stacked as by an AnnCollection, which cannot back obsm."""

    def __init__(self, workload: Workload) -> None:
        labels = [read_labels(path, workload.obs_column) for path in workload.paths]
        self._workload = workload
        self._labels = union_categoricals(labels)
        self._starts = np.cumsum([0, *map(len, labels)])
        self._opened: dict[int, list[Any]] = {}

    def __len__(self) -> int:
        return len(self._labels)

    def _matrices(self) -> list[Any]:
        if (pid := os.getpid()) not in self._opened:  # HDF5's handles must not cross a fork
            paths, element = self._workload.paths, self._workload.element
            self._opened[pid] = [backed(h5py.File(path)[element]) for path in paths]
        return self._opened[pid]

    def __getitem__(self, ascending: NDArray[np.int64]) -> Batch:
        shares = np.split(ascending, np.searchsorted(ascending, self._starts[1:-1]))
        blocks = [
            _read_runs(x, rows - start)
            for x, rows, start in zip(self._matrices(), shares, self._starts[:-1], strict=True)
            if len(rows)
        ]
        stack = scipy.sparse.vstack if self._workload.sparse else np.concatenate
        return stack(blocks), self._labels[ascending]


def _take(fetched: Batch, rows: NDArray[np.int64]) -> TensorBatch:
    return as_tensors(fetched[0][rows], fetched[1][rows])


def open_feed(workload: Workload, workers: int, block_size: int | None = None) -> Feed:
    sizes = workload.sizes
    block_size = block_size or sizes.chunk_size
    factor = max(1, sizes.window_rows // sizes.batch_size)
    dataset = scDataset(
        _Files(workload),
        BlockShuffling(block_size=block_size),
        batch_size=sizes.batch_size,
        fetch_factor=factor,
        batch_callback=_take,
    )
    return Feed(
        lambda: batches(workload, dataset, workers, batch_size=None, prefetch_factor=factor + 1),
        burst=max(1, workers) * factor * sizes.batch_size,
        settings=f"block size {block_size}, fetch factor {factor}, {workers} workers",
    )
