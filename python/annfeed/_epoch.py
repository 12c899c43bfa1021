"""One pass over the data: from the C engine's batches to the user's."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core, _outputs
from annfeed._progress import Started
from annfeed._stack import Joined
from annfeed.types import LoaderOutput

if TYPE_CHECKING:
    from annfeed._core import _Batch

# Before pandas 3 a slice of a frame warns when it is written to; a shallow copy of it does not.
_SLICES_WARN = int(pd.__version__.partition(".")[0]) < 3


class Assembler:
    """Turns the engine's batches into the user's. It makes obs once a window and slices that."""

    def __init__(self, joined: Joined, to: str | None, *, return_index: bool) -> None:
        self._make_matrix = _outputs.matrix_maker(joined.source.describe(), to)
        self._make_obs = joined.obs
        self._var = joined.var
        self._return_index = return_index
        self._rows: NDArray[np.int64] = np.empty(0, np.int64)
        self._obs_rows: Any = None

    def __call__(self, batch: _Batch) -> LoaderOutput[Any]:
        buffers, count, offset, window = batch
        if window is not None:
            self._rows = np.frombuffer(window[0], np.int64)
            if self._make_obs is not None:
                self._obs_rows = self._make_obs(self._rows, window[1]).iloc
        part = slice(offset, offset + count)
        obs = None if self._obs_rows is None else self._obs_rows[part]
        return {
            "X": self._make_matrix(buffers, count),
            "obs": obs.copy(deep=False) if _SLICES_WARN and obs is not None else obs,
            "var": self._var,
            "index": self._rows[part].copy() if self._return_index else None,
        }


def deliver(started: Started, assemble: Assembler) -> Iterator[LoaderOutput[Any]]:
    """Return the iterator of an epoch whose threads are running."""
    epoch, batches = started
    assembled = _assemble_all(epoch, batches, assemble)
    # This also runs at exit, before the interpreter takes apart what the threads are reading.
    weakref.finalize(assembled, epoch.close)
    return assembled


def _assemble_all(
    epoch: _core.Epoch, batches: Generator[_Batch, None, None], assemble: Assembler
) -> Generator[LoaderOutput[Any], None, None]:
    try:
        # No variable holds a batch, so its buffers are free as soon as the user lets go of it.
        yield from map(assemble, batches)
    finally:
        epoch.close()
        batches.close()
