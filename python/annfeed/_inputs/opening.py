"""Opens many datasets, side by side unless all are local files. The first failure is raised."""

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


def stores(where: Sequence[places.Place]) -> list[bytes | _core.Store]:
    """A store is made after asking its server whether it can be listed."""
    remote = [place for place in where if not isinstance(place, bytes)]
    call_all([partial(places.opened, place) for place in remote], remote)
    return [*map(places.opened, where)]


def call_all(calls: Sequence[Callable[[], T]], where: Iterable[places.Place]) -> list[T]:
    paths = [place if isinstance(place, bytes) else None for place in where]
    is_local = None not in paths
    threads = max(map(_core.useful_openers, paths), default=1)
    if is_local and (threads := min(threads, len(calls), _core.default_threads())) <= 1:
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

    started = []
    try:
        for _ in calls[:threads]:
            thread = new_thread("annfeed-open", work)
            thread.start()
            started.append(thread)
        return [future.result() for future in futures]
    finally:
        waiting.clear()
        for thread in started if is_local else ():
            thread.join()
