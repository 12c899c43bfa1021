"""The tasks of a shuffle on a Dask cluster. Imported only when a client is given."""

from __future__ import annotations

import queue
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import distributed

from annfeed import _core
from annfeed._inputs import places
from annfeed._preshuffle import input_places

if TYPE_CHECKING:
    from annfeed._core import _Outcome

_WAIT_SECONDS = 0.1


class Job(distributed.WorkerPlugin):
    """A shuffle's arguments, and on a worker its open inputs.

    As a plugin it is sent once to each worker, also to one that joins later, and no task's key or
    arguments hold the credentials that its places may have.
    """

    def __init__(
        self,
        inputs: Sequence[input_places.Placed],
        output: places.Place,
        settings: Mapping[str, Any],
    ) -> None:
        self.name = f"annfeed-{uuid.uuid4().hex}"
        self._inputs = input_places.for_workers(inputs)
        self._output = output
        self._settings = settings

    def setup(self, worker: object) -> None:
        self._opening = threading.Lock()
        self._workers: dict[bytes, _core.ShuffleWorker] = {}

    def run(self, ticket: bytes, task: int) -> _Outcome:
        with self._opening:
            if ticket not in self._workers:
                opened = input_places.opened(self._inputs), places.opened(self._output)
                self._workers[ticket] = _core.ShuffleWorker(*opened, ticket, **self._settings)
        return self._workers[ticket].run(task)


def _run(task: int, job: str, ticket: bytes) -> _Outcome:
    plugins: Mapping[str, Any] = distributed.get_worker().plugins
    found: Job = plugins[job]
    return found.run(ticket, task)


class Runner:
    """A context that runs tasks for the C library, and leaves nothing on the cluster."""

    def __init__(self, client: Any, job: Job) -> None:
        self._client = client
        self._job = job
        self._pending: set[Any] = set()
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_registered = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A cluster that has gone must not hide how the shuffle ended.
        with suppress(Exception):
            self._client.cancel(list(self._pending))
        if self._is_registered:
            with suppress(Exception):
                self._client.unregister_worker_plugin(self._job.name)

    def start(self, ticket: bytes, tasks: list[int], /) -> None:
        name = self._job.name
        if not self._is_registered:
            self._is_registered = True
            self._client.register_plugin(self._job)
        keys = [(name, task) for task in tasks]
        for future in self._client.map(_run, tasks, key=keys, job=name, ticket=ticket):
            self._pending.add(future)
            future.add_done_callback(self._ended.put)

    def wait(self) -> _Outcome | None:
        try:
            future = self._ended.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            return None
        outcome: _Outcome = future.result()
        self._pending.remove(future)
        # Dask would run it again if its worker were lost.
        future.release()
        return outcome
