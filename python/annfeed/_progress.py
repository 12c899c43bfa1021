"""Drives the engine with a sampler, and knows how far the consumer has got."""

from __future__ import annotations

import copy
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from annfeed import _core, _requests
from annfeed.abc import Sampler
from annfeed.samplers._clock import current_worker
from annfeed.samplers._distributed import innermost, planned_part
from annfeed.samplers._planned import Pass, PlannedSampler
from annfeed.samplers._position import Position


class Run(NamedTuple):
    """An epoch whose threads are running. Only `advance` and `finish` move the saved position,
    so a batch may be taken from the engine long before it is handed out."""

    epoch: _core.Epoch
    feed: Callable[[], None]  # before each batch is taken from the engine
    advance: Callable[[], None]  # as each is handed out
    finish: Callable[[], None]  # when one is asked for, and none is left
    close: Callable[[], None] = lambda: None  # however the pass ends


def track(sampler: Sampler) -> PlannedProgress | CustomProgress:
    planned = planned_part(sampler)
    return CustomProgress(sampler) if planned is None else PlannedProgress(planned)


class PlannedProgress:
    """For samplers that the C library plans: a position is a count of batches."""

    def __init__(self, sampler: PlannedSampler) -> None:
        self._sampler = sampler
        self._open: Pass | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    def start(self, engine: _core.Loader, n_obs: int) -> Run:
        begun = self._open = self._sampler._begin(n_obs)

        def advance() -> None:
            begun.position.batches += 1

        def finish() -> None:
            if self._open is begun:
                self._open = None

        return Run(_core.Epoch(engine, begun.plan), begun.count, advance, finish)

    def leave_other_epochs(self, epoch: int) -> None:
        if self._open is not None and self._open.position.epoch != epoch:
            self._open = None

    def describe(self, n_obs: int) -> dict[str, Any]:
        return self._sampler._describe(n_obs)

    def save(self) -> dict[str, Any]:
        clock = self._sampler._clock
        if clock.used_by_workers and not current_worker().total:
            raise RuntimeError(
                "the batches went through DataLoader workers, so only they know the position; "
                "use torchdata's StatefulDataLoader and its state_dict, or num_workers=0"
            )
        is_open = self._open is not None and self._open.clock is clock
        return (
            self._open.position if self._open and is_open else self._sampler._next_position()
        ).as_state()

    def load(self, state: dict[str, Any]) -> None:
        self._sampler._restore(Position.from_state(state))
        self._open = None


class CustomProgress:
    """For samplers in Python. These run ahead of the consumer, so a position is the sampler's
    state from before the request being consumed, and the batches of that which were handed out."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._keeper: Any = innermost(sampler)
        # The sampler's state before each request, its batches, and how many were handed out.
        self._requests: deque[list[Any]] = deque()
        self._to_skip = 0
        self._loaded = b""  # the sampler's state that those batches follow

    def _snapshot(self) -> Any:
        if not hasattr(self._keeper, "state_dict"):
            return None
        may_mix = isinstance(self._keeper, Sampler) and self._keeper.shuffle
        seed = self._keeper._next_mixing_seed() if may_mix else None
        return {"sampler": copy.deepcopy(self._keeper.state_dict()), "mixing_seed": seed}

    def start(self, engine: _core.Loader, n_obs: int) -> Run:
        epoch = _core.Epoch(engine)
        queue = self._requests = deque()
        feeder = self._feed(epoch, queue, n_obs)

        def advance() -> None:
            while queue[0][2] == queue[0][1]:
                queue.popleft()
            queue[0][2] += 1

        return Run(epoch, lambda: next(feeder, None), advance, queue.clear, feeder.close)

    def _submit(
        self, epoch: _core.Epoch, requests: Iterator[Any], queue: deque[list[Any]], n_obs: int
    ) -> bool:
        """Submit the next request; False if there is none."""
        before = self._snapshot()
        request = next(requests, None)
        if request is None:
            return False
        rows = _requests.requested_rows(request, n_obs)
        batches = [rows[split] for split in request["splits"] if len(split)]
        skipped, self._to_skip = min(self._to_skip, len(batches)), 0
        queue.append([before, len(batches), skipped])
        if batches := batches[skipped:]:
            sizes = np.array([len(batch) for batch in batches], np.int64)
            epoch.submit(np.concatenate(batches), sizes)
        return True

    def _feed(
        self, epoch: _core.Epoch, queue: deque[list[Any]], n_obs: int
    ) -> Generator[None, None, None]:
        """Pause whenever the engine is full, and end with the sampler."""
        requests = iter(self._sampler.sample(n_obs))
        try:
            while self._submit(epoch, requests, queue, n_obs):
                while not epoch.has_room():
                    yield
        finally:
            if isinstance(requests, Generator):
                requests.close()

    def leave_other_epochs(self, epoch: int) -> None:
        """Only the sampler knows which epoch it was in, and shows it by changing its state."""
        if self._to_skip and pickle.dumps(self._keeper.state_dict()) != self._loaded:
            self._to_skip = 0

    def describe(self, n_obs: int) -> dict[str, Any]:
        if not (hasattr(self._keeper, "state_dict") and hasattr(self._keeper, "load_state_dict")):
            raise TypeError(
                f"{type(self._keeper).__name__} cannot be resumed: give it state_dict and "
                "load_state_dict methods"
            )
        ranks = getattr(self._sampler, "_ranks", (0, 1))
        return {
            "class": type(self._keeper).__qualname__,
            "batch_size": self._sampler.batch_size,
            "rank and ranks": list(ranks[:2]),
        }

    def save(self) -> dict[str, Any]:
        if self._requests:
            return {**copy.deepcopy(self._requests[0][0]), "batches": self._requests[0][2]}
        return {**self._snapshot(), "batches": self._to_skip}

    def load(self, state: dict[str, Any]) -> None:
        to_skip = int(state["batches"])
        self._keeper.load_state_dict(copy.deepcopy(state["sampler"]))
        self._keeper._mixing_seed = state["mixing_seed"]
        self._loaded = pickle.dumps(self._keeper.state_dict())
        self._requests, self._to_skip = deque(), to_skip
