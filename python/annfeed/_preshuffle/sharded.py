"""Writing one AnnData in the shape of a collection's datasets."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from annfeed import _arguments
from annfeed._preshuffle import groups, settings
from annfeed._private_apis import containers
from annfeed.errors import RefusedError

if TYPE_CHECKING:
    import anndata
    import zarr

_ELEMENTS = {"X", "layers", "obs", "obsm", "obsp", "raw", "uns", "var", "varm", "varp"}
_WISHED_SETTINGS = {
    "allow_write_nullable_strings": True,
    "auto_shard_zarr_v3": True,
    "write_csr_csc_indices_with_min_possible_dtype": True,
}


def write_sharded(
    group: zarr.Group,
    adata: anndata.AnnData,
    *,
    n_obs_per_chunk: int = 64,
    shard_size: int | str = "1GB",
    compressors: Iterable[Any] | None = settings.DEFAULT_COMPRESSORS,
    key: str | None = None,
) -> None:
    """Write all of one AnnData to Zarr, unshuffled, with matrices stored as in a collection.

    Args:
        group: The Zarr v3 group to write to, in any store.
        adata: The AnnData to write.
        n_obs_per_chunk: The rows in a stored chunk, on average if the matrix is sparse.
        shard_size: The rows in a shard file, or its decoded size as text.
        compressors: The Zarr codecs for the matrices, to which a checksum is added. Default: Blosc
            with lz4.
        key: The member of `group` to write or replace. Without a key, `group` must be the root of
            its store. The store must then be empty, or hold only an AnnData, which an AnnData in
            memory replaces.
    """
    import anndata

    if group.metadata.zarr_format != 3:
        raise ValueError("shards need Zarr v3: open the group with zarr_format=3")
    if group.path and not key:
        raise ValueError(f"{group.name} is not its store's root: give its parent, and a key")
    if not key:
        _check_replaceable(group.store, adata)
    chunk_rows = _arguments.positive("n_obs_per_chunk", n_obs_per_chunk)
    shard = settings.rows_or_bytes("shard_size", shard_size)
    codecs = _with_checksum(compressors)
    root = PurePosixPath(group.name, key or "")

    def write(
        write_element: Any,
        parent: Any,
        name: str,
        element: Any,
        dataset_kwargs: Mapping[str, Any],
        *,
        iospec: Any,
    ) -> None:
        is_sparse = iospec.encoding_type in ("csr_matrix", "csc_matrix")
        storage = {}
        if is_sparse or (
            iospec.encoding_type == "array" and _has_rows(PurePosixPath(parent.name, name), root)
        ):
            shapes = _sparse_shapes if is_sparse else _dense_shapes
            storage = shapes(element, chunk_rows, *shard) | {"compressors": codecs}
        write_element(parent, name, element, dataset_kwargs={**dataset_kwargs, **storage})

    known: Any = {k: v for k, v in _WISHED_SETTINGS.items() if hasattr(anndata.settings, k)}
    with anndata.settings.override(**known):
        anndata.experimental.write_dispatched(group, key or "/", adata, callback=write)
    groups.consolidate(group.store)


def _check_replaceable(store: Any, adata: anndata.AnnData) -> None:
    """anndata empties the store before it writes at the root, other people's files included."""

    async def listed() -> set[str]:
        return {name async for name in store.list_dir("")} - {"zarr.json"}

    names = asyncio.run_coroutine_threadsafe(listed(), containers.zarr_loop()).result()
    if others := sorted(names - _ELEMENTS):
        raise RefusedError(
            f"{store}: writing at the root would delete {others[0]!r} and all else that is there; "
            "give a key, or write to an empty place"
        )
    matrices = adata.X, *adata.layers.values()
    if names and not all(
        isinstance(m, np.ndarray | None) or scipy.sparse.issparse(m) for m in matrices
    ):
        raise RefusedError(
            f"{store}: the AnnData there would be deleted before this one, which is not in memory "
            "and may be read from it, is written; write to an empty place"
        )


def _with_checksum(compressors: Any) -> list[Any]:
    from zarr.codecs import BloscCodec, Crc32cCodec

    if compressors is settings.DEFAULT_COMPRESSORS:
        # Zarr fits an object to each array's item size, which it does not do for JSON.
        compressors = [BloscCodec(**compressors[0]["configuration"])]
    codecs = list(compressors) if isinstance(compressors, Iterable) else [compressors]
    return [c for c in codecs if not isinstance(c, Crc32cCodec | None)] + [Crc32cCodec()]


def _has_rows(path: PurePosixPath, root: PurePosixPath) -> bool:
    matrices = root / "X", root / "raw/X"
    return path in matrices or path.parent in (root / "layers", root / "obsm", root / "obsp")


def _dense_shapes(array: Any, chunk_rows: int, shard_rows: int, shard_bytes: int) -> dict[str, Any]:
    rest = tuple(max(1, length) for length in array.shape[1:])
    shard_rows = shard_rows or shard_bytes // (math.prod(rest) * array.dtype.itemsize)
    return _shapes(array.shape[0], chunk_rows, shard_rows, rest)


def _sparse_shapes(
    matrix: Any, chunk_rows: int, shard_rows: int, shard_bytes: int
) -> dict[str, Any]:
    rows, count = max(1, matrix.shape[0]), _stored_count(matrix)
    # A value comes with an index, of four bytes in memory.
    shard_items = shard_rows * count // rows or shard_bytes // (matrix.dtype.itemsize + 4)
    return _shapes(count, chunk_rows * count // rows, shard_items, ())


def _stored_count(matrix: Any) -> int:
    """Return the number of values in a sparse matrix; for Dask, as its first block suggests."""
    if _arguments.is_instance(matrix, "dask.array", "Array"):
        return int(matrix.blocks[0, 0].compute().nnz * matrix.npartitions)
    if _arguments.is_instance(matrix, "anndata.abc", "CSRDataset", "CSCDataset"):
        return int(matrix.group["data"].shape[0])
    return int(matrix.nnz)


def _shapes(length: int, chunk: int, shard: int, rest: tuple[int, ...]) -> dict[str, Any]:
    chunk = max(1, min(chunk, length))
    shard = max(1, min(shard, length) // chunk) * chunk
    return {"chunks": (chunk, *rest), "shards": (shard, *rest)}
