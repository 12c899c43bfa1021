"""The services of cli/package/services.h. The program imports this only when it needs one."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from annfeed import _core
from annfeed._inputs import opening, places
from annfeed._remote.place import is_url, shown


def name_url(url: str) -> bytes:
    path = places.without_file_scheme(url)
    return os.fsencode(shown(path) if is_url(path) else path)


def open_stores(urls: Sequence[str], settings: Sequence[str]) -> list[bytes | _core.Store]:
    options = _storage_options(settings)
    with _starting_threads():
        return opening.stores([places.of(url, options) for url in urls])


@contextmanager
def _starting_threads() -> Iterator[None]:
    """A closed pipe ends the program, but a closed socket must not. Threads inherit the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _storage_options(settings: Sequence[str]) -> dict[str, Any]:
    """Each setting is KEY=VALUE, and a dot in the key leads into a dict."""
    options: dict[str, Any] = {}
    for setting in filter(None, settings):
        key, _, text = setting.partition("=")
        *outer, name = key.split(".")
        place = options
        for part in outer:
            place = place.setdefault(part, {})
        is_count = outer[:1] == ["retry_config"] and text.isdecimal()
        place[name] = (
            int(text) if is_count else {"true": True, "false": False}.get(text.lower(), text)
        )
    return options
