"""One rank's part of another sampler."""

import copy
import operator
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from annfeed.abc import Sampler
from annfeed.samplers._backends import BACKENDS, Backend
from annfeed.samplers._epoch_counter import SharedEpochCounter
from annfeed.samplers._planned import PlannedSampler
from annfeed.samplers._position import Ranks
from annfeed.types import LoadRequest


class DistributedSampler(Sampler):
    """Gives each rank, such as each GPU's process, its share of another sampler's epochs.

    A rank gets other rows in each shuffled epoch.
    :doc:`The samplers' rules </docs/reference/samplers>` say how the ranks keep in step.

    Args:
        sampler: The sampler to share out, which is copied. Its mask still holds, and its
            `num_samples` counts for each rank.
        dist_info: `"torch"` or `"jax"`, whose process group must be initialised. The ranks then
            take the first one's seed, so all must make their samplers in the same order. It may
            also be a function that returns this rank and the number of ranks. Then give all ranks
            the same `rng`, or none, which means seed 0.
        enforce_equal_batches: Whether all ranks get the same number of full batches, which leaves
            out the rows that are over. With False every row is used, and the numbers of batches may
            differ by one.
    """

    def __init__(
        self,
        sampler: Sampler,
        *,
        dist_info: Literal["torch", "jax"] | Callable[[], tuple[int, int]],
        enforce_equal_batches: bool = True,
    ) -> None:
        if not callable(dist_info) and dist_info not in BACKENDS:
            raise ValueError(
                "dist_info must be 'torch', 'jax' or a function such as "
                f"lambda: (rank, world_size), not {dist_info!r}"
            )
        if isinstance(sampler, DistributedSampler):
            raise TypeError("the sampler is distributed already; wrap it once, for all ranks")
        self._backend = None if callable(dist_info) else BACKENDS[dist_info]
        rank, total = dist_info() if callable(dist_info) else BACKENDS[dist_info].ranks()
        self._ranks = Ranks(
            operator.index(rank), operator.index(total), bool(enforce_equal_batches)
        )
        if not 0 <= rank < total:
            raise ValueError(f"there is no rank {rank} among {total}")
        self._sampler = copy.deepcopy(sampler)
        self._whole_mask = self._sampler.mask
        # For a sampler of the user's: the epochs that place its range, and that of a loaded pass.
        self._epochs = SharedEpochCounter(0)
        self._resumed_epoch: int | None = None
        self._adopt()

    def _repr_facts(self) -> dict[str, Any]:
        return {"sampler": self._sampler, "rank": self._ranks.number, "ranks": self._ranks.total}

    def _adopt(self) -> None:
        if (planned := planned_part(self._sampler)) is not None:
            planned._ranks, planned._sharers = self._ranks, self._ranks.total
            planned._counter.allow_looks()
            if planned.shuffle and self._ranks.total > 1:
                planned._counter.set(common_seed(planned, self._backend), planned._counter.epoch)
        elif self._sampler.rng is not None:
            self._sampler.rng = self._sampler.rng.spawn(self._ranks.total)[self._ranks.number]

    @property
    def mask(self) -> Any:
        """The rows that take part, on all ranks together."""
        return self._whole_mask

    @mask.setter
    def mask(self, value: Any) -> None:
        self._sampler.mask = value
        self._whole_mask = self._sampler.mask

    @property
    def rng(self) -> np.random.Generator | None:
        """The generator of the sampler that is shared out. Set it on all ranks or on none."""
        return self._sampler.rng

    @rng.setter
    def rng(self, value: np.random.Generator | None) -> None:
        self._sampler.rng = value
        self._adopt()

    @property
    def batch_size(self) -> int | None:
        """The rows in a batch."""
        return self._sampler.batch_size

    @property
    def shuffle(self) -> bool:
        """Whether the order is random."""
        return self._sampler.shuffle

    def n_batches(self, n_obs: int) -> int:
        """Return the number of batches that this rank gets from data with `n_obs` rows."""
        if planned_part(self._sampler) is not None:
            return self._sampler.n_batches(n_obs)
        rows, copied = self._own_range(n_obs, 0), copy.deepcopy(self._sampler)
        if isinstance(copied, PlannedSampler):
            copied._data = getattr(self._sampler, "_data", None)
            copied.mask = rows
            return copied.n_batches(n_obs)
        # A sampler of the user's may or may not look at its mask here; this suits both.
        copied.mask = slice(0, None)
        return copied.n_batches(rows.stop - rows.start)

    def validate(self, n_obs: int) -> None:
        """Raise a `ValueError` if the sampler cannot work on data with `n_obs` rows."""
        self._sampler.validate(n_obs)

    def set_epoch(self, epoch: int) -> None:
        """Make every loop give this `epoch`. `Loader.set_epoch` calls this for you."""
        set_epoch(self._sampler, epoch)
        self._epochs.pin(epoch)

    def _next_epoch(self) -> int:
        return self._epochs.epoch if self._resumed_epoch is None else self._resumed_epoch

    def _go_to(self, epoch: int, *, is_resumed: bool) -> None:
        self._epochs.set(0, self._epochs.epoch if self._epochs.pins else epoch)
        self._resumed_epoch = epoch if is_resumed else None

    def _own_range(self, n_obs: int, epoch: int) -> slice:
        """The rows that are over belong to the last rank, whose range steps through them.

        No other range moves, so ranks cannot overlap, whatever epochs they are in.
        """
        if not isinstance(self._whole_mask, slice) or self._whole_mask.step not in (None, 1):
            raise TypeError("to be distributed, a sampler of your own needs a range as its mask")
        rows = range(n_obs)[self._whole_mask]
        index, total, equal = self._ranks
        size = self.batch_size or 1
        shared = len(rows) // total // size * size * total if equal else len(rows)
        start, stop = (rows.start + shared * place // total for place in (index, index + 1))
        if not (self.shuffle and index == total - 1 and start < stop):
            return slice(start, stop)
        over = len(rows) - shared
        shifts = [*range(0, over, stop - start), over]
        shift = shifts[epoch % len(shifts)]
        return slice(start + shift, stop + shift)

    def _sample(self, n_obs: int) -> Iterator[LoadRequest]:
        if planned_part(self._sampler) is None:
            self._sampler.mask = self._own_range(n_obs, self._next_epoch())
            self._resumed_epoch = None
            self._epochs.count_pass()
        yield from self._sampler.sample(n_obs)


def common_seed(sampler: PlannedSampler, backend: Backend | None) -> int:
    if backend is not None:
        return backend.first_ranks_seed(sampler._counter.seed)
    if not sampler._seeded:
        return 0
    # default_rng() takes 128 bits from the system, which differ between ranks.
    entropy = getattr(sampler.rng and sampler.rng.bit_generator.seed_seq, "entropy", 0)
    if isinstance(entropy, int) and entropy >= 2**96:
        raise ValueError(
            "the sampler's rng seems to have no seed, so the ranks would not agree on an order; "
            "give all of them the same np.random.default_rng(seed), with a seed below 2**96"
        )
    return sampler._counter.seed


def _keeps_methods(sampler: Sampler, base: type) -> bool:
    return isinstance(sampler, base) and all(
        getattr(getattr(sampler, name), "__func__", None) is getattr(base, name)
        for name in ("sample", "_sample")
    )


def innermost(sampler: Sampler) -> Sampler:
    """Return the sampler that holds the position."""
    return sampler._sampler if isinstance(sampler, DistributedSampler) else sampler


def planned_part(sampler: Sampler) -> PlannedSampler | None:
    """Return the sampler that plans all of this one's rows; None if Python code has a say."""
    if _keeps_methods(sampler, DistributedSampler):
        sampler = innermost(sampler)
    if isinstance(sampler, PlannedSampler) and _keeps_methods(sampler, PlannedSampler):
        return sampler
    return None


def set_epoch(sampler: Sampler, epoch: int) -> None:
    method = getattr(sampler, "set_epoch", None)
    if method is None:
        raise TypeError(
            f"{type(sampler).__name__} has no epochs to set: give it a set_epoch method"
        )
    method(epoch)
