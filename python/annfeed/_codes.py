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
        self._held: dict[str, NDArray[np.int32]] = {}
        for name in names:
            self._join(inputs, name, stored.get(name))

    def _join(self, inputs: Sequence[Input], name: str, stored: pd.Index[Any] | None) -> None:
        frames = [entry.obs for entry in inputs]
        parts = [frame[[name]] for frame in frames if frame is not None and name in frame.columns]
        if not parts and stored is None:
            raise ValueError(f"codes names {name!r}, but no dataset has such a column in obs")
        if not parts:
            assert stored is not None
            self.categories[name] = stored
            return
        if any(isinstance(part[name].dtype, pd.CategoricalDtype) for part in parts):
            parts = [part.astype("category") for part in parts]
        column = pd.Categorical(_frames.stack(parts)[name])
        own = column.categories
        if stored is not None and pd.api.types.is_string_dtype(stored):
            own = own.astype(str)
        joined = self.categories[name] = own if stored is None else stored.append(own).unique()
        has_column = [frame is not None and name in frame.columns for frame in frames]
        is_held = np.repeat(has_column, [entry.n_obs for entry in inputs])
        codes = self._held[name] = np.full(len(is_held), -1, np.int32)
        codes[is_held] = np.append(joined.get_indexer(own), -1)[column.codes]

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
