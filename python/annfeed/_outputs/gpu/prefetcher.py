"""A thread that sends each batch to a device while the loop works on the one before."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol

from annfeed._threads import new_thread

if TYPE_CHECKING:
    from annfeed._core import _Batch


class Sender(Protocol):
    """Moves matrices to a device. `send` and `receive` take turns, and never run at once."""

    def sending(self) -> AbstractContextManager[object]:
        """Hold for the life of the thread that sends."""

    def send(self, matrices: list[Any], rows: int) -> Any:
        """Start to move the buffers of each of a batch's outputs."""

    def receive(self, sent: Any) -> list[Any]:
        """On the loop's thread: return the matrices, safe for any work queued from now on."""


class DevicePrefetcher:
    """Keeps one batch on its way. Its thread rests between a batch's arrival and the next order,
    which is when the sampler runs: on the loop's thread, like all code of the user's."""

    def __init__(self, batches: Iterator[_Batch], stop: Callable[[], None], sender: Sender) -> None:
        self._batches, self._stop_batches, self._sender = batches, stop, sender
        self._orders: SimpleQueue[bool] = SimpleQueue()
        self._arrivals: SimpleQueue[_Batch | BaseException | None] = SimpleQueue()
        # The interpreter would wait for any other kind of thread before `close` is called at exit.
        self._thread = new_thread("annfeed-gpu", self._work)
        self._process = os.getpid()

    def take(self, feed: Callable[[], None]) -> _Batch | None:
        """Return the next batch, with matrices in place of its buffers, or raise its error."""
        if self._process != os.getpid():
            raise RuntimeError("this iterator was made before the process forked, and stays there")
        if self._thread.ident is None:
            self._thread.start()
            self._order(feed)
        arrived = self._arrivals.get()
        if isinstance(arrived, BaseException):
            raise arrived
        if arrived is None:
            return None
        batch = self._receive(arrived)
        self._order(feed)
        return batch

    def close(self) -> None:
        self._orders.put(False)
        self._stop_batches()  # ends the thread's wait for the engine
        # The garbage collector may call this on any thread.
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
        with suppress(Empty):
            while True:
                self._arrivals.get_nowait()
        self._arrivals.put(None)

    def _order(self, feed: Callable[[], None]) -> None:
        try:
            feed()
        except Exception as error:  # It belongs to the next batch, not to the one in hand.
            self._arrivals.put(error)
        else:
            self._orders.put(True)

    def _work(self) -> None:
        try:
            with self._sender.sending():
                while self._orders.get():
                    self._arrivals.put(self._send_next())
        except BaseException as error:
            self._arrivals.put(error)

    def _send_next(self) -> _Batch | None:
        batch = next(self._batches, None)
        return batch and self._send(batch)

    def _send(self, batch: _Batch) -> _Batch:
        return self._sender.send(batch[0], batch[1]), *batch[1:4], batch[4] and self._send(batch[4])

    def _receive(self, sent: _Batch) -> _Batch:
        return self._sender.receive(sent[0]), *sent[1:4], sent[4] and self._receive(sent[4])
