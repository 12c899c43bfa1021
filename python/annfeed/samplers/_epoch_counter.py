"""The seed and the count of epochs, in memory that DataLoader workers share."""

import copy
import ctypes
import multiprocessing.context
import multiprocessing.sharedctypes
import os
import sys
import weakref
from typing import Any, NamedTuple

import numpy as np

from annfeed._private_apis import frameworks
from annfeed.samplers._agreement import Group, ParentCheck, torch_group

_MAX_WORKERS = 256
_MAX_LOOKS = 16
_ANY_EPOCH = 2**63 - 1  # for a sampler that does not say which it is in


class Worker(NamedTuple):
    number: int = 0
    total: int = 0  # 0 outside a DataLoader worker


def current_worker() -> Worker:
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    if info is not None and info.num_workers > _MAX_WORKERS:
        raise ValueError(f"at most {_MAX_WORKERS} DataLoader workers can share a loader")
    return Worker() if info is None else Worker(info.id, info.num_workers)


def peek_seed(rng: Any) -> int:
    """Return a seed for the draws of transforms, and leave the generator as it is."""
    if rng is None:
        return 0
    return int(np.random.default_rng(copy.deepcopy(rng)).integers(2**64, dtype=np.uint64))


_LAYOUT = np.dtype(
    [
        ("seed", np.uint64),
        ("pins", np.uint64),
        ("collectives_at_pin", np.uint64),
        ("changes", np.uint64),
        ("used_by_workers", np.uint64),
        ("allows_looks", np.uint64),
        ("looks", np.uint64),
        ("short_pass", np.uint64, 2),  # the first worker's process, and the batches that use it up
        ("eager_worker", np.uint64),  # a process that counts each pass, as it cannot tell a look
        ("look_does_harm", np.uint64),  # in that process's pass
        ("resumed_epoch", np.int64),  # of that pass; -1 if it began at the start
        ("look_was_counted", np.uint64),
        ("reader", np.uint64),
        ("reading", "S256"),
        ("epochs", np.uint64, _MAX_WORKERS),
        ("passes", np.uint64, _MAX_WORKERS),
        ("digests", np.uint64, _MAX_WORKERS),
    ]
)


class _Launch(NamedTuple):
    """What the parent knew when it started a DataLoader's workers."""

    prefetch: int | None  # the batches that each is asked for ahead; None if not in turn
    group: Group | None
    resumed_after: int  # the batches before the state that torchdata gives to the workers


class SharedEpochCounter:
    """Says which epoch comes next.

    Workers start at different times, so none can count for the others. Each has a slot, and also
    writes its share of the unused ones, so that the next pass may have any number of workers.
    """

    _launch: _Launch | None = None
    # The last worker process to have taken up its slots, and to have checked for changes.
    _joined_by = _checked_by = 0
    _is_dataset = False  # whether the loader itself is the dataset that the worker reads

    def __init__(self, seed: int) -> None:
        self._own(bytes(_LAYOUT.itemsize))
        self._fields["seed"] = seed

    def _own(self, contents: bytes) -> None:
        self._memory = multiprocessing.sharedctypes.RawArray(ctypes.c_uint8, _LAYOUT.itemsize)
        ctypes.memmove(self._memory, contents, len(contents))
        self._process, self._for_child = os.getpid(), contents
        _counters.add(self)

    def prepare_for_child(self) -> None:
        """Note what a new process starts from, as the memory may have changed when it looks."""
        iterator = None if current_worker().total else frameworks.torch_starting_iterator()
        if iterator is None:
            self._for_child, self._launch = self._fields.tobytes(), None
        elif not frameworks.torch_worker_pids(iterator):
            # All start from what there was before the first began.
            prefetch = frameworks.torch_prefetch(iterator)
            launch = _Launch(prefetch, torch_group(), frameworks.torchdata_resumes_after())
            self._for_child, self._launch = self._fields.tobytes(), launch
            if launch.group or launch.resumed_after or self._fields["allows_looks"]:
                ParentCheck.of(iterator).counters.add(self)

    def allow_looks(self) -> None:
        """Have the parent of DataLoader workers follow how much of each pass is taken."""
        self._fields["allows_looks"] = True

    @property
    def _fields(self) -> Any:
        # Any other child process is a run of its own, which must not move its parent's epoch.
        if self._process != os.getpid() and not current_worker().total:
            self._own(self._for_child)
        return np.frombuffer(self._memory, _LAYOUT)[0]

    def _slot(self) -> int:
        """A new worker first catches up: the last one of its number may have been killed early."""
        worker = current_worker()
        if worker.total and self._launch and self._joined_by != os.getpid():
            self._joined_by, then = os.getpid(), np.frombuffer(self._for_child, _LAYOUT)[0]
            if all(then[name] == self._fields[name] for name in ("pins", "changes")):
                for name in "epochs", "passes":
                    self._write(name, then[name][then["passes"].argmax()])
        return worker.number

    def __getstate__(self) -> Any:
        if multiprocessing.context.get_spawning_popen() is None:
            return self._fields.tobytes()
        self.prepare_for_child()
        return vars(self)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, bytes):
            self._own(state)
        else:
            vars(self).update(state)
            _counters.add(self)

    @property
    def seed(self) -> int:
        return int(self._fields["seed"])

    @property
    def epoch(self) -> int:
        """The one that the next pass takes."""
        return int(self._fields["epochs"][self._slot()])

    @property
    def passes(self) -> int:
        return int(self._fields["passes"][self._slot()])

    @property
    def pins(self) -> int:
        """How often the epoch was set. From the first time on, passes do not move it."""
        return int(self._fields["pins"])

    @property
    def used_by_workers(self) -> bool:
        """Whether the last pass ran in DataLoader workers."""
        return bool(self._fields["used_by_workers"])

    def _write(self, name: str, value: int) -> None:
        self._fields[name][self._slot() :: current_worker().total or 1] = value

    def set(self, seed: int, epoch: int) -> None:
        self._fields["seed"] = seed
        self._fields["used_by_workers"] = current_worker().total
        self._write("epochs", epoch)
        if not current_worker().total:
            self._fields["look_was_counted"] = False

    def pin(self, epoch: int) -> None:
        if (not self.pins or epoch != self.epoch) and (group := self.group()):
            self._fields["collectives_at_pin"] = group.collectives
        is_lost = self._fields["look_was_counted"] and self._fields["resumed_epoch"] == epoch
        self.set(self.seed, epoch)
        if is_lost:
            self._fields["look_was_counted"] = True
        self._fields["pins"] = self.pins + 1

    def group(self) -> Group | None:
        """Return torch's process group; in a worker, as the parent saw it."""
        if current_worker().total:
            return self._launch.group if self._launch else None
        return torch_group()

    def collectives(self, group: Group | None) -> int:
        """Return how many the group had run when the next pass's epoch was decided."""
        if self.pins or group is None:
            return int(self._fields["collectives_at_pin"])
        return group.collectives

    def note_reading(self, sampler: str, reading: str) -> None:
        """For a worker: tell the parent what its pass is compared as."""
        self._fields["reading"], self._fields["reader"] = f"{sampler}\n{reading}", os.getpid()

    def reading_of(self, processes: list[int]) -> list[str]:
        """Return what one of these workers has noted; nothing if they read another loader."""
        is_theirs = int(self._fields["reader"]) in processes
        return self._fields["reading"].decode().split("\n") if is_theirs else []

    def note_change(self) -> None:
        """Record a change to the loader, which running workers do not get."""
        self._fields["changes"] += not current_worker().total

    def refuse_changes(self) -> None:
        """For a worker, once in each pass."""
        then = np.frombuffer(self._for_child, _LAYOUT)[0]
        if self._checked_by == os.getpid() and then["changes"] != self._fields["changes"]:
            raise RuntimeError(
                "the loader's mask, rng, data or state was changed, but persistent workers keep "
                "those that they started with; make a new DataLoader"
            )
        self._checked_by = os.getpid()

    def begin_pass(self) -> int:
        """Return the number of passes that have been counted."""
        if not current_worker().total:
            self._refuse_counted_look()
        elif self._fields["look_was_counted"]:  # The parent refuses this pass, at its first batch.
            self._fields["eager_worker"] = os.getpid()
        self._fields["used_by_workers"] = current_worker().total
        if current_worker().number == 0:
            self._fields["short_pass"] = 0
        return self.passes

    def look(self, batches: int) -> int | None:
        """Return how many of a rank's batches this process gives for a look at the first.

        Workers are asked ahead. If that takes them through the pass, it is None: they cannot tell.
        """
        if not (workers := current_worker().total):
            return 1
        prefetch = self._launch.prefetch if self._launch else None
        return prefetch + 1 if prefetch and batches > prefetch * workers else None

    def note_loader(self, loader: object) -> None:
        """For a worker: note the loader that is about to begin a pass."""
        self._is_dataset = sys.modules["torch.utils.data"].get_worker_info().dataset is loader

    def leave_to_parent(self, batches: int) -> bool:
        """Have the parent count a pass that its workers read whole, if it gets their batches."""
        worker, is_in_turn = current_worker(), self._launch and self._launch.prefetch
        if not (self._is_dataset and self._fields["allows_looks"] and is_in_turn):
            return False
        if worker.number == 0:
            self._fields["short_pass"] = os.getpid(), max(2, min(batches, worker.total + 1))
        return True

    def note_eager_worker(self, resumed_epoch: int | None, *, keeps_step: bool) -> None:
        """For a worker that counts its pass at once, even if the parent will only look at it."""
        if not self._fields["look_was_counted"]:
            self._fields["resumed_epoch"] = -1 if resumed_epoch is None else resumed_epoch
        self._fields["look_does_harm"] = resumed_epoch is not None or (keeps_step and not self.pins)
        self._fields["eager_worker"] = os.getpid()

    def note_state(self, epoch: int | None, batches: int) -> None:
        """For a worker that has loaded a state, which torchdata gives to one pass alone."""
        self._fields["look_was_counted"] = False
        if self._launch and 0 < self._launch.resumed_after < batches - 1:
            self.allow_looks()
            self.note_eager_worker(_ANY_EPOCH if epoch is None else epoch, keeps_step=False)

    def _refuse_counted_look(self) -> None:
        if self._fields["look_was_counted"]:
            harm = (
                "The loaded position is gone: load the state again"
                if self._fields["resumed_epoch"] >= 0
                else "This rank may be ahead: call set_epoch on each rank before every epoch"
            )
            raise RuntimeError(
                "a look at one batch has used up an epoch, as DataLoader workers cannot tell a "
                "look with in_order=False, at a few batches inside another dataset, or after "
                f"StatefulDataLoader has loaded a state. {harm}"
            )

    def note_taken(self, processes: list[int], taken: float) -> None:
        """For the parent of these workers, which has had that many batches."""
        if int(self._fields["eager_worker"]) in processes:
            if taken == 1:
                self._refuse_counted_look()
            self._fields["look_was_counted"] = taken == 1 and self._fields["look_does_harm"]
        process, batches = self._fields["short_pass"].tolist()
        if process in processes and taken >= batches:
            self._fields["short_pass"] = 0
            self.count_pass_for_all()

    def note_look(self) -> None:
        """Refuse a loop that takes so little of each pass that it stays in one epoch."""
        self._fields["looks"] += 1
        if self._fields["looks"] > _MAX_LOOKS and not self.pins:
            raise RuntimeError(
                f"{_MAX_LOOKS} passes have given the same rows, since a look at the start of "
                "a pass uses up no epoch; keep one iterator, or call set_epoch before each pass"
            )

    def count_pass(self, *, takes_epoch: bool = True) -> None:
        self._fields["looks"] = 0
        self._write("passes", self.passes + 1)
        self.set(self.seed, self.epoch + (takes_epoch and not self.pins))

    def count_pass_for_all(self) -> None:
        """Once the pass is more than a look: by then all workers with a batch have begun."""
        self._fields["looks"] = 0
        self._fields["epochs"][:] = self.epoch + (not self.pins)
        self._fields["passes"][:] += 1

    def another_worker_gave(self, digest: int) -> bool:
        """Record a digest of the rows that this worker gave in this pass, and compare it."""
        digests = self._fields["digests"]
        digests[self._slot()] = own = (digest + self.passes) % 2**64
        return bool(np.count_nonzero(digests == np.uint64(own)) > 1)


_counters: weakref.WeakSet[SharedEpochCounter] = weakref.WeakSet()


def _before_fork() -> None:
    for counter in list(_counters):
        counter.prepare_for_child()


os.register_at_fork(before=_before_fork)
