"""A loader inside a DataLoader that Accelerate has prepared.

Accelerate divides the batches among the ranks itself, reads ahead of the training loop, and
before each pass sets the epoch to its own count, which starts at 0 in every run.
"""

from __future__ import annotations

import operator
import weakref
from typing import Any

from annfeed import _callers
from annfeed.abc import Sampler
from annfeed.samplers._clock import current_worker
from annfeed.samplers._distributed import DistributedSampler, common_seed, innermost, planned_part

_ADVICE = "leave the loader out of prepare(), and give it a DistributedSampler(dist_info='torch')"


class Prepared:
    """Keeps Accelerate's count of epochs in step with the loader's."""

    def __init__(self) -> None:
        self._has_loaded_seed = False
        self._wanted: int | None = None  # the epoch that the user asked for last
        self._offset = 0
        self._count: int | None = None  # Accelerate's, while it is the one that sets epochs
        self._dataloader: weakref.ref[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dataloader": None}

    def check(self, sampler: Sampler) -> dict[str, Any]:
        """Make the sampler fit for Accelerate's wrappers among the callers, and return those."""
        wrappers = _callers.accelerate()
        if not wrappers and not current_worker().total:
            self._count = None
        shard = wrappers.get("IterableDatasetShard")
        is_divided = shard is not None or "DataLoaderDispatcher" in wrappers
        if is_divided and isinstance(sampler, DistributedSampler) and sampler._ranks.total > 1:
            raise ValueError(
                "Accelerate's prepare() divides the batches among the ranks, and so does "
                "DistributedSampler, so rows would be lost: leave this loader out of prepare(), "
                "or leave out the DistributedSampler"
            )
        planned = planned_part(sampler)
        # Each rank reads the whole epoch and keeps its turns, so all need the same order.
        if shard is not None and planned and planned._sharers != shard.num_processes:
            if planned.shuffle and not self._has_loaded_seed:
                planned._clock.set(common_seed(planned, None), planned._clock.epoch)
            planned._sharers = shard.num_processes
        return wrappers

    def epoch_to_set(self, sampler: Sampler, given: int) -> int | None:
        """Return what a call of `set_epoch` means; None if it can be ignored."""
        wrappers = self.check(sampler)
        dataloader = wrappers.get("DataLoaderShard", wrappers.get("DataLoaderDispatcher"))
        if dataloader is None:
            self._wanted = operator.index(given)
            return self._wanted
        if self._wanted is not None:
            self._offset, self._wanted = max(0, self._wanted - given), None
        self._count, self._dataloader = given, weakref.ref(dataloader)
        return given + self._offset if _has_epochs(sampler) else None

    def epoch_to_save(self, sampler: Sampler) -> int | None:
        """Return the epoch that Accelerate will set next; None if it sets none."""
        if self._count is None:
            return None
        dataloader = self._dataloader() if self._dataloader else None
        if dataloader is None or dataloader.iteration == self._count:
            raise RuntimeError(
                "Accelerate reads ahead of the training loop, so the position within an epoch is "
                f"unknown: take the state once the epoch's loop has ended, or {_ADVICE}"
            )
        return dataloader.iteration + self._offset if _has_epochs(sampler) else None

    def note_state(self, epoch: Any) -> None:
        self._has_loaded_seed, self._count = True, None
        self._wanted = None if epoch is None else int(epoch)


def _has_epochs(sampler: Sampler) -> bool:
    return hasattr(innermost(sampler), "set_epoch")
