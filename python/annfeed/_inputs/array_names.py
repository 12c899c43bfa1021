"""The layers, obsm entries and raw that a loader reads beside X."""

from __future__ import annotations

from collections.abc import Iterable

from annfeed import _arguments


def parse(arrays: str | Iterable[str]) -> tuple[str, ...]:
    names = ["raw/X" if name == "raw" else name for name in _arguments.names("arrays", arrays)]
    for name in names:
        group, _, key = name.partition("/")
        if name != "raw/X" and not (key and group in ("layers", "obsm")):
            raise ValueError(f"arrays takes 'layers/NAME', 'obsm/NAME' and 'raw/X', not {name!r}")
    return tuple(dict.fromkeys(names))
