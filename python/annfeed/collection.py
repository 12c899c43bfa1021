"""A preshuffled collection of datasets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from annfeed import _arguments, _core, _frames, _matrices, _tables
from annfeed._arguments import PathLike
from annfeed.errors import PathNotFoundError

if TYPE_CHECKING:
    import anndata
    import zarr

_DATASET_NAME = re.compile(r"dataset_(\d+)(\.h5ad)?")


class DatasetCollection:
    """A collection in annbatch's layout, for reading. Nothing on disk is created or changed.

    Args:
        group: The path of the collection, or its Zarr group.
        mode: With "r" and "r+" the path must exist; with "a" a missing one is an empty collection.
        is_collection_h5ad: The path is a directory of h5ad files rather than a Zarr store.
    """

    def __init__(
        self,
        group: zarr.Group | PathLike,
        *,
        mode: Literal["a", "r", "r+"] = "a",
        is_collection_h5ad: bool = False,
    ) -> None:
        if mode not in ("a", "r", "r+"):
            raise ValueError(f"mode must be 'a', 'r' or 'r+', not {mode!r}")
        self._is_h5ad = is_collection_h5ad
        self._group: Any = None
        # None for a group that is not in a directory, which only zarr can list.
        self._path: Path | None = None
        if isinstance(group, str | os.PathLike):
            if "://" in os.fspath(group):
                raise ValueError(f"{group}: URLs are not supported; copy the collection to a disk")
            self._path = Path(group).absolute()
            if mode != "a" and not self._path.exists():
                raise PathNotFoundError(f"{group}: there is no such collection; check the path")
        elif not _matrices.is_instance(group, "zarr", "Group"):
            raise TypeError(f"group must be a path or a zarr.Group, not {type(group).__name__}")
        elif is_collection_h5ad:
            raise ValueError("a zarr.Group is not a collection of h5ad files: give a path")
        else:
            self._group = group
            if _matrices.is_instance(group.store, "zarr.storage", "LocalStore"):
                self._path = Path(self._group.store.root, group.path).absolute()

    @property
    def is_empty(self) -> bool:
        """Whether the place holds no collection, or one without datasets."""
        return not self._dataset_names()

    def __iter__(self) -> Iterator[zarr.Group]:
        """Yield the Zarr group of each dataset, in row order."""
        import zarr

        if self._is_h5ad:
            raise ValueError("a collection of h5ad files has no Zarr groups to iterate over")
        if names := self._dataset_names():
            root: Any = self._group
            if root is None:
                root = zarr.open_group(self._path, mode="r")
            yield from (root[name] for name in names)

    def obs(self, columns: list[str] | None = None) -> pd.DataFrame:
        """Read the obs of all rows into memory, with categories unified over the datasets.

        Args:
            columns: The columns to read; all by default. An empty list gives an empty frame.
        """
        names = None if columns is None else _arguments.names("columns", columns)
        if names == () or self.is_empty:
            return pd.DataFrame()
        if self._path is None:
            frames = [_read_element(group["obs"]) for group in self]
            return _frames.stack([f if names is None else f[list(names)] for f in frames])
        table = _core.File(os.fsencode(self._path)).open_obs(names)
        return pd.DataFrame() if table is None else _tables.read_table(table)

    def _dataset_names(self) -> list[str]:
        if self._path is None:
            if self._group.attrs.get("encoding-type") != "annbatch-preshuffled":
                return []
            found = filter(None, map(_DATASET_NAME.fullmatch, self._group.keys()))
            return [match[0] for match in sorted(found, key=lambda match: int(match[1]))]
        if not self._path.exists() or (
            self._path.is_dir() and not any(map(_DATASET_NAME.fullmatch, os.listdir(self._path)))
        ):
            return []
        file = _core.File(os.fsencode(self._path))
        return file.dataset_names() if file.is_collection() else []


def _read_element(node: Any) -> Any:
    import anndata

    return anndata.io.read_elem(node)


def load_backed(group: zarr.Group) -> anndata.AnnData:
    """Return a dataset as an AnnData whose X stays in the store."""
    import anndata
    import zarr

    node = group["X"]
    return anndata.AnnData(
        X=node if isinstance(node, zarr.Array) else anndata.io.sparse_dataset(node),
        obs=_read_element(group["obs"]),
        var=_read_element(group["var"])[[]],
    )
