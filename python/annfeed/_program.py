"""The services of cli/package/services.h. The program imports this only when it needs one."""

import os
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from annfeed import _core
from annfeed._inputs import opening, places
from annfeed._preshuffle import input_places, parquet, parquet_files
from annfeed._remote.place import is_url, shown

_PARQUET_ARGUMENT = re.compile(
    r"^names\b|(?:(?<= as )|(?<= with ))(?:genes|values|obs_names|(?:token|names)_column)(?=[:,]|$)"
)


def name_url(url: str) -> bytes:
    path = places.without_file_scheme(url)
    return os.fsencode(shown(path) if is_url(path) else path)


def open_stores(urls: Sequence[str], settings: Sequence[str]) -> list[bytes | _core.Store]:
    options = _storage_options(settings)
    with _starting_threads():
        return opening.stores([places.of(url, options) for url in urls])


def open_parquet(
    paths: Sequence[str],
    settings: Sequence[str],
    columns: Mapping[str, bytes | None],
    resources: Mapping[str, int],
) -> list[tuple[int, Any]]:
    """Return the stream of each file, after the number of the path that stands for it."""
    options = _storage_options(settings)
    given = {name: os.fsdecode(text) for name, text in columns.items() if text is not None}
    with _starting_threads():
        first = parquet.members(parquet.Parquet(paths[0], **given), options)
        finding = [partial(parquet_files.find, [path], options) for path in paths[1:]]
        others = opening.call_all(finding, [places.of(path, options) for path in paths])
    # All share the one table of genes.
    members = [first, *([first[0]._replace(file=file) for file in files] for files in others)]
    numbers = [number for number, own in enumerate(members) for _ in own]
    entries = input_places.list_inputs([*chain(*members)], "X", options, has_reader=False)
    inputs = input_places.opened([input_places.placed(entry, None, resources) for entry in entries])
    return [(number, stream) for number, (stream, *_) in zip(numbers, inputs, strict=True)]


def explain(error: BaseException) -> bytes:
    """Return its message, with flags in the place of Python's arguments."""
    text = _PARQUET_ARGUMENT.sub(
        lambda found: f"--parquet-{found[0].replace('_', '-')}", str(error)
    )
    return (text or type(error).__name__).encode(errors="backslashreplace")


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
