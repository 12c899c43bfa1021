"""Where data lies: at a path, which the C library reads itself, or in a store that we serve."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from urllib.parse import unquote_to_bytes

from annfeed import _arguments, _core
from annfeed._arguments import PathLike
from annfeed._remote.place import Remote, is_url, shown

# Both can be pickled.
Place: TypeAlias = bytes | Remote
StorageOptions: TypeAlias = Mapping[str, Any] | None
_Default = TypeVar("_Default")


def is_collection(value: object) -> bool:
    return _arguments.is_instance(value, "annfeed", "DatasetCollection")


def is_place(value: object) -> bool:
    is_group = _arguments.is_instance(value, "zarr", "Group")
    return isinstance(value, str | bytes | os.PathLike) or is_group or is_collection(value)


def listed(given: Any) -> list[Any]:
    """Return one place or several as a list."""
    return [given] if is_place(given) else list(given)


def of(given: Any, options: StorageOptions = None) -> Place:
    """Return the place of a path, a URL, a zarr.Group or a DatasetCollection."""
    given = given._place if is_collection(given) else given
    if isinstance(given, Remote):
        return given
    if _arguments.is_instance(given, "zarr", "Group"):
        return of_zarr(given.store, given.path)
    given = without_file_scheme(given)
    return Remote.from_url(given, options) if is_url(given) else os.fsencode(given)


def without_file_scheme(given: PathLike | bytes) -> PathLike | bytes:
    if is_url(given) and (match := re.fullmatch(r"file://(?:localhost)?(/.*)", given)):
        return unquote_to_bytes(match[1])
    return given


def of_zarr(store: Any, path: str = "") -> Place:
    if _arguments.is_instance(store, "zarr.storage", "LocalStore"):
        return os.fsencode(Path(store.root, path).absolute())
    return Remote.from_zarr(store, path)


def opened(place: Place) -> bytes | _core.Store:
    return place if isinstance(place, bytes) else place.handle


def label(place: Place) -> str:
    return os.fsdecode(place) if isinstance(place, bytes) else place.name


def absolute(place: Place) -> Place:
    # abspath would drop a ".." together with the link before it.
    return os.fsencode(Path(os.fsdecode(place)).absolute()) if isinstance(place, bytes) else place


def _identity(given: Any) -> str:
    """Return the same text for two spellings of one path or URL, without any credentials."""
    given = without_file_scheme(label(of(given)) if is_collection(given) else given)
    return shown(os.fsdecode(given)) if is_url(given) else os.fsdecode(os.path.realpath(given))


def by_input(
    name: str, paths: Sequence[PathLike], choice: str | Mapping[Any, str], default: _Default
) -> list[str | _Default]:
    """Return what the argument of that name, one text or a dict by path, chooses for each path."""
    if isinstance(choice, str):
        return [choice] * len(paths)
    if not isinstance(choice, Mapping):
        raise TypeError(
            f"{name} must be a name or a dict from path to name, not {type(choice).__name__}"
        )
    chosen: dict[str, str] = {}
    for path, value in choice.items():
        if (earlier := chosen.setdefault(_identity(path), value)) is not value and earlier != value:
            raise ValueError(f"{name} names {_identity(path)} twice; give it one entry")
    resolved = [_identity(path) for path in paths] if chosen else [""] * len(paths)
    if unknown := chosen.keys() - set(resolved):
        raise ValueError(f"{name} names {min(unknown)}, which is not among the paths")
    return [chosen.get(path, default) for path in resolved]
