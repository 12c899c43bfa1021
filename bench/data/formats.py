"""A workload's rows in each format: built when first needed, and deleted when no longer."""

import importlib
import json
import shutil
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import anndata
import h5py
import numpy as np
import pandas as pd

from bench.data import values
from bench.harness import cache, disk
from bench.harness.processes import isolated, on_all_cores
from bench.harness.progress import say, timed
from bench.harness.workload import Workload, of_files
from bench.preshuffle import shufflers

COLLECTIONS = ("packed", "portable", "annbatch")
# annbatch holds several copies of a dataset in memory, which its default of 20 GB would not allow.
_ANNBATCH_DATASET_BYTES = 2 << 30
_ANNBATCH_SHUFFLE_CHUNK = 1_000  # its default, which a dataset may not be smaller than
_GZIP_BYTES = 720e6  # of each of the first two files, since zlib is slow
_ROWS_A_READ = 64
_STAMP = "built.json"
_PACKED = "--encoding", "packed"
_BY_FREQUENCY = "--gene-order", "frequency"


@dataclass(frozen=True)
class Footprint:
    rows: int
    bytes: int
    needed_bytes: int  # of the files that hold the matrix, the row names and the label
    build_seconds: float


def _preshuffle(source: Workload, folder: Path, *, options: tuple[str, ...]) -> float:
    return shufflers.annfeed(source.paths, source.rows, folder / "collection.zarr", *options)[0]


def _preshuffle_ten_times(source: Workload, folder: Path) -> float:
    repeated = replace(source, paths=source.paths * 10, rows=source.rows * 10)
    return _preshuffle(repeated, folder, options=(*_PACKED, *_BY_FREQUENCY, "--allow-repeats"))


def _load_by_rows(path: Path) -> anndata.AnnData:
    """By default a dense X is read in squares of 1,000, which takes minutes a GB for wide rows."""
    file = h5py.File(path)
    x = anndata.experimental.read_elem_lazy(file["X"], chunks=(_ROWS_A_READ, -1))
    return anndata.AnnData(x, *(anndata.io.read_elem(file[name]) for name in ("obs", "var")))


def _preshuffle_with_annbatch(source: Workload, folder: Path) -> float:
    rows = _ANNBATCH_DATASET_BYTES * source.rows // source.batch_bytes
    # With fewer than two slices to a dataset, it would put all rows into one.
    slices = min(_ANNBATCH_SHUFFLE_CHUNK, max(1, rows // 8))
    options: dict[str, Any] = {"dataset_size": rows, "shuffle_chunk_size": slices}
    if source.element == "X" and not source.sparse:
        options["load_adata"] = _load_by_rows
    return shufflers.annbatch(source.paths, folder / "collection.zarr", **options)


def _gzip_file(source: Workload, folder: Path, number: int) -> None:
    path, rows = source.paths[number], slice(int(_GZIP_BYTES * source.rows / source.batch_bytes))
    labels = values.read_labels(path, source.obs_column)[rows]
    obs = pd.DataFrame({source.obs_column: labels}, [str(row) for row in range(len(labels))])
    with h5py.File(path) as file:
        x = values.backed(file[source.element])[: len(obs)]
    anndata.AnnData(x, obs).write_h5ad(folder / f"{number}.h5ad", compression="gzip")


def _gzip(source: Workload, folder: Path) -> float:
    numbers = range(len(source.paths))[:2]
    return timed(on_all_cores, partial(_gzip_file, source, folder), numbers)


def _scdl_archive(source: Workload, folder: Path, number: int) -> None:
    convert = importlib.import_module("bench.loading.peers.scdl").convert
    convert(source, source.paths[number], folder / f"{number:05}")


def _scdl(source: Workload, folder: Path) -> float:
    return timed(on_all_cores, partial(_scdl_archive, source, folder), range(len(source.paths)))


def _cellstream(source: Workload, folder: Path) -> float:
    convert = importlib.import_module("bench.loading.peers.cellstream").convert
    (h5ad,) = source.paths
    return timed(isolated, convert, h5ad, folder / "cells.csad")


def _keys(source: Workload, folder: Path) -> float:
    start = time.perf_counter()
    keys = on_all_cores(partial(values.keys_of_file, source), source.paths)
    np.save(folder / "keys.npy", np.concatenate(keys))
    return time.perf_counter() - start


_BUILDERS: dict[str, Callable[[Workload, Path], float]] = {
    "packed": partial(_preshuffle, options=_PACKED),
    "frequency": partial(_preshuffle, options=(*_PACKED, *_BY_FREQUENCY)),
    "tenfold": _preshuffle_ten_times,
    "portable": partial(_preshuffle, options=("--encoding", "portable")),
    "annbatch": _preshuffle_with_annbatch,
    "gzip": _gzip,
    "scdl": _scdl,
    "cellstream": _cellstream,
    "keys": _keys,
}
NAMES = [name for name in _BUILDERS if name != "frequency"]


class Formats:
    """The formats of one workload, in a folder of the cache that is named for its rows.

    With `by_frequency`, the format "packed" has the commonest genes first.
    """

    def __init__(self, name: str, *, keep: bool, by_frequency: bool = False) -> None:
        self._name, self._keep, self._by_frequency = name, keep, by_frequency
        self._built: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _variant(self, format: str) -> str:
        return "frequency" if format == "packed" and self._by_frequency else format

    def _folder(self, format: str) -> Path:
        return cache.place(f"{self._name}/{self._variant(format)}")

    def paths(self, format: str, build: Callable[[Path], float]) -> tuple[Path, ...]:
        """What `build`, which returns its seconds, puts into a folder; unless that is there."""

        def write(folder: Path) -> None:
            say(f"building {format}")
            folder.mkdir()
            (folder / _STAMP).write_text(json.dumps({"seconds": build(folder)}))
            disk.flush([folder])  # so that no write falls into a measurement
            self._built.add(format)

        folder = cache.cached(f"{self._name}/{self._variant(format)}", write)
        return tuple(sorted(path for path in folder.iterdir() if path.name != _STAMP))

    def _derived(self, source: Workload, format: str) -> tuple[Path, ...]:
        def build(folder: Path) -> float:
            disk.warm(source.paths)
            return _BUILDERS[self._variant(format)](source, folder)

        return self.paths(format, build)

    def workload(self, source: Workload, format: str) -> Workload:
        if format == "h5ad":
            return source
        paths = self._derived(source, format)
        if format == "gzip":
            return of_files("gzip", paths, "X", source.obs_column, source.sizes)
        stored = replace(source, paths=paths)
        if format == "tenfold":
            stored = replace(stored, rows=10 * source.rows, batch_bytes=10 * source.batch_bytes)
        if self._variant(format) in ("frequency", "tenfold"):
            return replace(stored, source_columns=values.source_columns(paths[0], source.paths[0]))
        return stored

    def keys(self, source: Workload) -> values.Keys:
        return np.asarray(np.load(self._derived(source, "keys")[0]))

    def footprint(self, source: Workload, format: str) -> Footprint:
        stored = self.workload(source, format)
        needed = list(stored.paths)
        if format in COLLECTIONS:
            parts = stored.element, "obs/_index", f"obs/{stored.obs_column}"
            needed = [path for part in parts for path in stored.paths[0].glob(f"*/{part}")]
        stamp = self._folder(format) / _STAMP
        seconds = 0 if format == "h5ad" else json.loads(stamp.read_text())["seconds"]
        return Footprint(stored.rows, disk.size(stored.paths), disk.size(needed), seconds)

    def delete(self, format: str) -> None:
        if self._folder(format).exists():
            shutil.rmtree(self._folder(format))

    def release(self, still_needed: Collection[str] = ()) -> None:
        """Deletes the other formats, if this run built them and is not to keep them."""
        if self._keep:
            return
        for format in self._built.difference(still_needed):
            self.delete(format)
            self._built.remove(format)
        if (home := cache.place(self._name)).exists() and not any(home.iterdir()):
            home.rmdir()
