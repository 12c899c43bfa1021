"""The rows of some files that are set aside for validation."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _split
from annfeed._arguments import PathLike
from annfeed._inputs import places
from annfeed._inputs.record import Record
from annfeed._obs import tables
from annfeed.collection import DatasetCollection
from annfeed.loader import Loader

_BLOCK_ROWS = 1 << 20


def read_codes(loader: Loader) -> pd.DataFrame:
    """Read the loader's `codes` columns for all rows, in blocks so as not to hold every name."""
    table = loader._data.joined().source.codes()
    assert table is not None
    blocks = (block.reset_index(drop=True) for block in tables.read_blocks(table, _BLOCK_ROWS))
    return pd.concat(blocks, ignore_index=True)


def choose(
    loader: Loader, paths: Sequence[PathLike], holdout: float | Iterable[Any] | None, seed: int
) -> NDArray[np.bool_]:
    """Mark the rows to hold out. The loader's `codes` are the columns that form the groups."""
    grouped = bool(loader.categories)
    if holdout is None:
        if grouped:
            raise ValueError("holdout_by needs holdout: a fraction, or the values to hold out")
        return np.zeros(loader.n_obs, bool)
    if isinstance(holdout, Iterable):
        return _named(loader, [holdout] if isinstance(holdout, str) else list(holdout))
    if not 0 < holdout < 1:
        raise ValueError(
            f"holdout must be a fraction between 0 and 1 or a list of values, not {holdout!r}"
        )
    shares = _split.checked_fractions((1 - holdout, holdout))
    # None would take a seed from the system, and so give each rank and each run its own holdout.
    if not isinstance(seed, int | np.integer):
        raise TypeError(f"holdout_seed must be an integer, not {type(seed).__name__}")
    rng = np.random.default_rng(seed)
    record, additions = Record(), None
    for collection in _collections(loader, paths):
        if len(paths) == 1:
            record = collection._record_for_split(grouped=grouped)
            additions = _split.additions(record, collection.obs) if grouped else None
        elif len(collection._record().versions) > 1:
            raise ValueError(
                f"{places.label(collection._place)} has been appended to, and beside other data "
                "its cells that were held out before would now be trained on: shuffle all the "
                "data into one collection, or give holdout the values of holdout_by to hold out"
            )
    if grouped:
        return _split.by_groups(read_codes(loader), shares, rng, additions)[1]
    return _split.by_rows(loader.n_obs, shares, rng, record)[1]


def _collections(loader: Loader, paths: Sequence[PathLike]) -> Iterator[DatasetCollection]:
    formats = {entry.label: entry.origin for entry in loader._data.inputs if entry.in_collection}
    for path in paths:
        place: Any = places.of(path)
        if origin := formats.get(places.label(place)):
            given = os.fsdecode(place) if isinstance(place, bytes) else place
            yield DatasetCollection(given, is_collection_h5ad=origin == "h5ad")


def _named(loader: Loader, values: list[Any]) -> NDArray[np.bool_]:
    if len(loader.categories) != 1 or not values:
        raise ValueError("to hold out values, give at least one, and their column as holdout_by")
    ((name, column),) = read_codes(loader).items()
    present = set(column.unique())
    if absent := [value for value in values if value not in present]:
        raise ValueError(f"holdout names {absent}, which no row has as its {name!r}")
    return column.isin(values).to_numpy(bool)


def as_paths(data: DatasetCollection | PathLike | Iterable[PathLike]) -> list[Any]:
    if isinstance(data, DatasetCollection):
        data._require_datasets()
        return [data._path or data._place]
    return places.listed(data)
