"""Tells whether rows lie in runs of one class, from the labels of a few short stretches."""

from __future__ import annotations

import json
import operator
import os
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _core
from annfeed._obs.tables import to_index

if TYPE_CHECKING:
    from annfeed._inputs.input import Input
    from annfeed._inputs.join import LoaderData

_PROBE_ROWS = 64
# Other writers' obs can be slow to read in small pieces; then it goes unjudged.
_SECONDS = 0.05

# The labels of neighbouring rows.
_Probe = list[Hashable]


class Grouping(NamedTuple):
    place: str
    columns: tuple[str, ...]
    by_groupby: bool
    classes: int  # an estimate
    change_rate: float  # how often a row's class is not that of the row before it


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


def find_groupings(data: LoaderData, rows: NDArray[np.int64]) -> list[Grouping]:
    """Return what the data around these random rows is grouped by; the most classes first."""
    spots = _spots(data, rows)
    attributes = cache(_root_attributes)
    homes = [_home(spot.entry, attributes) for spot in spots]
    grouped = [
        (spot, home) for spot, home in zip(spots, homes, strict=True) if home and home.groupby
    ]
    if 2 * len(grouped) >= len(spots):
        return [_recorded_grouping(grouped)]
    if all(homes) and len({home.folder.parent for home in homes if home}) == 1:
        return []
    first, *others = dict.fromkeys(entry.label for entry in data.inputs)
    place = f"{first} and {len(others)} more" if others else first
    found = [
        Grouping(place, (name,), False, *_summarise(probes))
        for name, probes in _sorted_columns(data, spots).items()
    ]
    return sorted(found, key=lambda grouping: -grouping.classes)


def _spots(data: LoaderData, rows: NDArray[np.int64]) -> list[_Spot]:
    starts = np.cumsum([0, *(entry.n_obs for entry in data.inputs)])
    numbers = np.searchsorted(starts, rows, side="right") - 1
    lengths = np.minimum(starts[numbers + 1] - rows, _PROBE_ROWS)
    columns = np.column_stack([numbers, rows, rows - starts[numbers], lengths]).tolist()
    return [_Spot(data.inputs[number], *rest) for number, *rest in columns]


def _root_attributes(folder: Path) -> Any:
    with suppress(OSError, ValueError):
        return json.loads((folder / "zarr.json").read_bytes()).get("attributes", {})
    return {}


def _home(entry: Input, attributes: Callable[[Path], Any]) -> _Shuffled | None:
    if (location := entry.location) is None:
        return None
    # The matrix lies at most two levels below its dataset, as layers/NAME does.
    for folder in [location, *location.parents][:3]:
        if folder.name.startswith("dataset_"):
            record = attributes(folder.parent).get("annfeed", {})
            is_listed = folder.name in record.get("datasets", ())
            if is_listed and (record["shuffled"] or record["groupby"]):
                return _Shuffled(folder, tuple(record["groupby"]))
    return None


def _recorded_grouping(grouped: list[tuple[_Spot, _Shuffled]]) -> Grouping:
    """The columns are opened here, as the loader need not read them."""
    tables = {
        home: _core.File(os.fsencode(home.folder)).open_obs(home.groupby)
        for home in {home for _, home in grouped}
    }
    probes: list[_Probe] = []
    for spot, home in grouped:
        table = tables[home]
        assert table is not None
        _, *columns = table.read(spot.row_in_entry, spot.length)
        labels = (to_index(column).tolist() for column in columns)
        probes.append(list(zip(*labels, strict=True)))
    home = grouped[0][1]
    return Grouping(str(home.folder.parent), home.groupby, True, *_summarise(probes))


def _sorted_columns(data: LoaderData, spots: list[_Spot]) -> dict[str, list[_Probe]]:
    """Return the probes of each categorical column in which most of them hold a single label, but
    not all the same one. Shuffled rows do not give that, however uneven their classes are."""
    deadline = time.monotonic() + _SECONDS
    read = _label_reader(data)
    probes: dict[str, list[_Probe]] = {}
    pure: dict[str, list[Hashable]] = {}
    for number, spot in enumerate(spots, start=1):
        for name, probe in read(spot).items():
            probes.setdefault(name, []).append(probe)
            if len(probe) == _PROBE_ROWS and not _changes(probe):
                pure.setdefault(name, []).append(probe[0])
        least = number - 2 - number // 4
        if time.monotonic() > deadline or max(map(len, pure.values()), default=0) < least:
            return {}
    return {
        name: probes[name]
        for name, labels in pure.items()
        if len(labels) >= least and len(set(labels)) > 1
    }


def _label_reader(data: LoaderData) -> Callable[[_Spot], dict[str, _Probe]]:
    """Return what reads the loader's categorical columns, but for those missing at the spot."""
    source = data.joined().source
    tables = [
        (table, names)
        for table in (source.obs(), source.codes())
        if table and (names := {at: c[0] for at, c in enumerate(table.columns()) if c[0] and c[4]})
    ]

    def read(spot: _Spot) -> dict[str, _Probe]:
        if spot.entry.obs is not None:
            return _held_labels(spot.entry.obs.iloc[spot.row_in_entry :][: spot.length])
        found: dict[str, NDArray[np.int32]] = {}
        for table, names in tables:
            frame = table.read(spot.row, spot.length)
            found |= {name: np.frombuffer(frame[at][1], np.int32) for at, name in names.items()}
        return {name: codes.tolist() for name, codes in found.items() if codes[0] >= 0}

    return read


def _held_labels(rows: pd.DataFrame) -> dict[str, _Probe]:
    arrays = ((str(name), column.array) for name, column in rows.items())
    return {
        name: np.asarray(array).tolist()
        for name, array in arrays
        if isinstance(array, pd.Categorical) and array.codes[0] >= 0
    }


def _changes(probe: _Probe) -> int:
    return sum(map(operator.ne, probe, probe[1:]))


def _summarise(probes: list[_Probe]) -> tuple[int, float]:
    """Return the number of classes, by Chao's estimate from those met once or twice, and the rate
    at which the class changes. One class alone needs no mixing, and counts as none."""
    met = Counter(probe[0] for probe in probes)
    times = Counter(met.values())
    classes = len(met) + times[1] * (times[1] - 1) // (2 * times[2] + 2)
    neighbours = max(sum(map(len, probes)) - len(probes), 1)
    return classes if classes > 1 else 0, sum(map(_changes, probes)) / neighbours
