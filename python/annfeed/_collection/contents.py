"""A collection's rows, genes and annotations: reading them, and adding to them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annfeed import _arguments, _core
from annfeed._collection import gather, streams, summary
from annfeed._collection.other_inputs import OtherInputs
from annfeed._collection.own_names import RowFinder
from annfeed._collection.stored import StoredCollection, read_element
from annfeed._inputs import files, places
from annfeed._inputs.join import Extras, GeneJoin, LoaderData
from annfeed._obs import conditions, tables
from annfeed._preshuffle import groups
from annfeed._preshuffle.reporter import Reporter
from annfeed.errors import FormatError

if TYPE_CHECKING:
    import anndata


class CollectionContents(StoredCollection):
    def __repr__(self) -> str:
        return summary.as_text(*self._summary())

    def _repr_html_(self) -> str:
        return summary.as_html(*self._summary())

    def _summary(self) -> tuple[str, summary.Summary]:
        # A debugger may ask before __init__ has ended.
        label = places.label(getattr(self, "_place", b""))
        found = summary.of(lambda: None if self.is_empty else self._open_file())
        return f"{type(self).__name__} at {label}", found

    @property
    def n_obs(self) -> int:
        """The number of rows."""
        return 0 if self.is_empty else self._open_obs().row_count()

    @property
    def var(self) -> pd.DataFrame:
        """The genes with all their columns, read anew each time."""
        return pd.DataFrame() if self.is_empty else self._var_of("X")

    def var_of(self, array: str) -> pd.DataFrame:
        """Return the genes of an array, such as "mod/prot/X" or "raw/X", with all their columns."""
        self._require_datasets()
        table = self._open_file().open_dataset(0, array, ()).open_var()
        if table is None:
            raise ValueError(f"{array} has no var: its columns are not genes")
        return tables.read_table(table)

    def _var_of(self, matrix: str) -> pd.DataFrame:
        file = self._open_file()
        table = file.open_dataset(0, matrix, ()).open_var() if file.has_matrix(0, matrix) else None
        return pd.DataFrame() if table is None else tables.read_table(table)

    def _open_obs(self, columns: tuple[str, ...] | None = ()) -> _core.Table:
        if (table := self._open_file().open_obs(columns)) is None:
            raise FormatError(f"{places.label(self._place)}: it has no obs; preshuffle it again")
        return table

    def mask(
        self, *, where: conditions.Conditions = None, exclude: conditions.Conditions = None
    ) -> NDArray[np.bool_]:
        """Return a boolean for each row, for samplers, statistics and `to_anndata`.

        Args:
            where: From obs columns to the values or the slice that a row must have, in all of them.
            exclude: Likewise; a row that matches any one is False.
        """
        self._require_datasets()
        return conditions.mask(self._open_obs, where, exclude)

    def origin(self) -> pd.DataFrame:
        """Tell for each row its input, `src_path`, and its number there, `src_row`.

        The number is missing for rows that annbatch or annfeed 0.2.0 or earlier shuffled.
        """
        self._require_datasets()
        frame = self.obs(["src_path"])
        numbers = self._row_note("src_row")
        is_unknown = numbers < 0
        frame["src_row"] = (
            pd.arrays.IntegerArray(numbers, is_unknown) if is_unknown.any() else numbers
        )
        return frame

    def _row_note(self, name: str) -> NDArray[np.signedinteger[Any]]:
        """Return a number that the shuffle stored for each row, or -1 where it stored none."""
        self._open_file().check_row_order()
        path = f"uns/annfeed/{name}"
        return np.concatenate(
            [
                read_element(dataset[path])
                if path in dataset
                else np.full(self._length_of(dataset), -1)
                for dataset in self._each_dataset()
            ]
        )

    def _finder(self, src_path: str | os.PathLike[str] | None, collection_names: bool) -> RowFinder:
        return RowFinder(
            self._open_obs, self._open_file, self._row_note, src_path, collection_names
        )

    @staticmethod
    def _length_of(dataset: Any) -> int:
        names = dataset["obs"][dataset["obs"].attrs["_index"]]
        return int((names if hasattr(names, "shape") else names["values"]).shape[0])

    def _each_dataset(self) -> Iterator[Any]:
        """Yield the Zarr or h5py group of each dataset, for what is neither a matrix nor obs."""
        import h5py

        names = self._dataset_names()
        if self._path is None or self._open_file().format() != "h5ad":
            root = self._open_root()
            yield from (root[name] for name in names)
            return
        for name in names:
            with h5py.File(self._path / name, "r") as file:
                yield file

    def to_anndata(
        self,
        rows: Any = None,
        *,
        obs: str | Iterable[str] | None = None,
        var: str | Iterable[str] | None = None,
        arrays: str | Iterable[str] | None = None,
        src_path: str | os.PathLike[str] | None = None,
        collection_names: bool = False,
    ) -> anndata.AnnData:
        """Read some rows into memory.

        Args:
            rows: Row numbers or names, in the order wanted and perhaps repeated; booleans; or a
                slice. All by default. A Series of booleans goes by the row names in its index.
            obs: The obs columns to read; all by default.
            var: The genes to read, in order; all by default.
            arrays: Which of "layers/NAME", "obsm/NAME", "raw" and "mod/NAME/X" to read; all by
                default. A modality comes as `obsm["mod:NAME:X"]` and `uns["mod:NAME:var"]`.
            src_path: The input whose own row names are given.
            collection_names: The names are the collection's, even if they could be an input's own.

        Raises:
            OutOfMemoryError: The result would not fit.
        """
        import anndata

        self._require_datasets()
        finder = self._finder(src_path, collection_names)
        numbers = gather.row_numbers(rows, finder)
        stored = self._open_file().matrices(0)
        chosen = None if arrays is None else Extras.parse(arrays, ()).arrays
        frames = self._obsm_frames(stored, chosen, numbers)
        names = [name for name in (stored if chosen is None else chosen) if name not in frames]
        main = "X" if "X" in stored or not names else names[0]
        data = LoaderData(Extras(tuple(name for name in names if name != main)))
        genes, columns = _arguments.names_or_none("var", var), _arguments.names_or_none("obs", obs)
        # Without columns the loader would give no row names.
        inputs = files.from_paths(
            [self._place], main, columns or None, data.extras.arrays, None, self._allowed
        )
        data.add(inputs, None if genes is None else GeneJoin.parse(genes))
        found = gather.read(data.joined(), numbers, places.label(self._place))
        found[main] = found.pop("X")
        found |= {name: frame.set_axis(found["obs"].index) for name, frame in frames.items()}
        gene_table = self._var_of(main)
        if genes is not None:
            gene_table = gene_table.loc[
                [gene for gene in dict.fromkeys(genes) if gene in gene_table.index]
            ]
        raw = {"X": found["raw/X"], "var": self._var_of("raw/X")} if "raw/X" in found else None
        in_obsm, notes = gather.modalities(found, self._var_of)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Observation names are not unique")
            return anndata.AnnData(
                found.get("X"),
                obs=found["obs"][[]] if columns == () else found["obs"],
                var=gene_table,
                layers=gather.nested(found, "layers"),
                obsm=gather.nested(found, "obsm") | in_obsm,
                uns=notes,
                raw=raw,
            )

    def _obsm_frames(
        self, matrices: list[str], chosen: tuple[str, ...] | None, rows: NDArray[np.int64]
    ) -> dict[str, pd.DataFrame]:
        """The loader would make matrices of the data frames in obsm, so those are read whole."""
        if chosen is not None and not any(
            name.startswith("obsm/") and name not in matrices for name in chosen
        ):
            return {}
        parts: dict[str, list[pd.DataFrame]] = {}
        for dataset in self._each_dataset():
            for name in parts or [f"obsm/{key}" for key in dataset.get("obsm", ())]:
                is_wanted = name not in matrices and (chosen is None or name in chosen)
                if is_wanted and dataset[name].attrs.get("encoding-type") == "dataframe":
                    parts.setdefault(name, []).append(read_element(dataset[name]))
            if not parts:
                break
        return {name: pd.concat(frames).take(rows) for name, frames in parts.items()}

    def add_obs(
        self,
        frame: pd.DataFrame | pd.Series[Any],
        *,
        overwrite: bool = False,
        src_path: str | os.PathLike[str] | None = None,
        collection_names: bool = False,
    ) -> Self:
        """Store new columns of obs. However the call ends, all datasets have them or none has.

        Args:
            frame: Its index holds row names, each once, in any order. Rows that it lacks get
                missing values. A Series is one column, and needs a name.
            overwrite: Replace columns of the same names, whole.
            src_path: The input whose own row names are given. Only its rows are set or replaced.
            collection_names: The names are the collection's, even if they could be an input's own.
        """
        frame = frame.to_frame(frame.name) if isinstance(frame, pd.Series) else frame
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"frame must be a pandas DataFrame, not {type(frame).__name__}")
        if frame.empty:
            raise ValueError("the frame has no columns or no rows, so there is nothing to add")
        finder = self._finder(src_path, collection_names)
        return self._annotate(
            "obs", partial(streams.obs_blocks, frame), finder, overwrite=overwrite
        )

    def add_obsm(
        self,
        name: str,
        values: Any,
        *,
        overwrite: bool = False,
        src_path: str | os.PathLike[str] | None = None,
        collection_names: bool = False,
    ) -> Self:
        """Store a new array in obsm. However the call ends, all datasets have it or none has.

        Args:
            name: Its key, such as "X_scVI".
            values: A dense array with an entry for each row, in stored order; or an iterable of
                blocks of it, of any lengths, which is read once, a block at a time. A data frame of
                numbers goes by its row names, and rows that it lacks get NaN.
            overwrite: Replace what has that name.
            src_path: The input whose own row names are given. Only its rows are set or replaced.
            collection_names: The names are the collection's, even if they could be an input's own.
        """
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        element = f"obsm/{name}"
        finder = self._finder(src_path, collection_names)
        blocks = partial(streams.obsm_blocks, element, values)
        return self._annotate(element, blocks, finder, overwrite=overwrite)

    def _annotate(
        self,
        element: str,
        blocks: Callable[[OtherInputs], streams.Blocks],
        finder: RowFinder,
        *,
        overwrite: bool,
    ) -> Self:
        self._require_writable()
        self._require_datasets()
        others = OtherInputs(finder, self._each_dataset, overwrite)
        stream = element.encode(), partial(blocks, others), None, None, None
        group, place = self._group, places.opened(self._place)
        with (
            Reporter() as reporter,
            nullcontext() if group is None else groups.writing(group, self._place),
        ):
            progress, notices = reporter.progress, reporter.notices
            _core.annotate(place, stream, others.may_replace, progress, notices, self._allowed)
        return self
