"""Compares the ranks' passes from the process that takes the batches of DataLoader workers.

Only that process sees the collective operations by which passes are paired. torch gives a dataset
no call there, so this steps in before the method with which the iterator gets each batch.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from annfeed.samplers import _agreement

if TYPE_CHECKING:
    from annfeed.samplers._epoch_counter import SharedEpochCounter


def attach(iterator: Any, counter: SharedEpochCounter) -> None:
    if not isinstance(iterator._next_data, _Watch):
        iterator._next_data = _Watch(iterator)
    iterator._next_data.counters.add(counter)


class _Watch:
    def __init__(self, iterator: Any) -> None:
        # A cycle would keep the workers running after their iterator is dropped.
        self._iterator = weakref.proxy(iterator)
        self._next_data = weakref.WeakMethod(iterator._next_data)
        self._start: _agreement.Group | None = None
        self.counters: weakref.WeakSet[SharedEpochCounter] = weakref.WeakSet()

    def __call__(self) -> Any:
        taken, next_data = self._iterator._num_yielded, self._next_data()
        assert next_data is not None
        if taken == 0:
            self._start = _agreement.torch_group()
        elif taken == 1 and self._start:
            self._compare(str(self._start.collectives), also_pinned=False)
        try:
            return next_data()
        except StopIteration:
            start, now = self._start, _agreement.torch_group()
            if start and now and now.collectives > start.collectives:
                self._compare(f"{start.collectives} to {now.collectives}", also_pinned=True)
            raise

    def _compare(self, when: str, *, also_pinned: bool) -> None:
        workers = [worker.pid for worker in self._iterator._workers]
        for counter in self.counters:
            if (noted := counter.reading_of(workers)) and (also_pinned or not counter.pins):
                _agreement.check(self._start, f"{noted[0]}/{when}", noted[1], in_worker=False)
