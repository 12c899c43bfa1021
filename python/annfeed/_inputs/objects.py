"""A loader's inputs from Python's objects, whose annotations are data frames."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from annfeed import _arguments
from annfeed._inputs import backed, matrices, modalities
from annfeed._inputs.input import Input
from annfeed.errors import FormatError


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
    modality, own = modalities.split(name)
    if modality:  # as a collection's dataset holds it
        stored, stored_var = modalities.stored_keys(modality, own)
        if stored in adata.obsm:
            return _array_of(adata, f"obsm/{stored}")[0], adata.uns.get(stored_var)
        return _array_of(adata, own) if f"mod:{modality}:is_X" in adata.uns else (None, None)
    group, _, key = name.partition("/")
    if group not in ("X", "raw", "layers", "obsm"):
        return None, None
    if group == "obsm":
        array, var = adata.obsm.get(key), None
    elif group == "raw":
        array, var = (None, None) if adata.raw is None else (adata.raw.X, adata.raw.var)
    else:
        # The X of a view is already cut to its rows, also when the whole is backed by a file.
        array, var = adata.layers.get(key) if key else adata.X, adata.var
    return (_detached(array), _detached(var)) if adata.is_view else (array, var)


def _as_matrix(array: Any, var: pd.DataFrame | None, label: str) -> tuple[Any, pd.DataFrame | None]:
    """A data frame becomes a matrix, and its columns the var."""
    if not isinstance(array, pd.DataFrame):
        return array, var
    dtypes = []
    for name, dtype in array.dtypes.items():
        if dtype.kind not in "biufc":
            raise FormatError(
                f'{label}: its column "{name}" does not hold numbers, so it cannot be read as a '
                "matrix; move that column to obs"
            )
        is_nullable = not isinstance(dtype, np.dtype)
        dtypes.append(np.float64 if is_nullable and dtype.kind != "f" else dtype.type)
    common = np.result_type(bool, *dtypes)
    values = (
        array.to_numpy(common, na_value=np.nan) if common.kind in "fc" else array.to_numpy(common)
    )
    return values, pd.DataFrame(index=array.columns)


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
    number: int, adata: Any, x: str, arrays: Sequence[str], allowed: _arguments.Folders = ()
) -> Input:
    label = f"dataset {number}"
    if not _arguments.is_instance(adata, "anndata", "AnnData"):
        raise TypeError(f"expected an AnnData, not {type(adata).__name__}; add_paths takes paths")
    backed.check_sources(adata, allowed)
    obs, find = adata.obs, partial(_array_of, adata)
    matrix, var = _as_matrix(*find(x), f"{label}: {x}")
    if matrix is None:
        raise TypeError(f"the AnnData has no {x}: choose one of its layers with x=")
    entry = from_matrix(number, matrix, obs, var, gives_obs=len(obs.columns) > 0, allowed=allowed)
    for name in arrays:
        found = (pair for pair in map(find, modalities.places_of(name, x)) if pair[0] is not None)
        stored = next(found, (None, None))
        array, own_var = _as_matrix(stored[0], stored[1], f"{label}: {name}")
        if array is not None:
            reopen = matrices.opener(array, f"{label}: {name}", _gene_names(own_var), allowed)
            entry.arrays[name], entry.reopen_arrays[name] = reopen(), reopen
            entry.array_vars[name] = own_var
    return entry
