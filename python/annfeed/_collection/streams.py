"""New columns of obs and arrays of obsm, as streams of rows for the C library."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed._collection.other_inputs import OtherInputs
from annfeed._collection.own_names import RowFinder
from annfeed._inputs import matrices
from annfeed._obs import encoding

# See python/extension/row_stream.c. They are made only once the collection is locked, since an
# append moves every row.
Blocks = Iterator[tuple[str, str, tuple[Any, ...]]]

_BLOCK_ROWS = 1 << 16
_BLOCK_ITEMS = 1 << 21


def obs_blocks(frame: pd.DataFrame, others: OtherInputs) -> Blocks:
    places, columns = others.finder.places("the frame", frame.index), []
    for name, given in frame.items():
        values, at = others.beside_column(name, given, places)
        columns.append((name, _storable(name, values, has_gaps=bool((at < 0).any())), at))
    for first in range(0, len(places), _BLOCK_ROWS):
        part = slice(first, first + _BLOCK_ROWS)
        encoded = [
            (name, *_encoded(name, _taken(values, at[part]))) for name, values, at in columns
        ]
        yield "obs", "frame", ((None, *encoding.NO_NAMES), *encoded)


def _storable(name: object, column: pd.Series[Any], *, has_gaps: bool) -> pd.Series[Any]:
    """Return the column in a type that holds its missing values, and is the same in every block."""
    if not isinstance(name, str):
        raise TypeError(f"a column's name must be a string, not {name!r}; rename it")
    column = column.infer_objects()
    if column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":
        return column.astype("boolean")
    if column.dtype == object and (has_gaps or column.hasnans):
        _encoded(name, column)
        return column.astype("string")
    if column.dtype.kind == "f":
        return column.astype(getattr(column.dtype, "numpy_dtype", column.dtype))
    return column.convert_dtypes() if has_gaps and column.dtype.kind in "biu" else column


def _taken(column: pd.Series[Any], places: NDArray[np.int64]) -> pd.Series[Any]:
    return pd.Series(column.array.take(places, allow_fill=True), dtype=column.dtype)


def _encoded(name: object, column: pd.Series[Any]) -> encoding.Column:
    if (encoded := encoding.encode(column)) is None:
        raise TypeError(
            f"no file can hold the column {name!r} of type {column.dtype}; make its values all "
            "numbers, all strings, or dates without a time zone"
        )
    return encoded


def obsm_blocks(element: str, values: Any, others: OtherInputs) -> Blocks:
    finder = others.finder
    if isinstance(values, pd.Series | pd.DataFrame):
        blocks = others.beside_blocks(element, _by_name(element, pd.DataFrame(values), finder))
    elif hasattr(values, "shape"):
        finder.require_no_input("an array")
        blocks = _cut(element, values)
    else:
        finder.require_no_input("a stream of blocks")
        blocks = (part for block in values for part in _cut(element, _checked(element, block)))
    for block in blocks:
        yield element, "rows", matrices.parts(block)


def _checked(element: str, block: Any) -> Any:
    if len(getattr(block, "shape", ())) < 2:
        raise TypeError(
            f"{element}: each block must be an array of rows and columns, not a "
            f"{type(block).__name__} of shape {getattr(block, 'shape', 'unknown')}"
        )
    return block


def _cut(element: str, array: Any) -> Iterator[NDArray[Any]]:
    """An array that lies on a disk, or must be converted, is never in memory as a whole."""
    step = _rows_in_block(array)
    for first in range(0, array.shape[0], step):
        block = array[first : first + step]
        is_masked = isinstance(block, np.ma.MaskedArray) and block.mask.any()
        block = np.asarray(block)
        if is_masked or block.dtype.kind not in "biufc":
            raise TypeError(
                f"{element}: it must be a dense array of numbers, and this {type(array).__name__} "
                "is not; convert it, as with .toarray() or .filled()"
            )
        yield block[:, None] if block.ndim == 1 else block


def _rows_in_block(array: Any) -> int:
    return max(1, _BLOCK_ITEMS // max(1, math.prod(array.shape[1:])))


def _by_name(element: str, frame: pd.DataFrame, finder: RowFinder) -> Iterator[NDArray[Any]]:
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes]
    if not dtypes or not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in dtypes):
        raise TypeError(f"{element}: the frame must hold only numbers; add_obs takes other columns")
    if frame.index.equals(pd.RangeIndex(len(frame))):
        finder.require_no_input("the frame")
        places = np.arange(len(frame))
    else:
        places = finder.places(f"{element}: the frame", frame.index)
    dtype = np.result_type(*dtypes)
    if dtype.kind != "f" and ((places < 0).any() or frame.isna().any(axis=None)):
        dtype = np.dtype(np.float64)
    step = _rows_in_block(frame)
    for first in range(0, len(places), step):
        part = places[first : first + step]
        block = frame.take(part).astype(dtype).to_numpy(copy=True)
        if (part < 0).any():
            block[part < 0] = np.nan
        yield block
