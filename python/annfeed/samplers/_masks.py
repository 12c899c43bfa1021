"""Masks: a slice, booleans or row numbers."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annfeed._inputs import row_names

Mask: TypeAlias = "slice | row_names.PerRow"


def checked(mask: slice | ArrayLike | None) -> Mask:
    """Return a slice, or an array or Series of our own that nobody can change."""
    if mask is None:
        return slice(0, None)
    if isinstance(mask, slice):
        return _checked_slice(mask)
    array = np.array(mask)
    if array.ndim != 1 or (array.dtype.kind not in "biu" and array.size):
        raise TypeError("mask must be a slice, booleans without missing values, or row numbers")
    if not (array.any() if array.dtype == bool else array.size):
        raise ValueError("the mask selects no rows")
    if array.min() < 0:
        raise ValueError(f"the mask holds the negative row number {array.min()}")
    if array.dtype != bool and not (np.diff(np.sort(array)) > 0).all():
        raise ValueError(
            "the mask repeats a row number; give zeros and ones as booleans, and use weights to "
            "draw rows more often"
        )
    array.flags.writeable = False
    return row_names.with_names(mask, array) if array.dtype == bool else array


def _checked_slice(mask: slice) -> slice:
    start = operator.index(mask.start or 0)
    stop = None if mask.stop is None else operator.index(mask.stop)
    step = 1 if mask.step is None else operator.index(mask.step)
    if step < 1 or start < 0 or (stop is not None and stop <= start):
        raise ValueError(f"a mask's slice needs 0 <= start < stop and a positive step, not {mask}")
    return slice(start, stop, None if step == 1 else step)


def resolve(mask: slice | NDArray[Any], n_obs: int) -> tuple[int, int, NDArray[np.bool_] | None]:
    """Return the range of rows, and which of all rows take part unless the whole range does."""
    if isinstance(mask, slice):
        if (mask.start > 0 and mask.start >= n_obs) or (mask.stop or 0) > n_obs:
            raise ValueError(f"the mask {mask} reaches beyond the {n_obs} rows of the data")
        if mask.step is None:
            return mask.start, mask.stop or n_obs, None
    elif mask.dtype == bool:
        check_length("the mask", mask, n_obs)
        return 0, n_obs, mask
    elif mask.max() >= n_obs:
        raise ValueError(f"the mask holds row {mask.max()}, but the data has {n_obs} rows")
    members = np.zeros(n_obs, bool)
    members[mask] = True
    return 0, n_obs, members


def check_length(name: str, array: NDArray[Any], n_obs: int) -> None:
    if len(array) != n_obs:
        raise ValueError(
            f"{name} has {len(array)} entries, but the data has {n_obs} rows; an append "
            "moves every row, so make it again from the collection's obs"
        )
