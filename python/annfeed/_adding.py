"""The methods of the loader that add data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from annfeed import _arguments
from annfeed._inputs import files, modalities, objects
from annfeed.collection import DatasetCollection

if TYPE_CHECKING:
    import anndata
    import mudata
    import pandas as pd
    import zarr

    from annfeed._arguments import PathLike
    from annfeed._epoch.engine import Engine
    from annfeed._epoch.position import CustomTracker, PlannedTracker
    from annfeed._inputs.input import Input
    from annfeed._inputs.join import GeneJoin, LoaderData
    from annfeed.types import BackingArray_T

GeneChoice = Literal["union", "intersection"] | Iterable[str] | None


def _from_object(
    number: int, given: Any, x: str, arrays: Sequence[str], allowed: _arguments.Folders
) -> Input:
    if not modalities.is_mudata(given):
        return objects.from_adata(number, given, x, arrays, allowed)
    label = f"dataset {number}"
    if any(adata.isbacked for adata in given.mod.values()):
        raise TypeError(
            f"{label}: this MuData is backed by a file; give that file to add_paths, which reads "
            "it where it lies"
        )
    from annfeed._preshuffle import row_stream  # Late, since it imports anndata.

    return files.from_blocks(label, row_stream.of_object(given, label, None, None), x, arrays)


class AddsData:
    _data: LoaderData
    _engine: Engine
    _tracker: PlannedTracker | CustomTracker
    _has_collection = False

    def add_paths(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        x: str | Mapping[Any, str] = "X",
        obs: Iterable[str] | None = None,
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add h5ad or h5mu files, Zarr stores or collections, and return the loader.

        The data is read where it lies, a window at a time.

        Args:
            paths: A path, URL, Zarr group or `DatasetCollection`, or a list of them.
            x: The matrix to load as `X`, which is `"X"`, `"raw/X"`, `"layers/NAME"` or
                `"obsm/NAME"`. For a modality, put `"mod/NAME/"` in front. A dict gives a matrix for
                each path, and the paths that it leaves out get `"X"`.
            obs: The columns of `obs` to load. With `[]`, batches have no `obs`. Default: all.
            var: The genes to load, as `"union"`, `"intersection"` or a list of names in the order
                that you want. A gene that an input lacks is zero, or NaN if `X` is dense. The
                choice holds for all the loader's data, until a later call changes it. By default
                all inputs must have the same genes in the same order.
            missing: With `"zero"`, each gene in `var` has its column even if no input has it, and
                absent genes are zero in a dense `X` too. This also holds for all the loader's data.
            storage_options: The settings for :doc:`URLs </docs/guides/clusters>`, as the keyword
                arguments of `obstore.store.from_url`.
            allow_files: Further folders from which the files
                :doc:`may take values </docs/reference/input-formats>`. By default an h5ad file
                reaches only HDF5 files in its own folder or below.
        """
        join = self._data.join.changed(var, missing)
        arrays, allowed = self._data.extras.arrays, _arguments.folders(allow_files)
        inputs = files.from_paths(paths, x, obs, arrays, storage_options, allowed)
        return self._add(inputs, join)

    def use_collection(
        self,
        collection: DatasetCollection | PathLike,
        *,
        load_adata: Callable[[zarr.Group], anndata.AnnData] | None = None,
        x: str = "X",
        obs: Iterable[str] | None = None,
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
    ) -> Self:
        """Add a preshuffled collection, and return the loader.

        A loader takes only one collection in this way.

        Args:
            collection: A `DatasetCollection`, or its path, URL or Zarr group.
            load_adata: A function that makes an AnnData of each dataset's Zarr group, in place of
                `x` and `obs`. By default `X` and `obs` are streamed from the files, and `var` holds
                the names of the genes.
            x: The matrix to load, as for `Loader.add_paths`.
            obs: The columns of `obs` to load. Default: all.
            var: The genes to load, as for `Loader.add_paths`.
            missing: With `"zero"`, a gene in `var` that the collection lacks keeps its column.
        """
        if not isinstance(collection, DatasetCollection):
            collection = DatasetCollection(collection, mode="r")
        collection._require_datasets()
        if self._has_collection:
            raise RuntimeError(
                "this loader already has a collection, and two that were shuffled apart do not mix "
                "well: shuffle them into one, or give both to add_paths"
            )
        options: dict[str, Any] = {"var": var, "missing": missing}
        if load_adata is None:
            place: Any = collection
            self.add_paths(place, x=x, obs=obs, **options, allow_files=collection._allowed)
        elif x != "X" or obs is not None:
            raise ValueError("load_adata chooses the matrix and obs itself: leave out x and obs")
        else:
            loaded = [(group, load_adata(group)) for group in collection]
            if self._engine.transforms.normalize_total:
                objects.check_totals_are_kept(loaded)
            self.add_adatas(
                [adata for _, adata in loaded], **options, allow_files=collection._allowed
            )
        self._has_collection = True
        return self

    def add_adata(
        self,
        adata: anndata.AnnData | mudata.MuData,
        *,
        x: str = "X",
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add an AnnData or a MuData, and return the loader.

        Args:
            adata: The object. An AnnData may be in memory or backed. Its matrix is treated as
                `Loader.add_dataset` describes.
            x: The matrix to load, as for `Loader.add_paths`.
            var: The genes to load, as for `Loader.add_paths`.
            missing: With `"zero"`, a gene in `var` that no input has keeps its column.
            allow_files: Further folders from which a backed object may take values.
        """
        return self.add_adatas([adata], x=x, var=var, missing=missing, allow_files=allow_files)

    def add_adatas(
        self,
        adatas: Iterable[anndata.AnnData | mudata.MuData],
        *,
        x: str = "X",
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add several AnnData or MuData objects, and return the loader.

        `adatas` lists the objects. `x`, `var`, `missing` and `allow_files` are as for
        `Loader.add_adata`.
        """
        numbered = enumerate(adatas, start=len(self._data.inputs))
        arrays, allowed = self._data.extras.arrays, _arguments.folders(allow_files)
        inputs = [_from_object(*pair, x, arrays, allowed) for pair in numbered]
        if not inputs:
            raise ValueError("adatas is empty: give at least one AnnData")
        return self._add(inputs, self._data.join.changed(var, missing))

    def add_dataset(
        self,
        dataset: BackingArray_T,
        obs: pd.DataFrame | None = None,
        var: pd.DataFrame | None = None,
        *,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add a matrix, or an array of more dimensions, and return the loader.

        Args:
            dataset: The array, whose first axis is the rows. A `zarr.Array`, an `h5py.Dataset` or a
                sparse dataset of anndata is read where it lies. A NumPy array in C order or a SciPy
                CSR matrix is not copied, so it must not change during an epoch. SciPy's other
                formats work too.
            obs: A data frame that describes its rows. Give one for all datasets or for none.
            var: A data frame that describes its columns. It must be the same for all datasets.
            allow_files: Further folders from which an array on disk may take values.
        """
        return self.add_datasets([dataset], [obs], [var], allow_files=allow_files)

    def add_datasets(
        self,
        datasets: Sequence[BackingArray_T],
        obs: Sequence[pd.DataFrame | None] | None = None,
        var: Sequence[pd.DataFrame | None] | None = None,
        *,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add several matrices, and return the loader.

        `datasets`, `obs` and `var` are lists with one entry for each matrix. Their entries, and
        `allow_files`, are as for `Loader.add_dataset`.
        """
        nothing = [None] * len(datasets)
        obs, var = nothing if obs is None else obs, nothing if var is None else var
        if not len(datasets) == len(obs) == len(var):
            raise ValueError("obs and var must each have one frame for every dataset")
        numbered = enumerate(zip(datasets, obs, var, strict=True), start=len(self._data.inputs))
        allowed = _arguments.folders(allow_files)
        return self._add(
            [
                objects.from_matrix(
                    number, matrix, rows, columns, gives_obs=rows is not None, allowed=allowed
                )
                for number, (matrix, rows, columns) in numbered
            ]
        )

    def _add(self, inputs: list[Input], join: GeneJoin | None = None) -> Self:
        if inputs:
            self._data.add(inputs, join)
            self._engine.forget_data()
            self._tracker.counter.note_change()
        return self
