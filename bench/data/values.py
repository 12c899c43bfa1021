"""Keys for rows, to check what a loader delivers against what anndata reads from the inputs."""

import zlib
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import scipy.sparse
import zarr
from numpy.typing import NDArray

from bench.harness.workload import Workload

Keys = NDArray[np.uint64]
Columns = NDArray[np.intp]
_BYTES_A_READ = 16 << 20


@cache
def _weights(count: int) -> Keys:
    return np.random.default_rng(0).integers(1 << 64, size=count, dtype=np.uint64) | np.uint64(1)


def row_hashes(x: Any) -> Keys:
    """Sensitive to every bit of each value and to its column, but not to the order of a row."""
    if scipy.sparse.issparse(x):
        bits = x.data.view(f"u{x.dtype.itemsize}").astype(np.uint64)
        words = scipy.sparse.csr_matrix((bits, x.indices, x.indptr), shape=x.shape)
    else:
        octets = np.ascontiguousarray(x).reshape(len(x), -1).view(np.uint8)
        missing = -octets.shape[1] % 8
        words = (np.pad(octets, [(0, 0), (0, missing)]) if missing else octets).view(np.uint64)
    return np.asarray(words @ _weights(words.shape[1]))


def row_keys(x: Any, labels: Any) -> Keys:
    names, codes = np.unique(np.asarray(labels, str), return_inverse=True)
    hashes = np.array([zlib.crc32(name.encode()) for name in names], np.uint64)
    return row_hashes(x) + hashes[codes]


def source_columns(collection: Path, h5ad: Path) -> Columns:
    """Where the h5ad file has each of the collection's genes, going by their names."""
    _, dataset = next(zarr.open_group(collection, mode="r").groups())
    stored = anndata.io.read_elem(dataset["var"]).index
    with h5py.File(h5ad) as file:
        names = anndata.io.read_elem(file["var"]).index
    if sorted(stored) != sorted(names):
        raise SystemExit(f"{collection}: its genes are not those of {h5ad}")
    return np.asarray(names.get_indexer(stored))


def in_source_order(x: Any, columns: Columns | None) -> Any:
    if columns is None:
        return x
    return scipy.sparse.csr_matrix((x.data, columns[x.indices], x.indptr), x.shape)


def output_type(x: Any) -> str:
    indices = f" with {x.indices.dtype} indices" if scipy.sparse.issparse(x) else ""
    return f"{type(x).__name__} of {x.dtype}{indices}, rows of {x.shape[1:]}"


def backed(element: Any) -> Any:
    """A matrix in an h5ad file or a Zarr store, which reads rows when it is indexed."""
    return element if hasattr(element, "dtype") else anndata.io.sparse_dataset(element)


def read_labels(path: Path, column: str) -> Any:
    with h5py.File(path) as file:
        return anndata.io.read_elem(file["obs"][column])


def keys_of_file(workload: Workload, path: Path) -> Keys:
    labels = read_labels(path, workload.obs_column)
    step = max(1, _BYTES_A_READ * workload.rows // workload.batch_bytes)
    with h5py.File(path) as file:
        x = backed(file[workload.element])
        blocks = (slice(start, start + step) for start in range(0, len(labels), step))
        return np.concatenate([row_keys(x[block], labels[block]) for block in blocks])


def count_strangers(delivered: Keys, reference: Keys) -> int:
    """The rows that the inputs do not hold, or not as often."""
    return (Counter(delivered.tolist()) - Counter(reference.tolist())).total()
