"""Holds what h5py reads on annfeed's behalf to the files that annfeed itself would follow."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from annfeed import _arguments, _core
from annfeed.errors import FormatError

_MATRICES = "X", "raw/X", "raw.X"
_SHUFFLED = "X", "raw", "raw.X", "raw.var", "layers", "obsm", "obs", "var"


def check_sources(adata: Any, allowed: _arguments.Folders) -> None:
    if adata.isbacked:
        _check(adata.file["/"], _MATRICES, allowed)


def check_file(path: bytes, allowed: _arguments.Folders) -> None:
    """For an input that a callback is about to read, which may be of any format."""
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            _check(file, _SHUFFLED, allowed)


def _check(root: Any, names: Iterable[str], allowed: _arguments.Folders) -> None:
    """h5py follows any name in the file, so have the library open what lies elsewhere first."""
    for path in _arrays_elsewhere(root, names, set()):
        try:
            _core.open_matrix(os.fsencode(root.file.filename), path, None, allowed)
        except FormatError as failure:
            # The library finds that out only once it has followed the array to its values.
            if not str(failure).endswith("it holds strings; choose a matrix of numbers"):
                raise


def _arrays_elsewhere(root: Any, paths: Iterable[str], seen: set[Any]) -> Iterator[str]:
    for path in paths:
        node = root.get(path)
        if _arguments.is_instance(node, "h5py", "Dataset"):
            if node.file != root.file or node.is_virtual or node.external:
                yield path
        elif _arguments.is_instance(node, "h5py", "Group") and node not in seen:
            seen.add(node)  # links may make a loop
            yield from _arrays_elsewhere(root, [f"{path}/{name}" for name in node], seen)
