"""Batches on their way from a DataLoader's workers: as tensors, which go by shared memory."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.utils.data import DataLoader

from bench.loaders import Batch
from bench.workload import Workload

Parcel = tuple[list[torch.Tensor], Any]  # the matrix's arrays, and the labels

warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores


def parcel(x: Any, labels: Any) -> Parcel:
    arrays = (x.data, x.indices, x.indptr) if scipy.sparse.issparse(x) else (x,)
    return [torch.from_numpy(array) for array in arrays], labels


def batches(workload: Workload, dataset: Any, workers: int, **options: Any) -> Iterator[Batch]:
    """One epoch of a dataset whose batches are parcels."""
    if workers:
        options["multiprocessing_context"] = "fork"
    else:
        options.pop("prefetch_factor", None)
    for tensors, labels in DataLoader(dataset, num_workers=workers, **options):
        arrays: Any = tuple(tensor.numpy() for tensor in tensors)
        if workload.sparse:
            yield scipy.sparse.csr_matrix(arrays, (len(labels), *workload.row_shape)), labels
        else:
            yield np.asarray(arrays[0]), labels
