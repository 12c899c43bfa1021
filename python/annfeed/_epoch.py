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
    from annfeed._core import _Batch, _Description, _Extras


class Assembler:
    """Turns the engine's batches into the user's. It prepares obs once a window."""

    def __init__(
        self, joined: Joined, x: _Description, make: _outputs.MakerFactory, *, return_index: bool
    ) -> None:
        self._make_matrix = make(x)
        self._make_arrays = {
            tuple(name.split("/", 1)): make(source.describe())
            for name, source in joined.arrays.items()
        }
        self._raw_var = joined.raw_var
        self._codes = joined.codes
        self._make_codes = make(("dense", "int64", [0]))
        self._has_extras = bool(joined.arrays or joined.codes.categories)
        self._make_obs = joined.obs
        self._var = joined.var
        self._return_index = return_index
        self._rows: NDArray[np.int64] = np.empty(0, np.int64)
        self._cut_obs: FrameCut | None = None

    def __call__(self, batch: _Batch) -> LoaderOutput[Any]:
        buffers, count, offset, window, extras = batch
        if window is not None:
            self._rows = np.frombuffer(window[0], np.int64)
            if self._make_obs is not None:
                self._cut_obs = self._make_obs(self._rows, window[1])
        part = slice(offset, offset + count)
        output: LoaderOutput[Any] = {
            "X": self._make_matrix(buffers, count),
            "obs": None if self._cut_obs is None else self._cut_obs(part),
            "var": self._var,
            "index": self._rows[part].copy() if self._return_index else None,
        }
        if self._has_extras:
            self._add_extras(output, self._rows[part], extras or ([], []))
        return output

    def _add_extras(self, output: Any, rows: NDArray[np.int64], extras: _Extras) -> None:
        for ((group, key), make), buffers in zip(self._make_arrays.items(), extras[0], strict=True):
            output.setdefault(group, {})[key] = make(buffers, len(rows))
        if "raw" in output:
            output["raw"]["var"] = self._raw_var
        for name, codes in self._codes(rows, extras[1]).items():
            output.setdefault("codes", {})[name] = self._make_codes(codes, len(rows))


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
