"""One pass over the data: from a sampler, through the C engine, to batches."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core, _outputs, _requests
from annfeed._stack import Joined
from annfeed.abc import Sampler
from annfeed.samplers._planned import next_plan
from annfeed.types import LoaderOutput, LoadRequest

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


def begin(
    engine: _core.Loader, sampler: Sampler, n_obs: int, assemble: Assembler
) -> Iterator[LoaderOutput[Any]]:
    """Start the threads on the sampler's next epoch."""
    plan = next_plan(sampler, n_obs)
    if plan is not None:
        epoch = _core.Epoch(engine, plan)
        batches = _deliver(epoch, epoch, assemble)
    else:
        epoch = _core.Epoch(engine)
        batches = _deliver(epoch, _Feeder(epoch, sampler.sample(n_obs), n_obs), assemble)
    # This also runs at exit, before the interpreter takes apart what the threads are reading.
    weakref.finalize(batches, epoch.close)
    return batches


def _deliver(
    epoch: _core.Epoch, batches: _core.Epoch | _Feeder, assemble: Assembler
) -> Generator[LoaderOutput[Any], None, None]:
    try:
        # No variable holds a batch, so its buffers are free as soon as the user lets go of it.
        yield from map(assemble, batches)
    finally:
        epoch.close()
        batches.close()


class _Feeder:
    """Iterates over an epoch while keeping it supplied with a Python sampler's requests."""

    def __init__(self, epoch: _core.Epoch, requests: Iterator[LoadRequest], n_obs: int) -> None:
        self._epoch = epoch
        self._requests = iter(requests)
        self._n_obs = n_obs

    def __iter__(self) -> _Feeder:
        return self

    def __next__(self) -> _Batch:
        while self._epoch.has_room() and (request := next(self._requests, None)) is not None:
            rows = _requests.requested_rows(request, self._n_obs)
            batches = [rows[split] for split in request["splits"] if len(split)]
            if batches:
                sizes = np.array([len(batch) for batch in batches], np.int64)
                self._epoch.submit(np.concatenate(batches), sizes)
        return next(self._epoch)

    def close(self) -> None:
        if isinstance(self._requests, Generator):
            self._requests.close()
