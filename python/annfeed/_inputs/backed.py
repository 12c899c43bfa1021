"""Holds what h5py reads on annfeed's behalf to the files that annfeed itself would follow."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from annfeed import _arguments, _core
from annfeed._private_apis import containers
from annfeed.errors import FormatError

_MATRICES = "X", "raw/X", "raw.X", "mod"
_SHUFFLED = "X", "raw", "raw.X", "raw.var", "layers", "obsm", "obs", "var", "uns/annfeed", "mod"


def check_sources(adata: Any, allowed: _arguments.Folders) -> None:
    if adata.isbacked:
        _check(adata.file["/"], _MATRICES, allowed)


def check_lazy_parts(adata: Any, allowed: _arguments.Folders) -> None:
    """For an object that is about to be copied, whose parts may still lie in any files."""
    parts = [adata.obs, adata.var, *adata.obsm.values()]
    parts += [adata.layers[name] for name in filter(None, adata.layers)]
    paths = set()
    if not adata.isbacked:
        parts += [adata.X, *(() if adata.raw is None else (adata.raw.X, adata.raw.var))]
        paths = {adata.filename} - {None}  # Of a linked part, only this tells where the link is.
    for part in parts:
        paths |= containers.anndata_lazy_files(part)
        is_sparse = _arguments.is_instance(part, "anndata.abc", "CSRDataset", "CSCDataset")
        node = part.group if is_sparse else part
        if _arguments.is_instance(node, "h5py", "Group", "Dataset"):
            _check(node.file, [node.name.lstrip("/")], allowed)
    for path in paths:
        check_file(os.fsencode(path), allowed)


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
