"""A few thousand cells, resampled into an h5ad file or a collection that annbatch writes."""

import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray

from bench.data import synthetic
from bench.harness.cache import cached, digest
from bench.harness.workload import Workload
from bench.loading.loaders import use_zarrs

_GENERATED_CELLS = 5_000
COLUMN = "group"
PBMC_FILE = "pbmc4k_half.h5ad"
_GROUPS = 12


def read_pool(sources: list[Path]) -> anndata.AnnData:
    if not sources:
        return synthetic.counts(_GENERATED_CELLS)
    studies = [anndata.read_h5ad(path) for path in sources]
    for study in studies:
        study.var_names_make_unique()
    pool = anndata.concat(studies, join="outer", index_unique="-")
    pool.X.sort_indices()
    return pool


def resample(pool_size: int, rows: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Shuffles of the pool's two halves in turn, so a cell's repeats are half a pool apart."""
    halves = np.array_split(rng.permutation(pool_size), 2)
    turns = [rng.permutation(half) for _ in range(rows // pool_size + 1) for half in halves]
    return np.concatenate(turns)[:rows]


def write_h5ad(path: Path, sources: list[Path], rows: int) -> None:
    """A cell has the same label in all its repeats."""
    pool = read_pool(sources)
    cells = resample(pool.n_obs, rows, np.random.default_rng(0))
    groups = pd.Categorical.from_codes(cells % _GROUPS, [f"group {i}" for i in range(_GROUPS)])
    names = [f"{cell}-{row}" for row, cell in enumerate(cells)]
    obs = pd.DataFrame({COLUMN: groups}, index=names)
    anndata.AnnData(X=pool.X[cells], obs=obs, var=pool.var[[]]).write_h5ad(path)


def _write(path: Path, sources: list[Path], rows: int) -> None:
    import annbatch  # slow, and needed only here

    print(f"writing {rows:,} cells with annbatch", file=sys.stderr)
    resampled = path.with_suffix(".h5ad")
    write_h5ad(resampled, sources, rows)
    use_zarrs()
    # The order is random already, and another shuffle would bring repeats together.
    annbatch.DatasetCollection(path).add_adatas([resampled], shuffle=False)


def _check_no_repeat_in_a_chunk(dataset: zarr.Group) -> None:
    """A compressor would store the second copy for nothing, and flatter every loader."""
    cells = np.array(
        [int(name.split("-")[0]) for name in anndata.io.read_elem(dataset["obs"]).index]
    )
    indptr = dataset["X/indptr"][:]
    for array in dataset["X/data"], dataset["X/indices"]:
        (chunk,) = array.chunks
        starts = np.arange(0, array.shape[0], chunk)
        firsts = np.searchsorted(indptr, starts, side="right") - 1
        ends = np.searchsorted(indptr, starts + chunk)
        for first, end in zip(firsts, ends, strict=True):
            if len(np.unique(cells[first:end])) < len(cells[first:end]):
                raise SystemExit(f"{array.path}: a cell occurs twice in rows {first} to {end}")


def prepare(folder: Path, rows: int) -> Workload:
    """Resamples the h5ad files in `folder`, or generated cells where there are none."""
    sources = sorted(folder.glob("*.h5ad"))
    recipe = digest(__file__, *(sources or [synthetic.__file__]))
    path = cached(f"counts-{rows}-{recipe}.zarr", lambda p: _write(p, sources, rows))

    datasets = [dataset for _, dataset in zarr.open_group(path, mode="r").groups()]
    for dataset in datasets:
        _check_no_repeat_in_a_chunk(dataset)
    nnz = sum(dataset["X/data"].shape[0] for dataset in datasets)
    origin = ", ".join(file.name for file in sources) or "generated counts"
    return Workload(
        description=f"{rows:,} cells resampled from {origin}; {nnz / rows:,.0f} non-zeros a cell",
        paths=(path,),
        rows=rows,
        batch_bytes=nnz * (datasets[0]["X/data"].dtype.itemsize + np.dtype(np.int32).itemsize),
        obs_column=COLUMN,
        row_shape=(datasets[0]["X"].attrs["shape"][1],),
        dtype=datasets[0]["X/data"].dtype,
    )
