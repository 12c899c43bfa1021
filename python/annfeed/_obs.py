"""The obs of a window, from files, from data frames in memory, or from both."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _blocks, _core, _frames
from annfeed._inputs import Input
from annfeed._tables import FrameMaker

if TYPE_CHECKING:
    from annfeed._core import _Frame


class WindowObs:
    """Prepares a window's obs to be cut into batches. Every input has obs, stored or as a frame."""

    def __init__(self, inputs: Sequence[Input], table: _core.Table | None) -> None:
        self._make_stored = None if table is None else FrameMaker(table)
        self._held: pd.DataFrame | None = None
        self._blocks_agree: bool | None = None  # unknown until the first window
        frames = [entry.obs for entry in inputs if entry.obs is not None]
        if not frames:
            return
        if table is not None:
            assert self._make_stored is not None
            frames.insert(0, self._make_stored(table.read(0, 0)))
        self._held = _frames.stack(frames)
        sizes = np.array([entry.n_obs for entry in inputs])
        self._is_held = np.array([entry.obs is not None for entry in inputs])
        self._ends = np.cumsum(sizes)
        self._stored_rows_before = np.cumsum(sizes * ~self._is_held)

    def __call__(self, rows: NDArray[np.int64], frame: _Frame | None) -> _blocks.FrameCut:
        if self._blocks_agree is None:
            make_cut = partial(self._cut_with_blocks, rows, frame)
            self._blocks_agree = _blocks.agrees(make_cut, self._whole(rows, frame))
        if self._blocks_agree:
            return self._cut_with_blocks(rows, frame)
        return _blocks.cut_with_iloc(self._whole(rows, frame))

    def _cut_with_blocks(self, rows: NDArray[np.int64], frame: _Frame | None) -> _blocks.FrameCut:
        if self._held is not None or self._make_stored is None or frame is None:
            return _blocks.cut_with_blocks(self._whole(rows, frame))
        return self._make_stored.cut(frame)

    def _whole(self, rows: NDArray[np.int64], frame: _Frame | None) -> pd.DataFrame:
        if self._make_stored is None or frame is None:
            assert self._held is not None
            return self._held.take(rows)
        stored = self._make_stored(frame)
        return stored if self._held is None else self._merge(rows, stored, self._held)

    def _merge(
        self, rows: NDArray[np.int64], stored: pd.DataFrame, held: pd.DataFrame
    ) -> pd.DataFrame:
        inputs = np.searchsorted(self._ends, rows, side="right")
        is_held = self._is_held[inputs]
        parts = [
            _frames.conform(stored[~is_held], held.dtypes.to_dict()),
            held.take((rows - self._stored_rows_before[inputs])[is_held]),
        ]
        places = np.argsort(np.argsort(is_held, kind="stable"))
        return pd.concat([part for part in parts if len(part)]).take(places)
