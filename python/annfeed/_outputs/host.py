"""A batch's buffers as NumPy, SciPy or torch objects, copied only if a type must change."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from annfeed._outputs import dtypes

if TYPE_CHECKING:
    from annfeed._core import _Description, _Sparse

_INDEX_DTYPES = np.dtype(np.int32), np.dtype(np.int64)

# Makes a matrix from a batch's buffers and its number of rows.
Maker = Callable[[Any, int], Any]


def matrix_maker(description: _Description, to: str | None) -> Maker:
    layout, dtype_name, (_, *row_shape) = description
    # NumPy has no bfloat16, so its bits pass through as integers.
    dtype = np.dtype("int16" if dtype_name == "bfloat16" else dtype_name)
    if to is None:
        return partial(dense_array if layout == "dense" else _scipy_sparse, dtype, row_shape)
    import torch

    given = np.dtype(dtypes.for_torch(dtype.name))

    def to_values(array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(dtypes.converted(array, given, "torch"))
        return tensor.view(torch.bfloat16) if dtype_name == "bfloat16" else tensor

    if layout == "dense":
        return lambda buffer, rows: to_values(dense_array(dtype, row_shape, buffer, rows))
    make_csr, to_indices = torch_csr_maker(), torch.from_numpy

    def torch_sparse(buffers: _Sparse, rows: int) -> Any:
        values, columns, indptr = sparse_arrays(dtype, buffers)
        data, indices = to_values(values), to_indices(columns)
        if not data.numel():
            # torch rejects the strides of NumPy's empty arrays.
            data, indices = data.new_empty(0), indices.new_empty(0)
        return make_csr(to_indices(indptr), indices, data, size=(rows, *row_shape), device="cpu")

    return torch_sparse


def torch_csr_maker() -> Callable[..., Any]:
    """Return a function of row pointers, indices, values, `size` and `device`."""
    import torch

    with warnings.catch_warnings():
        # torch calls its sparse tensors a beta once in a process, at the first one.
        warnings.simplefilter("ignore", UserWarning)
        torch.zeros(1, 1, device="cpu").to_sparse_csr()
    return partial(torch.sparse_csr_tensor, check_invariants=False)


def dense_array(dtype: np.dtype[Any], row_shape: list[int], buffer: Any, rows: int) -> NDArray[Any]:
    return np.ndarray((rows, *row_shape), dtype, buffer)


def sparse_arrays(dtype: np.dtype[Any], buffers: Any) -> tuple[NDArray[Any], ...]:
    data, indices, indptr, wide, _ = buffers
    index_dtype = _INDEX_DTYPES[wide]
    return (
        np.frombuffer(data, dtype),
        np.frombuffer(indices, index_dtype),
        np.frombuffer(indptr, index_dtype),
    )


@lru_cache(maxsize=16)
def _empty_matrix_state(rows: int, columns: int, canonical: bool) -> dict[str, Any]:
    matrix = csr_matrix((rows, columns))
    if canonical:
        matrix.has_canonical_format = True
    return vars(matrix)


def _scipy_sparse(dtype: np.dtype[Any], row_shape: list[int], buffers: _Sparse, rows: int) -> Any:
    # The constructor would repeat checks that the C library has made, which costs more than all
    # else in a small batch, and it may copy the indices. So copy an empty matrix and fill it.
    matrix = object.__new__(csr_matrix)
    matrix.__dict__ = _empty_matrix_state(rows, row_shape[0], buffers[4]).copy()
    matrix.data, matrix.indices, matrix.indptr = sparse_arrays(dtype, buffers)
    if dtype.char == "e":  # SciPy cannot compute with sparse float16.
        matrix.data = matrix.data.astype(np.float32)
    return matrix
