"""Stacking data frames whose columns differ, by the rules that the C library has for files."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype, is_string_dtype

from annfeed import _arguments


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return all rows, with one dtype for each column that any frame has."""
    if len(frames) == 1:
        return frames[0]
    found: dict[Hashable, list[Any]] = {}
    for frame in frames:
        if not frame.columns.is_unique:
            raise ValueError("obs frames with repeated column names cannot be joined")
        for name, dtype in frame.dtypes.items():
            found.setdefault(name, []).append(dtype)
    dtypes = {
        name: _common_dtype(name, kinds, complete=len(kinds) == len(frames))
        for name, kinds in found.items()
    }
    return pd.concat([conform(frame, dtypes) for frame in frames])


def conform(frame: pd.DataFrame, dtypes: Mapping[Hashable, Any]) -> pd.DataFrame:
    """Return the frame with exactly these columns; those that it lacks are missing values."""
    columns = {
        name: _cast(frame[name], dtype)
        if name in frame.columns
        else pd.Series(np.nan, index=range(len(frame)), dtype=dtype)
        for name, dtype in dtypes.items()
    }
    rows = pd.RangeIndex(len(frame))
    result = pd.DataFrame({name: column.set_axis(rows) for name, column in columns.items()}, rows)
    return result.set_axis(frame.index)


def _cast(column: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    if not isinstance(dtype, pd.CategoricalDtype):
        return column.astype(dtype)
    values = column.astype("category").cat
    if _is_text(dtype) and not _is_text(values.categories.dtype):
        values = values.rename_categories(values.categories.astype(str).tolist()).cat
    if values.categories.dtype.kind == "b" and dtype.categories.dtype.kind in "iuf":
        values = values.rename_categories(int).cat
    # astype would keep the old order of an equal set of categories, and with it the old codes.
    return values.set_categories(dtype.categories, ordered=bool(dtype.ordered))


def _is_text(dtype: Any) -> bool:
    values = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return is_string_dtype(values)


def _common_dtype(name: Hashable, dtypes: list[Any], *, complete: bool) -> Any:
    categorical = [dtype for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
    # A categorical of missing values only says nothing about the type.
    telling = [d for d in dtypes if not isinstance(d, pd.CategoricalDtype) or len(d.categories)]
    mixed = len({_is_text(dtype) for dtype in telling}) > 1
    if mixed:
        _arguments.warn(f"obs column {name!r} has strings in some inputs only; all become strings")
    if len(categorical) == len(dtypes):
        return _common_categories(telling or categorical, as_text=mixed)
    plain = [d.categories.dtype if isinstance(d, pd.CategoricalDtype) else d for d in telling]
    if mixed:
        return pd.StringDtype()
    common = _promote(list(dict.fromkeys(plain)))
    return common if complete and not categorical else _nullable(common)


def _promote(dtypes: list[Any]) -> Any:
    if len(dtypes) == 1:
        return dtypes[0]
    if all(is_numeric_dtype(dtype) for dtype in dtypes):
        common = np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes))
        return common if all(isinstance(d, np.dtype) for d in dtypes) else _nullable(common)
    return pd.concat([pd.Series(np.nan, index=[0], dtype=_nullable(d)) for d in dtypes]).dtype


def _nullable(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return pd.array(np.empty(0, dtype)).dtype
    return dtype


def _common_categories(dtypes: list[Any], *, as_text: bool) -> pd.CategoricalDtype:
    lists = [d.categories.astype(str) if as_text else d.categories for d in dtypes]
    if any(each.dtype.kind in "iuf" for each in lists):
        # Booleans become 0 and 1, since pandas would match them with neither.
        lists = [each.astype(int) if each.dtype.kind == "b" else each for each in lists]
    first, *others = lists
    ordered = all(d.ordered for d in dtypes) and all(first.equals(other) for other in others)
    return pd.CategoricalDtype(first.append(others).unique(), ordered)
