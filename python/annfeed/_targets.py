"""What writing a collection takes beyond the C library: Zarr's own objects, and h5ad files."""

import itertools
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, Self

from annfeed import _core, _places
from annfeed._arguments import PathLike
from annfeed.errors import RefusedError


class Scratch:
    """A context for temporary files, in a folder that is made only once it is needed."""

    def __init__(self, parent: PathLike | None, *, beside: Path | None) -> None:
        self._parent = beside.parent if parent is None and beside is not None else parent
        self._folder: Path | None = None
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def new_path(self, suffix: str = "") -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="annfeed-tmp-", dir=self._parent))
        return self._folder / f"{next(self._numbers)}{suffix}"


@contextmanager
def in_group(group: Any, place: _places.Place) -> Iterator[_places.Place]:
    try:
        yield place
    except BaseException:
        # Ctrl-C may have come just after the commit.
        with suppress(Exception):
            _refresh(group)
        raise
    _refresh(group)
    _refresh_ancestors(group)


@contextmanager
def h5ad_folder(path: Path, compression: Any, scratch: Scratch) -> Iterator[_places.Place]:
    """Convert a Zarr collection to h5ad files, which appear all at once."""
    import anndata

    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RefusedError(
            f"{path}: a collection of h5ad files needs a new or empty folder, and cannot be "
            "appended to; give this folder as one of the inputs of a new collection"
        )
    shuffled = scratch.new_path(".zarr")
    yield os.fsencode(shuffled)
    with (
        Scratch(None, beside=path) as nearby,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        built = nearby.new_path()
        built.mkdir()
        for number, name in enumerate(_dataset_names(shuffled)):
            file = built / f"dataset_{number}.h5ad"
            anndata.read_zarr(shuffled / name).write_h5ad(
                file, compression=compression, convert_strings_to_categoricals=False
            )
            _sync(file)
            shutil.rmtree(shuffled / name)
        _sync(built)
        built.rename(path)
        _sync(path.parent)


def _dataset_names(folder: Path) -> list[str]:
    return _core.File(os.fsencode(folder)).dataset_names()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def reopen(group: Any) -> Any:
    """Return a group as it is now: a group object remembers its list of members."""
    return type(group).open(group.store_path, zarr_format=None)


def consolidate(store: Any, path: str = "") -> None:
    """List all that lies below a group in its own document, where the store allows that."""
    import zarr

    if getattr(store, "supports_consolidated_metadata", True):
        # Zarr warns that this is not in its specification, and of files that are not its own.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zarr.consolidate_metadata(store, path)


def _refresh(group: Any) -> None:
    """Update the caller's object, which would otherwise write its old attributes back."""
    # Zarr has no public way to read a group's document again.
    object.__setattr__(group._async_group, "metadata", reopen(group).metadata)


def _refresh_ancestors(group: Any) -> None:
    """Update the consolidated metadata of outer groups, which lists datasets that are gone."""
    import zarr

    for ancestor in PurePosixPath(group.path).parents:
        path = "/".join(ancestor.parts)
        with suppress(FileNotFoundError):
            if zarr.open_group(group.store, path=path, mode="r").metadata.consolidated_metadata:
                consolidate(group.store, path)
