"""The h5ad files that the preshuffler is measured on, uncompressed as anndata writes them."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd

from bench.data import synthetic
from bench.data.counts import resample
from bench.harness.cache import cached, digest

LAYOUTS = ["csr", "csc", "dense"]
_STUDIES = 4
_POOL_CELLS = 4_000
_TILE_CELLS = 1_024
_DENSE_GENES = 2_000
_ITEMS_A_WRITE = 1 << 22


@dataclass(frozen=True)
class Inputs:
    description: str
    paths: list[Path]
    rows: int


def _obs(prefix: str, rows: int) -> pd.DataFrame:
    types = np.arange(rows) * len(synthetic.CELL_TYPES) // rows
    return pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(types, pd.Index(synthetic.CELL_TYPES))},
        index=[f"{prefix}-{row}" for row in range(rows)],
    )


def _write_studies(folder: Path, sources: list[Path], rows: int) -> None:
    print(f"writing {_STUDIES} studies of {rows:,} cells in all", file=sys.stderr)
    folder.mkdir()
    pools = [anndata.read_h5ad(path) for path in sources] or synthetic.studies(_POOL_CELLS, 2)
    rng = np.random.default_rng(0)
    for number, share in enumerate(np.array_split(np.arange(rows), _STUDIES)):
        pool = pools[number % len(pools)]
        pool.var_names_make_unique()
        x = pool.X[resample(pool.n_obs, len(share), rng)]
        x.data[x.indptr[1:] - 1] += number  # Studies that share cells would be refused.
        study = anndata.AnnData(X=x, obs=_obs(f"study{number}", len(share)), var=pool.var[[]])
        study.obs["pct_mito"] = rng.exponential(4, len(share)).astype(np.float32)
        study.obs["doublet"] = rng.random(len(share)) < 0.01
        # As with real symbols, a few genes share one.
        study.var["symbol"] = study.var_names[
            np.arange(study.n_vars) - (np.arange(study.n_vars) % 1000 == 1)
        ]
        study.write_h5ad(folder / f"study{number}.h5ad")


def studies(folder: Path, rows: int) -> Inputs:
    """Resampled from the h5ad files in `folder`, or generated ones, each with its own genes."""
    sources = sorted(folder.glob("*.h5ad"))
    name = f"studies-{rows}-{digest(__file__, *(sources or [synthetic.__file__]))}"
    paths = sorted(cached(name, lambda path: _write_studies(path, sources, rows)).iterdir())
    origin = ", ".join(file.name for file in sources) or "generated counts"
    return Inputs(
        f"{rows:,} cells in {len(paths)} h5ad files, resampled from {origin}", paths, rows
    )


def _store_tiled(parent: h5py.Group, name: str, tile: Any, repeats: int) -> None:
    array = parent.create_dataset(name, (len(tile) * repeats, *tile.shape[1:]), tile.dtype)
    for start in range(0, len(array), len(tile)):
        array[start : start + len(tile)] = tile


def _store_csr(group: h5py.Group, tile: Any, repeats: int) -> None:
    _store_tiled(group, "data", tile.data, repeats)
    _store_tiled(group, "indices", tile.indices, repeats)
    group["indptr"] = np.append(0, np.cumsum(np.tile(np.diff(tile.indptr), repeats)))


def _store_csc(group: h5py.Group, tile: Any, repeats: int) -> None:
    """Each row's repeats are neighbours here, which lets the columns be written in order."""
    tile = tile.tocsc()
    data = group.create_dataset("data", (tile.nnz * repeats,), tile.dtype)
    indices = group.create_dataset("indices", data.shape, np.int32)
    step = max(1, _ITEMS_A_WRITE // repeats)
    for start in range(0, tile.nnz, step):
        place = slice(start * repeats, min(start + step, tile.nnz) * repeats)
        data[place] = np.repeat(tile.data[start : start + step], repeats)
        firsts = tile.indices[start : start + step, None] * repeats
        indices[place] = (firsts + np.arange(repeats, dtype=np.int32)).ravel()
    group["indptr"] = tile.indptr.astype(np.int64) * repeats


def _write_repeated(path: Path, layout: str, tile: anndata.AnnData, repeats: int) -> None:
    rows = tile.n_obs * repeats
    print(f"writing {rows:,} cells as {layout}", file=sys.stderr)
    anndata.AnnData(obs=_obs("cell", rows), var=tile.var).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        if layout == "dense":
            _store_tiled(file, "X", tile.X.toarray(), repeats)
            file["X"].attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        else:
            (_store_csr if layout == "csr" else _store_csc)(file.create_group("X"), tile.X, repeats)
            encoding = {"encoding-type": f"{layout}_matrix", "encoding-version": "0.1.0"}
            file["X"].attrs.update(encoding | {"shape": (rows, tile.n_vars)})


def repeated(layout: str, least_bytes: int, times: int) -> Inputs:
    """Exactly `times` as many generated cells as take at least `least_bytes`, decoded."""
    tile = synthetic.counts(_TILE_CELLS)
    if layout == "dense":
        tile = tile[:, :_DENSE_GENES].copy()
    tile_bytes = tile.n_obs * tile.n_vars * 4 if layout == "dense" else tile.X.nnz * 8
    repeats = math.ceil(least_bytes / tile_bytes) * times
    name = f"{layout}-{repeats}-{digest(__file__, synthetic.__file__)}.h5ad"
    path = cached(name, lambda path: _write_repeated(path, layout, tile, repeats))
    return Inputs(f"{tile_bytes * repeats / 1e6:,.0f} MB", [path], tile.n_obs * repeats)
