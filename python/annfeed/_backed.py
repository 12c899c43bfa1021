"""Holds an AnnData that is backed by a file to the files that annfeed itself would follow."""

import os
from typing import Any

from annfeed import _arguments, _core


def check_sources(adata: Any, allowed: _arguments.Folders) -> None:
    """h5py follows any name in the file, so have the library open what lies elsewhere first."""
    if not adata.isbacked:
        return
    root = adata.file["/"]
    for element in "X", "raw/X", "raw.X":
        if element in root and _lies_elsewhere(root[element], root):
            _core.open_matrix(os.fsencode(root.file.filename), element, None, allowed)


def _lies_elsewhere(node: Any, root: Any) -> bool:
    if node.file != root.file:
        return True
    if _arguments.is_instance(node, "h5py", "Dataset"):
        return bool(node.is_virtual or node.external)
    parts = node.keys() & {"data", "indices", "indptr"}
    return any(_lies_elsewhere(node[part], root) for part in parts)
