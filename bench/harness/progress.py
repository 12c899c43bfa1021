"""The clock: how long a call takes, and progress on stderr."""

import sys
import time
from collections.abc import Callable

_START = time.monotonic()


def say(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _START), 60)
    print(f"[{minutes:2}:{seconds:02}] {message}", file=sys.stderr, flush=True)


def timed(function: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that the call takes."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start
