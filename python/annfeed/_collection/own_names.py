"""Finds a collection's rows by their names there, or by those that they had in one input.

The preshuffler makes a repeated name unique with "-1", "-2" and so on, and stores how many
characters it added. Where that is not stored, any such ending of a name may have been added.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs import row_names
from annfeed._inputs.record import Record
from annfeed._obs import conditions, tables
from annfeed.errors import CorruptDataError

_BLOCK_ROWS = 1 << 16
_SUFFIX = r"-[1-9][0-9]*$"


@dataclass(frozen=True)
class RowFinder:
    open_obs: Callable[[tuple[str, ...] | None], _core.Table]
    open_file: Callable[[], _core.File]
    row_note: Callable[[str], NDArray[np.signedinteger[Any]]]
    src_path: str | os.PathLike[str] | None
    collection_names: bool

    def __post_init__(self) -> None:
        if not isinstance(self.src_path, str | os.PathLike | None):
            raise TypeError(f"src_path must be one path, not {type(self.src_path).__name__}")
        if self.src_path is not None and self.collection_names:
            raise ValueError("give src_path or collection_names=True, not both")

    def require_no_input(self, argument: str) -> None:
        if self.src_path is not None:
            raise TypeError(f"src_path tells whose row names are given, but {argument} has none")

    def own_rows(self) -> NDArray[np.bool_]:
        return conditions.mask(self.open_obs, {"src_path": self.src_path}, None)

    def column_names(self) -> list[str | None]:
        return [column[0] for column in self.open_obs(None).columns()]

    def places(self, argument: str, index: pd.Index[Any]) -> NDArray[np.int64]:
        """Return for each of the collection's rows its place in the index, or -1."""
        if self.src_path is not None:
            return self._own_places(argument, index, os.fspath(self.src_path))
        places = row_names.places_in(argument, index, self.open_obs(()))
        may_be_own = not self.collection_names and len(index) < len(places)
        if may_be_own and (found := self._find_owner(index)):
            raise ValueError(
                f"{argument} has names that may be the collection's or those of an input such as "
                f"{found[0]!r}, where {found[1]!r} would mean another row, since repeated names "
                "get a suffix. Give src_path= with the input that the names come from, or "
                "collection_names=True if they come from the collection"
            )
        return places

    def _own_places(self, argument: str, index: pd.Index[Any], source: str) -> NDArray[np.int64]:
        row_names.require_text(argument, index)
        if index.has_duplicates:
            raise ValueError(
                f"{argument} has several values for the name {index[index.duplicated()][0]!r}; "
                "give it the collection's names, to which origin() leads from row numbers"
            )
        is_own = self.own_rows()
        lengths = self._suffix_lengths()
        pairs = self._pairs(index, lengths)
        pairs = pairs[is_own[pairs["row"]]]
        if (is_doubtful := pairs["is_renamed"] & (lengths[pairs["row"]] < 0)).any():
            raise ValueError(
                f"{argument}: the collection does not record which row of {source!r} was called "
                f"{index[pairs['place'][is_doubtful].iloc[0]]!r}, as annfeed 0.2.0 or another tool "
                "wrote it. Give the names that obs() shows, with collection_names=True, or "
                "preshuffle the original inputs again"
            )
        if (is_shared := pairs["place"].duplicated()).any():
            raise ValueError(
                f"{argument}: several rows of {source!r} were called "
                f"{index[pairs['place'][is_shared].iloc[0]]!r}; give it the collection's names, to "
                "which origin() leads from row numbers"
            )
        unknown = index.delete(pairs["place"].to_numpy())
        if len(unknown) > self._dropped()[source] or pairs.empty:
            raise ValueError(
                f"{argument} has {len(unknown):,} name(s) that no row of {source!r} has, such as "
                f"{unknown[0]!r}; check src_path, or leave them out"
            )
        places = np.full(len(is_own), -1, np.int64)
        places[pairs["row"]] = pairs["place"]
        return places

    def _find_owner(self, index: pd.Index[Any]) -> tuple[str, str] | None:
        """Return an input that may have had all these names, and one that meant another row."""
        if "src_path" not in self.column_names():
            return None
        if not (lengths := self._suffix_lengths()).any():
            return None
        dropped = self._dropped()
        for source, pairs in self._pairs(index, lengths).groupby("source", observed=True):
            is_moved = pairs.groupby("place")["is_renamed"].all()
            if is_moved.any() and len(index) - len(is_moved) <= dropped[str(source)]:
                return str(source), str(index[is_moved.index[is_moved]][0])
        return None

    def _dropped(self) -> Counter[str]:
        """Count each input's rows that were left out, whose names are not known any more."""
        record, counts = Record.of(self.open_file()), Counter[str]()
        for (path, _), count in zip(record.inputs, record.dropped, strict=True):
            counts[path] += count
        return counts

    def _suffix_lengths(self) -> NDArray[np.signedinteger[Any]]:
        try:
            return self.row_note("suffix_length")
        except CorruptDataError:  # Another tool has moved or renamed the rows.
            return np.full(self.open_obs(()).row_count(), -1)

    def _pairs(self, index: pd.Index[Any], lengths: NDArray[np.signedinteger[Any]]) -> pd.DataFrame:
        """List each `row` whose name in its `source` has, or may have, a `place` in the index."""
        index, parts = index.astype(object), []
        blocks = tables.read_blocks(self.open_obs(("src_path",)), _BLOCK_ROWS)
        for number, block in enumerate(blocks):
            first = number * _BLOCK_ROWS
            names = pd.Series(block.index)
            for own, is_renamed in _own_names(names, lengths[first : first + len(block)]):
                places = index.get_indexer(pd.Index(own, dtype=object))
                found = own.index.to_numpy()[places >= 0]
                part = {
                    "row": first + found,
                    "source": block["src_path"].array[found],
                    "place": places[places >= 0],
                    "is_renamed": is_renamed,
                }
                parts.append(pd.DataFrame(part))
        return pd.concat(parts, ignore_index=True)


def _own_names(
    names: pd.Series[str], lengths: NDArray[np.signedinteger[Any]]
) -> Iterator[tuple[pd.Series[str], bool]]:
    """Yield what some of the rows were or may have been called, and whether that is shorter."""
    yield names[lengths <= 0], False
    for length in np.unique(lengths[lengths > 0]):
        yield names[lengths == length].str[: -int(length)], True
    stems = names[lengths < 0]
    while len(stems := stems[stems.str.contains(_SUFFIX)].str.replace(_SUFFIX, "", regex=True)):
        yield stems, True
