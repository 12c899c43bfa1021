"""What the samplers that the C library plans have in common."""

import operator
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from annfeed import _arguments, _core, _requests
from annfeed.abc import Sampler
from annfeed.types import LoadRequest


class PlannedSampler(Sampler):
    """A sampler whose epochs are a function of its arguments, a seed and the epoch's number."""

    def __init__(
        self,
        chunk_size: int,
        preload_nchunks: int,
        batch_size: int,
        mask: slice | None,
        rng: np.random.Generator | None,
    ) -> None:
        self._chunk_size = _arguments.positive("chunk_size", chunk_size)
        self._preload_nchunks = _arguments.positive("preload_nchunks", preload_nchunks)
        self._batch_size = _arguments.positive("batch_size", batch_size)
        self.mask = slice(0, None) if mask is None else mask
        self.rng = rng

    @property
    def mask(self) -> slice:
        """The rows that take part."""
        return self._mask

    @mask.setter
    def mask(self, value: slice) -> None:
        self._mask = _checked_mask(value)

    @property
    def rng(self) -> np.random.Generator | None:
        """The generator that gave the seed. Setting it draws a seed and starts at epoch 0."""
        return self._rng

    @rng.setter
    def rng(self, value: np.random.Generator | None) -> None:
        self._rng = _checked_rng(value)
        self._seed = int(self._rng.integers(2**64, dtype=np.uint64))
        self._epoch = 0

    @property
    def batch_size(self) -> int:
        """The rows in a batch."""
        return self._batch_size

    def n_batches(self, n_obs: int) -> int:
        """Return the length of an epoch over `n_obs` rows."""
        return self._plan(n_obs).batch_count()

    def validate(self, n_obs: int) -> None:
        """Raise ValueError if the sampler cannot work on `n_obs` rows."""
        self._plan(n_obs)

    @abstractmethod
    def _plan(self, n_obs: int) -> _core.Plan:
        """Return the plan of the coming epoch."""

    def _next_plan(self, n_obs: int) -> _core.Plan:
        plan = self._plan(n_obs)
        self._epoch += 1
        return plan

    def _sample(self, n_obs: int) -> Iterator[LoadRequest]:
        plan = self._next_plan(n_obs)
        for window in range(plan.window_count()):
            rows = np.frombuffer(plan.window_rows(window), np.int64)
            yield _requests.request_for(rows, self._chunk_size, self._batch_size)

    def _row_range(self, n_obs: int) -> tuple[int, int]:
        start, stop = self._mask.start, self._mask.stop
        if (start > 0 and start >= n_obs) or (stop is not None and stop > n_obs):
            raise ValueError(f"the mask {self._mask} reaches beyond the {n_obs} rows of the data")
        return start, n_obs if stop is None else stop


def next_plan(sampler: Sampler, n_obs: int) -> _core.Plan | None:
    """Take a sampler's next epoch as a plan; None if only its own Python code knows the rows."""
    if not (
        isinstance(sampler, PlannedSampler)
        and getattr(sampler.sample, "__func__", None) is Sampler.sample
        and getattr(sampler._sample, "__func__", None) is PlannedSampler._sample
    ):
        return None
    sampler.validate(n_obs)
    return sampler._next_plan(n_obs)


def _checked_mask(mask: slice) -> slice:
    if not isinstance(mask, slice):
        raise TypeError(f"mask must be a slice, not {type(mask).__name__}")
    start = operator.index(mask.start or 0)
    stop = None if mask.stop is None else operator.index(mask.stop)
    if mask.step not in (None, 1) or start < 0 or (stop is not None and stop <= start):
        raise ValueError(f"mask must be a slice with 0 <= start < stop and no step, not {mask}")
    return slice(start, stop)


def _checked_rng(rng: object) -> np.random.Generator:
    if rng is None or isinstance(rng, np.random.Generator):
        return np.random.default_rng(rng)
    if isinstance(rng, int | np.integer) and not isinstance(rng, bool):
        _arguments.warn(f"give rng=np.random.default_rng({rng}), not a bare seed", FutureWarning)
        return np.random.default_rng(rng)
    raise TypeError(f"rng must be a numpy.random.Generator, not {type(rng).__name__}")
