"""A loader inside a DataLoader that Accelerate has prepared.

Accelerate divides the batches among the ranks itself, reads ahead of the training loop, and
before each pass sets the epoch to its own count, which starts at 0 in every run.
"""

import operator
import weakref
from typing import Any

from annfeed._private_apis import frameworks
from annfeed.abc import Sampler
from annfeed.samplers._distributed import DistributedSampler, common_seed, innermost, planned_part
from annfeed.samplers._epoch_counter import current_worker

_ADVICE = "leave the loader out of prepare(), and give it a DistributedSampler(dist_info='torch')"


class AccelerateEpochs:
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
        wrappers = frameworks.accelerate_wrappers()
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
                planned._counter.set(common_seed(planned, None), planned._counter.epoch)
            planned._sharers = shard.num_processes
        return wrappers

    def refuse_padding(self, sampler: Sampler, n_obs: int) -> None:
        """Accelerate fills up the ranks' last step with rows from the start of the pass."""
        wrappers = frameworks.accelerate_wrappers()
        shard, dispatcher = map(wrappers.get, ("IterableDatasetShard", "DataLoaderDispatcher"))
        dispatcher = None if current_worker().total else dispatcher
        if shard is not None and not shard.drop_last:
            step = (shard.batch_size or 1) * (1 if shard.split_batches else shard.num_processes)
            is_uneven = _size_of_pass(sampler, n_obs)[0] % step != 0
        elif dispatcher is not None and not frameworks.accelerate_drops_last(dispatcher):
            # It cuts the first axis, which counts batches if the DataLoader stacks them.
            batches, rows = _size_of_pass(sampler, n_obs)
            counts = (rows, batches) if dispatcher.batch_size else (rows,)
            is_uneven = any(count % dispatcher.state.num_processes for count in counts)
        else:
            return
        if is_uneven:
            raise ValueError(
                "the epoch does not divide evenly among the ranks, so Accelerate would repeat "
                "rows to fill its last step: give the DataLoader drop_last=True (with "
                "batch_size=None, give the loader that, and a batch size that the number of ranks "
                f"divides), or {_ADVICE}"
            )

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


def refuse_stock_trainer(loader: Any) -> None:
    """Hugging Face's Trainer asks for the length first, and would take a TypeError for none."""
    if frameworks.transformers_batches_again(loader):
        raise ValueError(
            "transformers.Trainer would take each of this loader's batches for one row: use "
            "annfeed.transformers.Trainer, which has the same arguments"
        )


def _size_of_pass(sampler: Sampler, n_obs: int) -> tuple[int, int]:
    """Return the batches and the rows of the next pass; for a sampler in Python, full batches."""
    if (planned := planned_part(sampler)) is None:
        batches = sampler.n_batches(n_obs)
        return batches, batches * (sampler.batch_size or 1)
    plan = planned._next_plan(n_obs)
    if not (batches := plan.batch_count()):
        return 0, 0
    last_window = memoryview(plan.window_rows(plan.window_count() - 1)).cast("q")
    return batches, batches * planned.batch_size - -len(last_window) % planned.batch_size


def _has_epochs(sampler: Sampler) -> bool:
    return hasattr(innermost(sampler), "set_epoch")
