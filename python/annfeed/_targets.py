"""The places that a collection can have. The C library writes only Zarr, and only in a folder."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, Self

from annfeed import _core, _stores
from annfeed._arguments import PathLike
from annfeed.errors import RefusedError

_ROOT_DOCUMENT = "zarr.json"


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
def local_group(group: Any, folder: Path) -> Iterator[Path]:
    try:
        yield folder
    except BaseException:
        # Ctrl-C may have come just after the commit.
        with suppress(OSError, ValueError):
            _refresh(group)
        raise
    _refresh(group)
    _refresh_ancestors(group)


@contextmanager
def distant_group(group: Any, scratch: Scratch) -> Iterator[Path]:
    """Work on a copy in a folder, and commit that to the store as the C library does on a disk."""
    if not group.store.supports_deletes:
        raise RefusedError(f"{group}: this store cannot replace files; write to a folder instead")
    old_keys = _stores.keys(group)
    folder = _stores.download(group, scratch.new_path(".zarr"))
    yield folder
    plain_root = (folder / _ROOT_DOCUMENT).read_bytes()
    new_keys = {
        path.relative_to(folder).as_posix()
        for name in _dataset_names(folder)
        for path in (folder / name).rglob("*")
        if path.is_file()
    }
    # While both generations are there, the root's consolidated metadata says which one counts.
    if _stores.reopen(group).metadata.consolidated_metadata is None:
        _stores.consolidate(group.store, group.path)
    _stores.consolidate(folder)
    try:
        for key in new_keys:
            _stores.put(group, key, (folder / key).read_bytes())
    except BaseException:
        _stores.delete(group, new_keys)
        raise
    _stores.put(group, _ROOT_DOCUMENT, (folder / _ROOT_DOCUMENT).read_bytes())
    _refresh_ancestors(group)
    _stores.delete(group, [key for key in old_keys if not (folder / key).exists()])
    _stores.put(group, _ROOT_DOCUMENT, plain_root)
    _refresh(group)


@contextmanager
def h5ad_folder(path: Path, compression: Any, scratch: Scratch) -> Iterator[Path]:
    """Convert a Zarr collection to h5ad files, which appear all at once."""
    import anndata

    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise RefusedError(
            f"{path}: a collection of h5ad files needs a new or empty folder, and cannot be "
            "appended to; give this folder as one of the inputs of a new collection"
        )
    shuffled = scratch.new_path(".zarr")
    yield shuffled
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


def _refresh(group: Any) -> None:
    """Update the caller's object, which would otherwise write its old attributes back."""
    # Zarr has no public way to read a group's document again.
    object.__setattr__(group._async_group, "metadata", _stores.reopen(group).metadata)


def _refresh_ancestors(group: Any) -> None:
    """Update the consolidated metadata of outer groups, which lists datasets that are gone."""
    import zarr

    for ancestor in PurePosixPath(group.path).parents:
        path = "/".join(ancestor.parts)
        with suppress(FileNotFoundError):
            if zarr.open_group(group.store, path=path, mode="r").metadata.consolidated_metadata:
                _stores.consolidate(group.store, path)
