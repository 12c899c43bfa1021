"""Zarr groups as the files that they consist of, in whatever store."""

import warnings
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from annfeed import _matrices
from annfeed.errors import FormatError


def local_path(group: Any) -> Path | None:
    """Return the folder of a group, if it has one."""
    if _matrices.is_instance(group.store, "zarr.storage", "LocalStore"):
        return Path(group.store.root, group.path).absolute()
    return None


def reopen(group: Any) -> Any:
    return type(group).open(group.store_path, zarr_format=None)


def keys(group: Any) -> list[str]:
    """Return the keys below a group, relative to it."""
    prefix = f"{group.path}/" if group.path else ""

    async def collect() -> list[str]:
        return [key.removeprefix(prefix) async for key in group.store.list_prefix(prefix)]

    found: list[str] = _wait(collect())
    return found


def download(group: Any, folder: Path) -> Path:
    """Copy a group into a new folder, and return that."""
    folder.mkdir()
    for key in keys(group):
        relative = PurePosixPath(key)
        if relative.is_absolute() or ".." in relative.parts:
            raise FormatError(f"{group}: the key {key!r} leads out of the group; remove it")
        # Some stores list folders too.
        if key and not key.endswith("/"):
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(_wait((group.store_path / key).get()).to_bytes())
    return folder


def put(group: Any, key: str, content: bytes) -> None:
    from zarr.buffer import cpu

    _wait((group.store_path / key).set(cpu.Buffer.from_bytes(content)))


def delete(group: Any, doomed: Iterable[str]) -> None:
    for key in doomed:
        _wait((group.store_path / key).delete())


def consolidate(store: Any, path: str = "") -> None:
    """List all that lies below a group in its own document, where the store allows that."""
    import zarr

    if getattr(store, "supports_consolidated_metadata", True):
        # Zarr warns that this is not in its specification, and of files that are not its own.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zarr.consolidate_metadata(store, path)


def _wait(coroutine: Any) -> Any:
    from zarr.core.sync import sync

    return sync(coroutine)
