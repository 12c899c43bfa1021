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
