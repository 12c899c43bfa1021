"""The datasets that a loader is given, each with its annotations."""

from __future__ import annotations

import importlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
import scipy.sparse

from annfeed import _arguments, _core, _matrices, _places, _tables
from annfeed._arguments import PathLike
from annfeed.errors import CorruptDataError, FormatError

if TYPE_CHECKING:
    import anndata


T = TypeVar("T")
Opener = Callable[[], _core.Dataset]
_OPENED_AT_ONCE = 16  # remote datasets, each of which takes a series of requests


@dataclass(frozen=True)
class Input:
    """A matrix with its annotations, which are read by the C library or held as frames."""

    dataset: _core.Dataset
    reopen: Opener
    # The class of the matrix or, for a file, that file's format.
    origin: type | str
    # Whether batches should have obs for its sake. The bare row names of an AnnData do not count.
    labelled: bool
    obs: pd.DataFrame | None = None
    var: pd.DataFrame | None = None
    in_collection: bool = False
    # Those of the loader's further arrays that it has.
    arrays: dict[str, _core.Dataset] = field(default_factory=dict)
    reopen_arrays: dict[str, Opener] = field(default_factory=dict)
    label: str = ""
    # Whether the matrix has the genes of the layers, as raw and obsm have not.
    has_layer_genes: bool = True

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `reopen_all` restores."""
        return vars(self) | {"dataset": None, "arrays": None}

    @property
    def shared_file(self) -> _SharedFile | None:
        first = getattr(self.reopen, "args", (None,))[0]
        return first if isinstance(first, _SharedFile) else None

    @property
    def n_obs(self) -> int:
        return self.dataset.describe()[2][0]

    @property
    def location(self) -> Path | None:
        """The file's path, followed by that of the dataset or matrix in it; None unless local."""
        path, inner = getattr(self.reopen, "args", (None, None))[:2]
        path = self.shared_file.place if self.shared_file else path
        return Path(os.fsdecode(path), str(inner)) if isinstance(path, str | bytes) else None

    @property
    def lacks_obs(self) -> bool:
        return self.obs is None and not self.labelled

    @cached_property
    def full_var(self) -> pd.DataFrame | None:
        """The var with all its columns; None where there are at most the names."""
        if self.var is not None or self.in_collection:
            return self.var
        # A column that cannot be read is no reason to refuse the matrix.
        with suppress(FormatError):
            if (table := self.dataset.open_var()) is not None:
                return _tables.read_table(table)
        return None

    def matrix_type(self) -> type:
        """Return the class of the matrix, or the one that anndata would back it with."""
        if isinstance(self.origin, type):
            return self.origin
        layout = self.dataset.describe()[0]
        if layout != "dense":
            module, name = "anndata.abc", f"{layout.upper()}Dataset"
        else:
            module, name = ("h5py", "Dataset") if self.origin == "h5ad" else ("zarr", "Array")
        found: type = getattr(importlib.import_module(module), name)
        return found


def from_paths(
    paths: PathLike | Iterable[PathLike],
    x: str | Mapping[Any, str],
    obs: str | Iterable[str] | None,
    arrays: Sequence[str],
    options: _places.StorageOptions,
) -> list[Input]:
    if _arguments.is_instance(paths, "anndata", "AnnData"):
        raise TypeError("expected paths, not an AnnData; add_adata takes that")
    single = isinstance(paths, str | bytes | os.PathLike)
    listed: list[Any] = [paths] if single or _is_group(paths) else list(paths)  # type: ignore[arg-type]
    if not listed:
        raise ValueError("paths is empty: give at least one file")
    places = [_places.of(given, options) for given in listed]
    return from_places(places, elements([*map(_places.label, places)], x), obs, arrays)


def _is_group(value: object) -> bool:
    return _arguments.is_instance(value, "zarr", "Group")


def from_places(
    places: Sequence[_places.Place],
    chosen: Sequence[str],
    obs: str | Iterable[str] | None,
    arrays: Sequence[str],
) -> list[Input]:
    columns = None if obs is None else _arguments.names("obs", obs)
    open_file = partial(_datasets_at, columns=columns, arrays=arrays)
    opening = [partial(open_file, *pair) for pair in zip(places, chosen, strict=True)]
    return _call_all([make for file in _call_all(opening, places) for make in file], places)


def reopen_all(inputs: Iterable[Input]) -> None:
    """Open the datasets of inputs that were pickled."""

    def reopen(entry: Input) -> None:
        arrays = {name: opener() for name, opener in entry.reopen_arrays.items()}
        vars(entry).update(dataset=entry.reopen(), arrays=arrays)

    closed = [entry for entry in inputs if entry.dataset is None]
    places = [entry.shared_file.place for entry in closed if entry.shared_file]
    _call_all([partial(reopen, entry) for entry in closed], places)


def _call_all(calls: Sequence[Callable[[], T]], places: Iterable[_places.Place]) -> list[T]:
    is_local = all(isinstance(place, bytes) for place in places)
    return [call() for call in calls] if is_local else _at_once(calls)


def _at_once(calls: Sequence[Callable[[], T]]) -> list[T]:
    """An executor's threads would keep the interpreter from exiting while a server stalls."""
    futures: list[Future[T]] = [Future() for _ in calls]
    waiting = deque(zip(calls, futures, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                call, future = waiting.popleft()
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in calls[:_OPENED_AT_ONCE]:
            threading.Thread(target=work, name="annfeed-open", daemon=True).start()
        return [future.result() for future in futures]
    finally:
        waiting.clear()


def _datasets_at(
    place: _places.Place, element: str, columns: tuple[str, ...] | None, arrays: Sequence[str]
) -> list[Callable[[], Input]]:
    file, label = _core.File(_places.opened(place)), _places.label(place)
    if not (names := file.dataset_names()):
        raise FormatError(f"{label}: this collection has no datasets; add data to it first")

    shared = _SharedFile(_places.absolute(place))

    def make(number: int, name: str) -> Input:
        reopen = partial(_reopen, shared, name)
        present = [array for array in arrays if file.has_matrix(number, array)]
        return Input(
            file.open_dataset(number, element, columns),
            partial(reopen, element, columns),
            file.format(),
            labelled=columns != (),
            in_collection=file.is_collection(),
            arrays={array: file.open_dataset(number, array, ()) for array in present},
            reopen_arrays={array: partial(reopen, array, ()) for array in present},
            label=label,
            has_layer_genes=element.lstrip("/").partition("/")[0] in ("X", "layers"),
        )

    return [partial(make, *numbered) for numbered in enumerate(names)]


class _SharedFile:
    """Lets the datasets of an unpickled loader open their file once between them."""

    def __init__(self, place: _places.Place) -> None:
        self.place = place
        self._file: _core.File | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedFile, (self.place,)

    def open(self) -> _core.File:
        with self._lock:
            self._file = self._file or _core.File(_places.opened(self.place))
            return self._file


def _reopen(
    shared: _SharedFile, name: str, element: str, columns: tuple[str, ...] | None
) -> _core.Dataset:
    place, file = shared.place, shared.open()
    if name not in (names := file.dataset_names()):
        raise CorruptDataError(
            f"{_places.label(place)}: {name}: it is gone since the loader was made, as after an "
            "append; make a new loader"
        )
    return file.open_dataset(names.index(name), element, columns)


def elements(paths: Sequence[PathLike], x: str | Mapping[Any, str]) -> list[str]:
    if isinstance(x, str):
        return [x] * len(paths)
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a name or a dict from path to name, not {type(x).__name__}")
    chosen = {_places.identity(path): element for path, element in x.items()}
    resolved = [_places.identity(path) for path in paths]
    if unknown := chosen.keys() - set(resolved):
        raise ValueError(f"x names {min(unknown)}, which is not among the paths")
    return [chosen.get(path, "X") for path in resolved]


def from_matrix(
    number: int,
    matrix: Any,
    obs: pd.DataFrame | None,
    var: pd.DataFrame | None,
    *,
    labelled: bool,
) -> Input:
    """Return an input; `number` is its place in the loader, which names it in messages."""
    for name, frame in ("obs", obs), ("var", var):
        if frame is not None and not isinstance(frame, pd.DataFrame):
            raise TypeError(f"{name} must be a pandas.DataFrame, not {type(frame).__name__}")
    label = f"dataset {number}"
    open_dataset = _matrices.opener(matrix, label, _gene_names(var))
    # Sorting or dropping the caller's rows in place must not part them from the matrix's.
    obs = None if obs is None else obs.copy(deep=False)
    entry = Input(open_dataset(), open_dataset, type(matrix), labelled, obs, var, label=label)
    if obs is not None and len(obs) != entry.n_obs:
        raise ValueError(f"{label}: obs has {len(obs)} rows, but the matrix has {entry.n_obs}")
    return entry


def _gene_names(var: pd.DataFrame | None) -> tuple[str, ...] | None:
    return None if var is None else tuple(map(str, var.index.tolist()))


def _array_of(adata: Any, name: str) -> tuple[Any, pd.DataFrame | None]:
    """Return the array, or None, and the var that belongs to it."""
    group, _, key = name.partition("/")
    if group == "raw":
        return (None, None) if adata.raw is None else (adata.raw.X, adata.raw.var)
    return getattr(adata, group).get(key), adata.var if group == "layers" else None


def _detached(part: Any) -> Any:
    """Return a part of a view without its parent, which would be pickled with it."""
    if isinstance(part, pd.DataFrame):
        return part.copy(deep=False)
    is_sparse = scipy.sparse.issparse(part)
    return scipy.sparse.csr_matrix(part) if is_sparse else part


def from_adata(number: int, adata: anndata.AnnData, arrays: Sequence[str]) -> Input:
    if not _arguments.is_instance(adata, "anndata", "AnnData"):
        raise TypeError(f"expected an AnnData, not {type(adata).__name__}; add_paths takes paths")
    # The X of a view is already cut to the view's rows, also when the whole is backed by a file.
    matrix: Any = adata.X
    obs: Any = adata.obs
    var: Any = _detached(adata.var) if adata.is_view else adata.var
    if matrix is None:
        raise TypeError("the AnnData has no X: give one of its layers to add_dataset")
    entry = from_matrix(number, matrix, obs, var, labelled=len(obs.columns) > 0)
    for name in arrays:
        array, own_var = _array_of(adata, name)
        if array is not None:
            array = _detached(array) if adata.is_view else array
            reopen = _matrices.opener(array, f"{entry.label}: {name}", _gene_names(own_var))
            entry.arrays[name], entry.reopen_arrays[name] = reopen(), reopen
    return entry
