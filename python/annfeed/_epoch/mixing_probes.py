"""Reads the labels of a few short stretches of rows, for the C library to judge their mixing."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._inputs.record import Record
from annfeed._obs import tables
from annfeed.errors import AnnfeedError

if TYPE_CHECKING:
    from annfeed._inputs.input import Input
    from annfeed._inputs.join import LoaderData

# Other writers' obs can be slow to read in small pieces; then it goes unjudged.
_SECONDS = 0.05

_Sampling = tuple[int, int, int]  # annfeed_sampling


class Verdict(NamedTuple):
    has_runs: int
    runs_differ: int
    classes: int
    is_badly_mixed: int
    advised_chunk_size: int
    advised_preload_nchunks: int


class Grouping(NamedTuple):
    place: str
    columns: tuple[str, ...]
    by_groupby: bool
    verdict: Verdict


class _Spot(NamedTuple):
    """Where a probe lies."""

    entry: Input
    row: int
    row_in_entry: int
    length: int


class _Shuffled(NamedTuple):
    """A dataset of a collection that annfeed shuffled or grouped."""

    folder: Path
    groupby: tuple[str, ...]


def find_groupings(
    data: LoaderData, rows: NDArray[np.int64], sampling: _Sampling
) -> list[Grouping]:
    """Return what the data around these random rows is grouped by."""
    spots = _spots(data, rows)
    shuffled_in = cache(_shuffled_datasets)
    homes = [_home(spot.entry, shuffled_in) for spot in spots]
    grouped = [
        (spot, home) for spot, home in zip(spots, homes, strict=True) if home and home.groupby
    ]
    if 2 * len(grouped) >= len(spots):
        return [_recorded_grouping(grouped, sampling)]
    if all(homes) and len({home.folder.parent for home in homes if home}) == 1:
        return []
    first, *others = dict.fromkeys(entry.label for entry in data.inputs)
    place = f"{first} and {len(others)} more" if others else first
    found = _sorted_columns(data, spots, sampling)
    return [Grouping(place, (name,), False, verdict) for name, verdict in found.items()]


def _spots(data: LoaderData, rows: NDArray[np.int64]) -> list[_Spot]:
    starts = np.cumsum([0, *(entry.n_obs for entry in data.inputs)])
    numbers = np.searchsorted(starts, rows, side="right") - 1
    lengths = np.minimum(starts[numbers + 1] - rows, _core.PROBE_ROWS)
    columns = np.column_stack([numbers, rows, rows - starts[numbers], lengths]).tolist()
    return [_Spot(data.inputs[number], *rest) for number, *rest in columns]


def _shuffled_datasets(folder: Path) -> dict[str, _Shuffled]:
    with suppress(AnnfeedError):
        file = _core.File(os.fsencode(folder))
        for now in Record.of(file).versions[-1:]:
            names = file.dataset_names() if now.shuffled or now.groupby else []
            return {name: _Shuffled(folder / name, tuple(now.groupby)) for name in names}
    return {}


def _home(entry: Input, shuffled_in: Callable[[Path], dict[str, _Shuffled]]) -> _Shuffled | None:
    if (location := entry.location) is None:
        return None
    # The matrix lies at most two levels below its dataset, as layers/NAME does.
    for folder in [location, *location.parents][:3]:
        if folder.name.startswith("dataset_") and (
            home := shuffled_in(folder.parent).get(folder.name)
        ):
            return home
    return None


def _recorded_grouping(grouped: list[tuple[_Spot, _Shuffled]], sampling: _Sampling) -> Grouping:
    """The columns are opened here, as the loader need not read them."""
    obs = cache(lambda home: _core.File(os.fsencode(home.folder)).open_obs(home.groupby))
    numbers: dict[tuple[Any, ...], int] = {}
    probes = []
    for spot, home in grouped:
        table = obs(home)
        assert table is not None
        _, *columns = table.read(spot.row_in_entry, spot.length)
        labels = zip(*(tables.to_index(column).tolist() for column in columns), strict=True)
        probes.append(_probe([numbers.setdefault(label, len(numbers)) for label in labels]))
    home, verdict = grouped[0][1], Verdict(*_core.judge_mixing(probes, sampling))
    return Grouping(str(home.folder.parent), home.groupby, True, verdict)


def _sorted_columns(
    data: LoaderData, spots: list[_Spot], sampling: _Sampling
) -> dict[str, Verdict]:
    """Judge the categorical columns that lie in runs. A few probes show that none does."""
    deadline = time.monotonic() + _SECONDS
    read = _code_reader(data)
    probes: dict[str, list[bytes]] = {}
    for spot in spots:
        for name, codes in read(spot).items():
            probes.setdefault(name, []).append(_probe(codes))
        found = {
            name: Verdict(*_core.judge_mixing(each, sampling)) for name, each in probes.items()
        }
        if time.monotonic() > deadline or not any(each.has_runs for each in found.values()):
            return {}
    return {name: each for name, each in found.items() if each.has_runs and each.runs_differ}


def _code_reader(data: LoaderData) -> Callable[[_Spot], dict[str, Any]]:
    if len(data.inputs) == 1 and (obs := data.inputs[0].obs) is not None:  # which needs no join
        arrays = {str(name): column.array for name, column in obs.items()}
        codes = {
            name: each.codes for name, each in arrays.items() if isinstance(each, pd.Categorical)
        }
        return lambda spot: {name: each[spot.row :][: spot.length] for name, each in codes.items()}
    source = data.joined().source
    chosen = [
        (table, names)
        for table in (source.obs(), source.codes())
        if table and (names := {at: c[0] for at, c in enumerate(table.columns()) if c[0] and c[4]})
    ]
    return lambda spot: {
        name: np.frombuffer(frame[at][1], np.int32)
        for frame, names in [(table.read(spot.row, spot.length), names) for table, names in chosen]
        for at, name in names.items()
    }


def _probe(codes: Any) -> bytes:
    """Missing labels are no class."""
    return np.asarray(codes, np.int32).tobytes() if codes[0] >= 0 else b""
