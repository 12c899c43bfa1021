"""Takes the C library's store requests, and runs each as a task on its backend's event loop."""

from __future__ import annotations

import asyncio
import atexit
import hashlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from annfeed import _core
from annfeed._threads import new_thread

if TYPE_CHECKING:
    from annfeed._core import _Asked

T = TypeVar("T")

_WATCH_SECONDS = 0.2
_EXIT_SECONDS = 0.05
_RIVAL_SLOWNESS = 5


class Failure(Exception):
    """Its text is the cause and what to do, and holds no credentials."""


class Refusal(Failure):
    """The store takes no writes, or not this one."""


class Found(NamedTuple):
    exists: bool = False
    size: int = 0
    version: int = 0
    data: Any = b""


class Backend(Protocol):
    """The requests of store.h, on whole keys. The coroutines run on `loop`."""

    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...
    def can_list(self, key: str) -> bool: ...
    async def find(self, key: str, tail: int) -> Found: ...
    async def read(self, key: str, offset: int, size: int, version: int) -> Found: ...
    async def list(self, key: str) -> Iterable[str]: ...
    async def put(self, key: str, file: Path, replaced: Found | None) -> None: ...
    async def remove(self, key: str) -> None: ...
    async def survey(self, key: str) -> Found: ...
    def explain(self, error: Exception) -> str: ...


def version_of(identity: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest())


def overtaken() -> Refusal:
    return Refusal("another writer has changed it meanwhile; try again when that one is done")


def is_unchanged(now: Found, before: Found) -> bool:
    return now.exists == before.exists and (not now.exists or now.version == before.version)


async def outwait_rivals(start: float) -> None:
    """For a store without conditional puts, after a check and a put that began at `start`.

    A rival that passed the same check has made its put by the end of this. Each then reads the
    object back, and the one that was overwritten reports it.
    """
    await asyncio.sleep(_RIVAL_SLOWNESS * (time.monotonic() - start))


def in_order_of_removal(keys: Iterable[str]) -> list[list[str]]:
    """Without its document, an array that has lost chunks cannot be taken for a whole one."""
    documents: list[str] = []
    others: list[str] = []
    for key in keys:
        (documents if key.rpartition("/")[2] == "zarr.json" else others).append(key)
    return [group for group in (documents, others) if group]


def joined(prefix: str, key: str) -> str:
    return f"{prefix}/{key}".strip("/")


async def _perform(backend: Backend, prefix: str, asked: _Asked) -> Found:
    kind, name, offset, size, version, file, condition = asked
    key = joined(prefix, os.fsdecode(name))
    if kind == "read":
        return await backend.read(key, offset, size, version)
    if kind == "find":
        return await backend.find(key, size)
    if kind == "survey":
        return await backend.survey(key)
    if kind == "list":
        return Found(data=b"".join(os.fsencode(each) + b"\0" for each in await backend.list(key)))
    if kind == "put":
        replaced = None if condition == "always" else Found(condition == "version", 0, version)
        await backend.put(key, Path(os.fsdecode(file)), replaced)
    else:
        await backend.remove(key)
    return Found()


async def _serve(backend: Backend, prefix: str, request: _core.Request, asked: _Asked) -> None:
    try:
        request.answer(*await _perform(backend, prefix, asked))
    except Failure as failure:
        request.fail(str(failure), isinstance(failure, Refusal))
    except Exception as error:
        request.fail(backend.explain(error), False)
    finally:
        request.fail("the request was cancelled", False)  # only the first answer counts


class _Process:
    """What a forked child must make anew."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.is_serving = False
        self.is_exiting = False
        self.loop: asyncio.AbstractEventLoop | None = None
        self.tasks: set[asyncio.Task[Any]] = set()

    def begin(self, backend: Backend, prefix: str, request: _core.Request, asked: _Asked) -> None:
        if self.is_exiting or request.is_cancelled():
            request.fail("the interpreter is exiting", False)
            return
        loop = backend.loop
        task = loop.create_task(_serve(backend, prefix, request, asked))
        timer: asyncio.TimerHandle

        def watch() -> None:
            nonlocal timer
            if request.is_cancelled():
                task.cancel()
            else:
                timer = loop.call_later(_WATCH_SECONDS, watch)

        def end(_: object) -> None:
            timer.cancel()
            self.tasks.discard(task)

        timer = loop.call_later(_WATCH_SECONDS, watch)
        self.tasks.add(task)
        task.add_done_callback(end)


_process = _Process()
_tokens = itertools.count(1)
# For each store: what gives its backend in this process, and the prefix of its keys.
_stores: dict[int, tuple[Callable[[], Backend], str]] = {}
# Finalizing a parent's objects would touch sockets and locks that are still the parent's.
_inherited: list[object] = []


def own_loop() -> asyncio.AbstractEventLoop:
    with _process.lock:
        if _process.loop is None:
            _process.loop = asyncio.new_event_loop()
            new_thread("annfeed-io", _process.loop.run_forever).start()
        return _process.loop


def wait_for(request: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Run a request that does not come from the C library; it too is cancelled at exit."""

    async def run() -> T:
        _process.tasks.add(task := loop.create_task(request))
        task.add_done_callback(_process.tasks.discard)
        return await task

    future = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        return future.result()
    finally:
        future.cancel()


def _dispatch(token: int, taken: tuple[_core.Request, _Asked] | None) -> None:
    if taken is None:
        _stores.pop(token, None)
        return
    connect, prefix = _stores[token]
    try:
        backend = connect()
        backend.loop.call_soon_threadsafe(_process.begin, backend, prefix, *taken)
    except Exception as error:
        taken[0].fail(str(error), False)


def _dispatch_forever() -> None:
    while True:
        _dispatch(*_core.take_request())


def _start() -> None:
    with _process.lock:
        if not _process.is_serving:
            new_thread("annfeed-stores", _dispatch_forever).start()
            _process.is_serving = True


def new_store(
    name: str, connect: Callable[[], Backend], prefix: str, can_list: bool
) -> _core.Store:
    token = next(_tokens)
    store = _core.Store(name, token, can_list)
    _stores[token] = connect, prefix
    _start()
    return store


def _restart_in_child() -> None:
    global _process
    _inherited.append(_process)
    _process = _Process()
    if _stores:
        _start()


@atexit.register
def _stop() -> None:
    """obstore's threads would crash an interpreter that they enter while it is taken down."""
    _process.is_exiting = True
    for task in _process.tasks.copy():
        with suppress(RuntimeError):  # Zarr has closed its loop
            task.get_loop().call_soon_threadsafe(task.cancel)
    if _process.loop is not None:
        time.sleep(_EXIT_SECONDS)


os.register_at_fork(after_in_child=_restart_in_child)
