"""Shuffling inputs into a collection."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, Self

from annfeed import _arguments
from annfeed._collection.stored import StoredCollection
from annfeed._inputs import places
from annfeed._obs import conditions
from annfeed._preshuffle import choices, cluster, groups, h5ad_folder, input_places, settings
from annfeed._preshuffle.reporter import Reporter
from annfeed._preshuffle.scratch import Scratch

if TYPE_CHECKING:
    import anndata
    import numpy as np
    from numpy.typing import DTypeLike

    from annfeed._arguments import PathLike


class ShufflesInputs(StoredCollection):
    _storage_options: Mapping[str, Any] | None

    def add_adatas(
        self,
        adata_paths: Iterable[Any] | PathLike,
        *,
        load_adata: Callable[[Any], anndata.AnnData] | None = None,
        groupby: str | Iterable[str] | None = None,
        var_subset: Iterable[str] | None = None,
        n_obs_per_chunk: int | None = None,
        shard_size: int | str | None = None,
        zarr_compressor: Iterable[Any] | None = settings.DEFAULT_COMPRESSORS,
        h5ad_compressor: Literal["gzip", "lzf"] | None = "gzip",
        dataset_size: int | str = "20GB",
        shuffle_chunk_size: int = 1000,
        shuffle: bool = True,
        rng: np.random.Generator | None = None,
        merge: Literal["same", "unique", "first", "only"] | None = None,
        x: str | Mapping[Any, str] = "X",
        obs: str | Iterable[str] | None = None,
        arrays: str | Iterable[str] | None = None,
        var_names: str | Mapping[Any, str] | None = None,
        repeated_genes: Literal["sum", "first", "unique"] | None = None,
        dtype: DTypeLike | None = None,
        new_genes: Literal["add"] | None = None,
        gene_order: Literal["frequency"] | None = None,
        where: conditions.Conditions = None,
        exclude: conditions.Conditions = None,
        min_genes: int | None = None,
        min_counts: float | None = None,
        rename_obs: Mapping[str, str] | None = None,
        assign: Mapping[Any, Mapping[str, Any]] | None = None,
        encoding: Literal["portable", "packed"] | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
        tmp_dir: PathLike | None = None,
        client: Any = None,
        storage_options: Mapping[str, Any] | None = None,
        allow_repeats: bool = False,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Shuffle the rows of some inputs into the collection, and return the collection.

        If the collection has rows already, the call is an append, which shuffles the old and the
        new rows together. It keeps the collection's grouping, encoding, chunks, shards and
        compressor, unless you give others.

        However the call ends, the collection is either the old one or the complete new one. After
        an interruption, the same call takes up the work. :doc:`The guide </docs/guides/choosing>`
        has examples of filtering cells and of making studies agree.

        Args:
            adata_paths: One input or a list of them. An input is a path, a URL, a collection, a
                Zarr or h5py group, an AnnData, a `Parquet` or a `Pieces`.
            x: The matrix that becomes `X`, such as `"raw/X"`. A dict gives a matrix for each input,
                and names the inputs as `assign` does.
            obs: The columns of `obs` to keep. `src_path` and the columns in `groupby` always stay.
                Default: all.
            arrays: The further arrays to keep, among `"layers/NAME"`, `"obsm/NAME"`, `"raw"` and
                `"mod/NAME/X"`. Default: all.
            var_subset: The genes to keep. Their order in this list does not matter, and an append
                keeps the collection's genes. Default: all.
            var_names: The column of `var` that names the genes, or a dict from input to column.
                Default: the index of `var`.
            repeated_genes: What becomes of an input's genes that share a name. `"sum"` adds them
                up, `"first"` keeps only the first, and `"unique"` renames them as
                `var_names_make_unique` does.
            new_genes: With `"add"`, an append keeps the genes that the collection lacks, and puts
                them after its own. By default they are left out.
            gene_order: `"frequency"` puts the genes that most rows have first, in `var` too, which
                makes counts take less room. An append keeps the collection's order.
            merge: Which columns of `var` several inputs keep. It is `"same"`, `"unique"`, `"first"`
                or `"only"`, as in `anndata.concat`. By default none are kept.
            dtype: The type of `X` and the layers. Floats may be rounded, and any other value that
                does not fit is an error. Default: a type that holds the values of all inputs.
            rename_obs: A dict from old to new column name. The other arguments use the new names.
            assign: A dict from an input to the columns that all its rows get, as in
                `{"a.h5ad": {"study": "A"}}`. Name an input by its path or its place in the list.
            where: A dict from column of `obs` to a value, a list of values or a slice. A new row is
                kept only if it meets all these conditions.
            exclude: Conditions like those of `where`. A new row that meets any of them is dropped.
            min_genes: The least number of values above zero that a new row must have in `X`. They
                are counted before any gene is left out.
            min_counts: The least sum that a new row must have in `X`, before any gene is left out.
            allow_repeats: Whether to take an input whose rows the collection or an earlier input
                has already. By default such an input is refused.
            load_adata: A function that makes an AnnData, lazy or not, of each input. This takes
                :doc:`more time and space </docs/reference/preshuffler>` than choosing with `x`,
                `obs`, `arrays` and `var_subset`.
            shuffle: With False, the inputs are joined in their own order.
            rng: A NumPy generator that gives the seed. By default the seed is that of an
                interrupted run, or else a fresh one.
            groupby: Columns of `obs` by which each dataset is sorted, for a `ClassSampler` or a
                `SetSampler`. The rows of a class stay shuffled. `[]` undoes a grouping.
            encoding: Any Zarr reader can open `"portable"`. `"packed"` is smaller and faster for
                counts, but opens only where annfeed is installed. A new collection is portable by
                default.
            n_obs_per_chunk: The rows in a stored chunk, on average if the matrix is sparse.
                Default: 64, or fewer to stay within 768 KiB.
            shard_size: The rows in a shard file, or its decoded size as text. Default: `"1GB"`.
            dataset_size: The rows in a dataset, or its decoded size as text.
            zarr_compressor: The Zarr codecs for the matrices, to which a checksum is added.
                Default: Blosc with lz4.
            h5ad_compressor: The compression of a collection of h5ad files, which is `"gzip"`,
                `"lzf"` or None. Each such file passes through memory whole, so `dataset_size`
                bounds the memory that is needed.
            memory: The most memory to use, in bytes or as text such as `"1.5GB"`. It does not
                change the result. Default: 4GB, or half of what this process may use if that is
                less.
            threads: The number of threads that do the work. Default: as for `Loader`.
            tmp_dir: The folder for temporary files. By default they lie in the collection or, if
                that is remote, in the system's temporary folder.
            client: A `dask.distributed.Client` whose
                :doc:`workers do the work </docs/guides/clusters>`, with the same result.
            storage_options: The settings for inputs that are URLs, in place of the collection's.
            allow_files: Further folders from which the inputs may take values, as for
                `Loader.add_paths`. The collection's own are allowed too.
            shuffle_chunk_size: It has no effect, since every row is placed on its own. It is
                accepted because annbatch has it.
        """
        self._require_writable()
        cluster.check_client(client)
        settings.choice("h5ad_compressor", h5ad_compressor, ["gzip", "lzf", None])
        options = self._storage_options if storage_options is None else storage_options
        inputs = input_places.list_inputs(
            adata_paths, x, options, has_reader=load_adata is not None
        )
        allowed = self._allowed + _arguments.folders(allow_files)
        naming = input_places.name_by_entry(
            "var_names", {} if var_names is None else var_names, inputs
        )
        assigned = input_places.by_entry("assign", choices.checked_assign(assign), inputs)
        chosen = {
            "allow_repeats": allow_repeats,
            "allow_files": allowed,
            **settings.content(var_subset, obs, arrays, merge, gene_order),
            **settings.harmonising(naming, repeated_genes, dtype, new_genes),
            **settings.layout(n_obs_per_chunk, shard_size, dataset_size, zarr_compressor),
            **choices.rows(where, exclude, min_genes, min_counts),
            **choices.columns(rename_obs, assigned),
            **settings.encoding(encoding, is_h5ad=self._is_h5ad),
            **settings.resources(memory, threads, tmp_dir),
            **settings.order(shuffle, rng, groupby),
        }
        with Reporter() as reporter:
            with (
                Scratch(tmp_dir, beside=self._path) as scratch,
                self._writing(h5ad_compressor, scratch) as output,
            ):
                placed = tuple(input_places.placed(entry, load_adata, chosen) for entry in inputs)
                summary = cluster.shuffle(client, placed, output, reporter, chosen)
            reporter.summarize(summary)
        return self

    def _writing(
        self, h5ad_compressor: str | None, scratch: Scratch
    ) -> AbstractContextManager[places.Place]:
        """Return a context with the place to shuffle into, which is the collection at its end."""
        if self._group is not None:
            return groups.writing(self._group, self._place)
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._is_h5ad:
                return h5ad_folder.writing(self._path, h5ad_compressor, scratch)
        return nullcontext(self._place)
