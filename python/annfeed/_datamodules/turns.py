"""A sampler of the user's under a trainer: on any number of ranks, and resumable.

Every rank runs a copy of it, and takes its turn at the batches. Each epoch is a function of a seed
and its number, so a position is a count of batches, as it is for the built-in samplers.
"""

import copy
import hashlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annfeed import _core, _requests
from annfeed._epoch.position import CustomTracker, Run
from annfeed.abc import Sampler
from annfeed.samplers._epoch_counter import Worker, peek_seed
from annfeed.samplers._position import Position, Ranks
from annfeed.types import LoadRequest


class Turns(Sampler):
    """One rank's batches of `sampler`, which may ask only for the rows in `allowed`."""

    def __init__(self, sampler: Sampler, ranks: Ranks, allowed: NDArray[np.bool_] | None) -> None:
        self._given, self._ranks, self._allowed = copy.deepcopy(sampler), ranks, allowed
        self.name = type(sampler).__name__
        self.position = self._start_of(peek_seed(sampler.rng), 0)
        self.is_resumed = False
        # A copy that has made the passes before an epoch, with their seed and that epoch's number.
        self._advanced = self._given, self.position.seed, 0

    @property
    def batch_size(self) -> int | None:
        return self._given.batch_size

    @property
    def shuffle(self) -> bool:
        return self._given.shuffle

    def n_batches(self, n_obs: int) -> int:
        return len(self._own_batches(n_obs, 0))

    def batches_left(self, n_obs: int) -> int:
        return len(self._own_batches(n_obs, self._done()))

    def validate(self, n_obs: int) -> None:
        self._given.validate(n_obs)
        if self._ranks.total > 1 and self.order(n_obs) != self.order(n_obs):
            raise ValueError(
                f"{self.name} gives another order each time, so the ranks would repeat some rows "
                "and miss others: let it draw from self.rng"
            )
        if self.n_batches(n_obs) == 0 and self._ranks.equal:
            raise ValueError(f"{self.name} has no batch for each of the {self._ranks.total} ranks")

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.position.epoch:
            self.position, self.is_resumed = self._start_of(self.position.seed, epoch), False

    def rewind(self) -> None:
        self.position = self._start_of(self.position.seed, self.position.epoch)

    def first_batches(self, n_obs: int) -> list[NDArray[np.int64]]:
        """Return the rows of each batch of a first request, under a fixed seed."""
        requests = _seeded(copy.deepcopy(self._given), 0, 0).sample(n_obs)
        return next(filter(None, (self._batches(each, n_obs) for each in requests)), [])

    def order(self, n_obs: int) -> str:
        """Return a digest that shows whether two copies of the sampler draw alike."""
        return hashlib.sha256(b"".join(map(bytes, self.first_batches(n_obs)))).hexdigest()[:16]

    def describe(self, n_obs: int) -> dict[str, Any]:
        allowed = b"" if self._allowed is None else self._allowed.tobytes()
        return {
            "class": self.name,
            "batch_size": self.batch_size,
            "n_batches": int(self._given.n_batches(n_obs)),
            "mask": hashlib.sha256(allowed).hexdigest()[:16],
        }

    def _start_of(self, seed: int, epoch: int) -> Position:
        return Position(seed, epoch, [(self._ranks.total, self._ranks.equal, 0)], Worker())

    def _done(self) -> int:
        return sum(ranks * taken for ranks, _, taken in self.position.runs)

    def _own_batches(self, n_obs: int, done: int) -> range:
        rank, total, equal = self._ranks
        end = self._given.n_batches(n_obs)
        return range(done + rank, end - (end - done) % total * equal, total)

    def _batches(self, request: LoadRequest, n_obs: int) -> list[NDArray[np.int64]]:
        batches = _requests.batches_of(request, n_obs)
        if self._allowed is not None and not all(self._allowed[each].all() for each in batches):
            raise ValueError(
                f"{self.name} asks for rows that are held out: let it draw only from "
                "np.arange(n_obs)[self.mask], and count only those in n_batches"
            )
        return batches

    def _copy_for(self, seed: int, epoch: int, n_obs: int) -> Sampler:
        """One without `set_epoch` may count its own passes, so it makes the earlier ones first."""
        sampler, its_seed, reached = self._advanced
        if hasattr(sampler, "set_epoch"):
            sampler, reached = self._given, epoch
        elif its_seed != seed or reached > epoch:
            sampler, reached = self._given, 0
        sampler = copy.deepcopy(sampler)
        for earlier in range(reached, epoch):
            deque(_seeded(sampler, seed, earlier).sample(n_obs), maxlen=0)
        return _seeded(sampler, seed, epoch)

    def _sample(self, n_obs: int) -> Iterator[LoadRequest]:
        seed, epoch = self.position.seed, self.position.epoch
        sampler, own = self._copy_for(seed, epoch, n_obs), self._own_batches(n_obs, self._done())
        count = 0
        for request in sampler.sample(n_obs):
            numbers = range(count, count := count + len(self._batches(request, n_obs)))
            splits = zip(numbers, filter(len, request["splits"]), strict=True)
            if taken := [split for number, split in splits if number in own]:
                yield {**request, "splits": taken}
        if count != (promised := self._given.n_batches(n_obs)):
            raise ValueError(
                f"{self.name} gave {count} batches, but its n_batches is {promised}; a trainer "
                "needs the exact number"
            )
        self._advanced = sampler, seed, epoch + 1


def _seeded(sampler: Sampler, seed: int, epoch: int) -> Sampler:
    sampler.rng = np.random.default_rng([seed, epoch])
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return sampler


class TurnsTracker(CustomTracker):
    """Keeps the position of `Turns`, which is the same on all ranks."""

    def __init__(self, turns: Turns, n_obs: int) -> None:
        super().__init__(turns)
        self._turns, self._n_obs = turns, n_obs

    def start(self, engine: _core.Loader, n_obs: int) -> Run:
        turns = self._turns
        if not turns.is_resumed:
            turns.rewind()
        position, turns.is_resumed = turns.position, False
        self.counter.set(position.seed ^ turns._ranks.number, position.epoch)
        self._first_batch = position.runs[-1][2]
        run = super().start(engine, n_obs)

        def advance() -> None:
            run.advance()
            position.batches += 1

        return run._replace(advance=advance, finish=turns.rewind)

    def describe(self, n_obs: int) -> dict[str, Any]:
        return self._turns.describe(n_obs)

    def save(self) -> dict[str, Any]:
        return self._turns.position.as_state() | {"rows": self._turns.order(self._n_obs)}

    def load(self, state: dict[str, Any]) -> None:
        turns, position = self._turns, Position.from_state(state)
        if position.has_begun and position.rows != turns.order(self._n_obs):
            raise ValueError(
                f"{turns.name} gives another order than in the run that was saved, so that epoch "
                "cannot be finished: give it the same arguments, and let it draw from self.rng"
            )
        if position.has_begun:
            turns.position = position.taken_up(turns._ranks, Worker())
        else:
            turns.position = turns._start_of(position.seed, position.epoch)
        turns.is_resumed = True
