"""gene_stats against plain streaming, and seurat_v3 against scanpy on the same rows on disk."""

import time
import warnings
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

import annfeed
from bench.data import counts
from bench.harness.cache import scratch
from bench.harness.measure import in_turns, ratio_in_turns
from bench.harness.processes import CORES, isolated
from bench.harness.progress import timed
from bench.harness.report import MB, SHARE, TIMES, Outcome, at_least, at_most, rate_table, table
from bench.scale.probes import peak_memory

_ROWS_A_FILE = 65_536
_SCANPY_CHUNK_ROWS = 8192
_FIRST_CALL_ROWS = 2048
_KINDS: dict[str, dict[str, Any]] = {
    "portable": {},
    "packed": {"encoding": "packed"},
    "packed by frequency": {"encoding": "packed", "gene_order": "frequency"},
}
_CHOOSING_ROUNDS = 3


def _stream(path: Path) -> None:
    for _ in annfeed.Loader(batch_size=4096, shuffle=True).add_paths(path, obs=[]):
        pass


def _by_annfeed(path: Path) -> tuple[float, int, set[str]]:
    """As for scanpy, a first call on a few rows imports what is needed."""
    few = np.arange(annfeed.DatasetCollection(path).n_obs) < _FIRST_CALL_ROWS
    annfeed.highly_variable_genes(path, mask=few)
    start = time.perf_counter()
    chosen = annfeed.highly_variable_genes(path)["highly_variable"]
    return time.perf_counter() - start, peak_memory(), set(chosen.index[chosen])


def _by_scanpy(paths: list[Path]) -> tuple[float, int, set[str]]:
    """With Dask, as scanpy takes no backed matrix here. A first call compiles its loops."""
    import anndata
    import dask
    import dask.array
    import h5py
    import scanpy
    import zarr

    warnings.simplefilter("ignore")
    dask.config.set(num_workers=CORES)
    groups: list[Any] = [h5py.File(p) if p.is_file() else zarr.open_group(p) for p in paths]
    read = partial(anndata.experimental.read_elem_lazy, chunks=(_SCANPY_CHUNK_ROWS, -1))
    rows = dask.array.concatenate([read(group["X"]) for group in groups])
    var = anndata.io.read_elem(groups[0]["var"])
    scanpy.pp.highly_variable_genes(
        anndata.AnnData(rows[:_FIRST_CALL_ROWS], var=var), flavor="seurat_v3"
    )
    adata = anndata.AnnData(rows, var=var)
    seconds = timed(
        partial(scanpy.pp.highly_variable_genes, adata, flavor="seurat_v3", check_values=False)
    )
    return seconds, peak_memory(), set(adata.var_names[adata.var["highly_variable"]])


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    with scratch() as work:
        copies = -(-cells // _ROWS_A_FILE)
        files, rows = [work / "cells.h5ad"] * copies, cells // copies * copies
        isolated(counts.write_h5ad, files[0], sorted(folder.glob("*.h5ad")), rows // copies)
        passes = {}
        for kind, options in _KINDS.items():
            path = work / f"{kind}.zarr"
            with warnings.catch_warnings(action="ignore"):
                annfeed.DatasetCollection(path).add_adatas(
                    files, shuffle=False, allow_repeats=True, **options
                )
            _stream(path)
            passes[f"streaming, {kind}"] = partial(_stream, path)
            passes[f"gene_stats, {kind}"] = partial(annfeed.gene_stats, path)
        rates = in_turns(rounds, lambda: {name: rows / timed(go) for name, go in passes.items()})
        runs = [
            {name: isolated(_by_annfeed, work / f"{name}.zarr") for name in _KINDS}
            | {"h5ad": isolated(_by_scanpy, files)}
            for _ in range(_CHOOSING_ROUNDS)
        ]
        middle = {name: median_low(each[name] for each in runs) for name in runs[0]}
        own = {name: middle[name] for name in _KINDS}
        peers = {
            "h5ad": middle["h5ad"],
            "portable": isolated(_by_scanpy, sorted((work / "portable.zarr").glob("dataset_*"))),
        }
    peak = max(found[1] for found in own.values())
    genes = set().union(*(found[2] for found in own.values()))
    best = min(peers.values(), key=lambda found: found[0])
    lines = [
        [f"{tool}, {name}", f"{found[0]:.2f} s", f"{found[1] / MB:,.0f} MB"]
        for tool, timed in (("annfeed", own), ("scanpy with Dask", peers))
        for name, found in timed.items()
    ]
    shares = {
        name: ratio_in_turns(rates[f"gene_stats, {name}"], rates[f"streaming, {name}"])
        for name in _KINDS
    }
    return Outcome(
        f"{rows:,} resampled cells, warm\n\n"
        + rate_table("rows/s", "pass", rates, dict.fromkeys(rates, rows))
        + "\n\n"
        + table([["seurat_v3", "time", "peak memory"], *lines]),
        [
            *(at_least(f"gene_stats, {name}", share, 0.8, SHARE) for name, share in shares.items()),
            at_least("seurat_v3, each at its best", best[0] / min(own.values())[0], 10, TIMES),
            at_most("seurat_v3's memory", peak / MB, 1000, "{:,.0f} MB"),
            at_least("genes that scanpy chose too", len(genes & best[2]) / len(genes), 0.99, SHARE),
        ],
        {"rates": rates},
    )
