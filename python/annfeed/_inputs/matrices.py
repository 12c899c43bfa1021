"""Python's matrix objects as datasets of the C library."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from annfeed import _core
from annfeed._arguments import Folders, is_instance
from annfeed._inputs import places
from annfeed.errors import CorruptDataError

if TYPE_CHECKING:
    from annfeed._core import _Array, _Names, _Parts


def opener(
    matrix: Any, label: str, genes: _Names, allowed: Folders = ()
) -> Callable[[], _core.Dataset]:
    """Return a function, which can be pickled, that opens the matrix where it lies."""
    if isinstance(matrix, np.ma.MaskedArray) and matrix.mask.any():
        raise TypeError(f"{label}: batches cannot hold a mask; choose a value with .filled()")
    if isinstance(matrix, np.ndarray) or scipy.sparse.issparse(matrix):
        return partial(_wrap, matrix, label, genes)
    sparse = is_instance(matrix, "anndata.abc", "CSRDataset", "CSCDataset")
    node = matrix.group if sparse else matrix
    if is_instance(node, "zarr", "Group" if sparse else "Array"):
        in_memory = is_instance(node.store, "zarr.storage", "MemoryStore")
        # The root of an archive need not be a group: the data may lie in a subfolder.
        in_zip = is_instance(node.store, "zarr.storage", "ZipStore")
        root, element = (node.path, "") if in_zip else ("", node.path)
        place = None if in_memory else places.of_zarr(node.store, root)
    elif is_instance(node, "h5py", "Group" if sparse else "Dataset"):
        path, element = hdf5_path(node), node.name.lstrip("/")
        place = None if path is None else os.fsencode(path.absolute())
    else:
        raise TypeError(
            f"cannot load from {type(matrix).__name__}: give a NumPy array, a SciPy sparse matrix, "
            "a zarr.Array, an h5py.Dataset or an anndata sparse dataset, or use add_paths"
        )
    if place is None:
        return partial(_wrap, matrix.to_memory() if sparse else matrix[...], label, genes)
    return partial(_open, place, element, genes, allowed)


def _open(place: places.Place, element: str, genes: _Names, allowed: Folders) -> _core.Dataset:
    return _core.open_matrix(places.opened(place), element, genes, allowed)


def hdf5_path(node: Any) -> Path | None:
    """Return where an h5py object's file lies; None if in memory."""
    file = node.file
    if file.driver == "core":
        return None
    if file.driver != "sec2":
        raise TypeError(f"cannot load through h5py's {file.driver} driver: open the file by path")
    path = Path(file.filename)
    if not (path.exists() and _is_same_file(path.stat(), os.fstat(file.id.get_vfd_handle()))):
        raise CorruptDataError(
            f"{path}: {node.name}: this is no longer the file that h5py opened; open it again"
        )
    if file.mode != "r":
        file.flush()
    return path


def _is_same_file(a: os.stat_result, b: os.stat_result) -> bool:
    """A FUSE mount may give a file a new number, but only another file has other dates too."""
    marks = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")
    return os.path.samestat(a, b) or marks(a) == marks(b)


def _wrap(matrix: Any, label: str, genes: _Names) -> _core.Dataset:
    return _core.wrap_matrix(label, genes, parts(matrix))


def parts(matrix: Any) -> _Parts:
    """Return a matrix in memory as the C library takes it: dense, or else CSR."""
    is_sparse: bool = scipy.sparse.issparse(matrix)
    if not is_sparse:
        return matrix.shape, _readable(np.asarray(matrix))
    rows = matrix.tocsr()
    shape = tuple(int(length) for length in rows.shape)
    return shape, _readable(rows.data), _readable(rows.indices), _readable(rows.indptr)


def _readable(array: Any) -> _Array:
    """Return the array's memory, or a copy if it is strided, unaligned or byte-swapped."""
    native = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    return native.dtype.name, native
