"""Opens Zarr groups, and keeps them up to date with what the C library writes behind them."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from annfeed._inputs import places
from annfeed._private_apis import containers


@contextmanager
def writing(group: Any, place: places.Place) -> Iterator[places.Place]:
    try:
        yield place
    except BaseException:
        # Ctrl-C may have come just after the commit.
        with suppress(Exception):
            containers.zarr_refresh(group)
        raise
    containers.zarr_refresh(group)
    _refresh_ancestors(group)


def reopen(group: Any) -> Any:
    """Return a group as it is now: a group object remembers its list of members."""
    import zarr

    # Consolidated metadata hides what was added since, and anndata refuses to write under it.
    return zarr.open_group(
        group.store_path,
        mode="r" if group.read_only else "r+",
        use_consolidated=False if group.store.supports_listing else None,
    )


def consolidate(store: Any, path: str = "") -> None:
    """List all that lies below a group in its own document, where the store allows that."""
    import zarr

    if store.supports_consolidated_metadata:
        # Zarr warns that this is not in its specification, and of files that are not its own.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zarr.consolidate_metadata(store, path)


def _refresh_ancestors(group: Any) -> None:
    """Update the consolidated metadata of outer groups, which lists datasets that are gone."""
    import zarr

    for ancestor in PurePosixPath(group.path).parents:
        path = "/".join(ancestor.parts)
        with suppress(FileNotFoundError):
            if zarr.open_group(group.store, path=path, mode="r").metadata.consolidated_metadata:
                consolidate(group.store, path)


def open_local(path: Path, *, writable: bool) -> Any:
    """Open a folder or, only for reading, the outermost group in a zip archive."""
    import zarr

    if not path.is_file():
        return zarr.open_group(path, mode="r+" if writable else "r", use_consolidated=False)
    with zipfile.ZipFile(path) as archive:
        parts = [name.rpartition("/") for name in archive.namelist()]
    root = min((folder for folder, _, name in parts if name in ("zarr.json", ".zgroup")), key=len)
    return zarr.open_group(zarr.storage.ZipStore(path, mode="r"), path=root, mode="r")
