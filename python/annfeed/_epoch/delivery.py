"""One pass over the data: from the C engine's batches to the user's."""

from __future__ import annotations

import os
import re
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annfeed._epoch.position import Run
from annfeed._epoch.transform_thread import Transform, TransformThread
from annfeed._inputs.join import Joined
from annfeed._outputs.gpu.prefetcher import DevicePrefetcher, Sender
from annfeed._outputs.host import Maker
from annfeed.types import LoaderOutput

if TYPE_CHECKING:
    from annfeed._core import _Batch
    from annfeed._private_apis.pandas_blocks import FrameCut

_MADE_TOGETHER = 8

# Tells a forked child from its parent without a system call, which is slow from cold caches.
_process = [os.getpid()]
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))


class Assembler:
    """Turns the engine's batches into the user's. It prepares obs once a window.

    An output named "a" becomes `batch["a"]`, and one named "a/b" `batch["a"]["b"]`. The X of
    a modality goes by the modality's name.
    """

    def __init__(self, joined: Joined, makers: Mapping[str, Maker], *, return_index: bool) -> None:
        # Every batch has the key "X", and most have no other output: they are spared the loop.
        self._make_x = makers.get("X", lambda buffers, count: None)
        self._others = [
            (number, *re.sub("^(mod/[^/]+)/X$", r"\1", name).partition("/"), make)
            for number, (name, make) in enumerate(makers.items())
            if name != "X"
        ]
        self._raw_var = joined.raw_var
        self._make_obs = joined.obs
        self._var = joined.var
        self._return_index = return_index
        self._rows: NDArray[np.int64] = np.empty(0, np.int64)
        self._cut_obs: FrameCut | None = None

    def assemble(self, batch: _Batch) -> LoaderOutput[Any]:
        buffers, count, offset, window, control = batch
        if window is not None:
            self._rows = np.frombuffer(window[0], np.int64)
            if self._make_obs is not None:
                self._cut_obs = self._make_obs(self._rows, window[1])
        part = slice(offset, offset + count)
        output: LoaderOutput[Any] = {
            "X": self._make_x(buffers[0], count),
            "obs": None if self._cut_obs is None else self._cut_obs(part),
            "var": self._var,
            "index": self._rows[part].copy() if self._return_index else None,
        }
        if self._others:
            self._add_others(output, buffers, count)
        if control is not None:
            output["control"] = self.assemble(control)
        return output

    def _add_others(self, output: Any, buffers: list[Any], count: int) -> None:
        for number, name, is_grouped, key, make in self._others:
            if is_grouped:
                output.setdefault(name, {})[key] = make(buffers[number], count)
            else:
                output[name] = make(buffers[number], count)
        if "raw" in output:
            output["raw"]["var"] = self._raw_var


@dataclass
class HandedOut:
    """What the user has had. The engine counts more, since batches are taken from it early."""

    rows: int = 0
    batches: int = 0


_Assemble = Callable[["_Batch"], "LoaderOutput[Any]"]
_NextOutput = Callable[[], "LoaderOutput[Any] | None"]


def _in_groups(run: Run, assemble: _Assemble, handed: HandedOut) -> _NextOutput:
    """A training step leaves this code and pandas' out of the processor's caches. Making several
    batches together, if their rows are there anyway, pays for that once."""
    made: deque[tuple[LoaderOutput[Any], int]] = deque()
    feed, advance, at_hand = run.feed, run.advance, run.epoch.at_hand
    process = _process[0]
    failures: list[Exception] = []

    def make(count: int) -> None:
        for batch in islice(run.epoch, count):
            made.append((assemble(batch), batch[1] if batch[4] is None else 2 * batch[1]))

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
        handed.rows += rows
        handed.batches += 1
        advance()
        return output

    return next_output


def _prefetched(run: Run, prefetcher: DevicePrefetcher, assemble: _Assemble) -> _NextOutput:
    def next_output() -> LoaderOutput[Any] | None:
        if (batch := prefetcher.take(run.feed)) is None:
            return None
        output = assemble(batch)
        run.advance()
        return output

    return next_output


def _transformed(
    outputs: Iterator[Any], taken: HandedOut, thread: TransformThread, run: Run, handed: HandedOut
) -> Iterator[Any]:
    """Batches are made one early, but still on the loop's thread, where the sampler runs. Each
    counts only once the user has its result."""
    process, counted = _process[0], 0

    def order(output: Any) -> tuple[Future[Any], int]:
        return thread.submit(output), taken.rows

    def orders() -> Iterator[tuple[Future[Any], int]]:
        try:
            yield from map(order, outputs)
        except Exception as error:  # It belongs to the next batch, not to the one in hand.
            failed: Future[Any] = Future()
            failed.set_exception(error)
            yield failed, 0

    def receive(result: Future[Any], rows_so_far: int) -> Any:
        nonlocal counted
        if _process[0] != process:
            raise RuntimeError("this iterator was made before the process forked, and stays there")
        made = result.result()
        handed.rows, counted = handed.rows + rows_so_far - counted, rows_so_far
        handed.batches += 1
        run.advance()
        return made

    coming = orders()
    ordered = deque(islice(coming, 1))
    while ordered:
        ordered.extend(islice(coming, 1))
        yield receive(*ordered.popleft())


def _outputs(
    run: Run, sender: Sender | None, assemble: _Assemble, handed: HandedOut, stops: ExitStack
) -> Iterator[LoaderOutput[Any]]:
    # No variable holds a batch, so its buffers are free as soon as the user lets go of it.
    if sender is None:
        stops.callback(run.epoch.close)
        return iter(_in_groups(run, assemble, handed), None)
    prefetcher = DevicePrefetcher(run.epoch, run.epoch.close, sender)
    stops.callback(prefetcher.close)
    return iter(_prefetched(run, prefetcher, assemble), None)


def deliver(
    run: Run,
    sender: Sender | None,
    assemble: _Assemble,
    handed: HandedOut,
    transform: Transform | None,
) -> Iterator[Any]:
    """Return the iterator of an epoch whose threads are running."""
    stops = ExitStack()
    if transform is None:
        outputs: Iterator[Any] = _outputs(run, sender, assemble, handed, stops)
    else:
        taken, thread = HandedOut(), TransformThread(transform)
        early = _outputs(run._replace(advance=lambda: None), sender, assemble, taken, stops)
        stops.callback(thread.close)
        outputs = _transformed(early, taken, thread, run, handed)
    whole = _to_the_end(outputs, run, stops.close)
    # This also runs at exit, before the interpreter takes apart what the threads are reading.
    weakref.finalize(whole, stops.close)
    return whole


def _to_the_end(
    outputs: Iterator[Any], run: Run, stop: Callable[[], None]
) -> Generator[Any, None, None]:
    try:
        yield from outputs
        run.finish()
    finally:
        stop()
        run.close()
