"""Values that are given for one input's rows leave those of the other inputs as they are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed._collection.own_names import RowFinder
from annfeed._obs import tables
from annfeed.errors import RefusedError

PlacedColumn = tuple["pd.Series[Any]", NDArray[np.int64]]  # and each row's place in it, or -1


@dataclass(frozen=True)
class OtherInputs:
    """Without a `src_path` there are none, and the library refuses or replaces what exists."""

    finder: RowFinder
    datasets: Callable[[], Iterator[Any]]
    overwrite: bool

    @property
    def may_replace(self) -> bool:
        return self.overwrite or self.finder.src_path is not None

    @cached_property
    def _is_own(self) -> NDArray[np.bool_]:
        return self.finder.own_rows()

    def _require_room(self, element: str, own_values: Any) -> None:
        if not self.overwrite and np.any(pd.notna(own_values)):
            raise RefusedError(
                f"{element}: the rows of {self.finder.src_path} have values in it already; choose "
                "another name, or give overwrite=True to replace those"
            )

    def beside_column(self, name: Any, new: pd.Series[Any], places: NDArray[Any]) -> PlacedColumn:
        if self.finder.src_path is None or name not in self.finder.column_names():
            return new, places
        old = tables.read_table(self.finder.open_obs((name,)))[name]
        self._require_room(f"obs/{name}", old[self._is_own])
        kept = np.flatnonzero(~self._is_own & old.notna())
        if not len(kept):
            return new, places
        if isinstance(old.dtype, pd.CategoricalDtype):
            added = pd.Index(np.asarray(new.dropna().unique())).difference(old.cat.categories)
            old = old.cat.add_categories(added).cat.as_unordered() if len(added) else old
            new = new.astype(object).astype(old.dtype)
        places = places.copy()
        places[kept] = len(new) + np.arange(len(kept))
        return pd.concat([new, old.iloc[kept]], ignore_index=True), places

    def beside_blocks(self, element: str, blocks: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        if self.finder.src_path is None or element not in next(self.datasets()):
            yield from blocks
            return
        arrays, first = [dataset[element] for dataset in self.datasets()], 0
        for block in blocks:
            if any(getattr(array, "shape", ())[1:] != block.shape[1:] for array in arrays):
                raise RefusedError(
                    f"{element}: it exists, and is no dense array of {block.shape[1]} columns, so "
                    "the other inputs could not keep their rows; choose another name"
                )
            old, is_own = _rows(arrays, first, len(block)), self._is_own[first:][: len(block)]
            self._require_room(element, old[is_own])
            first += len(block)
            yield np.where(is_own[:, None], block, old)


def _rows(arrays: list[Any], first: int, count: int) -> NDArray[Any]:
    """Read a stretch of arrays that lie end to end."""
    parts = []
    for array in arrays:
        parts.append(array[max(first, 0) : max(first + count, 0)])
        first -= array.shape[0]
    return np.concatenate(parts)
