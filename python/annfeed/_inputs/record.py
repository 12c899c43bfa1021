"""What a collection says about itself, as the C library reads it."""

from __future__ import annotations

import itertools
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


class Record(NamedTuple):
    """It is empty unless annfeed wrote the collection."""

    versions: Sequence[Version] = ()  # the oldest first
    inputs: Sequence[tuple[str, int]] = ()  # the path, and the set of measured genes or -1

    @property
    def appended_rows(self) -> int:
        """Those that came with the last append that moved the rows, and after it."""
        steps = itertools.pairwise(self.versions)
        before = [old.rows for old, new in steps if new.shuffled or new.groupby]
        return self.versions[-1].rows - before[-1] if before else 0

    @classmethod
    def of(cls, file: _core.File) -> Record:
        versions, inputs = file.record()
        return cls([Version(*version) for version in versions], inputs)
