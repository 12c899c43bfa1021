"""Rows of a data frame, put together from pandas' own parts without its validation.

`iloc` costs more than all else in a small batch. None of pandas' private names is trusted until
`agrees` has compared the result with that of `iloc`.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Each returns a range of rows. The results for ranges that do not overlap are independent.
Cut = Callable[[slice], Any]
FrameCut = Callable[[slice], pd.DataFrame]

# Before pandas 3 a slice of a frame warns when it is written to; a shallow copy of it does not.
_SLICES_WARN = int(pd.__version__.partition(".")[0]) < 3
_MASKED = pd.arrays.BooleanArray, pd.arrays.IntegerArray, pd.arrays.FloatingArray
_CHECKED_ROWS = slice(0, 1), slice(1, 9)
_CHECKING = threading.Lock()  # two catch_warnings that overlap would leave their filter behind


def cut_with_iloc(frame: pd.DataFrame) -> FrameCut:
    rows = frame.iloc
    return lambda part: rows[part].copy(deep=False) if _SLICES_WARN else rows[part]


def cut_with_blocks(frame: Any) -> FrameCut:
    """Work on a copy, since pandas will not know that the results are views."""
    frame = frame.copy()
    layout, index = Layout(frame), frame.index
    plain = type(index) is pd.Index
    cut_index = layout.index_cut(array_cut(index._data.copy())) if plain else index.__getitem__
    return layout.frame_cut(cut_index, [array_cut(block.values) for block in frame._mgr.blocks])


class Layout:
    """All of a data frame but its rows."""

    def __init__(self, frame: Any) -> None:
        manager = frame._mgr
        self._manager_type = type(manager)
        self._blocks = [(type(block), block.mgr_locs) for block in manager.blocks]
        self._block_of_column = manager.blknos.copy()
        self._place_in_block = manager.blklocs.copy()
        self._view_columns = _viewer(frame.columns.view())
        self._index_name = frame.index.name

    def index_cut(self, cut: Cut) -> Cut:
        new, name = pd.Index._simple_new, self._index_name  # type: ignore[attr-defined]
        return lambda part: new(cut(part), name)

    def frame_cut(self, cut_index: Cut, cut_blocks: Sequence[Cut]) -> FrameCut:
        blocks = [(*block, cut) for block, cut in zip(self._blocks, cut_blocks, strict=True)]
        return partial(self._frame, cut_index, blocks)

    def _frame(self, cut_index: Cut, blocks: list[Any], part: slice) -> Any:
        # pandas changes the axes' names and the two maps in place, so each frame has its own.
        axes = [self._view_columns(), cut_index(part)]
        parts = []
        for block_type, placement, cut in blocks:
            parts.append(block_type(cut(part), placement, 2))
        manager = self._manager_type(tuple(parts), axes, False)
        manager._blknos = self._block_of_column.copy()
        manager._blklocs = self._place_in_block.copy()
        return pd.DataFrame._from_mgr(manager, axes)  # type: ignore[attr-defined]


def _viewer(index: Any) -> Callable[[], Any]:
    """Return a quicker `index.view`."""
    kind = type(index)
    if kind is not pd.Index:
        return partial(index.view)
    state, register = vars(index), index._references.add_index_reference

    def view() -> Any:
        result = object.__new__(kind)
        result.__dict__ = state.copy()
        register(result)
        return result

    return view


def array_cut(array: Any) -> Cut:
    """Cut the values of an index or a block, whose last axis is the rows."""
    kind = type(array)
    if array.ndim == 2:
        return lambda part: array[:, part]
    if kind in (pd.Categorical, pd.arrays.StringArray):
        wrap, items = array._from_backing_data, array._ndarray
        return lambda part: wrap(items[part])
    if kind in _MASKED:
        new, numbers, missing = array._simple_new, array._data, array._mask
        return lambda part: new(numbers[part], missing[part])
    if kind is pd.arrays.ArrowStringArray:
        return arrow_cut(array, array._pa_array)
    cut: Cut = array.__getitem__
    return cut


def arrow_cut(like: Any, strings: Any) -> Cut:
    """Cut a chunked array of Arrow's into arrays of the same kind as `like`."""
    kind, state, take = type(like), vars(like), strings.slice

    def cut(part: slice) -> Any:
        result = object.__new__(kind)
        result.__dict__ = own = state.copy()
        own["_pa_array"] = take(part.start, part.stop - part.start)
        if "_cache" in own:
            own["_cache"] = {}
        return result

    return cut


def codes_cut(like: Any, codes: NDArray[np.int32]) -> Cut:
    """Cut codes into categoricals of the same kind as `like`."""
    wrap, items = like._from_backing_data, codes.astype(like._ndarray.dtype)
    return lambda part: wrap(items[part])


def column_cut(array: Any) -> Cut:
    """Cut a column that is a block by itself."""
    if isinstance(array, np.ndarray) and array.dtype.kind in "Mm":
        return array_cut(pd.array(array, copy=False)[None])  # type: ignore[call-overload]
    return array_cut(array[None] if isinstance(array, np.ndarray) else array)


def strings_cut(dtype: pd.StringDtype | None, decode: Cut, *, is_column: bool) -> Cut:
    """Cut strings that `decode` gives as objects, with the dtype's own missing value."""
    if dtype is None:
        return (lambda part: decode(part)[None]) if is_column else decode
    wrap = pd.array([], dtype=dtype)._from_backing_data  # type: ignore[attr-defined]
    return lambda part: wrap(decode(part))


def agrees(make_cut: Callable[[], FrameCut], frame: pd.DataFrame) -> bool:
    """Tell whether a cut gives what `iloc` gives of the frame, with no error or warning."""
    expected = cut_with_iloc(frame)
    with _CHECKING, warnings.catch_warnings(record=True, action="always") as caught:
        try:
            cut = make_cut()
            same = all(_same(cut(part), expected(part)) for part in _checked_rows(len(frame)))
        except Exception:
            return False
    return same and not caught


def _checked_rows(count: int) -> list[slice]:
    return [slice(part.start, min(part.stop, count)) for part in _CHECKED_ROWS[:count]]


def _same(actual: Any, expected: Any) -> bool:
    actual._mgr._verify_integrity()
    if _anatomy(actual) != _anatomy(expected) or actual.attrs != expected.attrs:
        return False
    pd.testing.assert_frame_equal(
        actual, expected, check_exact=True, check_index_type=True, check_column_type=True
    )
    return True


def _anatomy(frame: Any) -> list[tuple[type, set[str]]]:
    """Return the class and attributes of each part, which show one that was left unfinished."""
    parts = [frame, frame._mgr, frame.index, frame.columns]
    parts += [getattr(frame.index, "_data", None), *frame._iter_column_arrays()]
    return [(type(part), _attributes(part)) for part in parts]


def _attributes(part: object) -> set[str]:
    """Return the names of its attributes, but for those that only repeat the class's default."""
    own = getattr(part, "__dict__", {})
    return {name for name in own if own[name] is not getattr(type(part), name, own)}
