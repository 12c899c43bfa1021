"""A loader's inputs from Python's objects, whose annotations are data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from annfeed import _arguments
from annfeed._inputs import backed, matrices
from annfeed._inputs.input import Input


def from_matrix(
    number: int,
    matrix: Any,
    obs: pd.DataFrame | None,
    var: pd.DataFrame | None,
    *,
    gives_obs: bool,
    allowed: _arguments.Folders = (),
) -> Input:
    """Return an input; `number` is its place in the loader, which names it in messages."""
    for name, frame in ("obs", obs), ("var", var):
        if frame is not None and not isinstance(frame, pd.DataFrame):
            raise TypeError(f"{name} must be a pandas.DataFrame, not {type(frame).__name__}")
    label = f"dataset {number}"
    open_dataset = matrices.opener(matrix, label, _gene_names(var), allowed)
    # Sorting or dropping the caller's rows in place must not part them from the matrix's.
    obs = None if obs is None else obs.copy(deep=False)
    entry = Input(open_dataset(), open_dataset, type(matrix), gives_obs, obs, var, label=label)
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


def check_totals_are_kept(loaded: Sequence[tuple[Any, Any]]) -> None:
    """Of groups and their AnnData. Only a matrix that is in its store leads to its totals."""
    for group, adata in loaded:
        matrix = getattr(adata, "X", None)
        in_memory = isinstance(matrix, np.ndarray) or scipy.sparse.issparse(matrix)
        if in_memory and "uns/annfeed/total.X" in group:
            raise ValueError(
                f"{group.basename}: load_adata reads X into memory, where normalize_total cannot "
                "count the genes that the collection left out; leave X in the store, as "
                "load_backed does, or give the objects to add_adatas to sum only their own genes"
            )


def from_adata(
    number: int, adata: Any, arrays: Sequence[str], allowed: _arguments.Folders = ()
) -> Input:
    if not _arguments.is_instance(adata, "anndata", "AnnData"):
        raise TypeError(f"expected an AnnData, not {type(adata).__name__}; add_paths takes paths")
    backed.check_sources(adata, allowed)
    # The X of a view is already cut to the view's rows, also when the whole is backed by a file.
    matrix, obs = adata.X, adata.obs
    var = _detached(adata.var) if adata.is_view else adata.var
    if matrix is None:
        raise TypeError("the AnnData has no X: give one of its layers to add_dataset")
    entry = from_matrix(number, matrix, obs, var, gives_obs=len(obs.columns) > 0, allowed=allowed)
    for name in arrays:
        array, own_var = _array_of(adata, name)
        if array is not None:
            array = _detached(array) if adata.is_view else array
            reopen = matrices.opener(array, f"{entry.label}: {name}", _gene_names(own_var), allowed)
            entry.arrays[name], entry.reopen_arrays[name] = reopen(), reopen
    return entry
