"""The data of a statistic, opened, and the call of the library on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _arguments
from annfeed._inputs import files, row_names
from annfeed._inputs.join import Extras, GeneJoin, LoaderData
from annfeed._obs import tables
from annfeed._preshuffle.cluster import check_client
from annfeed._preshuffle.parquet import Parquet
from annfeed._preshuffle.pieces import Pieces
from annfeed._preshuffle.reporter import Reporter
from annfeed._stats.workers import Runner
from annfeed.collection import DatasetCollection
from annfeed.samplers import _masks

if TYPE_CHECKING:
    from annfeed._core import _Statistics

Columns = dict[str, NDArray[Any]]


class Study:
    def __init__(
        self,
        data: Any,
        groups: tuple[str, ...],
        *,
        x: str | Mapping[Any, str] = "X",
        var: str | Iterable[str] | None = None,
        mask: Any = None,
        threads: int | None = None,
        client: Any = None,
        storage_options: Mapping[str, Any] | None = None,
        allow_files: _arguments.AllowFiles = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(
                f"there is no argument {min(unknown)!r}; choose the matrix with x=, genes with "
                "var= and rows with mask=, as in mask=collection.mask(where=...)"
            )
        if _arguments.is_instance(data, "anndata", "AnnData") or isinstance(data, Parquet | Pieces):
            raise TypeError(
                f"data must be a collection or paths, not {type(data).__name__}; preshuffle it "
                "into a collection first, with DatasetCollection.add_adatas"
            )
        check_client(client)
        self._client, self._threads = client, _arguments.positive_or_0("threads", threads)
        allowed = _arguments.folders(allow_files)
        if isinstance(data, DatasetCollection):
            data._require_datasets()
            data, allowed = [data], allowed + data._allowed
        self._data = LoaderData(Extras.parse((), groups))
        inputs = files.from_paths(data, x, (), (), storage_options, allowed)
        self._data.add(inputs, None if var is None else GeneJoin.parse(var))
        self._joined = self._data.joined()
        self._mask = None if mask is None else self._members(mask)

    def _members(self, given: Any) -> NDArray[np.bool_]:
        mask = _masks.checked(given)
        if isinstance(mask, pd.Series):
            mask = row_names.in_order("mask", mask, self._data.inputs)
        first, end, members = _masks.resolve(mask, self._data.n_obs)
        if members is None:
            members = np.zeros(self._data.n_obs, bool)
            members[first:end] = True
        return np.ascontiguousarray(members)

    def run(self, function: Callable[..., _Statistics], *wanted: Any) -> tuple[Columns, list[Any]]:
        """Return the columns, and for each column that makes the groups each group's value."""
        running: AbstractContextManager[Runner | None] = nullcontext()
        if self._client is not None:
            running = Runner(self._client, self._data, self._mask, self._threads)
        with Reporter() as reporter, running as runner:
            told = reporter.progress, reporter.notices
            common = self._joined.source, self._mask, self._threads, *told, runner
            columns, codes = function(common, *wanted)
        categories = self._joined.categories
        return {name: np.frombuffer(values[1], values[0]) for name, values in columns}, [
            categories[name][np.frombuffer(values[1], np.int64)].rename(name)
            for name, values in zip(self._data.extras.codes, codes, strict=True)
        ]

    @property
    def genes(self) -> pd.Index[Any]:
        source = self._joined.source
        if (names := source.genes()) is not None:
            return tables.to_index(names)
        return pd.RangeIndex((*source.describe()[2], 1)[1])

    def row_names(self) -> pd.Index[Any]:
        """Return those of the rows that take part."""
        parts, first = [], 0
        for entry in self._data.inputs:
            table = entry.dataset.open_row_names()
            assert table is not None
            names = tables.read_table(table).index
            parts.append(names if self._mask is None else names[self._mask[first:][: len(names)]])
            first += len(names)
        return parts[0].append(parts[1:])
