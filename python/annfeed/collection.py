"""A preshuffled collection of datasets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from annfeed import _arguments, _core, _split
from annfeed._arguments import PathLike
from annfeed._collection.contents import CollectionContents
from annfeed._collection.shuffling import ShufflesInputs
from annfeed._collection.stored import read_element
from annfeed._inputs import modalities, places
from annfeed._inputs.record import Record
from annfeed._obs import conditions
from annfeed._preshuffle.reporter import Reporter
from annfeed._remote.place import Remote
from annfeed._text import printable
from annfeed.errors import FormatError, PathNotFoundError

if TYPE_CHECKING:
    import anndata
    import zarr
    from numpy.typing import NDArray

_MEASURED = "uns/annfeed/measured"
_GENE_SET = "uns/annfeed/gene_set"


@dataclass(frozen=True)
class Verification:
    """What `DatasetCollection.verify` found. It is true when nothing is damaged or lost.

    Attributes:
        problems: A message for each damaged or lost piece, which names the file, the element and
            the cause.
        rows: The number of rows that were read.
        arrays: The number of arrays that were read.
        chunks: The number of stored chunks that were read.
        chunks_without_checksum: The number of chunks in which only the structure could be checked.
        bytes: The number of bytes that were read.
    """

    problems: list[str]
    rows: int
    arrays: int
    chunks: int
    chunks_without_checksum: int
    bytes: int

    def __bool__(self) -> bool:
        return not self.problems


class DatasetCollection(CollectionContents, ShufflesInputs):
    """The rows of many files, stored in a random order so that they load fast and well mixed.

    Fill it once with `add_adatas`, as :doc:`the guide </docs/guides/preshuffling>` describes, and
    then give it to a `Loader`. Only the methods whose names begin with `add_` change anything on
    disk. The layout is that of annbatch.

    A loop over a collection gives the Zarr group of each of its datasets, which is writable unless
    the mode is `"r"`. Reading from a path that does not exist raises `PathNotFoundError`.

    Example:
        >>> collection = annfeed.DatasetCollection("new_atlas.zarr")
        >>> collection.add_adatas(["study1.h5ad", "study2.h5ad"], encoding="packed")
        >>> train, validation = collection.split(by="donor")
        >>> t_cells = collection.to_anndata(collection.mask(where={"cell_type": "T"}))

    Args:
        group: The path or URL of the collection, or its Zarr group in any store. Nothing is created
            there before `add_adatas`.
        mode: With `"a"`, a path that does not exist is an empty collection. With `"r+"` the path
            must exist, and `"r"` also refuses all changes.
        is_collection_h5ad: Whether the collection is a local folder of h5ad files, and not a Zarr
            store. Such a folder cannot be appended to.
        storage_options: The settings for URLs, as the keyword arguments of
            `obstore.store.from_url`. They also hold for the inputs.
        allow_files: Folders outside the collection to which links in it may lead. They also hold
            for the inputs.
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

    def split(
        self,
        by: str | Iterable[str] | None = None,
        fractions: Sequence[float] = (0.9, 0.1),
        rng: np.random.Generator | None = None,
        *,
        holdout: conditions.Conditions | Sequence[conditions.Conditions] = None,
        shared: conditions.Conditions = None,
    ) -> _split.Masks:
        """Divide the rows into parts, such as for training and validation.

        After an append, the same call keeps the old rows in their parts and deals out the new ones.

        Args:
            by: Columns of `obs` whose groups, such as donors, each go to one part whole. By default
                the rows are split at random, into ranges if the collection is uniformly shuffled.
            fractions: The share of the rows that each part should come close to.
            rng: A NumPy generator that decides the split. By default the seed is 0, so that all
                ranks of a run agree.
            holdout: Conditions that name the rows of the second part, as in
                `{("cell_line", "drug"): [("A549", "aspirin")]}`. A list of such dicts gives further
                parts. It takes the place of `by`, `fractions` and `rng`.
            shared: Conditions that name the rows which belong to every part, such as the controls
                `{"drug": "DMSO"}`.

        Returns:
            One array of booleans for each part, to give to a loader or a sampler as `mask`.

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
        """Read everything, and return a `Verification` that lists each damaged or lost piece.

        Args:
            threads: The number of threads that read and decode. Default: as for `Loader`.
        """
        thread_count = _arguments.positive_or_0("threads", threads)
        notices: list[tuple[str, bool]] = []
        with Reporter(unit="chunks") as reporter:
            place = places.opened(self._place)
            counts = _core.verify(place, thread_count, reporter.progress, notices, self._allowed)
        return Verification(
            [printable(text) for text, is_problem in notices if is_problem], *counts
        )

    def measured(self) -> pd.DataFrame:
        """Tell which input measured which gene, so that true zeros can be told from absent genes.

        Returns:
            A data frame of booleans, with a row for each input and a column for each gene. The
            inputs are named as in `obs["src_path"]`, and those behind a collection's dataset as in
            `obs["original_src_path"]`. Inputs that annfeed did not see itself, such as annbatch's,
            have no row.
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


def load_backed(group: zarr.Group, arrays: Iterable[str] = ()) -> anndata.AnnData:
    """Return a dataset of a collection as an AnnData whose `X` stays on disk.

    It can serve as `load_adata` for `Loader.use_collection`.

    Args:
        group: The Zarr group of the dataset.
        arrays: Further arrays to include, such as `"layers/counts"`. They stay on disk too.
    """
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
