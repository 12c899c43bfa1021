"""The inputs of a shuffle as the C library takes them: each a place, or a stream of rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from annfeed import _arguments
from annfeed._inputs import backed, matrices, modalities, opening, places
from annfeed._preshuffle import choices, hdf5_groups, parquet, pieces
from annfeed._remote.place import is_url, shown

if TYPE_CHECKING:
    from annfeed._core import _Input
    from annfeed._preshuffle.row_stream import Block


class Stream(NamedTuple):
    """An annfeed_row_stream."""

    name: bytes
    # Is called when the shuffle comes to it; with a version and a client, on a worker.
    blocks: Callable[[], Iterable[Block]]
    version: str | None = None
    origin: places.Place | None = None
    genes: tuple[Any, bytes] | None = None


# source, x, and a label unless the source gives it
Placed: TypeAlias = tuple[places.Place | Stream, str, bytes | None]


@dataclass(frozen=True)
class Entry:
    given: Any
    # Where the C library can read it, if anywhere.
    place: places.Place | None
    # Its src_path.
    label: str
    x: str
    # Its place in the caller's list and what stands there, which for a Parquet is several entries.
    source: tuple[int, Any]


def list_inputs(
    inputs: Any, x: str | Mapping[Any, str], options: places.StorageOptions, *, has_reader: bool
) -> list[Entry]:
    """For a reader of the caller's, a URL is whatever it can open, and a collection its groups."""
    if has_reader and places.is_collection(inputs):
        inputs = list(inputs)
    if isinstance(inputs, Iterator):
        inputs = pieces.listed(inputs)
    is_single = _is_container(inputs) or isinstance(inputs, parquet.Parquet | pieces.Pieces)
    sources: list[tuple[int, Any]] = []
    listed: list[Any] = []
    for number, given in enumerate([inputs] if is_single else places.listed(inputs)):
        members = parquet.members(given, options) if isinstance(given, parquet.Parquet) else [given]
        sources += [(number, given)] * len(members)
        listed += members
    if not listed:
        raise ValueError("adata_paths is empty: give at least one input")
    found = [None if has_reader and is_url(each) else _place_of(each, options) for each in listed]
    labels = [*map(_label, listed, found)]
    entries = [
        Entry(each, place, label, "X", source)
        for each, place, label, source in zip(listed, found, labels, sources, strict=True)
    ]
    elements = name_by_entry("x", x, entries)
    return [
        entry if element is None else replace(entry, x=element)
        for entry, element in zip(entries, elements, strict=True)
    ]


def name_by_entry(name: str, choice: Any, entries: Sequence[Entry]) -> list[str | None]:
    """Return what an argument, one text or a dict by input, chooses for each entry."""
    return [chosen[-1] if chosen else None for chosen in by_entry(name, choice, entries)]


def by_entry(name: str, choice: Any, entries: Sequence[Entry]) -> list[list[Any]]:
    """Return for each entry what a dict holds for its place in the list, its object and its path.

    Only a path goes by the label, which several objects may share.
    """
    kinds = Integral, parquet.Parquet, pieces.Pieces
    by_source: dict[Any, Any] = {}
    if isinstance(choice, Mapping):
        by_source = {key: value for key, value in choice.items() if isinstance(key, kinds)}
        choice = {key: value for key, value in choice.items() if key not in by_source}
    keys = [[key for key in entry.source if isinstance(key, kinds)] for entry in entries]
    if unknown := by_source.keys() - {key for own in keys for key in own}:
        raise ValueError(f"{name} names input {unknown.pop()}, but adata_paths has no such one")
    by_path = places.by_input(name, [entry.label for entry in entries], choice, None)
    return [
        [value for value in (*map(by_source.get, own), for_path) if value is not None]
        for own, for_path in zip(keys, by_path, strict=True)
    ]


def placed(
    entry: Entry, load_adata: Callable[[Any], Any] | None, chosen: Mapping[str, Any]
) -> Placed:
    if isinstance(entry.given, parquet.Member):
        return _parquet_file(entry, load_adata, chosen)
    if isinstance(entry.given, pieces.Pieces):
        return _pieces(entry, load_adata, chosen)
    if load_adata is None and entry.place is not None:
        return entry.place, entry.x, None
    if load_adata is None and not _is_container(entry.given):
        raise TypeError(
            "an input must be a path, a collection, a zarr.Group, an h5py.Group, an AnnData, "
            f"a MuData, a Parquet or Pieces, not {type(entry.given).__name__}"
        )
    if isinstance(entry.place, bytes):
        backed.check_file(entry.place, chosen["allow_files"])
    is_nameless = entry.place is None and _is_container(entry.given)
    name = os.fsencode(type(entry.given).__name__ if is_nameless else entry.label)
    if load_adata is None and _arguments.is_instance(entry.given, "h5py", "Group"):
        hdf5_groups.refuse_other_files(entry.given.file, entry.label)
    # Without a version, since a callback may give other rows next time.
    stream = Stream(name, partial(_blocks, entry, load_adata, chosen), origin=entry.place)
    return stream, entry.x, None if is_nameless else name


def _parquet_file(
    entry: Entry, load_adata: Callable[[Any], Any] | None, chosen: Mapping[str, Any]
) -> Placed:
    from annfeed._preshuffle.parquet_rows import Rows

    if load_adata is not None:
        raise TypeError(f"{entry.label}: load_adata cannot be applied to Parquet; leave it out")
    member: parquet.Member = entry.given
    file, columns, genes = member
    least_token = int(np.frombuffer(genes[1], np.int64).min())
    rows = Rows(file, *columns, least_token, chosen["memory"], chosen["threads"])
    name = os.fsencode(entry.label)
    version = ascii((entry.label, places.label(file.place), file.version, columns))
    return Stream(name, rows, version, genes=genes), entry.x, name


def _pieces(
    entry: Entry, load_adata: Callable[[Any], Any] | None, chosen: Mapping[str, Any]
) -> Placed:
    def blocks_of(piece: Any) -> Iterator[Block]:
        # A matrix that was read where it lies would have to stay.
        return (block[:3] for block in _blocks(replace(entry, given=piece), load_adata, chosen))

    name = os.fsencode(entry.label)
    stream = Stream(name, pieces.PieceReader(entry.given, blocks_of))
    return stream, entry.x, None if entry.given.name is None else name


def opened(inputs: Sequence[Placed]) -> tuple[_Input, ...]:
    opening.stores([source for source, *_ in inputs if not isinstance(source, Stream)])
    return tuple((_opened(source), x, label) for source, x, label in inputs)


def _opened(source: places.Place | Stream) -> Any:
    if not isinstance(source, Stream):
        return places.opened(source)
    return *source[:3], source.origin and places.opened(source.origin), source.genes


def for_workers(inputs: Iterable[Placed]) -> list[Placed]:
    """A stream without a version is read here, and workers find its rows in the temporary files."""
    return [
        (Stream(source.name, tuple), x, label)
        if isinstance(source, Stream) and source.version is None
        else (source, x, label)
        for source, x, label in inputs
    ]


def _label(given: Any, place: places.Place | None) -> str:
    if isinstance(given, parquet.Member):
        return given.file.label
    if isinstance(given, pieces.Pieces):
        return "AnnData" if given.name is None else given.name
    if place is not None:
        return places.label(place)
    return shown(given) if is_url(given) else str(given)


def _is_container(value: object) -> bool:
    kinds = ("zarr", "Group"), ("h5py", "Group"), ("anndata", "AnnData"), ("mudata", "MuData")
    return any(_arguments.is_instance(value, *kind) for kind in kinds)


def _place_of(given: Any, options: places.StorageOptions) -> places.Place | None:
    if places.is_place(given):
        return places.of(given, options)
    is_hdf5 = _arguments.is_instance(given, "h5py", "Group")
    if is_hdf5 and given.name == "/" and given.file.driver == "sec2":
        return os.fsencode(matrices.hdf5_path(given) or "")
    return None


def _blocks(
    entry: Entry, load_adata: Callable[[Any], Any] | None, chosen: Mapping[str, Any]
) -> Iterator[Block]:
    import anndata

    from annfeed._preshuffle import row_stream

    allowed = chosen["allow_files"]
    # An AnnData prints its shape, and then a line for each of its parts.
    label = entry.label.partition("\n")[0]
    columns = choices.needed_columns(chosen)
    arrays = None if chosen["arrays"] is None else (*chosen["arrays"], entry.x)
    if load_adata is None and _arguments.is_instance(entry.given, "h5py", "Group"):
        yield from row_stream.of_object(
            hdf5_groups.parts(entry.given, label), label, columns, arrays
        )
        return
    # A callback that filters rows must not change the categories with them.
    with anndata.settings.override(remove_unused_categories=False):
        adata = entry.given if load_adata is None else load_adata(entry.given)
        if not isinstance(adata, anndata.AnnData) and not modalities.is_mudata(adata):
            raise TypeError(
                f"load_adata must return an AnnData, but for {entry.label} it returned "
                f"{type(adata).__name__}"
            )
        backed.check_sources(adata, allowed)
        for each in adata.mod.values() if modalities.is_mudata(adata) else [adata]:
            backed.check_lazy_parts(each, allowed)
        blocks = row_stream.of_object(adata, label, columns, arrays)
        # What a callback makes, or a view cuts out, must not pile up outside the memory budget.
        may_stay = adata is entry.given and not adata.is_view
        yield from blocks if may_stay else (block[:3] for block in blocks)
