"""Puts a Series with a value for each row into the order of a loader's rows, by their names."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs.input import Input
from annfeed._obs import tables

PerRow: TypeAlias = "NDArray[Any] | pd.Series[Any]"
Names = tuple[str, ...]

_BLOCK_ROWS = 1 << 16
_BY_POSITION = "if it is in the order of the data, give its .values"
_FROM_DATA = f"make it from the obs of the data that you load; {_BY_POSITION}"
_RENAMED = "repeated names get -1, -2 and so on when studies are put together"
_FAULTS = {  # by annfeed_name_fault
    -1: (
        "has no value for the row {name!r}. It needs one for every row, also for appended ones, "
        f"and {_RENAMED}"
    ),
    -2: "has several values for the name {name!r}",
    -3: "cannot tell apart the rows of the data that are called {name!r}",
}


def with_names(given: Any, values: NDArray[Any]) -> PerRow:
    """Return the values under the names that they were given with, if any."""
    if isinstance(given, pd.Series) and not given.index.equals(pd.RangeIndex(len(given))):
        return pd.Series(values, given.index, copy=False)
    return values


def in_order(argument: str, series: pd.Series[Any], inputs: Sequence[Input]) -> NDArray[Any]:
    """Return the value of each row. No more than a block of the rows' names is held at a time."""
    index, values = series.index, series.to_numpy()
    if not inputs:
        raise ValueError(
            f"{argument} is a Series with row names, which only the batch_sampler of a Loader "
            f"with data can look up; {_BY_POSITION}"
        )
    if _are_the_same(index, argument, inputs):
        return np.ascontiguousarray(values)
    if index.inferred_type == "integer":
        raise ValueError(
            f"{argument} is a Series whose index could hold row numbers or names; give it the "
            f"rows' names as text; {_BY_POSITION}"
        )
    entries = _core.NameList(len(index))
    for names in _blocks(index):
        entries.add(names)
    ordered = np.empty(sum(entry.n_obs for entry in inputs), values.dtype)
    for first, names in _rows(argument, inputs):
        positions = np.frombuffer(entries.take(names), np.int64)
        if positions[worst := positions.argmin()] < 0:
            fault = _FAULTS[positions[worst]].format(name=names[worst])
            raise ValueError(f"{argument} is a Series that {fault}: {_FROM_DATA}")
        ordered[first : first + len(names)] = values[positions]
    for names in _blocks(index) if len(index) > len(ordered) else ():
        if (found := entries.find_renamed(names)) >= 0:
            raise ValueError(
                f"{argument} is a Series whose {names[found]!r} may be meant for the row "
                f"{names[found].rpartition('-')[0]!r}, as {_RENAMED}: {_FROM_DATA}"
            )
    return ordered


def require_text(argument: str, index: pd.Index[Any]) -> None:
    if index.inferred_type != "string":
        raise TypeError(f"{argument} must have row names as its index, as text, as obs() has")


def places_in(argument: str, index: pd.Index[Any], rows: _core.Table) -> NDArray[np.int64]:
    """Return for each of the table's rows its place in the index, or -1. Every name in the index
    must be that of one row, unless the two are the same from start to end."""
    require_text(argument, index)
    entries, is_the_same = _core.NameList(len(index)), len(index) == rows.row_count()
    for names in _blocks(index):
        entries.add(names)
    places, fault = np.empty(rows.row_count(), np.int64), None
    for number, block in enumerate(tables.read_blocks(rows, _BLOCK_ROWS)):
        names, part = _texts(block.index), slice(number * _BLOCK_ROWS, (number + 1) * _BLOCK_ROWS)
        is_the_same = is_the_same and names == _texts(index[part])
        places[part] = found = np.frombuffer(entries.take(names), np.int64)
        if found[worst := found.argmin()] < -1:
            fault = fault or _FAULTS[found[worst]].format(name=names[worst])
    if is_the_same:
        return np.arange(len(index))
    if fault:
        raise ValueError(f"{argument} {fault}; each name must stand for one row")
    is_unknown = np.ones(len(index), bool)
    is_unknown[places[places >= 0]] = False
    if is_unknown.any():
        raise ValueError(
            f"{argument} has {is_unknown.sum():,} name(s) that no row has, such as "
            f"{index[int(is_unknown.argmax())]!r}; leave them out, or if they are one input's own "
            f"names give it as src_path=, since {_RENAMED}"
        )
    return places


def _are_the_same(index: pd.Index[Any], argument: str, inputs: Sequence[Input]) -> bool:
    return len(index) == sum(entry.n_obs for entry in inputs) and all(
        names == _texts(index[first : first + len(names)])
        for first, names in _rows(argument, inputs)
    )


def _texts(index: pd.Index[Any]) -> Names:
    return tuple(map(str, index.tolist()))


def _blocks(index: pd.Index[Any]) -> Iterator[Names]:
    starts = range(0, len(index), _BLOCK_ROWS)
    return (_texts(index[first : first + _BLOCK_ROWS]) for first in starts)


def _rows(argument: str, inputs: Sequence[Input]) -> Iterator[tuple[int, Names]]:
    """Yield the names of the rows in blocks, each with the number of its first."""
    first = 0
    for names in itertools.chain.from_iterable(_blocks_of(argument, entry) for entry in inputs):
        yield first, names
        first += len(names)


def _blocks_of(argument: str, entry: Input) -> Iterator[Names]:
    if entry.obs is not None:
        yield from _blocks(entry.obs.index)
    elif (table := entry.dataset.open_row_names()) is not None:
        yield from (_texts(block.index) for block in tables.read_blocks(table, _BLOCK_ROWS))
    else:
        raise ValueError(
            f"{argument} is a Series with row names, but {entry.label} has none: add it with its "
            f"obs; {_BY_POSITION}"
        )
