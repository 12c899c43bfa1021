"""One pass over the data: from the C engine's batches to the user's."""

from __future__ import annotations

import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annfeed._epoch.position import Run
from annfeed._inputs.join import Joined
from annfeed._outputs.gpu.prefetcher import DevicePrefetcher, Sender
from annfeed._outputs.host import Maker
from annfeed.types import LoaderOutput

if TYPE_CHECKING:
    from annfeed._core import _Batch, _Description, _Extras
    from annfeed._private_apis.pandas_blocks import FrameCut

_MADE_TOGETHER = 8

# Tells a forked child from its parent without a system call, which is slow from cold caches.
_process = [os.getpid()]
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))


def describe_matrices(joined: Joined, x: _Description) -> list[_Description]:
    """Describe X, each further array and each column of codes, in the order a batch has them."""
    column: _Description = "dense", "int64", [0]
    arrays = [source.describe() for source in joined.arrays.values()]
    return [x, *arrays, *[column] * len(joined.categories)]


class Assembler:
    """Turns the engine's batches into the user's. It prepares obs once a window."""

    def __init__(self, joined: Joined, makers: Sequence[Maker], *, return_index: bool) -> None:
        self._make_matrix, *others = makers
        places = [name.split("/", 1) for name in joined.arrays]
        places += [["codes", name] for name in joined.categories]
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


@dataclass
class Backlog:
    """What has been taken from an engine and not handed out."""

    rows: int = 0
    batches: int = 0


_NextOutput = Callable[[], "LoaderOutput[Any] | None"]


def _in_groups(
    run: Run, batches: Iterator[_Batch], assemble: Assembler, backlog: Backlog
) -> _NextOutput:
    """A training step leaves this code and pandas' out of the processor's caches. Making several
    batches together, if their rows are there anyway, pays for that once."""
    made: deque[tuple[LoaderOutput[Any], int]] = deque()
    feed, advance, at_hand = run.feed, run.advance, run.epoch.at_hand
    process = _process[0]
    failures: list[Exception] = []

    def make(count: int) -> None:
        for batch in islice(batches, count):
            backlog.rows += batch[1]
            backlog.batches += 1
            made.append((assemble(batch), batch[1]))

    def next_output() -> LoaderOutput[Any] | None:
        if not made or _process[0] != process:  # In a child the engine raises its error.
            if failures:
                raise failures.pop()
            feed()
            make(1)
            try:
                make(min(at_hand(), _MADE_TOGETHER - 1))
            except Exception as error:  # It belongs to a later batch.
                failures.append(error)
        if not made:
            return None
        output, rows = made.popleft()
        backlog.rows -= rows
        backlog.batches -= 1
        advance()
        return output

    return next_output


def _prefetched(run: Run, prefetcher: DevicePrefetcher, assemble: Assembler) -> _NextOutput:
    def next_output() -> LoaderOutput[Any] | None:
        if (batch := prefetcher.take(run.feed)) is None:
            return None
        output = assemble(batch)
        run.advance()
        return output

    return next_output


def deliver(
    run: Run, sender: Sender | None, assemble: Assembler, backlog: Backlog
) -> Iterator[LoaderOutput[Any]]:
    """Return the iterator of an epoch whose threads are running."""
    batches: Iterator[_Batch] = run.epoch
    if sender is None:
        next_output, stop = _in_groups(run, batches, assemble, backlog), run.epoch.close
    else:
        prefetcher = DevicePrefetcher(batches, run.epoch.close, sender)
        next_output, stop = _prefetched(run, prefetcher, assemble), prefetcher.close
    outputs = _until_none(next_output, run, stop)
    # This also runs at exit, before the interpreter takes apart what the threads are reading.
    weakref.finalize(outputs, stop)
    return outputs


def _until_none(
    next_output: _NextOutput, run: Run, stop: Callable[[], None]
) -> Generator[LoaderOutput[Any], None, None]:
    try:
        # No variable holds a batch, so its buffers are free as soon as the user lets go of it.
        yield from iter(next_output, None)
        run.finish()
    finally:
        stop()
        run.close()
