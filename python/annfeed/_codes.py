"""Columns of obs as integer codes, with one mapping for all inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core, _frames, _tables
from annfeed._inputs import Input


class WindowCodes:
    """The C library codes the rows of files. Frames in memory are coded here, once."""

    def __init__(
        self, inputs: Sequence[Input], names: Sequence[str], table: _core.Table | None
    ) -> None:
        _, *columns = [None] if table is None else table.columns()
        stored = {
            column[0]: _tables.to_index(column[4]) for column in columns if column and column[4]
        }
        self._stored_names = list(stored)
        self.categories: dict[str, pd.Index[Any]] = {}
        self._held: dict[str, NDArray[np.signedinteger[Any]]] = {}
        for name in names:
            self._join(inputs, name, stored.get(name))

    def _join(self, inputs: Sequence[Input], name: str, stored: pd.Index[Any] | None) -> None:
        columns = [None if entry.obs is None else entry.obs.get(name) for entry in inputs]
        if parts := [column for column in columns if column is not None]:
            joined = _stack_as_categories(name, parts, stored)
            has_column = [column is not None for column in columns]
            is_held = np.repeat(has_column, [entry.n_obs for entry in inputs])
            self._held[name] = np.full(len(is_held), -1, joined.codes.dtype)
            self._held[name][is_held] = joined.codes
            self.categories[name] = joined.categories
        elif stored is not None:
            self.categories[name] = stored
        else:
            raise ValueError(f"codes names {name!r}, but no dataset has such a column in obs")

    def __call__(
        self, rows: NDArray[np.int64], stored: list[bytearray]
    ) -> dict[str, NDArray[np.int64]]:
        found = dict(zip(self._stored_names, stored, strict=True))
        result = {}
        for name in self.categories:
            codes = (
                np.frombuffer(found[name], np.int64) if name in found else np.full(len(rows), -1)
            )
            if name in self._held:  # each of the two has -1 for the other's rows
                np.maximum(codes, self._held[name][rows], out=codes)
            result[name] = codes
        return result


def _stack_as_categories(
    name: str, parts: list[pd.Series[Any]], stored: pd.Index[Any] | None
) -> pd.Categorical:
    """The categories of the files come first, so that the library's codes stay as they are."""
    if stored is not None:
        parts = [pd.Series(pd.Categorical([], stored)), *parts]
    if any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        parts = [pd.Series(_categorical(part)) for part in parts]
    return _categorical(_frames.stack([part.to_frame(name) for part in parts])[name])


def _categorical(column: pd.Series[Any]) -> pd.Categorical:
    if column.dtype == np.float16:  # pandas has no such index.
        column = column.astype(np.float32)
    # From an array, pandas finds the type of the objects; booleans would else be taken for text.
    return pd.Categorical(column.to_numpy() if column.dtype == object else column)
