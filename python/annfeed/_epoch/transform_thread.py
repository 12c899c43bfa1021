"""The thread on which the user's `transform` works on one batch while the loop has the last."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue
from typing import Any

from annfeed._threads import new_thread

Transform = Callable[[Any], Any]
_Setting = Callable[[ExitStack], object]


class TransformThread:
    def __init__(self, transform: Transform) -> None:
        self._transform = transform
        self._orders: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = new_thread("annfeed-transform", self._work)
        self._is_closed = False

    def submit(self, batch: Any) -> Future[Any]:
        if self._thread.ident is None:
            self._thread.start()
        result: Future[Any] = Future()
        self._orders.put(partial(self._apply, batch, _settings_here(), result))
        return result

    def close(self) -> None:
        """Wait for the call that is running, and make no other."""
        self._is_closed = True
        self._orders.put(None)
        # The garbage collector may call this on any thread.
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def _work(self) -> None:
        for order in iter(self._orders.get, None):
            order()
            del order  # It would keep the batch while the thread waits.

    def _apply(self, batch: Any, settings: list[_Setting], result: Future[Any]) -> None:
        if self._is_closed:
            result.cancel()
            return
        try:
            with ExitStack() as stack:
                for setting in settings:
                    setting(stack)
                result.set_result(self._transform(batch))
        except BaseException as error:
            result.set_exception(error)


def _settings_here() -> list[_Setting]:
    """Each thread has its own device and stream, and a new one starts on GPU 0. On the loop's
    stream, work follows the batch's transfer and precedes the loop's own."""
    settings: list[_Setting] = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        stream = torch.cuda.current_stream()
        settings.append(lambda _: torch.cuda.set_device(stream.device))
        settings.append(lambda _: torch.cuda.set_stream(stream))
        if cupy := sys.modules.get("cupy"):
            cupy_stream = cupy.cuda.get_current_stream()
            settings.append(lambda stack: stack.enter_context(cupy_stream))
    if jax := sys.modules.get("jax"):
        x64, device = jax.config.jax_enable_x64, jax.config.jax_default_device
        settings.append(lambda stack: stack.enter_context(jax.enable_x64(x64)))
        settings.append(lambda stack: stack.enter_context(jax.default_device(device)))
    return settings
