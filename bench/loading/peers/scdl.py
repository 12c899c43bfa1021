"""BioNeMo's SCDL: memory-mapped CSR arrays, an archive for each input, and its own collation."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from bionemo.scdl.io.single_cell_memmap_dataset import SingleCellMemMapDataset
from bionemo.scdl.util.torch_dataloader_utils import collate_sparse_matrix_batch
from torch.utils.data import ConcatDataset, StackDataset

from bench.data.values import read_labels
from bench.harness.workload import Workload
from bench.loading.loaders import Feed
from bench.loading.peers.workers import TensorBatch, random_rows

_LABELS = "labels.npy"

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def convert(workload: Workload, h5ad: Path, archive: Path) -> None:
    """The labels go beside the arrays, as SCDL's own look-up of one takes longer than its row."""
    dtype = workload.dtype.name if workload.dtype.kind in "uf" else None  # it has no signed types
    SingleCellMemMapDataset(str(archive), str(h5ad), data_dtype=dtype, use_X_not_raw=True)
    np.save(archive / _LABELS, np.asarray(read_labels(h5ad, workload.obs_column), str))


def _collate(dtype: np.dtype, items: list[tuple[Any, Any]]) -> TensorBatch:
    rows, labels = zip(*items, strict=True)
    x = collate_sparse_matrix_batch(list(rows))
    values = torch.from_numpy(x.values().numpy().astype(dtype, copy=False))
    return [values, x.col_indices().int(), x.crow_indices().int()], np.array(labels)


def open_feed(workload: Workload, workers: int) -> Feed:
    archives = [SingleCellMemMapDataset(str(path)) for path in workload.paths]
    labels = np.concatenate([np.load(path / _LABELS) for path in workload.paths])
    return random_rows(
        workload,
        StackDataset(ConcatDataset(archives), labels),
        workers,
        collate_fn=partial(_collate, workload.dtype),
    )
