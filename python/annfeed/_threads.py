"""The package's own Python threads."""

import threading
from collections.abc import Callable

from annfeed import _core


def new_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    """Return a daemon, which cannot hold up the exit, on the cores of the library's workers."""

    def run() -> None:
        _core.unbind_thread()
        work()

    return threading.Thread(target=run, name=name, daemon=True)
