"""A preshuffled collection of datasets."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from annfeed import (
    _arguments,
    _core,
    _frames,
    _matrices,
    _settings,
    _split,
    _staging,
    _stores,
    _tables,
    _targets,
)
from annfeed._arguments import PathLike
from annfeed._reporter import Reporter
from annfeed.errors import FormatError, PathNotFoundError, RefusedError

if TYPE_CHECKING:
    import anndata
    import zarr

_DATASET_NAME = re.compile(r"dataset_(\d+)(\.h5ad)?")
_ENCODING = "annbatch-preshuffled"
_WORK_FOLDER = ".annfeed"
_MEASURED = "uns/annfeed/measured"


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


class DatasetCollection:
    """A collection in annbatch's layout. Only `add_adatas` creates or changes anything on disk.

    Args:
        group: The path of the collection, or its Zarr group.
        mode: With "r" and "r+" the path must exist; with "a" a missing one is an empty collection.
        is_collection_h5ad: The path is a directory of h5ad files rather than a Zarr store.
    """

    def __init__(
        self,
        group: zarr.Group | PathLike,
        *,
        mode: Literal["a", "r", "r+"] = "a",
        is_collection_h5ad: bool = False,
    ) -> None:
        if mode not in ("a", "r", "r+"):
            raise ValueError(f"mode must be 'a', 'r' or 'r+', not {mode!r}")
        self._read_only = mode == "r"
        self._is_h5ad = is_collection_h5ad
        self._group: Any = None
        # None for a group that is not in a directory, which only zarr can list.
        self._path: Path | None = None
        if isinstance(group, str | os.PathLike):
            if "://" in os.fspath(group):
                raise ValueError(f"{group}: URLs are not supported; copy the collection to a disk")
            self._path = Path(group).absolute()
            if mode != "a" and not self._path.exists():
                raise PathNotFoundError(f"{group}: there is no such collection; check the path")
        elif not _matrices.is_instance(group, "zarr", "Group"):
            raise TypeError(f"group must be a path or a zarr.Group, not {type(group).__name__}")
        elif is_collection_h5ad:
            raise ValueError("a zarr.Group is not a collection of h5ad files: give a path")
        else:
            self._group = group
            self._read_only |= group.read_only
            self._path = _stores.local_path(group)

    @property
    def is_empty(self) -> bool:
        """Whether the place holds no collection, or one without datasets."""
        return not self._dataset_names()

    def __iter__(self) -> Iterator[zarr.Group]:
        """Yield the Zarr group of each dataset, in row order."""
        if self._is_h5ad:
            raise ValueError("a collection of h5ad files has no Zarr groups to iterate over")
        if names := self._dataset_names():
            root = self._open_root()
            yield from (root[name] for name in names)

    def obs(self, columns: list[str] | None = None) -> pd.DataFrame:
        """Read the obs of all rows into memory, with categories unified over the datasets.

        Args:
            columns: The columns to read; all by default. An empty list gives an empty frame.
        """
        names = None if columns is None else _arguments.names("columns", columns)
        if names == () or self.is_empty:
            return pd.DataFrame()
        if self._path is None:
            frames = [_read_element(group["obs"]) for group in self]
            return _frames.stack([f if names is None else f[list(names)] for f in frames])
        table = _core.File(os.fsencode(self._path)).open_obs(names)
        return pd.DataFrame() if table is None else _tables.read_table(table)

    def add_adatas(
        self,
        adata_paths: Iterable[Any] | PathLike,
        *,
        load_adata: Callable[[Any], anndata.AnnData] | None = None,
        groupby: str | Iterable[str] | None = None,
        var_subset: Iterable[str] | None = None,
        n_obs_per_chunk: int | None = None,
        shard_size: int | str = "1GB",
        zarr_compressor: Iterable[Any] | None = _settings.DEFAULT_COMPRESSORS,
        h5ad_compressor: Literal["gzip", "lzf"] | None = "gzip",
        dataset_size: int | str = "20GB",
        shuffle_chunk_size: int = 1000,
        shuffle: bool = True,
        rng: np.random.Generator | None = None,
        merge: Literal["same", "unique", "first", "only"] | None = None,
        x: str | Mapping[Any, str] = "X",
        obs: str | Iterable[str] | None = None,
        arrays: str | Iterable[str] | None = None,
        encoding: Literal["portable", "packed"] | None = None,
        memory: int | str | None = None,
        threads: int | None = None,
        tmp_dir: PathLike | None = None,
    ) -> Self:
        """Shuffle the rows of the inputs together with those that the collection already has.

        However the call ends, the collection is the old or the complete new one. After an
        interruption the same call takes up the work, if inputs and collection are on a disk.

        Args:
            adata_paths: Paths, Zarr or h5py groups, or AnnData objects; or one of them.
            load_adata: Makes an AnnData, lazy or not, of each input, which is then copied to a
                temporary file. `x`, `obs`, `arrays` and `var_subset` select without that copy.
            groupby: obs columns to sort each dataset by. Rows stay shuffled within a class.
            var_subset: The genes to keep. An append keeps those of the collection.
            n_obs_per_chunk: The rows in a stored chunk; on average, for a sparse matrix. By default
                64, or fewer to stay within 768 KiB.
            shard_size: The rows in a shard file, or its decoded size, such as "1GB" (2**30).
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
            arrays: Which of "layers/NAME", "obsm/NAME" and "raw" to keep; all by default.
            encoding: "portable" is what any Zarr reader can decode. "packed" is smaller and faster
                for whole numbers, and opens only where annfeed is installed. By default an append
                keeps the collection's, and a new collection is portable.
            memory: The budget, in bytes or as a size. By default "4GB", or half of what this
                process may use if that is less. It does not change the result.
            threads: By default, one for each core that this process may use.
            tmp_dir: The folder for temporary files; by default they lie with the collection.
        """
        if self._read_only:
            raise RefusedError("the collection is open for reading only; open it with mode='a'")
        _settings.choice("h5ad_compressor", h5ad_compressor, ["gzip", "lzf", None])
        inputs = _staging.list_inputs(adata_paths, x)
        settings = {
            **_settings.content(var_subset, obs, arrays, merge),
            **_settings.layout(n_obs_per_chunk, shard_size, dataset_size, zarr_compressor),
            **_settings.encoding(encoding, is_h5ad=self._is_h5ad),
            **_settings.resources(memory, threads, tmp_dir),
            **_settings.order(shuffle, rng, groupby),
        }
        with Reporter() as reporter:
            with (
                _targets.Scratch(tmp_dir, beside=self._path) as scratch,
                self._writing(h5ad_compressor, scratch) as output,
            ):
                staged = tuple(_staging.stage(entry, load_adata, scratch) for entry in inputs)
                summary = _core.shuffle(
                    staged, os.fsencode(output), reporter.progress, reporter.notices, **settings
                )
            reporter.summarize(summary)
        return self

    def split(
        self,
        by: str | Iterable[str] | None = None,
        fractions: Sequence[float] = (0.9, 0.1),
        rng: np.random.Generator | None = None,
    ) -> _split.Masks:
        """Divide the rows into parts, as boolean masks for samplers. An append outdates them.

        Args:
            by: obs columns whose groups, such as donors, each go to one part whole. Without it,
                rows are split at random: into ranges if the collection is uniformly shuffled.
            fractions: The share of the rows that each part should come close to.
            rng: By default seed 0, so that all ranks of a run agree.
        """
        if self.is_empty:
            raise ValueError("the DatasetCollection is empty: check its path")
        shares = _split.checked_fractions(fractions)
        rng = np.random.default_rng(0 if rng is None else rng)
        if by is not None:
            return _split.by_groups(self.obs(list(_arguments.names("by", by))), shares, rng)
        record = {} if self._is_h5ad else self._open_root().attrs.get("annfeed", {})
        rows = self._row_count()
        uniform = record.get("shuffled") and not record.get("groupby") and record["rows"] == rows
        return _split.by_rows(rows, shares, rng, contiguous=bool(uniform))

    def _row_count(self) -> int:
        table = None if self._path is None else _core.File(os.fsencode(self._path)).open_obs(())
        return len(self.obs()) if table is None else table.row_count()

    def verify(self, *, threads: int | None = None) -> Verification:
        """Read everything, and list each piece that is damaged or lost."""
        thread_count = _settings.thread_count(threads)
        notices: list[tuple[str, bool]] = []
        with Reporter(unit="chunks") as reporter, _targets.Scratch(None, beside=None) as scratch:
            path = self._path or _stores.download(self._group, scratch.new_path(".zarr"))
            counts = _core.verify(os.fsencode(path), thread_count, reporter.progress, notices)
        return Verification([message for message, is_problem in notices if is_problem], *counts)

    def measured(self) -> pd.DataFrame:
        """Tell a zero that was measured from one that stands for a gene which its input lacks.

        Returns:
            Booleans, with a row for each input, named as in `obs["src_path"]`, and a column for
            each gene. Inputs that annfeed did not see itself, such as annbatch's, have no row.
        """
        first = None if self._is_h5ad else next(iter(self), None)
        known = []
        if first is not None and _MEASURED in first:
            inputs = self._open_root().attrs.get("annfeed", {}).get("inputs", [])
            known = [entry for entry in inputs if "measured" in entry]
        if first is None or not known:
            raise FormatError(
                f"{self._path or self._group}: there is no record of which input measured which "
                "gene; only a Zarr collection with an X that annfeed wrote has one"
            )
        return pd.DataFrame(
            _read_element(first[_MEASURED])[[entry["measured"] for entry in known]],
            index=pd.Index([entry["path"] for entry in known], name="src_path"),
            columns=_read_element(first["var"]).index,
        )

    def _writing(
        self, h5ad_compressor: str | None, scratch: _targets.Scratch
    ) -> AbstractContextManager[Path]:
        """Return a context with the folder to shuffle into, which is the collection at its end."""
        if self._path is None:
            return _targets.distant_group(self._group, scratch)
        if self._group is not None:
            return _targets.local_group(self._group, self._path)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._is_h5ad:
            return _targets.h5ad_folder(self._path, h5ad_compressor, scratch)
        return nullcontext(self._path)

    def _open_root(self) -> Any:
        """Return the root group as it is now: a group object remembers its list of members."""
        import zarr

        if self._group is None:
            return zarr.open_group(self._path, mode="r")
        return _stores.reopen(self._group)

    def _dataset_names(self) -> list[str]:
        if self._path is None:
            root = self._open_root()
            if root.attrs.get("encoding-type") != _ENCODING:
                return []
            found = filter(None, map(_DATASET_NAME.fullmatch, root.keys()))
            return [match[0] for match in sorted(found, key=lambda match: int(match[1]))]
        if not self._path.exists() or (self._path.is_dir() and _awaits_creation(self._path)):
            return []
        file = _core.File(os.fsencode(self._path))
        return file.dataset_names() if file.is_collection() else []


def _awaits_creation(folder: Path) -> bool:
    """Return whether a folder has no datasets, or only those of an unfinished first shuffle."""
    root = folder / "zarr.json"
    if root.exists() and _ENCODING.encode() in root.read_bytes():
        return False
    names = os.listdir(folder)
    return _WORK_FOLDER in names or not any(map(_DATASET_NAME.fullmatch, names))


def _read_element(node: Any) -> Any:
    import anndata

    return anndata.io.read_elem(node)


def load_backed(group: zarr.Group, arrays: Iterable[str] = ()) -> anndata.AnnData:
    """Return a dataset as an AnnData whose X, and those further arrays, stay in the store."""
    import anndata
    import zarr

    def backed(path: str) -> Any:
        node = group[path]
        return node if isinstance(node, zarr.Array) else anndata.io.sparse_dataset(node)

    parts: dict[str, Any] = {}
    for path in arrays:
        if path in group:
            kind, _, key = path.partition("/")
            parts.setdefault(kind, {})[key] = backed(path)
    if "raw" in parts:
        parts["raw"]["var"] = _read_element(group["raw/var"])[[]]
    obs, var = _read_element(group["obs"]), _read_element(group["var"])[[]]
    return anndata.AnnData(X=backed("X"), obs=obs, var=var, **parts)
