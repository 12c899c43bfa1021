"""The columns of data frames in memory, in the form in which the C library takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype


class Column(NamedTuple):
    values: tuple[str, Any]
    missing: bytes | None = None
    missing_is_nan: bool = False
    categories: tuple[str, Any] | None = None
    ordered: bool = False


# A single value stands for all rows.
NO_NAMES = Column(("string", ("",)))


def encode(column: pd.Series[Any] | pd.Index[Any]) -> Column | None:
    """Return the column as a file would hold it; None if no file could."""
    dtype: Any = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = encode(dtype.categories)
        return categories and _with_categories(column, categories.values)
    if dtype == np.object_ and infer_dtype(column) == "boolean":
        return encode(column.astype("boolean"))
    if isinstance(dtype, pd.StringDtype):
        return _strings(column, missing_is_nan=dtype.na_value is not pd.NA)
    if dtype == np.object_ and infer_dtype(column) in ("string", "empty"):
        strings = _strings(column, missing_is_nan=False)
        return strings if column.hasnans else Column(strings.values)
    if isinstance(dtype, np.dtype) and dtype.kind in "Mm":
        return Column(_numbers(column.to_numpy()))
    plain = getattr(dtype, "numpy_dtype", dtype)
    if not isinstance(plain, np.dtype) or plain.kind not in "biufc" or plain.char in "gG":
        return None
    if plain is dtype:
        return Column(_numbers(column.to_numpy()))
    return Column(_numbers(column.to_numpy(plain, na_value=0)), _marks(column))


def as_text(column: pd.Series[Any] | pd.Index[Any]) -> Column:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _with_categories(column, as_text(column.dtype.categories).values)
    flat = column.to_flat_index() if isinstance(column, pd.MultiIndex) else column
    return Column(("string", tuple(map(str, flat))), _marks(flat), missing_is_nan=True)


def _numbers(array: Any) -> tuple[str, bytes]:
    return array.dtype.name, array.astype(array.dtype.name, copy=False).tobytes()


def _marks(column: Any) -> bytes:
    return np.asarray(column.isna()).tobytes()


def _strings(column: Any, *, missing_is_nan: bool) -> Column:
    strings = tuple(column.to_numpy(object, na_value="").tolist())
    return Column(("string", strings), _marks(column), missing_is_nan)


def _with_categories(column: Any, categories: tuple[str, Any]) -> Column:
    array = column.array
    return Column(_numbers(array.codes), categories=categories, ordered=bool(array.ordered))


@dataclass(frozen=True)
class ForeignValues:
    """Values that the library cannot hold, such as intervals. It joins their positions instead."""

    values: pd.Series[Any]

    @classmethod
    def of(cls, columns: Sequence[pd.Series[Any]], *, as_codes: bool) -> tuple[Self, list[Column]]:
        """Return them, and what stands for each column. Equal values share a position only where
        they become categories, since not every object can be compared."""
        lists = [_categories(column) if _is_categorical(column) else column for column in columns]
        values = pd.concat([each for each in lists if len(each)] or lists, ignore_index=True)
        positions = np.arange(len(values))
        if as_codes or any(map(_is_categorical, columns)):
            coded = pd.Categorical(values)
            positions, values = coded.codes.astype(np.int64), _categories(coded)
        parts = np.split(positions, np.cumsum([len(each) for each in lists])[:-1])
        return cls(values), [
            _with_categories(column, _numbers(part))
            if _is_categorical(column)
            else Column(_numbers(part), (part < 0).tobytes())
            for column, part in zip(columns, parts, strict=True)
        ]

    def labels(self, positions: Any) -> Any:
        """Return the values at these positions as an index."""
        return pd.Index(self.values.take(positions), dtype=self.values.dtype, tupleize_cols=False)

    def restore(self, positions: pd.Series[Any]) -> pd.Series[Any]:
        if _is_categorical(positions):
            return positions.cat.rename_categories(self.labels(positions.cat.categories))
        found = self.values.array.take(positions.to_numpy(np.int64, na_value=-1), allow_fill=True)
        return pd.Series(found, positions.index, self.values.dtype)


def _is_categorical(column: pd.Series[Any]) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _categories(column: Any) -> pd.Series[Any]:
    categories = column.dtype.categories
    series: pd.Series[Any] = pd.Series(categories.to_flat_index(), dtype=categories.dtype)
    return series
