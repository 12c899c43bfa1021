"""lamindb's MappedCollection on local h5ad files, without an instance."""

from typing import Any

import numpy as np
import scipy.sparse
from lamindb.core import MappedCollection

from bench.harness.workload import Workload
from bench.loading.loaders import Feed
from bench.loading.peers.workers import TensorBatch, as_tensors, random_rows


class _Rows(MappedCollection):  # type: ignore[misc]
    """Makes a sparse row sparse again at once, which costs less than stacking it dense would."""

    def __init__(self, workload: Workload, parallel: bool) -> None:
        self._workload = workload
        in_obsm = workload.element.startswith("obsm/")
        super().__init__(
            list(workload.paths),
            layers_keys=[] if in_obsm else "X",
            obsm_keys=workload.element.removeprefix("obsm/") if in_obsm else None,
            obs_keys=workload.obs_column,
            join=None,
            encode_labels=False,
            parallel=parallel,
        )

    def __getitem__(self, number: int) -> tuple[Any, Any]:
        item = super().__getitem__(number)
        row = item[self._workload.element.replace("/", "_")]
        if self._workload.sparse:
            columns = np.flatnonzero(row != 0)
            row = row[columns], columns.astype(np.int32)
        return row, item[self._workload.obs_column]

    def collate(self, items: list[tuple[Any, Any]]) -> TensorBatch:
        rows, labels = zip(*items, strict=True)
        if not self._workload.sparse:
            return as_tensors(np.stack(rows), labels)
        values, columns = zip(*rows, strict=True)
        arrays = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, values)])
        shape = len(rows), *self._workload.row_shape
        return as_tensors(scipy.sparse.csr_matrix(arrays, shape), labels)


def open_feed(workload: Workload, workers: int) -> Feed:
    rows = _Rows(workload, parallel=workers > 0)
    return random_rows(
        workload, rows, workers, collate_fn=rows.collate, worker_init_fn=rows.torch_worker_init_fn
    )
