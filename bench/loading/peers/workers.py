"""Batches on their way from a DataLoader's workers: as tensors, which go by shared memory."""

import multiprocessing
import warnings
from collections.abc import Iterator
from typing import Any

import scipy.sparse
import torch
from torch.utils.data import DataLoader

from bench.harness.workload import Workload
from bench.loading.loaders import Batch, Feed

TensorBatch = tuple[list[torch.Tensor], Any]  # the matrix's arrays, and the labels

warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores


def as_tensors(x: Any, labels: Any) -> TensorBatch:
    arrays = (x.data, x.indices, x.indptr) if scipy.sparse.issparse(x) else (x,)
    return [torch.from_numpy(array) for array in arrays], labels


def _matrix(workload: Workload, tensors: list[torch.Tensor], rows: int) -> Any:
    arrays: Any = tuple(tensor.numpy() for tensor in tensors)
    if workload.sparse:
        return scipy.sparse.csr_matrix(arrays, (rows, *workload.row_shape))
    return arrays[0]


def from_workers(dataset: Any, workers: int, **options: Any) -> Iterator[Any]:
    """One epoch of a DataLoader."""
    if workers:
        options["multiprocessing_context"] = "fork"
    else:
        options.pop("prefetch_factor", None)
    epoch = iter(DataLoader(dataset, num_workers=workers, **options))
    try:
        yield from epoch
    finally:
        # If the epoch is cut short, they would go on reading for seconds.
        for worker in multiprocessing.active_children():
            worker.terminate()
            worker.join()


def batches(workload: Workload, dataset: Any, workers: int, **options: Any) -> Iterator[Batch]:
    """One epoch of a dataset whose batches are made by `as_tensors`."""
    for tensors, labels in from_workers(dataset, workers, **options):
        yield _matrix(workload, tensors, len(labels)), labels


def random_rows(workload: Workload, dataset: Any, workers: int, **options: Any) -> Feed:
    """For a dataset that gives one row at a time."""
    size = workload.sizes.batch_size
    return Feed(
        lambda: batches(workload, dataset, workers, batch_size=size, shuffle=True, **options),
        burst=max(1, workers) * size,
        settings=f"random rows, {workers} workers",
    )
