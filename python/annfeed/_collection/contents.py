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
        """The data frame of the genes, with all its columns. It is read anew each time."""
        return pd.DataFrame() if self.is_empty else self._var_of("X")

    def var_of(self, array: str) -> pd.DataFrame:
        """Return the genes of another array than `X`, with all their columns.

        Args:
            array: `"raw/X"`, or the matrix of a modality, such as `"mod/prot/X"`.
        """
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
        """Choose rows by their values in `obs`, and return a boolean for each row.

        Loaders, samplers, the statistics and `to_anndata` all take the result.
        :doc:`The guide </docs/guides/choosing>` shows how to write conditions.

        Args:
            where: A dict from column of `obs` to a value, a list of values or a slice. A row is
                True only if it meets all these conditions.
            exclude: Conditions like those of `where`. A row that meets any of them is False.
        """
        self._require_datasets()
        return conditions.mask(self._open_obs, where, exclude)

    def origin(self) -> pd.DataFrame:
        """Return a data frame that tells where each row came from.

        `src_path` is the row's input, and `src_row` is its number there. The number is missing for
        rows that annbatch, or annfeed 0.2.0 or earlier, shuffled.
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
        """Read some rows into memory, and return them as an AnnData.

        Args:
            rows: Booleans, a slice, or row numbers or names. Numbers and names may repeat, and come
                back in the order that you give. A Series of booleans is matched by row name.
                Default: all rows.
            obs: The columns of `obs` to read. Default: all.
            var: The genes to read, in the order that you want. Default: all.
            arrays: The further arrays to read, among `"layers/NAME"`, `"obsm/NAME"`, `"raw"` and
                `"mod/NAME/X"`. A modality comes as `obsm["mod:NAME:X"]` and `uns["mod:NAME:var"]`.
                Default: all.
            src_path: The input in which the rows had these names, for studies that share barcodes.
            collection_names: True says that the names are the collection's, even if they could be
                those of one input.

        Raises:
            OutOfMemoryError: The result would not fit in memory.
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
        """Store new columns of `obs`, and return the collection.

        However the call ends, either all datasets have the columns or none has.

        Args:
            frame: A data frame, or a Series with a name. Its index holds row names, each once and
                in any order. Rows that it lacks get missing values.
            overwrite: Whether to replace, whole, any columns that have the same names.
            src_path: The input in which the rows had these names, for studies that share barcodes.
                Only that input's rows are then set or replaced.
            collection_names: True says that the names are the collection's, even if they could be
                those of one input.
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
        """Store a new array in `obsm`, such as an embedding, and return the collection.

        However the call ends, either all datasets have the array or none has.

        Args:
            name: Its key, such as `"X_scVI"`.
            values: A dense array with an entry for each row, in stored order. It may also be an
                iterable of blocks of any lengths, which is read once, a block at a time. A data
                frame of numbers is matched by row name, and rows that it lacks get NaN.
            overwrite: Whether to replace an array that has the same name.
            src_path: The input whose row names a data frame has, as for `add_obs`.
            collection_names: Whether a data frame has the collection's row names, as for `add_obs`.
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
