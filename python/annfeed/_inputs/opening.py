"""Opens many datasets: one by one on a disk, and side by side where each waits for a server."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

from annfeed import _core
from annfeed._inputs import places
from annfeed._threads import new_thread

T = TypeVar("T")
_OPENED_AT_ONCE = 16


def stores(where: Sequence[places.Place]) -> list[bytes | _core.Store]:
    """A store is made after asking its server whether it can be listed."""
    return call_all([partial(places.opened, place) for place in where], where)


def call_all(calls: Sequence[Callable[[], T]], where: Iterable[places.Place]) -> list[T]:
    if all(isinstance(place, bytes) for place in where):
        return [call() for call in calls]
    # An executor's threads would keep the interpreter from exiting while a server stalls.
    futures: list[Future[T]] = [Future() for _ in calls]
    waiting = deque(zip(calls, futures, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                call, future = waiting.popleft()
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in calls[:_OPENED_AT_ONCE]:
            new_thread("annfeed-open", work).start()
        return [future.result() for future in futures]
    finally:
        waiting.clear()
