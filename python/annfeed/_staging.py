"""The inputs of a shuffle as paths: what has none is copied to a temporary file."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from annfeed import _inputs, _matrices, _stores

if TYPE_CHECKING:
    from pathlib import Path

    from annfeed._core import _Input
    from annfeed._targets import Scratch


@dataclass(frozen=True)
class Entry:
    given: Any
    # Where the C library can read it, if anywhere.
    path: str | None
    # Its src_path.
    label: str
    x: str


def list_inputs(inputs: Any, x: str | Mapping[Any, str]) -> list[Entry]:
    single = isinstance(inputs, str | bytes | os.PathLike) or _is_container(inputs)
    listed = [inputs] if single else list(inputs)
    if not listed:
        raise ValueError("adata_paths is empty: give at least one input")
    paths = [_path_of(given) for given in listed]
    labels = [path or str(given) for given, path in zip(listed, paths, strict=True)]
    elements = _inputs.elements(list(labels), x)
    return [Entry(*fields) for fields in zip(listed, paths, labels, elements, strict=True)]


def stage(entry: Entry, load_adata: Callable[[Any], Any] | None, scratch: Scratch) -> _Input:
    if load_adata is None and entry.path is not None:
        return os.fsencode(entry.path), entry.x, None
    copy = _copy(entry, scratch) if load_adata is None else _load(entry, load_adata, scratch)
    return os.fsencode(copy), entry.x, os.fsencode(entry.label)


def _is_container(value: object) -> bool:
    kinds = ("zarr", "Group"), ("h5py", "Group"), ("anndata", "AnnData")
    return any(_matrices.is_instance(value, *kind) for kind in kinds)


def _path_of(given: Any) -> str | None:
    path = None
    if isinstance(given, str | bytes | os.PathLike):
        path = given
    elif _matrices.is_instance(given, "zarr", "Group"):
        path = _stores.local_path(given)
    elif _matrices.is_instance(given, "h5py", "Group"):
        is_file = given.name == "/" and given.file.driver == "sec2"
        path = _matrices.hdf5_path(given) if is_file else None
    return None if path is None else os.fsdecode(path)


def _copy(entry: Entry, scratch: Scratch) -> Path:
    if not _is_container(entry.given):
        raise TypeError(
            "an input must be a path, a zarr.Group, an h5py.Group or an AnnData, "
            f"not {type(entry.given).__name__}"
        )
    if _matrices.is_instance(entry.given, "zarr", "Group"):
        return _stores.download(entry.given, scratch.new_path(".zarr"))
    if _matrices.is_instance(entry.given, "anndata", "AnnData"):
        return _load(entry, lambda adata: adata, scratch)
    import h5py

    path = scratch.new_path(".h5ad")
    with h5py.File(path, "w") as file:
        file.attrs.update(entry.given.attrs)
        for name, member in entry.given.items():
            file.copy(member, name, expand_soft=True, expand_external=True, expand_refs=True)
    return path


def _load(entry: Entry, load_adata: Callable[[Any], Any], scratch: Scratch) -> Path:
    import anndata

    from annfeed import _h5ad

    # A callback that filters rows must not change the categories with them.
    with anndata.settings.override(remove_unused_categories=False):
        adata = load_adata(entry.given)
        if not isinstance(adata, anndata.AnnData):
            raise TypeError(
                f"load_adata must return an AnnData, but for {entry.label} it returned "
                f"{type(adata).__name__}"
            )
        path = scratch.new_path(".h5ad")
        _h5ad.write(adata, path)
    return path
