"""The seed and the count of epochs, in memory that DataLoader workers share."""

import ctypes
import multiprocessing.context
import multiprocessing.sharedctypes
import os
import sys
import weakref
from typing import Any, NamedTuple

import numpy as np

_MAX_WORKERS = 256


class Worker(NamedTuple):
    number: int = 0
    total: int = 0  # 0 outside a DataLoader worker


def current_worker() -> Worker:
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    if info is not None and info.num_workers > _MAX_WORKERS:
        raise ValueError(f"at most {_MAX_WORKERS} DataLoader workers can share a loader")
    return Worker() if info is None else Worker(info.id, info.num_workers)


_LAYOUT = np.dtype(
    [
        ("seed", np.uint64),
        ("pins", np.uint64),
        ("used_by_workers", np.uint64),
        ("epochs", np.uint64, _MAX_WORKERS),
        ("passes", np.uint64, _MAX_WORKERS),
    ]
)


class Clock:
    """Says which epoch comes next.

    Workers start at different times, so none can count for the others. Each has a slot, and also
    writes its share of the unused ones, so that the next pass may have any number of workers.
    """

    def __init__(self, seed: int) -> None:
        self._own(bytes(_LAYOUT.itemsize))
        self._cells["seed"] = seed

    def _own(self, contents: bytes) -> None:
        self._memory = multiprocessing.sharedctypes.RawArray(ctypes.c_uint8, _LAYOUT.itemsize)
        ctypes.memmove(self._memory, contents, len(contents))
        self._process, self._for_child = os.getpid(), contents
        _clocks.add(self)

    def prepare_for_child(self) -> None:
        """Note what a new process starts from, as the memory may have changed when it looks."""
        self._for_child = self._cells.tobytes()

    @property
    def _cells(self) -> Any:
        # Any other child process is a run of its own, which must not move its parent's epoch.
        if self._process != os.getpid() and not current_worker().total:
            self._own(self._for_child)
        return np.frombuffer(self._memory, _LAYOUT)[0]

    def __getstate__(self) -> Any:
        if multiprocessing.context.get_spawning_popen() is None:
            return self._cells.tobytes()
        self.prepare_for_child()
        return vars(self)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, bytes):
            self._own(state)
        else:
            vars(self).update(state)
            _clocks.add(self)

    @property
    def seed(self) -> int:
        return int(self._cells["seed"])

    @property
    def epoch(self) -> int:
        """The one that the next pass takes."""
        return int(self._cells["epochs"][current_worker().number])

    @property
    def passes(self) -> int:
        return int(self._cells["passes"][current_worker().number])

    @property
    def pins(self) -> int:
        """How often the epoch was set. From the first time on, passes do not move it."""
        return int(self._cells["pins"])

    @property
    def used_by_workers(self) -> bool:
        """Whether the last pass ran in DataLoader workers."""
        return bool(self._cells["used_by_workers"])

    def _write(self, name: str, value: int) -> None:
        worker = current_worker()
        self._cells[name][worker.number :: worker.total or 1] = value

    def set(self, seed: int, epoch: int) -> None:
        self._cells["seed"] = seed
        self._cells["used_by_workers"] = current_worker().total
        self._write("epochs", epoch)

    def pin(self, epoch: int) -> None:
        self.set(self.seed, epoch)
        self._cells["pins"] = self.pins + 1

    def begin_pass(self) -> None:
        self._write("passes", self.passes + 1)
        self.set(self.seed, self.epoch + (not self.pins))


_clocks: weakref.WeakSet[Clock] = weakref.WeakSet()


def _before_fork() -> None:
    for clock in list(_clocks):
        clock.prepare_for_child()


os.register_at_fork(before=_before_fork)
