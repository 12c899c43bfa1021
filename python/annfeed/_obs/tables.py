"""The C library's tables as data frames, with the dtypes that anndata reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._private_apis import pandas_blocks

if TYPE_CHECKING:
    from annfeed._core import _Column, _Frame, _Values

_OBJECT = np.dtype(object)


class FrameMaker:
    """Makes data frames of a table's rows. The dtypes are worked out once, here."""

    def __init__(self, table: _core.Table) -> None:
        index, *columns = table.columns()
        self._table = table
        self._index_name = index[0]
        self._convert_index = _converter(index)
        self._converters = [_converter(column) for column in columns]
        self._cutters = [_cutter(index, self._convert_index, is_column=False)]
        self._cutters += map(partial(_cutter, is_column=True), columns, self._converters)
        self._names = _column_names([column[0] for column in columns])

    def __call__(self, frame: _Frame) -> pd.DataFrame:
        names = self._convert_index(frame[0])
        index = pd.Index(names, dtype=names.dtype, name=self._index_name, copy=False)
        arrays = [convert(part) for convert, part in zip(self._converters, frame[1:], strict=True)]
        result = pd.DataFrame(dict(enumerate(arrays)), index=index, copy=False)
        result.columns = self._names.view()
        return result

    @cached_property
    def _layout(self) -> pandas_blocks.Layout:
        return pandas_blocks.Layout(self(self._table.read(0, 0)))

    def cut(self, frame: _Frame) -> pandas_blocks.FrameCut:
        """Return what cuts rows from the data frame, without making the whole of it."""
        index, *columns = (cutter(part) for cutter, part in zip(self._cutters, frame, strict=True))
        return self._layout.frame_cut(self._layout.index_cut(index), columns)


def read_table(table: _core.Table) -> pd.DataFrame:
    return FrameMaker(table)(table.read(0, table.row_count()))


def read_blocks(table: _core.Table, block_rows: int) -> Iterator[pd.DataFrame]:
    make, rows = FrameMaker(table), table.row_count()
    for first in range(0, rows, block_rows):
        yield make(table.read(first, min(block_rows, rows - first)))


def names_only(names: _Values) -> pd.DataFrame:
    return pd.DataFrame(index=to_index(names), columns=_column_names([]))


def _column_names(names: list[str | None]) -> pd.Index[Any]:
    return pd.Index(names, dtype=_default_string_dtype() or object)


def to_index(values: _Values) -> pd.Index[Any]:
    if values[0] == "string":
        items = _strings(_default_string_dtype(), values)
    elif values[0] == "float16":  # pandas has no such index.
        items = _numbers(values).astype(np.float32)
    else:
        items = _numbers(values)
    index: pd.Index[Any] = pd.Index(items)
    return index


def _converter(column: _Column) -> Callable[[_Values], Any]:
    _, dtype, nullable, _, categories, ordered = column
    if categories is not None:
        labels = to_index(categories)
        if labels.empty and categories[0] == "string":  # pandas infers no type for anndata there.
            labels = labels.astype(object)
        return partial(_categorical, pd.CategoricalDtype(labels, ordered))
    if dtype != "string":
        return _nullable_numbers if nullable else _numbers
    return partial(_strings, _string_dtype(column))


def _cutter(
    column: _Column, convert: Callable[[_Values], Any], *, is_column: bool
) -> Callable[[_Values], pandas_blocks.Cut]:
    _, stored_dtype, _, _, categories, _ = column
    if categories is not None:
        empty = convert(("int32", bytearray(), None, None))
        return lambda values: pandas_blocks.codes_cut(empty, _numbers(values))
    if stored_dtype == "string":
        dtype = _string_dtype(column)
        if dtype is None or dtype.storage == "python":
            # Strings made a batch at a time reuse the last batch's memory, which is in the cache.
            return lambda values: pandas_blocks.strings_cut(
                dtype, _decoder(dtype, values), is_column=is_column
            )
        return partial(_arrow_cut, pd.array([], dtype=dtype), convert)
    cut = pandas_blocks.column_cut if is_column else pandas_blocks.array_cut
    return lambda values: cut(convert(values))


def _arrow_cut(like: Any, convert: Callable[[_Values], Any], values: _Values) -> pandas_blocks.Cut:
    strings = _as_arrow(values)
    if strings is None:
        return pandas_blocks.array_cut(convert(values))
    return pandas_blocks.arrow_cut(like, strings)


def _string_dtype(column: _Column) -> pd.StringDtype | None:
    _, _, nullable, missing_is_nan, _, _ = column
    default = _default_string_dtype()
    if not nullable:
        return default
    # Before pandas 3, anndata reads every nullable string as "string".
    return pd.StringDtype(na_value=np.nan) if missing_is_nan and default else pd.StringDtype()


def _default_string_dtype() -> pd.StringDtype | None:
    """Return what pandas infers for strings; None for object, as before pandas 3."""
    dtype = pd.Index([""]).dtype
    return dtype if isinstance(dtype, pd.StringDtype) else None


def _numbers(values: _Values) -> NDArray[Any]:
    return np.frombuffer(values[1], values[0])


def _any_missing(values: _Values) -> NDArray[np.bool_] | None:
    """Return which values are missing, or None if none is."""
    if values[3] is None or values[3].count(0) == len(values[3]):
        return None
    return np.frombuffer(values[3], np.bool_)


def _categorical(dtype: pd.CategoricalDtype, codes: _Values) -> pd.Categorical:
    return pd.Categorical.from_codes(_numbers(codes), dtype=dtype, validate=False)


def _nullable_numbers(values: _Values) -> Any:
    numbers = _numbers(values)
    missing = np.frombuffer(values[3] or bytearray(len(numbers)), np.bool_)
    if numbers.dtype.kind == "b":
        return pd.arrays.BooleanArray(numbers, missing)
    if numbers.dtype.kind in "iu":
        return pd.arrays.IntegerArray(numbers, missing)
    numbers[missing] = np.nan
    return numbers


def _as_arrow(values: _Values) -> Any:
    """Return strings as a chunked array of Arrow's; None if they are not all UTF-8."""
    import pyarrow as pa

    _, data, offsets, _ = values
    present = None
    if (is_missing := _any_missing(values)) is not None:
        present = pa.py_buffer(np.packbits(~is_missing, bitorder="little"))
    array = pa.LargeStringArray.from_buffers(
        _string_count(values), pa.py_buffer(offsets), pa.py_buffer(data), present
    )
    return pa.chunked_array([array]) if data.isascii() or _is_utf8(array) else None


def _string_count(values: _Values) -> int:
    assert values[2] is not None
    return len(values[2]) // 8 - 1


def _strings(dtype: pd.StringDtype | None, values: _Values) -> Any:
    is_arrow = dtype is not None and dtype.storage == "pyarrow"
    if is_arrow and (strings := _as_arrow(values)) is not None:
        return dtype.__from_arrow__(strings)  # type: ignore[union-attr]
    objects = _decoder(None, values)(slice(0, _string_count(values)))
    return objects if dtype is None else pd.array(objects, dtype=dtype, copy=False)


def _decoder(dtype: pd.StringDtype | None, values: _Values) -> pandas_blocks.Cut:
    """Return the function that gives a range of the strings as an array of objects."""
    _, data, offsets, _ = values
    assert offsets is not None
    is_missing = _any_missing(values)
    missing_value = None if dtype is None else dtype.na_value

    def decode(part: slice) -> NDArray[np.object_]:
        objects = np.empty(part.stop - part.start, _OBJECT)
        _core.decode_strings(data, offsets, part.start, objects)
        if is_missing is not None:
            objects[is_missing[part]] = missing_value
        return objects

    return decode


def _is_utf8(array: Any) -> bool:
    try:
        array.validate(full=True)
    except ValueError:
        return False
    return True
