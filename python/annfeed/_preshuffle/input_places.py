"""The inputs of a shuffle as places: what has none is saved to a temporary one."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from annfeed import _arguments, _core
from annfeed._inputs import backed, matrices, places
from annfeed._remote.place import is_url, shown
from annfeed.errors import FormatError

if TYPE_CHECKING:
    from pathlib import Path

    from annfeed._core import _Input
    from annfeed._preshuffle.scratch import Scratch

# place, x, and a label unless the place gives it
Placed: TypeAlias = tuple[places.Place, str, bytes | None]


@dataclass(frozen=True)
class Entry:
    given: Any
    # Where the C library can read it, if anywhere.
    place: places.Place | None
    # Its src_path.
    label: str
    x: str


def list_inputs(
    inputs: Any, x: str | Mapping[Any, str], options: places.StorageOptions, *, has_reader: bool
) -> list[Entry]:
    """For a reader of the caller's, a URL is whatever it can open, and a collection its groups."""
    if has_reader and places.is_collection(inputs):
        inputs = list(inputs)
    listed = [inputs] if _is_container(inputs) else places.listed(inputs)
    if not listed:
        raise ValueError("adata_paths is empty: give at least one input")
    found = [None if has_reader and is_url(each) else _place_of(each, options) for each in listed]
    labels = [*map(_label, listed, found)]
    elements = places.elements(labels, x)
    return [Entry(*fields) for fields in zip(listed, found, labels, elements, strict=True)]


def placed(
    entry: Entry,
    load_adata: Callable[[Any], Any] | None,
    scratch: Scratch,
    chosen: Mapping[str, Any],
) -> Placed:
    if load_adata is None and entry.place is not None:
        return entry.place, entry.x, None
    if isinstance(entry.place, bytes):
        backed.check_file(entry.place, chosen["allow_files"])
    if load_adata is None and not _arguments.is_instance(entry.given, "anndata", "AnnData"):
        copy = _copy(entry, scratch)
    else:
        copy = _load(entry, load_adata or (lambda adata: adata), scratch, chosen)
    is_nameless = entry.place is None and _is_container(entry.given)
    label = _label_by_content(entry.given, copy) if is_nameless else entry.label
    return os.fsencode(copy), entry.x, os.fsencode(label)


def opened(inputs: Iterable[Placed]) -> tuple[_Input, ...]:
    return tuple((places.opened(place), x, label) for place, x, label in inputs)


def _label(given: Any, place: places.Place | None) -> str:
    if place is not None:
        return places.label(place)
    return shown(given) if is_url(given) else str(given)


def _label_by_content(given: Any, copy: Path) -> str:
    """Objects of one shape print alike, and a number would come again in another call."""
    digest = hashlib.sha256()
    for path in sorted(copy.rglob("*")) or [copy]:
        digest.update(os.fsencode(os.sep.join(path.relative_to(copy).parts)))
        if path.is_file():
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    return f"{type(given).__name__}-{digest.hexdigest()[:12]}"


def _is_container(value: object) -> bool:
    kinds = ("zarr", "Group"), ("h5py", "Group"), ("anndata", "AnnData")
    return any(_arguments.is_instance(value, *kind) for kind in kinds)


def _place_of(given: Any, options: places.StorageOptions) -> places.Place | None:
    if places.is_place(given):
        return places.of(given, options)
    is_hdf5 = _arguments.is_instance(given, "h5py", "Group")
    if is_hdf5 and given.name == "/" and given.file.driver == "sec2":
        return os.fsencode(matrices.hdf5_path(given) or "")
    return None


def _copy(entry: Entry, scratch: Scratch) -> Path:
    if not _is_container(entry.given):
        raise TypeError(
            "an input must be a path, a collection, a zarr.Group, an h5py.Group or an AnnData, "
            f"not {type(entry.given).__name__}"
        )
    import h5py

    # A soft link may lead from the group to an external one anywhere in its file.
    _refuse_named_values(entry.given.file, entry.label, only_links=True)
    path = scratch.new_path(".h5ad")
    with h5py.File(path, "w") as file:
        file.attrs.update(entry.given.attrs)
        for name, member in entry.given.items():
            file.copy(member, name, expand_soft=True, expand_refs=True)
        _refuse_named_values(file, entry.label, only_links=False)
    return path


def _refuse_named_values(group: Any, label: str, *, only_links: bool) -> None:
    """In a copy the names mean other things, and a file from afar must not name local ones."""
    import h5py

    names: list[bytes] = []
    group.id.links.visit(names.append)
    for name in names:
        link = group.get(name, getlink=True)
        node = group[name] if isinstance(link, h5py.HardLink) else None
        is_elsewhere = isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
        if (is_elsewhere and not only_links) or isinstance(link, h5py.ExternalLink):
            raise FormatError(
                f"{label}: {name.decode(errors='replace')}: its values lie in other files, which "
                "annfeed follows only from a file on a local disk; give that file's path, or an "
                "AnnData"
            )


def _load(
    entry: Entry, load_adata: Callable[[Any], Any], scratch: Scratch, chosen: Mapping[str, Any]
) -> Path:
    import anndata

    from annfeed._preshuffle import row_stream, totals

    allowed = chosen["allow_files"]
    # A callback that filters rows must not change the categories with them.
    with anndata.settings.override(remove_unused_categories=False):
        adata = load_adata(entry.given)
        if not isinstance(adata, anndata.AnnData):
            raise TypeError(
                f"load_adata must return an AnnData, but for {entry.label} it returned "
                f"{type(adata).__name__}"
            )
        backed.check_sources(adata, allowed)
        backed.check_lazy_parts(adata, allowed)
        path = scratch.new_path(".zarr")
        # An AnnData prints its shape, and then a line for each of its parts.
        label = entry.label.partition("\n")[0]
        columns = None if chosen["obs"] is None else (*chosen["obs"], *(chosen["groupby"] or ()))
        arrays = None if chosen["arrays"] is None else (*chosen["arrays"], entry.x)
        blocks = row_stream.of_adata(adata, label, columns, arrays)
        _core.save_rows(os.fsencode(label), blocks, os.fsencode(path))
    if entry.place is not None:
        totals.carry(entry.place, path, allowed)
    return path
