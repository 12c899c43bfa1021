"""Private names of anndata, Dask, Zarr and fsspec. None of them is imported before it is used."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from annfeed._arguments import is_instance


def anndata_view_of(view: Any) -> tuple[Any, Any, Any]:
    """Return the AnnData that a view is cut from, and what selects its rows and columns."""
    return view._adata_ref, view._oidx, view._vidx


def dask_block_format(array: Any) -> str | None:
    """Return "csr" or "csc" for sparse blocks, without computing one."""
    return getattr(array._meta, "format", None)


def anndata_lazy_files(part: Any) -> set[Path]:
    """Return the HDF5 files that a Dask array or a frame from `read_lazy` is going to read."""
    if is_instance(part, "anndata.experimental.backed", "Dataset2D"):
        columns = part.ds.variables.values()
        named = {column.attrs.get("base_path_or_zarr_group") for column in columns}
        paths = {path for path in named if isinstance(path, Path)}
        return paths.union(*(anndata_lazy_files(column._data) for column in columns))
    layers = part.dask.layers.values() if is_instance(part, "dask.array", "Array") else ()
    given = (value for layer in layers for value, _ in getattr(layer, "indices", ()))
    reads = (each for each in given if isinstance(each, partial) and each.args)
    return {read.args[0] for read in reads if isinstance(read.args[0], Path)}


def zarr_refresh(group: Any) -> None:
    """Read a group's document again, into the same object."""
    now = type(group).open(group.store_path, zarr_format=None)
    object.__setattr__(group._async_group, "metadata", now.metadata)


def zarr_unwrapped(store: Any) -> Any:
    wraps = is_instance(store, "zarr.storage", "WrapperStore")
    return zarr_unwrapped(store._store) if wraps else store


def zarr_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop on which Zarr uses its stores."""
    from zarr.core.sync import sync

    async def running() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    return sync(running())


def fsspec_info(store: Any, key: str) -> Any:
    """Return an awaitable of what the file system under a store of Zarr's knows of an object."""
    return store.fs._info(f"{store.path.rstrip('/')}/{key}")
