"""The rows of some files that are set aside for validation and testing."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from annfeed import _arguments, _core, _split
from annfeed._arguments import PathLike
from annfeed._datamodules.shares import Rows, selected
from annfeed._inputs import modalities, places
from annfeed._inputs.record import Record
from annfeed._obs import tables
from annfeed.collection import DatasetCollection
from annfeed.loader import Loader

_BLOCK_ROWS = 1 << 20
Part: TypeAlias = float | Iterable[Any] | None


def read_codes(loader: Loader) -> pd.DataFrame:
    """Read the loader's `codes` columns for all rows, in blocks so as not to hold every name."""
    table = loader._data.joined().source.codes()
    assert table is not None
    blocks = (block.reset_index(drop=True) for block in tables.read_blocks(table, _BLOCK_ROWS))
    return pd.concat(blocks, ignore_index=True)


def choose(
    loader: Loader,
    paths: Sequence[PathLike],
    parts: Mapping[str, Part],
    seed: int,
    open_obs: Callable[[tuple[str, ...]], Loader],
) -> list[Rows]:
    """Mark the rows of each part, by argument. The loader's `codes` form the groups."""
    given = {name: part for name, part in parts.items() if part is not None}
    fractions = {name: part for name, part in given.items() if not isinstance(part, Iterable)}
    if loader.categories and all(isinstance(p, Mapping) or _is_mask(p) for p in given.values()):
        raise ValueError("holdout_by needs holdout: a fraction, or the values to hold out")
    found = {
        name: _described(name, part, loader, open_obs)
        for name, part in given.items()
        if isinstance(part, Iterable)
    }
    if fractions == {"test": 1}:
        found["test"] = np.ones(loader.n_obs, bool)
    elif fractions:
        found |= dict(zip(fractions, _drawn(loader, paths, fractions, seed)[1:], strict=True))
    return [found.get(name, np.zeros(loader.n_obs, bool)) for name in parts]


def _is_mask(part: Part) -> bool:
    return pd.api.types.is_bool_dtype(getattr(part, "dtype", object))


def _described(
    name: str, part: Iterable[Any], loader: Loader, open_obs: Callable[[tuple[str, ...]], Loader]
) -> Rows:
    def table(columns: tuple[str, ...]) -> _core.Table:
        obs = open_obs(columns)._data.joined().source.obs()
        assert obs is not None
        return obs

    if isinstance(part, Mapping):
        return _split.named_rows(name, part, table)
    if _is_mask(part):
        return selected(loader, part)
    return _named(name, loader, [part] if isinstance(part, str) else list(part))


def _drawn(
    loader: Loader, paths: Sequence[PathLike], fractions: Mapping[str, float], seed: int
) -> Sequence[Rows]:
    grouped, rest = bool(loader.categories), 1 - sum(fractions.values())
    if min(rest, *fractions.values()) <= 0:
        raise ValueError(
            f"{' + '.join(fractions)} must be a fraction between 0 and 1 or a list of values, not "
            f"{' + '.join(map(repr, fractions.values()))}"
        )
    shares = _split.checked_fractions((rest, *fractions.values()))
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
        return _split.by_groups(read_codes(loader), shares, rng, additions)
    return _split.by_rows(loader.n_obs, shares, rng, record)


def _collections(loader: Loader, paths: Sequence[PathLike]) -> Iterator[DatasetCollection]:
    formats = {entry.label: entry.origin for entry in loader._data.inputs if entry.in_collection}
    for path in paths:
        place: Any = places.of(path)
        if origin := formats.get(places.label(place)):
            given = os.fsdecode(place) if isinstance(place, bytes) else place
            yield DatasetCollection(given, is_collection_h5ad=origin == "h5ad")


def _named(argument: str, loader: Loader, values: list[Any]) -> Rows:
    if len(loader.categories) != 1 or not values:
        raise ValueError("to hold out values, give at least one, and their column as holdout_by")
    ((name, column),) = read_codes(loader).items()
    present = set(column.unique())
    if absent := [value for value in values if value not in present]:
        raise ValueError(f"{argument} names {absent}, which no row has as its {name!r}")
    return column.isin(values).to_numpy(bool)


def as_paths(data: DatasetCollection | PathLike | Iterable[PathLike]) -> list[Any]:
    if isinstance(data, DatasetCollection):
        data._require_datasets()
        return [data._path or data._place]
    if _arguments.is_instance(data, "anndata", "AnnData") or modalities.is_mudata(data):
        raise TypeError(
            f"a data module reads from disk: write this {type(data).__name__} to a file, and give "
            "its path"
        )
    return places.listed(data)
