"""Reads chosen rows of a collection into an AnnData."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._collection.own_names import RowFinder
from annfeed._inputs import row_names
from annfeed._inputs.join import Joined
from annfeed._inputs.modalities import stored_keys
from annfeed._obs import tables
from annfeed._outputs.destination import Destination
from annfeed.errors import OutOfMemoryError

if TYPE_CHECKING:
    from annfeed._core import _Batch

_SAMPLED_ROWS = 256


def row_numbers(rows: Any, finder: RowFinder) -> NDArray[np.int64]:
    """Return the rows that numbers, names, booleans or a slice choose, in their order."""
    names = finder.open_obs(())
    count = names.row_count()
    if rows is None or isinstance(rows, slice):
        finder.require_no_input("rows")
        return np.arange(*(rows or slice(None)).indices(count), dtype=np.int64)
    given = np.atleast_1d(rows if hasattr(rows, "dtype") or np.isscalar(rows) else list(rows))
    kind = pd.api.types.infer_dtype(given, skipna=False) if given.size else "integer"
    if given.ndim != 1 or kind not in ("integer", "boolean", "string"):
        raise TypeError("rows must be row numbers, row names or booleans, without missing values")
    if kind == "string":
        codes, distinct = pd.factorize(given.astype(object))
        places = finder.places("rows", pd.Index(distinct))
        found = np.flatnonzero(places >= 0)
        if len(found) < len(distinct):
            absent = np.delete(distinct, places[found])[0]
            raise ValueError(f"rows has the name {absent!r}, which no row of that input has here")
        numbers: NDArray[np.int64] = found[np.argsort(places[found])][codes]
        return numbers
    finder.require_no_input("rows")
    if kind == "boolean":
        return np.flatnonzero(_in_stored_order(rows, given.astype(bool), names))
    if given.size and not -count <= int(given.min()) <= int(given.max()) < count:
        worst = given.max() if given.max() >= count else given.min()
        raise IndexError(f"there is no row {worst}: the collection has {count:,} rows")
    return given.astype(np.int64) % max(count, 1)


def _in_stored_order(given: Any, mask: NDArray[np.bool_], names: _core.Table) -> NDArray[np.bool_]:
    if len(mask) != names.row_count():
        raise ValueError(
            f"rows has {len(mask):,} booleans, but the collection has {names.row_count():,} rows"
        )
    if isinstance(row_names.with_names(given, mask), pd.Series):
        return mask[row_names.places_in("rows", given.index, names)]
    return mask


def read(joined: Joined, rows: NDArray[np.int64], label: str) -> dict[str, Any]:
    """Return "obs" and each matrix by its name, the source's as "X". The rows are one batch, so
    each is written once, to where it stays."""
    sources = joined.source, *joined.arrays.values()
    loader = _core.Loader(sources, 0, False, array_names=tuple(joined.arrays))
    _check_fits(loader, rows, label)
    # The loader has no empty batches.
    buffers, count, _, window, _ = _one_batch(loader, rows if len(rows) else np.zeros(1, np.int64))
    make = Destination(None, False).maker
    outputs = zip(loader.outputs(), buffers, strict=True)
    found: dict[str, Any] = {name: make(form)(buffer, count) for (name, form), buffer in outputs}
    table = joined.source.obs()
    assert table is not None
    assert window is not None
    assert window[1] is not None
    found["obs"] = tables.FrameMaker(table)(window[1])
    return found if len(rows) else {name: value[:0] for name, value in found.items()}


def _one_batch(loader: _core.Loader, rows: NDArray[np.int64]) -> _Batch:
    with closing(_core.Epoch(loader)) as epoch:
        epoch.submit(rows, np.array([len(rows)], np.int64))
        return next(epoch)


def _check_fits(loader: _core.Loader, rows: NDArray[np.int64], label: str) -> None:
    """The system would grant the memory, and end the process once it is used."""
    if len(rows) <= _SAMPLED_ROWS:
        return
    sample = np.random.default_rng(0).choice(rows, _SAMPLED_ROWS)
    outputs = _one_batch(loader, sample)[0]
    parts = [part for each in outputs for part in (each[:3] if isinstance(each, tuple) else [each])]
    needed = sum(memoryview(part).nbytes for part in parts) * len(rows) / _SAMPLED_ROWS
    if needed > (limit := _core.memory_limit()) * 0.8:
        raise OutOfMemoryError(
            f"{label}: these {len(rows):,} rows would take about {needed / 2**30:,.1f} GiB, and "
            f"this process may use {limit / 2**30:,.1f} GiB in all; choose fewer rows or arrays, "
            "or stream them with a Loader"
        )


def nested(matrices: Mapping[str, Any], group: str) -> dict[str, Any]:
    """Return the members of "layers" or "obsm"."""
    prefix = f"{group}/"
    return {k.removeprefix(prefix): v for k, v in matrices.items() if k.startswith(prefix)}


def modalities(
    matrices: Mapping[str, Any], var_of: Callable[[str], pd.DataFrame]
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return what obsm and uns hold of the modalities, as in the collection's own datasets."""
    obsm, uns = {}, {}
    for path, matrix in nested(matrices, "mod").items():
        key, var = stored_keys(*path.split("/", 1))
        obsm[key] = matrix
        if var:
            uns[var] = var_of(f"mod/{path}")
    return obsm, uns
