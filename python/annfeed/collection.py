"""A preshuffled collection of datasets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from annfeed import _arguments, _core, _split
from annfeed._arguments import PathLike
from annfeed._collection.contents import CollectionContents
from annfeed._collection.stored import read_element
from annfeed._inputs import modalities, places
from annfeed._inputs.record import Record
from annfeed._obs import conditions
from annfeed._preshuffle import choices, cluster, groups, h5ad_folder, input_places, settings
from annfeed._preshuffle.reporter import Reporter
from annfeed._preshuffle.scratch import Scratch
from annfeed._remote.place import Remote
from annfeed._text import printable
from annfeed.errors import FormatError, PathNotFoundError

if TYPE_CHECKING:
    import anndata
    import zarr
    from numpy.typing import DTypeLike, NDArray

_MEASURED = "uns/annfeed/measured"
_GENE_SET = "uns/annfeed/gene_set"


@dataclass(frozen=True)
class Verification:
    """What reading a whole collection found. It is true when nothing is damaged or lost."""

    # One for each damaged or lost piece, naming the file, the element and the cause.
    problems: list[str]
    rows: int
    arrays: int
    chunks: int
    # In these, only the structure could be checked.
    chunks_without_checksum: int
    bytes: int

    def __bool__(self) -> bool:
        return not self.problems


class DatasetCollection(CollectionContents):
    """A collection in annbatch's layout. Only the `add_` methods change anything on disk.

    Args:
        group: The path or URL of the collection, or its Zarr group in any store.
        mode: With "r" and "r+" the path must exist; with "a" a missing one is an empty collection.
        is_collection_h5ad: The path is a directory of h5ad files rather than a Zarr store.
        storage_options: For URLs, also those of inputs: the keyword arguments of
            `obstore.store.from_url`.
        allow_files: Folders outside the collection to which links in it may lead.
    """

    def __init__(
        self,
        group: zarr.Group | PathLike,
        *,
        mode: Literal["a", "r", "r+"] = "a",
        is_collection_h5ad: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> None:
        if mode not in ("a", "r", "r+"):
            raise ValueError(f"mode must be 'a', 'r' or 'r+', not {mode!r}")
        self._read_only = mode == "r"
        self._is_h5ad = is_collection_h5ad
        self._storage_options = storage_options
        self._allowed = _arguments.folders(allow_files)
        self._group = None
        if _arguments.is_instance(group, "zarr", "Group"):
            self._group = group
            self._read_only |= self._group.read_only
        elif not isinstance(group, str | os.PathLike | Remote):
            raise TypeError(f"group must be a path or a zarr.Group, not {type(group).__name__}")
        self._place = places.absolute(places.of(group, storage_options))
        self._path = Path(os.fsdecode(self._place)) if isinstance(self._place, bytes) else None
        if is_collection_h5ad and (self._group is not None or self._path is None):
            raise ValueError("a collection of h5ad files lies in a local folder: give its path")
        if mode != "a" and self._group is None:
            if self._path is None:
                self._open_file()
            elif not self._path.exists():
                raise PathNotFoundError(f"{group}: there is no such collection; check the path")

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
        """Shuffle the rows of the inputs together with those that the collection already has.

        However the call ends, the collection is the old or the complete new one. After an
        interruption the same call takes up the work.
        An append keeps all that the collection holds, and its grouping, chunks, shards and
        compressor unless the call names others.

        Args:
            adata_paths: Paths, URLs, collections, Zarr or h5py groups, AnnData objects, `Parquet`
                or `Pieces`; or one of them.
            load_adata: Makes an AnnData, lazy or not, of each input. Its rows are set aside, in
                memory while they fit. `x`, `obs`, `arrays` and `var_subset` select without that.
            groupby: obs columns to sort each dataset by. Rows stay shuffled within a class. An
                empty list undoes the grouping of a collection.
            var_subset: The genes to keep. An append keeps those of the collection.
            n_obs_per_chunk: The rows in a stored chunk; on average, for a sparse matrix. By default
                64, or fewer to stay within 768 KiB.
            shard_size: The rows in a shard file, or its decoded size, by default "1GB" (2**30).
            zarr_compressor: Zarr codecs for the matrices, to which a checksum is added.
            h5ad_compressor: The compression of a collection of h5ad files. Each of those passes
                through memory whole, so `dataset_size` bounds the memory needed.
            dataset_size: The rows in a dataset, or its decoded size.
            shuffle_chunk_size: Unused, as every row is placed on its own.
            shuffle: False keeps the order of the inputs.
            rng: Gives the seed. Without one it is an interrupted run's, or else a fresh one.
            merge: Which var columns several inputs keep, as in `anndata.concat`.
            x: The matrix that becomes X, such as "raw/X"; or a dict from path to matrix.
            obs: The obs columns to keep; all by default.
            arrays: Which of "layers/NAME", "obsm/NAME", "raw" and "mod/NAME/X" to keep; all by
                default.
            var_names: The column of var that names the genes; or a dict from path to column.
            repeated_genes: What becomes of an input's genes that share a name: their "sum", the
                "first" alone, or "unique" names as from `var_names_make_unique`.
            dtype: Of X and the layers. Floats may be rounded; other misfits are an error.
            new_genes: With "add", an append puts genes that the collection lacks after its own.
            gene_order: "frequency" puts the genes that most rows have first, in var itself, which
                makes counts smaller. An append keeps the collection's order.
            where: From obs column to the values, or the slice, that a new row must have.
            exclude: Likewise; a new row that has any of them is dropped.
            min_genes: New rows with fewer values above zero in X are dropped.
            min_counts: Likewise for their sum. Both count before any gene is left out.
            rename_obs: From old to new column name. The other arguments go by the new names.
            assign: From an input's path, or its place in the list, to its constant obs columns.
            encoding: "portable" is what any Zarr reader can decode. "packed" is smaller and faster
                for whole numbers, and opens only where annfeed is installed. By default an append
                keeps the collection's, and a new collection is portable.
            memory: The budget, in bytes or as a size. By default "4GB", or half of what this
                process may use if that is less. It does not change the result.
            threads: By default, one for each core that this process may use.
            tmp_dir: The folder for temporary files; by default they lie with the collection or,
                if that is remote, in the system's temporary folder.
            client: A `dask.distributed.Client`, whose workers then do the work. They need the same
                annfeed, and must see local inputs, the collection and `tmp_dir` at the same paths.
                `memory` and `threads` are those of each worker process. The result is the same.
            storage_options: For inputs that are URLs, in place of the collection's.
            allow_repeats: Take an input whose rows the collection or an earlier input has already.
            allow_files: As for `Loader.add_paths`, in addition to the collection's.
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

    def split(
        self,
        by: str | Iterable[str] | None = None,
        fractions: Sequence[float] = (0.9, 0.1),
        rng: np.random.Generator | None = None,
        *,
        holdout: conditions.Conditions | Sequence[conditions.Conditions] = None,
        shared: conditions.Conditions = None,
    ) -> _split.Masks:
        """Divide the rows into parts, as boolean masks for samplers.

        After an append, the same call keeps the old rows in their parts and deals out the new ones.

        Args:
            by: obs columns whose groups, such as donors, each go to one part whole. Without it,
                rows are split at random: into ranges if the collection is uniformly shuffled.
            fractions: The share of the rows that each part should come close to.
            rng: By default seed 0, so that all ranks of a run agree.
            holdout: In place of those three, names the rows of the second part, as `where` does in
                `mask`: `{("cell_line", "drug"): [("A549", "aspirin")]}`. A list gives more parts.
            shared: Names rows that are in every part, such as controls: `{"drug": "DMSO"}`.

        Raises:
            ValueError: An append with `groupby` has left no way to keep the rows in their parts.
        """
        self._require_datasets()
        common = None if shared is None else _split.named_rows("shared", shared, self._open_obs)
        if holdout is None:
            parts = self._split_at_random(by, _split.checked_fractions(fractions), rng, common)
        elif by is None and rng is None and tuple(fractions) == (0.9, 0.1):
            parts = _split.by_names(holdout, self._open_obs)
        else:
            raise ValueError(
                'holdout names the parts itself, as in holdout={"drug": ["taxol"]}: leave out by, '
                "fractions and rng"
            )
        return parts if common is None else _split.with_shared(parts, common)

    def _split_at_random(
        self,
        by: str | Iterable[str] | None,
        shares: NDArray[np.float64],
        rng: np.random.Generator | None,
        shared: NDArray[np.bool_] | None,
    ) -> _split.Masks:
        rng = np.random.default_rng(0 if rng is None else rng)
        if by is None:
            return _split.by_rows(self.n_obs, shares, rng, self._record_for_split(grouped=False))
        columns = self.obs(list(_arguments.names("by", by)))
        additions = _split.additions(self._record_for_split(grouped=True), self.obs)
        return _split.by_groups(columns, shares, rng, additions, shared)

    def _record_for_split(self, *, grouped: bool) -> Record:
        """Rows are dealt out by their positions, and so are groups once there was an append."""
        record = self._record()
        if len(record.versions) > (1 if grouped else 0):
            self._open_file().check_row_order()
        return record

    def _record(self) -> Record:
        return Record.of(self._open_file())

    def verify(self, *, threads: int | None = None) -> Verification:
        """Read everything, and list each piece that is damaged or lost."""
        thread_count = _arguments.positive_or_0("threads", threads)
        notices: list[tuple[str, bool]] = []
        with Reporter(unit="chunks") as reporter:
            place = places.opened(self._place)
            counts = _core.verify(place, thread_count, reporter.progress, notices, self._allowed)
        return Verification(
            [printable(text) for text, is_problem in notices if is_problem], *counts
        )

    def measured(self) -> pd.DataFrame:
        """Tell a zero that was measured from one that stands for a gene which its input lacks.

        Returns:
            Booleans, with a row for each input, named as in `obs["src_path"]`, and a column for
            each gene. Inputs that annfeed did not see itself, such as annbatch's, have no row.
            Those behind a collection's dataset are named as in `obs["original_src_path"]`.
        """
        first = None if self._is_h5ad else next(iter(self), None)
        known = []
        if first is not None and _MEASURED in first:
            inputs = self._record().inputs
            known = list(dict.fromkeys((path, row) for path, row in inputs if row >= 0))
            known += self._sets_within([path for path, row in inputs if row < 0])
        if first is None or not known:
            raise FormatError(
                f"{places.label(self._place)}: there is no record of which input measured which "
                "gene; only a Zarr collection with an X that annfeed wrote has one"
            )
        self._open_file().check_gene_order()
        return pd.DataFrame(
            read_element(first[_MEASURED])[[row for _, row in known]],
            index=pd.Index([path for path, _ in known], name="src_path"),
            columns=read_element(first["var"]).index,
        )

    def _sets_within(self, paths: list[str]) -> list[tuple[str, int]]:
        """Rows of these inputs that came from a collection's dataset each know their set."""
        if not paths or not all(_GENE_SET in dataset for dataset in self):
            return []
        self._open_file().check_row_order()
        has_originals = "obs/original_src_path" in next(iter(self))
        columns = ["src_path", "original_src_path"] if has_originals else ["src_path"]
        obs = self.obs(columns)
        obs["set"] = np.concatenate([read_element(dataset[_GENE_SET]) for dataset in self])
        found = obs[obs["src_path"].isin(paths) & (obs["set"] >= 0)].drop_duplicates()
        return sorted(set(zip(map(str, found[columns[-1]]), found["set"], strict=True)))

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


def load_backed(group: zarr.Group, arrays: Iterable[str] = ()) -> anndata.AnnData:
    """Return a dataset as an AnnData whose X, and those further arrays, stay in the store."""
    import anndata
    import zarr

    def backed(path: str) -> Any:
        node = group[path]
        return node if isinstance(node, zarr.Array) else anndata.io.sparse_dataset(node)

    parts: dict[str, Any] = {}
    for path in arrays:
        modality, own = modalities.split(path)
        if modality:
            stored, stored_var = modalities.stored_keys(modality, own)
            path = f"obsm/{stored}"
            if stored_var and path in group:
                parts.setdefault("uns", {})[stored_var] = read_element(group[f"uns/{stored_var}"])
        if (path := "raw/X" if path == "raw" else path) in group:
            kind, _, key = path.partition("/")
            parts.setdefault(kind, {})[key] = backed(path)
    if "raw" in parts:
        parts["raw"]["var"] = read_element(group["raw/var"])[[]]
    obs, var = read_element(group["obs"]), read_element(group["var"])[[]]
    return anndata.AnnData(X=backed("X"), obs=obs, var=var, **parts)
