"""What the samplers that the C library plans have in common."""

import hashlib
import operator
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from annfeed import _arguments, _core, _requests
from annfeed._inputs import row_names
from annfeed._inputs.join import LoaderData
from annfeed.abc import Sampler
from annfeed.samplers import _masks
from annfeed.samplers._epoch_counter import SharedEpochCounter, Worker, current_worker, peek_seed
from annfeed.samplers._pass import Pass
from annfeed.samplers._position import Position, Ranks
from annfeed.types import LoadRequest


class _Restored(NamedTuple):
    """A position to resume from, and the counter's counts when it was loaded."""

    position: Position
    passes: int
    pins: int
    worker: Worker
    is_looked_at: bool = False


class PlannedSampler(Sampler):
    """A sampler whose epochs are a function of its arguments, a seed and the epoch's number."""

    _replacement = False
    _one_class_per_batch = False
    _ranks = Ranks()
    _sharers = 0  # the ranks among which it or Accelerate divides each epoch; 0 outside such runs
    _data: weakref.ref[LoaderData] | None = None

    def __init__(
        self,
        chunk_size: int,
        preload_nchunks: int,
        batch_size: int,
        *,
        drop_last: bool,
        mask: slice | ArrayLike | None,
        rng: np.random.Generator | None = None,
        num_samples: int | None = None,
    ) -> None:
        self._chunk_size = _arguments.positive("chunk_size", chunk_size)
        self._preload_nchunks = _arguments.positive("preload_nchunks", preload_nchunks)
        self._batch_size = _arguments.positive("batch_size", batch_size)
        self._drop_last = bool(drop_last)
        self._num_samples = _arguments.positive_or_0("num_samples", num_samples)
        self._cached: tuple[int, _core.Population, str] | None = None
        self._counter = SharedEpochCounter(0)
        self.mask = mask
        self.rng = rng

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cached": None, "_data": None}

    @property
    def mask(self) -> Any:
        """The rows that take part. You can set it, and a loop that is running keeps its own."""
        return self._mask

    @mask.setter
    def mask(self, value: slice | ArrayLike | None) -> None:
        self._use_mask(_masks.checked(value))

    def _use_mask(self, mask: _masks.Mask) -> None:
        self._mask, self._cached = mask, None
        self._counter.note_change()

    @property
    def rng(self) -> np.random.Generator | None:
        """The generator that gave the seed. Setting it draws a seed and starts at epoch 0."""
        return self._rng

    @rng.setter
    def rng(self, value: np.random.Generator | None) -> None:
        self._rng, self._seeded = np.random.default_rng(value), value is not None
        self._counter.note_change()
        self._counter = SharedEpochCounter(
            int(self._rng.integers(2**64, dtype=np.uint64)) if self.shuffle else peek_seed(value)
        )
        self._restored: _Restored | None = None

    @property
    def batch_size(self) -> int:
        """The rows in a batch."""
        return self._batch_size

    @property
    def shuffle(self) -> bool:
        """Whether the order is random."""
        return True

    def n_batches(self, n_obs: int) -> int:
        """Return the number of batches in a whole epoch over data with `n_obs` rows."""
        ranks = self._ranks
        plan = self._plan(n_obs, 0, 0, ranks.total)
        return plan.share(ranks.total, ranks.equal, ranks.number).batch_count()

    def validate(self, n_obs: int) -> None:
        """Raise a `ValueError` if the sampler cannot work on data with `n_obs` rows."""
        if self.n_batches(n_obs) == 0 and self._ranks.equal:
            raise ValueError(
                f"there is not a full batch for each of the {self._ranks.total} ranks; lower "
                "batch_size, or give enforce_equal_batches=False"
            )

    def set_epoch(self, epoch: int) -> None:
        """Make every loop give this `epoch`. `Loader.set_epoch` calls this for you."""
        epoch = operator.index(epoch)
        if not 0 <= epoch < 2**63:
            raise ValueError(f"epoch must be between 0 and 2**63, not {epoch}")
        self._counter.pin(epoch)

    def _arrays(self, n_obs: int) -> tuple[NDArray[Any] | None, ...]:
        """Return the weights of the rows, their classes, and the weights of those."""
        return None, None, None

    def _check_rows(self, first: int, end: int, *arrays: NDArray[Any] | None) -> None:
        """Raise ValueError if the sampler cannot work on these rows."""

    def _serve(self, data: LoaderData) -> None:
        """Look up names in this data from now on. Several loaders may share a sampler."""
        if self._data is None or self._data() is not data:
            self._data, self._cached = weakref.ref(data), None

    def _in_order(self, name: str, values: row_names.PerRow, n_obs: int) -> NDArray[Any]:
        if isinstance(values, pd.Series):
            data = self._data() if self._data else None
            values = row_names.in_order(name, values, data.inputs if data else [])
        _masks.check_length(name, values, n_obs)
        return values

    def _members(self, n_obs: int) -> tuple[int, int, NDArray[np.bool_] | None]:
        """Return the range of rows, and which of all rows take part unless the whole range does."""
        if isinstance(self._mask, pd.Series):
            members = self._in_order("the mask", self._mask, n_obs)
            if not members.any():
                raise ValueError("the mask selects no rows of this data")
            return 0, n_obs, members
        return _masks.resolve(self._mask, n_obs)

    def _population(self, n_obs: int) -> tuple[_core.Population, str]:
        """Return the population, and a digest of it."""
        if self._cached is None or self._cached[0] != n_obs:
            first, end, members = self._members(n_obs)
            arrays = members, *self._arrays(n_obs)
            self._check_rows(first, end, *arrays)
            digest = hashlib.sha256(repr((first, end, [a is None for a in arrays])).encode())
            for array in arrays:
                digest.update(b"" if array is None else array.data)
            self._cached = n_obs, _core.Population(first, end, *arrays), digest.hexdigest()[:16]
        return self._cached[1:]

    def _settings(self) -> dict[str, Any]:
        return {
            "batch_size": self._batch_size,
            "chunk_size": self._chunk_size,
            "preload_nchunks": self._preload_nchunks,
            "shuffle": self.shuffle,
            "drop_last": self._drop_last,
            "replacement": self._replacement,
            "one_class_per_batch": self._one_class_per_batch,
            "num_samples": self._num_samples,
        }

    def _repr_facts(self) -> dict[str, Any]:
        implied = "shuffle", "one_class_per_batch"
        facts = {k: v for k, v in self._settings().items() if v and k not in implied}
        if not isinstance(mask := self._mask, slice):
            facts["mask"] = f"{mask.sum() if mask.dtype == bool else len(mask):,} rows"
        elif mask != slice(0, None):
            facts["mask"] = mask
        return facts

    def _describe(self, n_obs: int) -> dict[str, Any]:
        """Return all that the order depends on, but the seed, the epoch and the ranks."""
        return self._settings() | {"mask, weights or classes": self._population(n_obs)[1]}

    def _plan(self, n_obs: int, seed: int, epoch: int, ranks: int) -> _core.Plan:
        settings = self._settings()
        settings["num_samples"] *= ranks
        return _core.Plan(self._population(n_obs)[0], seed=seed, epoch=epoch, **settings)

    def _pending(self) -> Position | None:
        if self._restored is None:
            return None
        position, passes, pins, *_ = self._restored
        is_overruled = pins != self._counter.pins and position.epoch != self._counter.epoch
        return position if passes == self._counter.passes and not is_overruled else None

    def _next_position(self) -> Position:
        ranks, worker, pending = self._ranks, current_worker(), self._pending()
        if pending is not None and pending.has_begun:
            return pending.taken_up(ranks, worker)
        runs = [(ranks.total, ranks.equal, 0)]
        epoch = self._counter.epoch if pending is None else pending.epoch
        return Position(self._counter.seed, epoch, runs, worker)

    def _next_plan(self, n_obs: int) -> _core.Plan:
        """Return what the next pass would read."""
        position = self._next_position()
        plan = self._plan(n_obs, position.seed, position.epoch, position.runs[0][0])
        return position.narrow(plan, self._ranks.number)

    def _restore(self, position: Position) -> None:
        if position.has_begun:
            position = position.taken_up(self._ranks, current_worker())
            self._counter.allow_looks()
        # StatefulDataLoader loads at iter(), and so after the set_epoch that is meant to follow.
        counter = self._counter
        counter.note_change()
        counter.count_pass(takes_epoch=False)  # A pass that is still open no longer counts.
        counter.set(position.seed, counter.epoch if counter.pins else position.epoch)
        restored = _Restored(position, counter.passes, counter.pins, current_worker())
        self._restored = restored if position.rows or not counter.pins else None

    def _begin(self, n_obs: int, *, may_look: bool = True) -> Pass:
        passes = self._counter.begin_pass()
        self.validate(n_obs)
        position, rows = self._next_position(), self._population(n_obs)[1]
        if position.has_begun and position.rows != rows:
            raise ValueError(
                f"the loaded position in epoch {position.epoch} is for another mask or other data; "
                "go back to those, or leave that epoch with set_epoch"
            )
        position.rows = rows
        plan = self._plan(n_obs, position.seed, position.epoch, position.runs[0][0])
        begun = Pass(position.narrow(plan, self._ranks.number), position, self._counter, passes)
        worker = current_worker()
        restored_here = self._pending() and self._restored and self._restored.worker == worker
        if self._sharers > 1 and self.shuffle:
            begun.compare_as(repr([self._sharers, *self._settings().values()]))
        # Workers that loaded states of their own cannot tell how much the others have left.
        resumes_in_worker = position.has_begun and worker.total
        may_look = may_look and not (restored_here and worker.total)
        if may_look and (self._sharers or resumes_in_worker):
            share = replace(position, worker=Worker()).narrow(plan, self._ranks.number)
            self._allow_looks(begun, share.batch_count())
        elif may_look and position.has_begun:
            self._allow_first_look(begun)
        if may_look and worker.total and begun.look is None:
            resumed_epoch = position.epoch if position.has_begun else None
            keeps_step = self.shuffle and self._sharers > 1
            self._counter.note_eager_worker(resumed_epoch, keeps_step=keeps_step)
        # StatefulDataLoader may drop its first iterator after a restore, unused. Workers count at
        # once, as some may never be asked for a batch.
        if begun.look is None and (worker.total or not restored_here):
            begun.count()
        return begun

    def _allow_looks(self, begun: Pass, batches: int) -> None:
        begun.look = self._counter.look(batches)
        if begun.look is None and self._counter.leave_to_parent(batches):
            begun.look, begun.is_counted_by_parent = batches, True
        begun.must_move_on = self.shuffle and current_worker().number == 0

    def _allow_first_look(self, resumed: Pass) -> None:
        """Only once, or a loop that takes one batch of each pass would never move on."""
        if self._restored and not self._restored.is_looked_at and resumed.plan.batch_count() > 1:
            resumed.look, self._restored = 1, self._restored._replace(is_looked_at=True)

    def _sample(self, n_obs: int) -> Iterator[LoadRequest]:
        begun = self._begin(n_obs, may_look=False)
        begun.ask()
        for window in range(begun.plan.window_count()):
            rows = np.frombuffer(begun.plan.window_rows(window), np.int64)
            yield self._request_for(rows)

    def _request_for(self, rows: NDArray[np.int64]) -> LoadRequest:
        return _requests.request_for(rows, self._chunk_size, self._batch_size)
