"""The obs of a window, which its batches are cut from."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed._obs import tables
from annfeed._private_apis import pandas_blocks

if TYPE_CHECKING:
    from annfeed._core import _Frame

Rows = NDArray[np.int64]
_Restore = Callable[[Rows, pd.DataFrame], pd.DataFrame]


class WindowObs:
    """Prepares a window's obs to be cut into batches, from the only frame or the joined table."""

    def __init__(self, rows_of: pd.DataFrame | tables.FrameMaker, restore: _Restore | None) -> None:
        self._rows_of = rows_of
        self._restore = restore
        self._blocks_agree: bool | None = None  # unknown until the first window

    def __call__(self, rows: Rows, frame: _Frame | None) -> pandas_blocks.FrameCut:
        if self._blocks_agree is None:
            make_cut = partial(self._cut_with_blocks, rows, frame)
            self._blocks_agree = pandas_blocks.agrees(make_cut, self._whole(rows, frame))
        if self._blocks_agree:
            return self._cut_with_blocks(rows, frame)
        return pandas_blocks.cut_with_iloc(self._whole(rows, frame))

    def _cut_with_blocks(self, rows: Rows, frame: _Frame | None) -> pandas_blocks.FrameCut:
        if isinstance(self._rows_of, pd.DataFrame) or self._restore or frame is None:
            return pandas_blocks.cut_with_blocks(self._whole(rows, frame))
        return self._rows_of.cut(frame)

    def _whole(self, rows: Rows, frame: _Frame | None) -> pd.DataFrame:
        if isinstance(self._rows_of, pd.DataFrame):
            return self._rows_of.take(rows)
        assert frame is not None
        joined = self._rows_of(frame)
        return self._restore(rows, joined) if self._restore else joined
