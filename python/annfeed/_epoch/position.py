"""Drives the engine with a sampler, and knows how far the consumer has got."""

from __future__ import annotations

import copy
import hashlib
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from annfeed import _core, _requests
from annfeed.abc import Sampler
from annfeed.samplers._distributed import DistributedSampler, innermost, planned_part
from annfeed.samplers._epoch_counter import SharedEpochCounter, Worker, current_worker, peek_seed
from annfeed.samplers._pass import Pass
from annfeed.samplers._planned import PlannedSampler
from annfeed.samplers._position import Position


class Run(NamedTuple):
    """An epoch whose threads are running. Only `advance` and `finish` move the saved position,
    so a batch may be taken from the engine long before it is handed out."""

    epoch: _core.Epoch
    feed: Callable[[], None]  # before each batch is taken from the engine
    advance: Callable[[], None]  # as each is handed out
    finish: Callable[[], None]  # when one is asked for, and none is left
    close: Callable[[], None] = lambda: None  # however the pass ends


def track(sampler: Sampler) -> PlannedTracker | CustomTracker:
    planned = planned_part(sampler)
    return CustomTracker(sampler) if planned is None else PlannedTracker(planned)


class PlannedTracker:
    """For samplers that the C library plans: a position is a count of batches."""

    def __init__(self, sampler: PlannedSampler) -> None:
        self._sampler = sampler
        self._open: Pass | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    def start(self, engine: _core.Loader, n_obs: int) -> Run:
        begun = self._open = self._sampler._begin(n_obs)

        def finish() -> None:
            begun.finish()
            if self._open is begun and begun.is_counted:
                self._open = None

        def close() -> None:
            # What a look took comes again, and so it must after a state that is saved now.
            is_look = begun.look is not None and not begun.is_counted and not begun.counter.pins
            if self._open is begun and is_look and not current_worker().total:
                self._open = None

        return Run(_core.Epoch(engine, begun.plan), begun.ask, begun.advance, finish, close)

    def is_overtaken(self) -> bool:
        """Whether the first worker counted the pass before only after this one had begun."""
        return self._open is not None and self._open.look is not None and self._open.is_counted

    @property
    def counter(self) -> SharedEpochCounter:
        return self._sampler._counter

    def leave_other_epochs(self, epoch: int) -> None:
        if self._open is not None and self._open.position.epoch != epoch:
            self._open = None

    def describe(self, n_obs: int) -> dict[str, Any]:
        return self._sampler._describe(n_obs)

    def save(self) -> dict[str, Any]:
        is_open = self._open is not None and self._open.counter is self.counter
        return (
            self._open.position if self._open and is_open else self._sampler._next_position()
        ).as_state()

    def load(self, state: dict[str, Any]) -> None:
        self._sampler._restore(Position.from_state(state))
        self._open = None


@dataclass
class _Draws:
    """Where a sampler of the user's is, for the random draws of transforms."""

    seed: int
    epoch: int
    batch: int

    def seed_of(self, rank: int) -> int:
        parts = self.seed, self.epoch, rank, current_worker().number
        return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])

    def as_state(self) -> list[Any]:
        return [str(self.seed), self.epoch, self.batch]


class CustomTracker:
    """For samplers in Python. These run ahead of the consumer, so a position is the sampler's
    state from before the request being consumed, and the batches of that which were handed out."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._keeper: Any = innermost(sampler)
        self._rank = sampler if isinstance(sampler, DistributedSampler) else None
        # The sampler's state before each request, its batches, and how many were handed out.
        self._requests: deque[list[Any]] = deque()
        self._to_skip = 0
        self._loaded = b""  # the sampler's state that those batches follow
        self._loaded_by = Worker()
        self._is_looked_at = False
        # The seed, the epoch and the next request's first batch are for the draws of transforms.
        rng = getattr(sampler, "rng", None)
        self.counter = SharedEpochCounter(
            peek_seed(rng if isinstance(rng, np.random.Generator) else None)
        )
        self._first_batch = 0

    def is_overtaken(self) -> bool:
        return False

    def _next_epoch(self) -> int:
        return self._rank._next_epoch() if self._rank else 0

    def _next_draws(self) -> _Draws:
        return _Draws(self.counter.seed, self.counter.epoch, self._first_batch)

    def _snapshot(self, epoch: int, draws: _Draws) -> Any:
        if not hasattr(self._keeper, "state_dict"):
            return None
        may_mix = isinstance(self._keeper, Sampler) and self._keeper.shuffle
        seed = self._keeper._next_mixing_seed() if may_mix else None
        state = copy.deepcopy(self._keeper.state_dict())
        return {"sampler": state, "mixing_seed": seed, "range": epoch, "draws": draws.as_state()}

    def start(self, engine: _core.Loader, n_obs: int) -> Run:
        if self._to_skip and self._loaded_by != current_worker():
            raise ValueError(
                f"DataLoader workers cannot divide the rest of an epoch of "
                f"{type(self._keeper).__name__}: resume with num_workers=0, or save and load "
                "with torchdata's StatefulDataLoader"
            )
        self.counter.count_pass(takes_epoch=False)
        epoch = _core.Epoch(engine)
        queue = self._requests = deque()
        feeder = self._feed(epoch, queue, n_obs)
        resumed = self.save() if self._to_skip and not self._is_looked_at else None
        number, taken = self._next_epoch(), 0

        def close() -> None:
            feeder.close()
            if taken == 1 and queue and queue is self._requests and not current_worker().total:
                self._undo_look(resumed, number)

        def advance() -> None:
            nonlocal taken
            taken += 1
            while queue[0][2] == queue[0][1]:
                queue.popleft()
            queue[0][2] += 1

        return Run(epoch, lambda: next(feeder, None), advance, queue.clear, close)

    def _undo_look(self, resumed: dict[str, Any] | None, epoch: int) -> None:
        if resumed:
            self.load(resumed)
            self._is_looked_at = True  # Or a loop that takes one batch a pass would never move on.
        elif self._rank:
            self._rank._go_to(epoch, is_resumed=False)

    def _submit(
        self,
        epoch: _core.Epoch,
        number: int,
        draws: _Draws,
        requests: Iterator[Any],
        queue: deque[list[Any]],
        n_obs: int,
    ) -> list[NDArray[np.int64]] | None:
        """Submit the next request and return its batches; None if there is none."""
        before = self._snapshot(number, draws)
        request = next(requests, None)
        if request is None:
            return None
        if "controls" in request:
            raise TypeError(
                f"a loader takes controls only from SetSampler itself, and not through "
                f"{type(self._keeper).__name__}, which makes its own requests"
            )
        batches = _requests.batches_of(request, n_obs)
        skipped, self._to_skip = min(self._to_skip, len(batches)), 0
        queue.append([before, len(batches), skipped])
        epoch.seed(
            draws.seed_of(self._rank._ranks.number if self._rank else 0), draws.batch + skipped
        )
        draws.batch += len(batches)
        if batches := batches[skipped:]:
            sizes = np.array([len(batch) for batch in batches], np.int64)
            epoch.submit(np.concatenate(batches), sizes)
        return batches

    def _feed(
        self, epoch: _core.Epoch, queue: deque[list[Any]], n_obs: int
    ) -> Generator[None, None, None]:
        """Pause whenever the engine is full, and end with the sampler."""
        number, requests = self._next_epoch(), iter(self._sampler.sample(n_obs))
        draws, self._first_batch = self._next_draws(), 0
        self.counter.set(draws.seed, draws.epoch + (not self.counter.pins))
        is_shared, digest = current_worker().total > 1, 0
        try:
            while (
                batches := self._submit(epoch, number, draws, requests, queue, n_obs)
            ) is not None:
                if is_shared:
                    digest += sum(int(hash_array(rows + 1).sum()) for rows in batches)
                while not epoch.has_room():
                    yield
            if digest and self.counter.another_worker_gave(digest):
                raise ValueError(
                    f"{type(self._keeper).__name__} gave the same rows in several DataLoader "
                    "workers: divide them by torch.utils.data.get_worker_info(), or use no workers"
                )
        finally:
            if isinstance(requests, Generator):
                requests.close()

    def leave_other_epochs(self, epoch: int) -> None:
        """Only the sampler knows which epoch it was in, and shows it by changing its state."""
        if epoch != self.counter.epoch and not self._to_skip:
            self._first_batch = 0
        self.counter.pin(epoch)  # Also, workers no longer hold the position.
        if self._to_skip and pickle.dumps(self._keeper.state_dict()) != self._loaded:
            self._to_skip = self._first_batch = 0
            if self._rank:
                self._rank._go_to(epoch, is_resumed=False)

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
        return {**self._snapshot(self._next_epoch(), self._next_draws()), "batches": self._to_skip}

    def load(self, state: dict[str, Any]) -> None:
        to_skip = int(state["batches"])
        self.counter.note_change()
        # The states of earlier releases have no draws.
        seed, epoch, self._first_batch = map(int, state.get("draws", (self.counter.seed, 0, 0)))
        stays_pinned = self.counter.pins and not (to_skip or self._first_batch)
        self.counter.set(seed, self.counter.epoch if stays_pinned else epoch)
        self._keeper.load_state_dict(copy.deepcopy(state["sampler"]))
        self._keeper._mixing_seed = state["mixing_seed"]
        self._loaded = pickle.dumps(self._keeper.state_dict())
        self._requests, self._to_skip = deque(), to_skip
        self._loaded_by, self._is_looked_at = current_worker(), False
        if self._rank:  # In the states of earlier releases, the range never moved.
            self._rank._go_to(int(state.get("range", 0)), is_resumed=to_skip > 0)
