"""Holdouts: masks that divide the rows of a collection."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Masks = tuple[NDArray[np.bool_], ...]


def checked_fractions(fractions: Sequence[float]) -> NDArray[np.float64]:
    shares = np.array(fractions, np.float64)
    if shares.ndim != 1 or not (shares > 0).all() or not np.isclose(shares.sum(), 1):
        raise ValueError(f"fractions must be positive and add up to 1, not {fractions!r}")
    return shares


def _masks(parts: NDArray[Any], count: int) -> Masks:
    return tuple(parts == part for part in range(count))


def by_rows(
    n_obs: int, shares: NDArray[np.float64], rng: np.random.Generator, *, contiguous: bool
) -> Masks:
    """Ranges from a random start, which read fastest, or else rows picked one by one."""
    sizes = np.diff(np.round(np.cumsum(shares) / shares.sum() * n_obs).astype(int), prepend=0)
    if not sizes.all():
        raise ValueError(f"these fractions of {n_obs} rows leave a part empty")
    parts = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), sizes)
    parts = np.roll(parts, rng.integers(n_obs)) if contiguous else rng.permutation(parts)
    return _masks(parts, len(sizes))


def by_groups(
    columns: pd.DataFrame, shares: NDArray[np.float64], rng: np.random.Generator
) -> Masks:
    """Whole groups in random order, cut where the rows come closest to the fractions."""
    grouped = columns.groupby(list(columns), dropna=False, observed=True, sort=True)
    groups = grouped.ngroup().to_numpy()
    sizes = np.bincount(groups)
    if len(sizes) < len(shares):
        names = ", ".join(map(repr, columns))
        raise ValueError(
            f"{names} has {len(sizes)} distinct value(s), too few for {len(shares)} parts"
        )
    order = rng.permutation(len(sizes))
    ends = np.cumsum(sizes[order])
    parts = np.zeros(len(sizes), np.min_scalar_type(len(shares)))
    cut = 0
    for part, target in enumerate(np.cumsum(shares)[:-1] * ends[-1], start=1):
        # Every part gets at least one group.
        cut += 1 + int(np.abs(ends[cut : len(sizes) - len(shares) + part] - target).argmin())
        parts[order[cut:]] = part
    return _masks(parts[groups], len(shares))
