"""The datasets that a loader is given, each with its annotations."""

import importlib
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from annfeed import _arguments, _core
from annfeed._inputs import places
from annfeed._inputs.opening import call_all
from annfeed._obs import tables
from annfeed.errors import FormatError

Opener = Callable[[], _core.Dataset]


@dataclass(frozen=True)
class Stream:
    """An object that the library reads block by block, and then holds like a file."""

    label: str
    blocks: list[Any]


class SharedFile:
    """Lets the datasets of an unpickled loader open their file once between them."""

    def __init__(self, place: places.Place | Stream, allowed: _arguments.Folders) -> None:
        self.place, self._allowed = place, allowed
        self._file: _core.File | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (self.place, self._allowed)

    @property
    def label(self) -> str:
        return self.place.label if isinstance(self.place, Stream) else places.label(self.place)

    def _open_anew(self) -> _core.File:
        if isinstance(self.place, Stream):
            blocks = partial(iter, self.place.blocks)
            return _core.File.of_stream((self.label.encode(), blocks, None, None, None))
        return _core.File(places.opened(self.place), self._allowed)

    def open(self) -> _core.File:
        with self._lock:
            self._file = self._file or self._open_anew()
            return self._file


@dataclass(frozen=True)
class Input:
    """A matrix with its annotations, which are read by the C library or held as frames."""

    dataset: _core.Dataset
    reopen: Opener
    # The class of the matrix or, for a file, that file's format.
    origin: type | str
    # Whether batches should have obs for its sake. The bare row names of an AnnData do not count.
    gives_obs: bool
    obs: pd.DataFrame | None = None
    var: pd.DataFrame | None = None
    in_collection: bool = False
    # Those of the loader's further arrays that it has.
    arrays: dict[str, _core.Dataset] = field(default_factory=dict)
    reopen_arrays: dict[str, Opener] = field(default_factory=dict)
    array_vars: dict[str, pd.DataFrame | None] = field(default_factory=dict)  # of an object
    label: str = ""
    shared_file: SharedFile | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what `reopen_all` restores."""
        return vars(self) | {"dataset": None, "arrays": None}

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
        return self.obs is None and not self.gives_obs

    @cached_property
    def full_var(self) -> pd.DataFrame | None:
        """The var with all its columns; None where there are at most the names."""
        if self.var is not None or self.in_collection:
            return self.var
        # A column that cannot be read is no reason to refuse the matrix.
        try:
            if (table := self.dataset.open_var()) is not None:
                return tables.read_table(table)
        except FormatError as error:
            _arguments.warn(f"batches get only the names from var, because of {error}")
        return None

    def var_of(self, array: str) -> pd.DataFrame | None:
        """Return the var of a further array with all its columns, if it has one."""
        table = self.arrays[array].open_var()
        return self.array_vars.get(array) if table is None else tables.read_table(table)

    def matrix_type(self) -> type:
        """Return the class of the matrix, or the one that anndata would back it with."""
        if isinstance(self.origin, type):
            return self.origin
        layout = self.dataset.describe()[0]
        if layout != "dense":
            module, name = "anndata.abc", f"{layout.upper()}Dataset"
        else:
            module, name = ("h5py", "Dataset") if "h5" in self.origin else ("zarr", "Array")
        found: type = getattr(importlib.import_module(module), name)
        return found


def reopen_all(inputs: Iterable[Input]) -> None:
    """Open the datasets of inputs that were pickled."""

    def reopen(entry: Input) -> None:
        arrays = {name: opener() for name, opener in entry.reopen_arrays.items()}
        vars(entry).update(dataset=entry.reopen(), arrays=arrays)

    closed = [entry for entry in inputs if entry.dataset is None]
    where = [entry.shared_file.place for entry in closed if entry.shared_file]
    stored = [place for place in where if not isinstance(place, Stream)]
    call_all([partial(reopen, entry) for entry in closed], stored)
