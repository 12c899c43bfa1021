"""Checks that the ranks of a process group read the same epochs.

It goes through the group's store of keys, and never waits for another rank, which may not be
reading at all. Of two that differ, the later one raises. Passes are paired by the number of
collective operations before them, which is the same on all ranks at one point of a program.
"""

import itertools
import math
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from annfeed._private_apis import frameworks

if TYPE_CHECKING:
    from annfeed.samplers._epoch_counter import SharedEpochCounter

# Sets a key unless it is set, and returns its value.
Claim = Callable[[str, str], str]
_TIMEOUT = timedelta(seconds=10)


class Group(NamedTuple):
    """What a DataLoader worker needs of its parent's process group."""

    rank: int
    collectives: int
    address: tuple[str, int] | str | None  # of the store: a server's, or a file's


def torch_group() -> Group | None:
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    store = frameworks.torch_store(prefixed=False)
    address = (store.host, store.port) if hasattr(store, "host") else getattr(store, "path", None)
    return Group(distributed.get_rank(), frameworks.torch_collectives(), address)


def _torch_claim(store: Any, key: str, value: str) -> str:
    return str(store.compare_set(key, "", value).decode())


def _jax_claim(client: Any, key: str, value: str) -> str:
    with suppress(RuntimeError):  # It is set.
        client.key_value_set(key, value)
    return str(client.blocking_key_value_get(key, _TIMEOUT.seconds * 1000))


def _connect(group: Group | None, *, in_worker: bool) -> tuple[int, Claim] | None:
    if group is None:
        jax = None if in_worker else frameworks.jax_store()
        return jax and (jax[0], partial(_jax_claim, jax[1]))
    distributed = sys.modules["torch.distributed"]
    if not in_worker:
        store = frameworks.torch_store(prefixed=False)
    elif isinstance(group.address, tuple):  # The parent's connection cannot be shared.
        store = distributed.TCPStore(*group.address, timeout=_TIMEOUT, wait_for_workers=False)
    elif group.address is not None:
        store = distributed.FileStore(group.address, -1)
    else:
        return None
    return group.rank, partial(_torch_claim, store)


def check(group: Group | None, moment: str, reading: str, *, in_worker: bool) -> None:
    """Raise ValueError if another rank read something else at this moment."""
    # A store can outlive a restart.
    prefix = f"annfeed/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{moment}"
    # The store goes with the first rank, which may have finished.
    with suppress(RuntimeError):
        if (connection := _connect(group, in_worker=in_worker)) is None:
            return
        rank, claim = connection
        # To read the same again, as one rank may to evaluate, takes no further turn.
        turn = next(
            n for n in itertools.count() if claim(f"{prefix}/{n}/{rank}", reading) == reading
        )
        other, _, theirs = claim(f"{prefix}/{turn}", f"{rank} {reading}").partition(" ")
        if theirs != reading:
            raise ValueError(
                f"the ranks would repeat some rows and miss others: rank {rank} reads {reading}, "
                f"but rank {other} reads {theirs}. Give all ranks the same rng, mask and state, "
                "and call set_epoch on each before every epoch. For a pass of one rank alone, use "
                "a loader without DistributedSampler"
            )


class ParentCheck(frameworks.TorchBatchHook):
    """Follows the ranks' passes from the process that takes the batches of DataLoader workers.

    Only that process sees the collective operations, JAX's group and how much of a short pass is
    taken, and torch gives a dataset no call there.
    """

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        self._start: Group | None = None
        self._resumed_after, self._has_begun = frameworks.torchdata_resumes_after(), False
        self.counters: weakref.WeakSet[SharedEpochCounter] = weakref.WeakSet()

    def around(self, next_batch: Callable[[], Any], taken: int) -> Any:
        if taken == 0:
            self._start = torch_group()
            if self._has_begun:  # Persistent workers go on to another pass.
                self._resumed_after = 0
        self._has_begun = True
        when = self._start.collectives if self._start else 0
        if taken == 1:
            self._compare(str(when), also_pinned=not self._start)
        try:
            batch = next_batch()
        except StopIteration:
            self._count(math.inf)
            start, now = self._start, torch_group()
            self._compare(f"{when} whole", also_pinned=False)
            if start and now and now.collectives > start.collectives:
                self._compare(f"{start.collectives} to {now.collectives}", also_pinned=True)
            raise
        self._count(taken + 1 - self._resumed_after)
        return batch

    def _count(self, taken: float) -> None:
        for counter in self.counters:
            counter.note_taken(frameworks.torch_worker_pids(self.iterator), taken)

    def _compare(self, when: str, *, also_pinned: bool) -> None:
        workers = frameworks.torch_worker_pids(self.iterator)
        for counter in self.counters:
            if (noted := counter.reading_of(workers)) and (also_pinned or not counter.pins):
                check(self._start, f"{noted[0]}/{when}", noted[1], in_worker=False)
