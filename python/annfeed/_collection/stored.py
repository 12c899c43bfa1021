"""Where a collection lies, and how it is opened."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from annfeed import _arguments, _core
from annfeed._inputs import places
from annfeed._obs import tables
from annfeed._preshuffle import groups
from annfeed.errors import FormatError, PathNotFoundError, RefusedError

if TYPE_CHECKING:
    import zarr


class StoredCollection:
    _place: places.Place
    _path: Path | None  # None in a store
    _group: Any  # the zarr.Group that was given, or None
    _allowed: _arguments.Folders
    _is_h5ad: bool
    _read_only: bool

    @property
    def is_empty(self) -> bool:
        """Whether there is no collection at this place yet, or one without datasets."""
        return not self._dataset_names()

    def __iter__(self) -> Iterator[zarr.Group]:
        """Yield the Zarr group of each dataset, in row order; writable unless the mode is "r"."""
        if self._is_h5ad:
            raise ValueError("a collection of h5ad files has no Zarr groups to iterate over")
        if names := self._existing_names():
            root = self._open_root(writable=not self._read_only)
            yield from (root[name] for name in names)

    def obs(self, columns: list[str] | None = None) -> pd.DataFrame:
        """Read columns of `obs`, for all rows, into a data frame.

        A categorical column gets the categories of all datasets.

        Args:
            columns: The columns to read. `[]` gives an empty frame. Default: all.
        """
        names = _arguments.names_or_none("columns", columns)
        if not self._existing_names() or names == ():
            return pd.DataFrame()
        table = self._open_file().open_obs(names)
        return pd.DataFrame() if table is None else tables.read_table(table)

    def _existing_names(self) -> list[str]:
        """Return the datasets' names, or none for a place that is ready to become a collection."""
        if names := self._dataset_names():
            return names
        try:
            is_collection = self._open_file().is_collection()
        except FormatError:
            if self._path is None or set(os.listdir(self._path)) <= {"zarr.json"}:
                return []
            raise
        if not is_collection:
            raise FormatError(
                f"{places.label(self._place)}: it is AnnData, not a collection; give it to "
                "add_paths or add_adatas"
            )
        return []

    def _require_datasets(self) -> None:
        if self.is_empty:
            raise ValueError("the DatasetCollection is empty: check its path")

    def _require_writable(self) -> None:
        if self._read_only:
            raise RefusedError("the collection is open for reading only; open it with mode='a'")

    def _open_file(self) -> _core.File:
        return _core.File(places.opened(self._place), self._allowed)

    def _open_root(self, *, writable: bool = False) -> Any:
        """Return the root group as it is now."""
        if self._group is not None and (writable or self._group.read_only):
            return groups.reopen(self._group)
        if isinstance(self._place, bytes):
            return groups.open_local(Path(os.fsdecode(self._place)), writable=writable)
        return self._place.open_group(writable=writable)

    def _dataset_names(self) -> list[str]:
        try:
            file = self._open_file()
        except PathNotFoundError:
            return []
        except FormatError:
            if _core.File.awaits_collection(places.opened(self._place)):
                return []
            raise
        return file.dataset_names() if file.is_collection() else []


def read_element(node: Any) -> Any:
    import anndata

    return anndata.io.read_elem(node)
