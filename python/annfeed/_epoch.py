"""One pass over the data: from the C engine's batches to the user's."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annfeed import _core, _outputs
from annfeed._progress import Started
from annfeed._stack import Joined
from annfeed.types import LoaderOutput

if TYPE_CHECKING:
    from annfeed._blocks import FrameCut
    from annfeed._core import _Batch


class Assembler:
    """Turns the engine's batches into the user's. It prepares obs once a window."""

    def __init__(self, joined: Joined, to: str | None, *, return_index: bool) -> None:
        self._make_matrix = _outputs.matrix_maker(joined.source.describe(), to)
        self._make_obs = joined.obs
        self._var = joined.var
        self._return_index = return_index
        self._rows: NDArray[np.int64] = np.empty(0, np.int64)
        self._cut_obs: FrameCut | None = None

    def __call__(self, batch: _Batch) -> LoaderOutput[Any]:
        buffers, count, offset, window = batch
        if window is not None:
            self._rows = np.frombuffer(window[0], np.int64)
            if self._make_obs is not None:
                self._cut_obs = self._make_obs(self._rows, window[1])
        part = slice(offset, offset + count)
        return {
            "X": self._make_matrix(buffers, count),
            "obs": None if self._cut_obs is None else self._cut_obs(part),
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
