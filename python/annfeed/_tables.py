"""The C library's tables as data frames, with the dtypes that anndata reads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core

if TYPE_CHECKING:
    from annfeed._core import _Column, _Frame, _Values


class FrameMaker:
    """Makes data frames of a table's rows. The dtypes are worked out once, here."""

    def __init__(self, table: _core.Table) -> None:
        index, *columns = table.columns()
        self._index_name = index[0]
        self._convert_index = _converter(index)
        self._converters = [_converter(column) for column in columns]
        self._names = _column_names([column[0] for column in columns])

    def __call__(self, frame: _Frame) -> pd.DataFrame:
        names = self._convert_index(frame[0])
        index = pd.Index(names, dtype=names.dtype, name=self._index_name, copy=False)
        arrays = [convert(part) for convert, part in zip(self._converters, frame[1:], strict=True)]
        result = pd.DataFrame(dict(enumerate(arrays)), index=index, copy=False)
        result.columns = self._names.view()
        return result


def read_table(table: _core.Table) -> pd.DataFrame:
    return FrameMaker(table)(table.read(0, table.row_count()))


def names_only(names: _Values) -> pd.DataFrame:
    return pd.DataFrame(index=_index(names), columns=_column_names([]))


def _column_names(names: list[str | None]) -> pd.Index[Any]:
    return pd.Index(names, dtype=_default_string_dtype() or object)


def _index(values: _Values) -> pd.Index[Any]:
    if values[0] == "string":
        items = _strings(_default_string_dtype(), values)
    elif values[0] == "float16":  # pandas has no such index.
        items = _numbers(values).astype(np.float32)
    else:
        items = _numbers(values)
    index: pd.Index[Any] = pd.Index(items)
    return index


def _converter(column: _Column) -> Callable[[_Values], Any]:
    _, dtype, nullable, missing_is_nan, categories, ordered = column
    if categories is not None:
        return partial(_categorical, pd.CategoricalDtype(_index(categories), ordered))
    if dtype != "string":
        return _nullable_numbers if nullable else _numbers
    if nullable:
        return partial(_strings, _nullable_string_dtype(missing_is_nan))
    return partial(_strings, _default_string_dtype())


def _default_string_dtype() -> pd.StringDtype | None:
    """Return what pandas infers for strings; None for object, as before pandas 3."""
    dtype = pd.Index([""]).dtype
    return dtype if isinstance(dtype, pd.StringDtype) else None


def _nullable_string_dtype(missing_is_nan: bool) -> pd.StringDtype:
    # Before pandas 3, anndata reads every nullable string as "string".
    if missing_is_nan and _default_string_dtype() is not None:
        return pd.StringDtype(na_value=np.nan)
    return pd.StringDtype()


def _numbers(values: _Values) -> NDArray[Any]:
    return np.frombuffer(values[1], values[0])


def _missing(values: _Values, length: int) -> NDArray[np.bool_]:
    return np.zeros(length, np.bool_) if values[3] is None else np.frombuffer(values[3], np.bool_)


def _categorical(dtype: pd.CategoricalDtype, codes: _Values) -> pd.Categorical:
    return pd.Categorical.from_codes(_numbers(codes), dtype=dtype, validate=False)


def _nullable_numbers(values: _Values) -> Any:
    numbers = _numbers(values)
    missing = _missing(values, len(numbers))
    if numbers.dtype.kind == "b":
        return pd.arrays.BooleanArray(numbers, missing)
    if numbers.dtype.kind in "iu":
        return pd.arrays.IntegerArray(numbers, missing)
    numbers[missing] = np.nan
    return numbers


def _strings(dtype: pd.StringDtype | None, values: _Values) -> Any:
    _, data, offsets, missing = values
    assert offsets is not None
    length = len(offsets) // 8 - 1
    if dtype is not None and dtype.storage == "pyarrow":
        import pyarrow as pa

        present = pa.py_buffer(np.packbits(~_missing(values, length), bitorder="little"))
        array = pa.LargeStringArray.from_buffers(
            length, pa.py_buffer(offsets), pa.py_buffer(data), present
        )
        if _is_utf8(array):
            return dtype.__from_arrow__(array)  # type: ignore[attr-defined]
    objects = np.empty(length, object)
    _core.decode_strings(data, offsets, objects)
    if missing is not None:
        objects[_missing(values, length)] = None
    return objects if dtype is None else pd.array(objects, dtype=dtype, copy=False)


def _is_utf8(array: Any) -> bool:
    try:
        array.validate(full=True)
    except ValueError:
        return False
    return True
