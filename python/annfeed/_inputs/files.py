"""A loader's inputs from files and stores, whose annotations the C library reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from annfeed import _arguments, _core
from annfeed._arguments import PathLike
from annfeed._inputs import modalities, places
from annfeed._inputs.input import Input, SharedFile, Stream
from annfeed._inputs.opening import call_all
from annfeed.errors import CorruptDataError, FormatError

_MANY_FILES = 16


def from_paths(
    paths: PathLike | Iterable[Any],
    x: str | Mapping[Any, str],
    obs: str | Iterable[str] | None,
    arrays: Sequence[str],
    options: places.StorageOptions,
    allowed: _arguments.Folders = (),
) -> list[Input]:
    if _arguments.is_instance(paths, "anndata", "AnnData") or modalities.is_mudata(paths):
        raise TypeError("expected paths, not an AnnData or a MuData; add_adata takes that")
    listed = places.listed(paths)
    if not listed:
        raise ValueError("paths is empty: give at least one file")
    where = [places.of(given, options) for given in listed]
    chosen = places.by_input("x", [*map(places.label, where)], x, "X")
    columns = _arguments.names_or_none("obs", obs)
    open_file = partial(_datasets_at, columns=columns, arrays=arrays, allowed=allowed)
    opening = [partial(open_file, *pair) for pair in zip(where, chosen, strict=True)]
    if len(opening) < _MANY_FILES:
        return call_all([make for file in call_all(opening, where) for make in file], where)
    # Each file in one go, while what was read of it is still cached.
    whole_files = [partial(_made, each) for each in opening]
    return [entry for file in call_all(whole_files, where) for entry in file]


def _made(open_file: Callable[[], list[Callable[[], Input]]]) -> list[Input]:
    return [make() for make in open_file()]


def _datasets_at(
    place: places.Place,
    element: str,
    columns: tuple[str, ...] | None,
    arrays: Sequence[str],
    allowed: _arguments.Folders,
) -> list[Callable[[], Input]]:
    file, label = _core.File(places.opened(place), allowed), places.label(place)
    if not (names := file.dataset_names()):
        raise FormatError(f"{label}: this collection has no datasets; add data to it first")
    shared = SharedFile(places.absolute(place), allowed)
    make = partial(_input_of, file, shared, label, element, columns, arrays)
    return [partial(make, *numbered) for numbered in enumerate(names)]


def from_blocks(label: str, blocks: Iterable[Any], x: str, arrays: Sequence[str]) -> Input:
    """Return an object in memory as its file would be."""
    # The list keeps every matrix, so the library need copy none.
    held = [(*block[:3], block[1] in ("rows", "columns")) for block in blocks]
    shared = SharedFile(Stream(label, held), ())
    file = shared.open()
    return _input_of(file, shared, label, x, None, arrays, 0, file.dataset_names()[0])


def _input_of(
    file: _core.File,
    shared: SharedFile,
    label: str,
    element: str,
    columns: tuple[str, ...] | None,
    arrays: Sequence[str],
    number: int,
    name: str,
) -> Input:
    reopen = partial(_reopen, shared, name)
    has = partial(file.has_matrix, number)
    found = {a: next(filter(has, modalities.places_of(a, element)), None) for a in arrays}
    present = {array: stored for array, stored in found.items() if stored}
    return Input(
        file.open_dataset(number, element, columns),
        partial(reopen, element, columns),
        file.format(),
        gives_obs=columns != (),
        in_collection=file.is_collection(),
        arrays={array: file.open_dataset(number, at, ()) for array, at in present.items()},
        reopen_arrays={array: partial(reopen, at, ()) for array, at in present.items()},
        label=label,
        shared_file=shared,
    )


def _reopen(
    shared: SharedFile, name: str, element: str, columns: tuple[str, ...] | None
) -> _core.Dataset:
    file = shared.open()
    if name not in (names := file.dataset_names()):
        raise CorruptDataError(
            f"{shared.label}: {name}: it is gone since the loader was made, as after an "
            "append; make a new loader"
        )
    return file.open_dataset(names.index(name), element, columns)
