"""How an epoch's time grows when one stored chunk spans all rows."""

from pathlib import Path
from statistics import median
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.sparse
import zarr

from bench.data import values
from bench.harness import cache
from bench.harness.report import TIMES, Outcome, at_most, none_wrong, table
from bench.harness.session import Session
from bench.harness.workload import Workload
from bench.loading.loaders import ANNFEED_H5AD

_COLUMN = "label"
_NON_ZEROS, _GAP = 100, 20
_DENSE_COLUMNS, _COLUMNS_A_CHUNK = 200, 10
_MOST_SECONDS = 20  # after which the rest of an epoch is extrapolated
_LAYOUTS = {"sparse in one chunk": True, "dense chunked by columns": False}


def _matrix(rows: int, sparse: bool) -> Any:
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (rows, _NON_ZEROS if sparse else _DENSE_COLUMNS)).astype("float32")
    if not sparse:
        return counts
    columns = rng.integers(_GAP, size=counts.shape) + _GAP * np.arange(_NON_ZEROS)
    arrays = counts.ravel(), columns.ravel(), _NON_ZEROS * np.arange(rows + 1)
    return scipy.sparse.csr_matrix(arrays, (rows, _GAP * _NON_ZEROS))


def _write_tall(root: Any, x: Any, **compression: Any) -> None:
    def store(group: Any, name: str, array: Any, chunks: tuple[int, ...]) -> None:
        del group[name]
        anndata.io.write_elem(group, name, array, dataset_kwargs={"chunks": chunks, **compression})

    if scipy.sparse.issparse(x):
        store(root["X"], "data", x.data, (x.nnz,))
        store(root["X"], "indices", x.indices, (x.nnz,))
    else:
        store(root, "X", x, (len(x), _COLUMNS_A_CHUNK))


def _write(path: Path, rows: int, sparse: bool) -> tuple[Workload, values.Keys]:
    x, labels = _matrix(rows, sparse), pd.Categorical((np.arange(rows) % 12).astype(str))
    obs = pd.DataFrame({_COLUMN: labels}, np.arange(rows).astype(str))
    data = anndata.AnnData(x, obs)
    if path.suffix == ".h5ad":
        data.write_h5ad(path)
        with h5py.File(path, "r+") as file:
            _write_tall(file, x, compression="gzip", compression_opts=1)
    else:
        root = zarr.open_group(path, mode="w", zarr_format=2)
        anndata.io.write_elem(root, "/", data)
        _write_tall(root, x)
    size = 8 * x.nnz if sparse else x.nbytes
    workload = Workload(path.name, (path,), rows, size, _COLUMN, x.shape[1:], x.dtype, sparse)
    return workload, values.row_keys(x, labels)


def _first_epoch(workload: Workload) -> float:
    """Its seconds in a new process, which has no chunk decoded yet, without opening the file."""
    with Session(ANNFEED_H5AD, workload) as session:
        session.open()
        return workload.rows / session.timed_pass(_MOST_SECONDS).rate


def _check(workload: Workload, reference: values.Keys) -> tuple[int, int]:
    with Session(ANNFEED_H5AD, workload) as session:
        session.open()
        keys = session.sample(limit=1).keys
    return values.count_strangers(keys, reference), len(keys)


def run(rows: int, rounds: int) -> Outcome:
    seconds, checks = {}, []
    for title, sparse in _LAYOUTS.items():
        for suffix in "h5ad", "zarr":
            with cache.scratch() as folder:
                pair = [_write(folder / f"{n}.{suffix}", n, sparse) for n in (rows, 10 * rows)]
                checks += [_check(*each) for each in pair]
                turns = [[_first_epoch(each) for each, _ in pair] for _ in range(rounds)]
            seconds[f"{title}, {suffix}"] = [median(each) for each in zip(*turns, strict=True)]
    lines = [[name, *(f"{each:.3f} s" for each in pair)] for name, pair in seconds.items()]
    growth = (
        at_most(f"{name}, time for 10 times the rows", long / short, 12, TIMES)
        for name, (short, long) in seconds.items()
    )
    return Outcome(
        "A first epoch of compressed chunks that span all rows, warm cache\n\n"
        + table([["Layout", f"{rows:,} rows", f"{10 * rows:,} rows"], *lines]),
        [none_wrong(*map(sum, zip(*checks, strict=True))), *growth],
        {"rows": rows, "seconds": seconds},
    )
