"""What a collection says about itself, as the C library reads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from annfeed import _core


class Version(NamedTuple):
    """The collection as its first shuffle or an append left it."""

    rows: int
    seed: int = 0
    shuffled: bool = False
    groupby: Sequence[str] = ()
    input_count: int = 0
    foreign: bool = False


class Record(NamedTuple):
    """It is empty unless annfeed wrote the collection."""

    versions: Sequence[Version] = ()  # the oldest first
    inputs: Sequence[tuple[str, int]] = ()  # the path, and the set of measured genes or -1
    dropped: Sequence[int] = ()  # the rows of each input that were left out

    @classmethod
    def of(cls, file: _core.File) -> Record:
        versions, inputs, dropped = file.record()
        return cls([Version(*version) for version in versions], inputs, dropped)
