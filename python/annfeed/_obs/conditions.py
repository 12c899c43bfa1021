"""`where` and `exclude` in the terms of the C library, which reads each value from its text."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _arguments, _core
from annfeed._obs import encoding

if TYPE_CHECKING:
    from annfeed._core import _Condition, _Filter, _Match

Conditions: TypeAlias = Mapping[Any, Any] | None
OpenObs: TypeAlias = Callable[[tuple[str, ...]], _core.Table]


def row_filter(where: Conditions, exclude: Conditions) -> _Filter:
    return _conditions("where", where), _conditions("exclude", exclude)


def columns_named(argument: str, given: Conditions) -> tuple[str, ...]:
    return tuple(name for columns, _ in _conditions(argument, given) for name in columns)


def met(argument: str, given: Conditions, table: _core.Table) -> NDArray[np.bool_]:
    """Return which rows meet all the conditions of an argument that is written like `where`."""
    return np.frombuffer(table.mask((_conditions(argument, given), ())), np.bool_)


def met_in_frame(argument: str, given: Conditions, frame: pd.DataFrame) -> NDArray[np.bool_]:
    columns = [
        (name, *(encoding.encode(frame[name]) or encoding.as_text(frame[name])))
        for name in dict.fromkeys(columns_named(argument, given))
    ]
    # The library has tables only as the obs of datasets.
    dataset = _core.wrap_matrix(
        argument, None, ((len(frame),), ("uint8", np.zeros(len(frame), np.uint8)))
    )
    _core.set_obs(dataset, argument, ((None, *encoding.NO_NAMES), *columns), False)
    join = _core.Join("match", None, (), ())
    join.add((dataset,))
    table = join.sources()[0].obs()
    assert table is not None
    return met(argument, given, table)


def mask(open_obs: OpenObs, where: Conditions, exclude: Conditions) -> NDArray[np.bool_]:
    """Return which rows pass. `open_obs` gives a table that has at least the columns named."""
    rules = row_filter(where, exclude)
    table = open_obs(tuple(name for part in rules for columns, _ in part for name in columns))
    return np.frombuffer(table.mask(rules), np.bool_)


def _as_text(argument: str, value: Any) -> str | None:
    """Return one value as the library reads it; None if it is missing."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if not pd.api.types.is_scalar(value):
        raise TypeError(f"{argument} must hold single values, but it holds {value!r}")
    if pd.isna(value):
        return None
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return str(value.item() if isinstance(value, np.generic) else value)


def _conditions(argument: str, given: Conditions) -> tuple[_Condition, ...]:
    if not isinstance(given, Mapping | None):
        raise TypeError(
            f"{argument} must be a dict from column to values, not {type(given).__name__}"
        )
    return tuple(_condition(argument, key, values) for key, values in (given or {}).items())


def _condition(argument: str, key: Any, values: Any) -> _Condition:
    columns = _arguments.names(argument, key if isinstance(key, tuple) else [key])
    argument = f"{argument}[{key!r}]"
    if isinstance(values, pd.DataFrame):
        values = (
            values[list(columns)].itertuples(index=False) if isinstance(key, tuple) else [values]
        )
    listed = list(values) if _is_several(values) else [values]
    if (
        not isinstance(key, tuple)
        and len(listed) > 2
        and all(isinstance(v, bool | np.bool_) for v in listed)
    ):
        raise TypeError(
            f"{argument} takes the values that a row may have, such as True or slice(5, None), "
            "not a boolean for each row"
        )
    if isinstance(key, tuple):
        is_one = isinstance(values, tuple) and values and not any(map(_is_several, values))
        listed = _flattened(argument, len(columns), [values] if is_one else listed)
    return columns, tuple(_match(argument, value) for value in listed)


def _is_several(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes)


def _flattened(argument: str, width: int, combinations: list[Any]) -> list[Any]:
    for each in combinations:
        if not _is_several(each) or len(each) != width:
            raise ValueError(f"{argument} must hold tuples of {width} values, not {each!r}")
    return [value for each in combinations for value in each]


def _match(argument: str, value: Any) -> _Match:
    if not isinstance(value, slice):
        return _as_text(argument, value)
    if value.step is not None:
        raise ValueError(f"{argument}: a slice has a start and a stop, but no step")
    return _as_text(argument, value.start), _as_text(argument, value.stop)
