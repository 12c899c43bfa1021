"""Load requests to row numbers, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from annfeed.types import LoadRequest


def requested_rows(request: LoadRequest, n_obs: int) -> NDArray[np.int64]:
    """Return the rows of a request, in its order. The engine checks their range."""
    wanted = request["requests"]
    if len(wanted) == 0:
        return np.empty(0, np.int64)
    if isinstance(wanted[0], slice):
        return np.concatenate([_slice_rows(part, n_obs) for part in wanted])
    rows = np.asarray(wanted)
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise TypeError("a load request must list slices, or be a flat array of row numbers")
    return rows.astype(np.int64, copy=False)


def batches_of(request: LoadRequest, n_obs: int) -> list[NDArray[np.int64]]:
    """Return the rows of each of its batches, without the empty ones."""
    rows = requested_rows(request, n_obs)
    return [rows[positions] for positions in request["splits"] if len(positions)]


def _slice_rows(part: slice, n_obs: int) -> NDArray[np.int64]:
    stop = n_obs if part.stop is None else part.stop
    return np.arange(part.start or 0, stop, part.step or 1, dtype=np.int64)


def split(positions: NDArray[Any], batch_size: int) -> list[NDArray[np.integer[Any]]]:
    return [positions[start : start + batch_size] for start in range(0, len(positions), batch_size)]


def request_for(rows: NDArray[np.int64], chunk_size: int, batch_size: int) -> LoadRequest:
    """Return the request whose batches are `rows`, with slices of at most `chunk_size` rows."""
    distinct, positions = np.unique(rows, return_inverse=True)
    breaks = np.flatnonzero(np.diff(distinct) != 1)
    starts = distinct[np.append(0, breaks + 1)].tolist()
    stops = (distinct[np.append(breaks, -1)] + 1).tolist()
    slices = [
        slice(first, min(first + chunk_size, stop))
        for start, stop in zip(starts, stops, strict=True)
        for first in range(start, stop, chunk_size)
    ]
    return {"requests": slices, "splits": split(positions, batch_size)}
