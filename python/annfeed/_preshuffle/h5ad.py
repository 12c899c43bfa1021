"""Writing any AnnData for the preshuffler to read, a block at a time where it is lazy."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.sparse

from annfeed import _arguments

# Counted as if the matrix were dense.
_BLOCK_ITEMS = 2**25
_CHUNK_ITEMS = 2**16


def write(adata: Any, path: Path) -> None:
    with (
        h5py.File(path, "w") as file,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        _mark(file, "anndata", "0.1.0")
        obs = _in_memory(adata.obs)
        anndata.io.write_elem(file, "obs", obs)
        _write_main(file, adata, lambda whole: whole)
        if adata.raw is not None:
            _write_main(_mark(file.create_group("raw"), "raw", "0.1.0"), adata, lambda a: a.raw)
        for axis in "layers", "obsm", "obsp", "varm", "varp", "uns":
            group = _mark(file.create_group(axis), "dict", "0.1.0")
            # Newer versions of anndata list X as the layer None.
            for name in filter(None, getattr(adata, axis)):
                value = getattr(adata, axis)[name] if axis in ("layers", "obsm") else None
                _write_member(group, str(name), value, obs.index)


def _mark(node: Any, encoding: str, version: str) -> Any:
    node.attrs.update({"encoding-type": encoding, "encoding-version": version})
    return node


def _in_memory(frame: Any) -> pd.DataFrame:
    loaded: pd.DataFrame = frame if isinstance(frame, pd.DataFrame) else frame.to_memory()
    # anndata cannot write Python strings with gaps between them.
    gapped = [
        name
        for name, column in loaded.items()
        if column.dtype == object and column.hasnans
        if pd.api.types.infer_dtype(column) in ("string", "empty")
    ]
    return pd.DataFrame(loaded).astype(dict.fromkeys(gapped, "string"))


def _write_main(group: Any, adata: Any, owner: Callable[[Any], Any]) -> None:
    """Write the X and var of `owner(adata)`."""
    anndata.io.write_elem(group, "var", _in_memory(owner(adata).var))
    if adata.isbacked and adata.is_view:
        # The X of such a view would be read whole, and the view cannot be cut again.
        whole = adata._adata_ref
        matrix = owner(whole).X
        rows = np.arange(whole.n_obs)[adata._oidx].ravel()
        columns = slice(None) if owner(whole) is not whole else adata._vidx
        columns = np.arange(matrix.shape[1])[columns].ravel()
        blocks = (_take(matrix, rows[cut])[:, columns] for cut in _cuts(len(rows), matrix.shape[1]))
        _write_blocks(group, "X", blocks, (len(rows), len(columns)), axis=0)
    elif (matrix := owner(adata).X) is not None:
        _write_matrix(group, "X", matrix)


def _take(matrix: Any, rows: Any) -> Any:
    """Read rows in any order; HDF5 takes only ascending ones."""
    ascending, places = np.unique(rows, return_inverse=True)
    return matrix[ascending][places]


def _write_member(group: Any, name: str, value: Any, row_names: Any) -> None:
    if isinstance(value, pd.DataFrame | anndata.experimental.backed.Dataset2D):
        anndata.io.write_elem(group, name, _in_memory(value).set_axis(row_names))
    elif hasattr(value, "dtype") and value.dtype.kind in "biufc":
        _write_matrix(group, name, value)
    else:
        # The preshuffler needs only the name, to report that it is left out.
        _mark(group.require_group(name), "dict", "0.1.0")


def _write_matrix(group: Any, name: str, matrix: Any) -> None:
    is_dask = _arguments.is_instance(matrix, "dask.array", "Array")
    axis = int(getattr(matrix._meta if is_dask else matrix, "format", None) == "csc")
    before = (slice(None),) * axis
    if is_dask:
        blocks = (matrix.blocks[*before, n].compute() for n in range(matrix.numblocks[axis]))
    elif scipy.sparse.issparse(matrix):
        blocks = (block for block in [matrix])
    else:
        width = math.prod(matrix.shape[:axis] + matrix.shape[axis + 1 :])
        blocks = (matrix[*before, cut] for cut in _cuts(matrix.shape[axis], width))
    _write_blocks(group, name, blocks, matrix.shape, axis)


def _cuts(length: int, width: int) -> list[slice]:
    """Return at least one slice."""
    step = max(1, _BLOCK_ITEMS // max(1, width))
    return [slice(start, min(start + step, length)) for start in range(0, max(1, length), step)]


def _write_blocks(
    group: Any, name: str, blocks: Iterator[Any], shape: tuple[int, ...], axis: int
) -> None:
    first = next(blocks)
    dtype = first.dtype
    blocks = itertools.chain([first], blocks)
    if scipy.sparse.issparse(first):
        _write_sparse(group.create_group(name), blocks, shape, dtype, ("csr", "csc")[axis])
        return
    array = _mark(group.create_dataset(name, shape, dtype), "array", "0.2.0")
    start = 0
    for block in blocks:
        array[start : start + len(block)] = np.asarray(block)
        start += len(block)


def _write_sparse(
    group: Any, blocks: Iterator[Any], shape: tuple[int, ...], dtype: Any, layout: str
) -> None:
    _mark(group, f"{layout}_matrix", "0.1.0").attrs["shape"] = shape
    index_dtype = np.int32 if max(shape) < 2**31 else np.int64
    data, indices, indptr = (
        group.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(_CHUNK_ITEMS,))
        for name, kind in [("data", dtype), ("indices", index_dtype), ("indptr", np.int64)]
    )
    _append(indptr, np.zeros(1, np.int64))
    for block in blocks:
        compressed = block.asformat(layout)
        _append(indptr, compressed.indptr[1:].astype(np.int64) + len(data))
        _append(data, compressed.data[: compressed.nnz])
        _append(indices, compressed.indices[: compressed.nnz])


def _append(array: Any, values: Any) -> None:
    start = len(array)
    array.resize((start + len(values),))
    array[start:] = values
