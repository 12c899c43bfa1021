"""One pass over the data: from the C engine's batches to the user's."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annfeed._ahead import Courier, Sender
from annfeed._codes import WindowCodes
from annfeed._outputs import Maker
from annfeed._progress import Run
from annfeed._stack import Joined
from annfeed.types import LoaderOutput

if TYPE_CHECKING:
    from annfeed._blocks import FrameCut
    from annfeed._core import _Batch, _Description, _Extras


def describe_matrices(joined: Joined, x: _Description) -> list[_Description]:
    """Describe X, each further array and each column of codes, in the order a batch has them."""
    column: _Description = "dense", "int64", [0]
    arrays = [source.describe() for source in joined.arrays.values()]
    return [x, *arrays, *[column] * len(joined.codes.categories)]


class Assembler:
    """Turns the engine's batches into the user's. It prepares obs once a window."""

    def __init__(self, joined: Joined, makers: Sequence[Maker], *, return_index: bool) -> None:
        self._make_matrix, *others = makers
        places = [name.split("/", 1) for name in joined.arrays]
        places += [["codes", name] for name in joined.codes.categories]
        self._extras = list(zip(places, others, strict=True))
        self._raw_var = joined.raw_var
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
        if extras is not None:
            self._add_extras(output, count, extras)
        return output

    def _add_extras(self, output: Any, count: int, extras: _Extras) -> None:
        for ((group, key), make), buffers in zip(self._extras, extras[0] + extras[1], strict=True):
            output.setdefault(group, {})[key] = make(buffers, count)
        if "raw" in output:
            output["raw"]["var"] = self._raw_var


class _CodeJoiner:
    """Gives each batch all its columns of codes, where the engine knows only those of files."""

    def __init__(self, codes: WindowCodes) -> None:
        self._codes = codes
        self._rows: NDArray[np.int64] = np.empty(0, np.int64)

    def __call__(self, batch: _Batch) -> _Batch:
        buffers, count, offset, window, extras = batch
        if window is not None:
            self._rows = np.frombuffer(window[0], np.int64)
        arrays, stored = extras or ([], [])
        columns: list[Any] = [*self._codes(self._rows[offset : offset + count], stored).values()]
        return buffers, count, offset, window, (arrays, columns)


def deliver(
    run: Run, codes: WindowCodes, sender: Sender | None, assemble: Assembler
) -> Iterator[LoaderOutput[Any]]:
    """Return the iterator of an epoch whose threads are running."""
    batches: Iterator[_Batch] = run.epoch
    if codes.categories:
        batches = map(_CodeJoiner(codes), batches)
    feed, stop = run.feed, run.epoch.close
    courier = None if sender is None else Courier(batches, stop, sender)

    def next_output() -> LoaderOutput[Any] | None:
        if courier is None:
            feed()
            batch = next(batches, None)
        else:
            batch = courier.take(feed)
        if batch is None:
            return None
        output = assemble(batch)
        run.advance()
        return output

    if courier is not None:
        stop = courier.close
    outputs = _until_none(next_output, run, stop)
    # This also runs at exit, before the interpreter takes apart what the threads are reading.
    weakref.finalize(outputs, stop)
    return outputs


def _until_none(
    next_output: Callable[[], LoaderOutput[Any] | None], run: Run, stop: Callable[[], None]
) -> Generator[LoaderOutput[Any], None, None]:
    try:
        # No variable holds a batch, so its buffers are free as soon as the user lets go of it.
        yield from iter(next_output, None)
        run.finish()
    finally:
        stop()
        run.close()
