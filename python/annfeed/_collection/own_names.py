"""Finds a collection's rows by their names there, or by those that they had in one input.

The preshuffler makes a repeated name unique with "-1", "-2" and so on, so a row's own name is its
name in the collection, perhaps without some such suffixes.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs import row_names
from annfeed._inputs.record import Record
from annfeed._obs import conditions, tables

_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class RowFinder:
    open_obs: Callable[[tuple[str, ...] | None], _core.Table]
    open_file: Callable[[], _core.File]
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

    def places(self, argument: str, index: pd.Index[Any]) -> NDArray[np.int64]:
        """Return for each of the collection's rows its place in the index, or -1."""
        if self.src_path is not None:
            return self._own_places(argument, index, os.fspath(self.src_path))
        places = row_names.places_in(argument, index, self.open_obs(()))
        may_be_own = not self.collection_names and len(index) < len(places)
        if may_be_own and (found := self._find_owner(index)):
            raise ValueError(
                f"{argument} has names that may be the collection's or those of the input "
                f"{found[0]!r}, whose row {found[1]!r} got a suffix because another input has that "
                "name too. Give src_path= with the input that the names come from, or "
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
        is_own = conditions.mask(self.open_obs, {"src_path": source}, None)
        related = self._related(index)
        pairs = _closest(related[is_own[related["row"]]])
        if (is_shared := pairs["place"].duplicated()).any():
            raise ValueError(
                f"{argument}: several rows of {source!r} may have been called "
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
        if "src_path" not in (column[0] for column in self.open_obs(None).columns()):
            return None
        dropped, renamed = self._dropped(), None
        for source, related in self._related(index).groupby("source", observed=True):
            pairs = _closest(related)
            moved = index[pairs["place"][pairs["suffixes"] > 0].to_numpy()]
            unknown = len(index) - pairs["place"].nunique()
            if moved.empty or unknown > dropped[str(source)]:
                continue
            renamed = self._renamed(index) if renamed is None else renamed
            # A name with no more suffixes than the input's own may only look renamed.
            if max(map(_suffix_count, renamed), default=0) <= max(map(_suffix_count, moved)):
                return str(source), moved[0]
        return None

    def _dropped(self) -> Counter[str]:
        """Count each input's rows that were left out, whose names are not known any more."""
        record, counts = Record.of(self.open_file()), Counter[str]()
        for (path, _), count in zip(record.inputs, record.dropped, strict=True):
            counts[path] += count
        return counts

    def _renamed(self, index: pd.Index[Any]) -> list[str]:
        """Return the names that lengthen another input's, and have no kin in their own input."""
        related = self._related(index.map(_stem).unique())
        is_held = related["place"].isin(related["place"][related["suffixes"] == 0])
        is_alone = ~related.duplicated(["source", "place"], keep=False)
        names = related["name"][is_held & is_alone & (related["suffixes"] == 1)]
        return list(names[names.isin(index)])

    def _related(self, index: pd.Index[Any]) -> pd.DataFrame:
        """List each `row` whose `name`, less that many `suffixes`, has a `place` in the index."""
        index, parts = index.astype(object), []
        blocks = tables.read_blocks(self.open_obs(("src_path",)), _BLOCK_ROWS)
        for number, block in enumerate(blocks):
            names = stems = block.index.to_numpy(object)
            rows, suffixes = np.arange(len(block)), 0
            while len(rows):
                places = index.get_indexer(pd.Index(stems, dtype=object))
                found = rows[places >= 0]
                part = {
                    "row": found + number * _BLOCK_ROWS,
                    "name": names[found],
                    "source": block["src_path"].array[found],
                    "place": places[places >= 0],
                    "suffixes": suffixes,
                }
                parts.append(pd.DataFrame(part))
                stems = np.array([_stem(stem) for stem in stems], object)
                rows, stems, suffixes = rows[stems != ""], stems[stems != ""], suffixes + 1
        return pd.concat(parts, ignore_index=True)


def _closest(related: pd.DataFrame) -> pd.DataFrame:
    """Pair one input's rows with places, those that differ by the fewest suffixes first."""
    pairs = related[:0]
    for _, part in related.groupby("suffixes"):
        is_free = ~part["row"].isin(pairs["row"]) & ~part["place"].isin(pairs["place"])
        pairs = pd.concat([pairs, part[is_free]])
    return pairs


def _stem(name: str) -> str:
    """Return the name without its last suffix, or "" if it has none."""
    stem, _, number = name.rpartition("-")
    return stem if number.isdecimal() and number[0] != "0" else ""


def _suffix_count(name: str) -> int:
    return 1 + _suffix_count(stem) if (stem := _stem(name)) else 0
