"""Holdouts: masks that divide the rows of a collection."""

import bisect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs.record import Record, Version
from annfeed._obs import conditions

Masks = tuple[NDArray[np.bool_], ...]


def checked_fractions(fractions: Sequence[float]) -> NDArray[np.float64]:
    shares = np.array(fractions, np.float64)
    if shares.ndim != 1 or not (shares > 0).all() or not np.isclose(shares.sum(), 1):
        raise ValueError(f"fractions must be positive and add up to 1, not {fractions!r}")
    return shares


def named_rows(
    argument: str, named: conditions.Conditions, open_obs: conditions.OpenObs
) -> NDArray[np.bool_]:
    columns = conditions.columns_named(argument, named)
    if not columns:
        raise ValueError(f"{argument} is empty: give a dict from columns to their values")
    rows = conditions.met(argument, named, open_obs(columns))
    if not rows.any():
        raise ValueError(f"no row has the values in {argument}={named!r}")
    return rows


def by_names(holdout: Any, open_obs: conditions.OpenObs) -> Masks:
    """The rows that nothing names, and then those that each item of `holdout` does."""
    items = holdout if isinstance(holdout, list | tuple) and holdout else [holdout]
    held = [named_rows("holdout", named, open_obs) for named in items]
    times = np.sum(held, axis=0, dtype=np.min_scalar_type(len(held)))
    if times.max() > 1:
        raise ValueError(
            f"{(times > 1).sum():,} rows are in several parts of holdout; give them one"
        )
    if times.all():
        raise ValueError("holdout names every row, and so leaves none for the first part")
    return times == 0, *held


def with_shared(parts: Masks, shared: NDArray[np.bool_]) -> Masks:
    if not all((part & ~shared).any() for part in parts):
        raise ValueError("a part would hold only the rows that shared names; give it others too")
    return tuple(part | shared for part in parts)


def _masks(parts: NDArray[Any], count: int) -> Masks:
    return tuple(parts == part for part in range(count))


def _sizes(n_obs: int, shares: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.diff(np.round(np.cumsum(shares) / shares.sum() * n_obs).astype(int), prepend=0)


def _dealt(n_obs: int, shares: NDArray[np.float64]) -> NDArray[Any]:
    parts = np.arange(len(shares), dtype=np.min_scalar_type(len(shares)))
    return np.repeat(parts, _sizes(n_obs, shares))


def _changed_by_another_tool(how: str) -> ValueError:
    return ValueError(
        f"another tool has changed the collection {how}, so cells that were held out before could "
        "now be trained on. Choose the rows by name; or, for a new split, shuffle this into a new "
        "collection"
    )


def _check_recorded(recorded: int, n_obs: int) -> None:
    if recorded != n_obs:
        raise _changed_by_another_tool(f"from {recorded} rows to {n_obs}")


def _check_history(record: Record) -> None:
    if any(version.foreign for version in record.versions):
        raise _changed_by_another_tool("before one of its appends")


def by_rows(
    n_obs: int, shares: NDArray[np.float64], rng: np.random.Generator, record: Record
) -> Masks:
    """Ranges from a random start, which read fastest, or else rows picked one by one.

    A collection's first version is split so, and its parts then move as each append moved the rows.
    """
    if not _sizes(n_obs, shares).all():
        raise ValueError(f"these fractions of {n_obs} rows leave a part empty")
    _check_history(record)
    known = record.versions or [Version(n_obs)]
    _check_recorded(known[-1].rows, n_obs)
    first, *later = (version for version in known if _sizes(version.rows, shares).all())
    if any(version.groupby for version in later):
        raise ValueError(
            "an append with groupby has moved the rows in a way that cannot be traced, so cells "
            "that were held out before it would now be trained on. Split by a column such as the "
            "donor (by=, or holdout_by=); or, for a new split, shuffle this into a new collection"
        )
    parts = _dealt(first.rows, shares)
    is_uniform = first.shuffled and not first.groupby
    parts = np.roll(parts, rng.integers(len(parts))) if is_uniform else rng.permutation(parts)
    for version in later:
        added = rng.permutation(_dealt(version.rows - len(parts), shares))
        parts = _appended(parts, added, version)
    return _masks(parts, len(shares))


def _appended(old: NDArray[Any], added: NDArray[Any], version: Version) -> NDArray[Any]:
    """Move a value for each row as the append that made this version moved the rows."""
    values = np.append(old, added)
    if version.shuffled:
        places = np.empty(len(values), np.int64)
        _core.Plan.shuffled_places(version.seed, places)
        values[places] = values.copy()
    return values


def by_groups(
    columns: pd.DataFrame,
    shares: NDArray[np.float64],
    rng: np.random.Generator,
    additions: NDArray[Any] | None = None,
    shared: NDArray[np.bool_] | None = None,
) -> Masks:
    """Whole groups in random order, cut where the rows come closest to the fractions.

    `additions` says which append brought each row. The groups are dealt out one append after
    the other, so that none changes sides when the collection grows. `shared` rows do not count.
    """
    grouped = columns.groupby(list(columns), dropna=False, observed=True, sort=True)
    groups, count = grouped.ngroup().to_numpy(), grouped.ngroups
    if additions is not None:
        _check_recorded(len(additions), len(groups))
    counted = np.ones(len(groups), bool) if shared is None else ~shared
    if (distinct := np.count_nonzero(np.bincount(groups[counted]))) < len(shares):
        names = ", ".join(map(repr, columns))
        raise ValueError(
            f"{names} has {distinct} distinct value(s), too few for {len(shares)} parts"
        )
    batches = (
        (counted,)
        if additions is None
        else (counted & (additions == n) for n in np.unique(additions))
    )
    sizes, undealt = np.zeros(count, np.int64), len(shares)
    parts = np.full(count, undealt, np.min_scalar_type(undealt))
    for added in batches:
        sizes += np.bincount(groups[added], minlength=count)
        new = np.flatnonzero((sizes > 0) & (parts == undealt))
        filled = np.bincount(parts, sizes, undealt + 1)[:undealt]
        if len(new) >= (1 if filled.any() else len(shares)):
            new = new[rng.permutation(len(new))]
            parts[new] = (
                _fill_up(sizes[new], shares, filled) if filled.any() else _cut(sizes[new], shares)
            )
    return _masks(parts[groups], len(shares))


def _cut(sizes: NDArray[np.int64], shares: NDArray[np.float64]) -> NDArray[np.int64]:
    ends, parts, cut = np.cumsum(sizes), np.zeros_like(sizes), 0
    for part, target in enumerate(np.cumsum(shares)[:-1] * ends[-1], start=1):
        # Every part gets at least one group.
        cut += 1 + int(np.abs(ends[cut : len(sizes) - len(shares) + part] - target).argmin())
        parts[cut:] = part
    return parts


def _fill_up(
    sizes: NDArray[np.int64], shares: NDArray[np.float64], filled: NDArray[Any]
) -> NDArray[np.int64]:
    """Deal further groups to the parts in proportion to the rows that those lack."""
    lacking = np.cumsum(np.maximum(shares * (filled.sum() + sizes.sum()) - filled, 0))
    return np.searchsorted(lacking / lacking[-1] * sizes.sum(), np.cumsum(sizes) - sizes / 2)


def additions(record: Record, read_obs: Callable[[list[str]], pd.DataFrame]) -> NDArray[Any] | None:
    """Return the number of the append that brought each row; None without a record."""
    if not record.versions:
        return None
    _check_history(record)
    earlier, later = record.versions[:-1], record.versions[1:]
    if not any(version.groupby for version in later):
        numbers = np.zeros(record.versions[0].rows, np.int32)
        for number, version in enumerate(later, start=1):
            added = np.full(version.rows - len(numbers), number, np.int32)
            numbers = _appended(numbers, added, version)
        return numbers
    # Grouped rows can be traced only by their inputs.
    ends = [version.input_count for version in earlier]
    by_path = {path: bisect.bisect(ends, number) for number, (path, _) in enumerate(record.inputs)}
    paths = pd.Categorical(read_obs(["src_path"])["src_path"])
    by_code = [by_path.get(path, 0) for path in paths.categories] + [0]  # last, for code -1
    numbers = np.array(by_code, np.int32).take(paths.codes)
    if any((numbers <= n).sum() != version.rows for n, version in enumerate(earlier)):
        raise ValueError(
            "src_path does not tell which append brought each row, as two inputs had one path or "
            "it was changed, so groups that were held out before could now be trained on. Choose "
            "the groups by name; or, for a new split, shuffle this into a new collection"
        )
    return numbers
