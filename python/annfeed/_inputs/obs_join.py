"""The obs and codes of a loader. The C library joins them, for data frames as for files."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs.input import Input
from annfeed._obs import tables
from annfeed._obs.encoding import NO_NAMES, Column, ForeignValues, as_text, encode
from annfeed._private_apis import pandas_blocks

if TYPE_CHECKING:
    from annfeed._core import _Frame

_Rows = NDArray[np.int64]
_Restore = Callable[[_Rows, pd.DataFrame], pd.DataFrame]


class ObsJoin:
    """Gives the inputs' frames to their datasets, and keeps what the library cannot hold."""

    def __init__(self, inputs: Sequence[Input], codes: Sequence[str]) -> None:
        self.warnings: list[str] = []
        self._codes = codes
        self._gives_obs = any(entry.gives_obs for entry in inputs)
        # One frame needs no join, and so keeps all that pandas allows it.
        self._only_frame = inputs[0].obs if len(inputs) == 1 else None
        self._names: dict[str, Hashable] = {}
        self._foreign: dict[str, ForeignValues] = {}
        self._nullable_floats: list[str] = []
        self._index: pd.Index[Any] | None = None
        joins_obs = self._gives_obs and self._only_frame is None
        if joins_obs or codes:
            self._attach(inputs, joins_obs=joins_obs)

    def _attach(self, inputs: Sequence[Input], *, joins_obs: bool) -> None:
        files = [entry for entry in inputs if isinstance(entry.origin, str)]
        held = [entry for entry in inputs if not isinstance(entry.origin, str)]
        frames = [pd.DataFrame() if entry.obs is None else entry.obs for entry in held]
        found = _columns_by_name(frames, None if joins_obs else self._codes)
        if not files and (unknown := [name for name in self._codes if name not in found]):
            raise ValueError(f"codes names {unknown[0]!r}, but no dataset has such a column in obs")
        encoded: list[dict[Hashable, tuple[Any, ...]]] = [{} for _ in held]
        for name, columns in found.items():
            key = name if isinstance(name, str) else f"<{name!r}>"
            self._names[key] = name
            parts = self._encode(key, [*columns.values()], files)
            for number, part in zip(columns, parts, strict=True):
                encoded[number][name] = key, *part
        indexes = self._encode_indexes(frames, files) if joins_obs else None
        for number, (entry, frame) in enumerate(zip(held, frames, strict=True)):
            index = indexes[number] if indexes else (None, *NO_NAMES)
            own = [encoded[number].pop(name) for name in frame.columns if name in encoded[number]]
            _core.set_obs(entry.dataset, entry.label, (index, *own), not joins_obs)

    def _encode(self, key: str, columns: list[pd.Series[Any]], files: list[Input]) -> list[Column]:
        parts = [encode(column) for column in columns]
        if all(parts):
            if any(isinstance(column.array, pd.arrays.FloatingArray) for column in columns):
                self._nullable_floats.append(key)
        elif file := next((f for f in files if _core.has_column(f.dataset, key)), None):
            self.warnings.append(
                f'column "{key}" is in {file.label} and, with a type that no file can hold, in a '
                "data frame, so all of it is read as text"
            )
        else:
            self._foreign[key], positions = ForeignValues.of(columns, as_codes=key in self._codes)
            return positions
        return [part or as_text(column) for part, column in zip(parts, columns, strict=True)]

    def _encode_indexes(
        self, frames: list[pd.DataFrame], files: list[Input]
    ) -> list[tuple[Any, ...]] | None:
        """Beside files, every row's name is text."""
        indexes = [frame.index for frame in frames]
        parts = [_encode_names(index) for index in indexes]
        if not files and not all(parts):
            self._index = indexes[0].append(indexes[1:])
            return None
        return [
            (index.name if isinstance(index.name, str) else None, *(part or as_text(index)))
            for index, part in zip(indexes, parts, strict=True)
        ]

    def categories(self, table: _core.Table | None) -> dict[str, pd.Index[Any]]:
        """Return what the codes of each column of the joined table stand for."""
        columns = [] if table is None else table.columns()[1:]
        found = {name: tables.to_index(each) for name, *_, each, _ in columns if name and each}
        return {
            name: self._foreign[name].labels(labels) if name in self._foreign else labels
            for name, labels in found.items()
        }

    def window_obs(self, table: _core.Table | None) -> WindowObs | None:
        if not self._gives_obs:
            return None
        if self._only_frame is not None:
            return WindowObs(_in_native_order(self._only_frame), None)
        assert table is not None
        renames = any(key != name for key, name in self._names.items())
        restores = renames or self._foreign or self._nullable_floats or self._index is not None
        return WindowObs(tables.FrameMaker(table), self._restore if restores else None)

    def _restore(self, rows: _Rows, frame: pd.DataFrame) -> pd.DataFrame:
        for key, values in self._foreign.items():
            frame[key] = values.restore(frame[key])
        for key in self._nullable_floats:
            if frame[key].dtype.kind == "f":
                frame[key] = pd.array(frame[key].to_numpy())
        if self._index is not None:
            frame.index = self._index.take(rows)
        return frame.set_axis([self._names.get(key, key) for key in frame.columns], axis=1)


def _in_native_order(frame: pd.DataFrame) -> pd.DataFrame:
    """anndata keeps a file's byte order, and pandas can take rows only in the machine's."""
    for number, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and not dtype.isnative:
            frame = frame.copy(deep=False)
            frame.isetitem(number, frame.iloc[:, number].to_numpy(dtype.newbyteorder("=")))
    return frame


def _columns_by_name(
    frames: list[pd.DataFrame], only: Sequence[str] | None
) -> dict[Hashable, dict[int, pd.Series[Any]]]:
    """Return each column, by the numbers of the frames that have it."""
    found: dict[Hashable, dict[int, pd.Series[Any]]] = {}
    for number, frame in enumerate(frames):
        for name, column in frame.items():
            if only is not None and name not in only:
                continue
            if number in found.setdefault(name, {}):
                raise ValueError(f"an obs frame has two columns named {name!r}; rename one")
            found[name][number] = column
    return found


def _encode_names(index: pd.Index[Any]) -> Column | None:
    part = encode(index) if isinstance(index.name, str | None) else None
    return part if part and part.values[0] == "string" else None


class WindowObs:
    """Prepares a window's obs to be cut into batches, from the only frame or the joined table."""

    def __init__(self, rows_of: pd.DataFrame | tables.FrameMaker, restore: _Restore | None) -> None:
        self._rows_of = rows_of
        self._restore = restore
        self._blocks_agree: bool | None = None  # unknown until the first window

    def __call__(self, rows: _Rows, frame: _Frame | None) -> pandas_blocks.FrameCut:
        if self._blocks_agree is None:
            make_cut = partial(self._cut_with_blocks, rows, frame)
            self._blocks_agree = pandas_blocks.agrees(make_cut, self._whole(rows, frame))
        if self._blocks_agree:
            return self._cut_with_blocks(rows, frame)
        return pandas_blocks.cut_with_iloc(self._whole(rows, frame))

    def _cut_with_blocks(self, rows: _Rows, frame: _Frame | None) -> pandas_blocks.FrameCut:
        if isinstance(self._rows_of, pd.DataFrame) or self._restore or frame is None:
            return pandas_blocks.cut_with_blocks(self._whole(rows, frame))
        return self._rows_of.cut(frame)

    def _whole(self, rows: _Rows, frame: _Frame | None) -> pd.DataFrame:
        if isinstance(self._rows_of, pd.DataFrame):
            return self._rows_of.take(rows)
        assert frame is not None
        joined = self._rows_of(frame)
        return self._restore(rows, joined) if self._restore else joined
