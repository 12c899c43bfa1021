"""The arguments that choose rows and harmonise obs, checked and in the terms of the C library."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from annfeed import _arguments
from annfeed._obs import conditions, encoding


def rows(
    where: conditions.Conditions,
    exclude: conditions.Conditions,
    min_genes: int | None,
    min_counts: float | None,
) -> dict[str, Any]:
    genes = _threshold("min_genes", min_genes, numbers.Integral, "an integer")
    counts = _threshold("min_counts", min_counts, numbers.Real, "a number")
    return {"choosing": (conditions.row_filter(where, exclude), int(min(genes, 2**62)), counts)}


def columns(
    rename_obs: Mapping[str, str] | None, assigned: Sequence[Sequence[Mapping[str, Any]]]
) -> dict[str, Any]:
    """`assigned` holds the dicts that `assign` has for each input."""
    pairs = _items("rename_obs", rename_obs, "old name to new name")
    renames = tuple(_arguments.names("rename_obs", pair) for pair in pairs)
    constants = tuple(tuple(item for each in own for item in _constants(each)) for own in assigned)
    return {"obs_changes": (renames, constants)}


def checked_assign(assign: Any) -> dict[Any, Any]:
    items = _items("assign", assign, "input to a dict of its columns")
    for key, value in items:
        if not isinstance(value, Mapping | None):
            raise TypeError(
                "assign must give each input a dict of its columns, as in "
                f"{{'a.h5ad': {{'study': 'A'}}}}, but for {key!r} it has {value!r}"
            )
    return dict(items)


def needed_columns(chosen: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Return the columns that a stream of rows must give, by their own names; None for all."""
    if chosen["obs"] is None:
        return None
    tested = [name for part in chosen["choosing"][0] for names, _ in part for name in names]
    renamed = [old for old, _ in chosen["obs_changes"][0]]
    return *chosen["obs"], *(chosen["groupby"] or ()), *tested, *renamed


def _threshold(name: str, value: Any, kind: type, noun: str) -> Any:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {noun}, not {type(value).__name__}")
    return 0 if value is None else value


def _items(name: str, given: Any, meaning: str) -> list[tuple[Any, Any]]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{name} must be a dict from {meaning}, not {type(given).__name__}")
    return list((given or {}).items())


def _constants(given: Mapping[str, Any]) -> list[tuple[str, tuple[str, Any]]]:
    return [
        (_arguments.names("assign", [name])[0], _constant(name, each))
        for name, each in given.items()
    ]


def _constant(name: str, value: Any) -> tuple[str, Any]:
    if pd.api.types.is_scalar(value):
        if pd.isna(value):
            return "string", ()
        if column := encoding.encode(pd.Series([value])):
            return column.values
    raise TypeError(
        f"assign: the column {name!r} needs one text, number, boolean or date without a time "
        f"zone, not {value!r}"
    )
