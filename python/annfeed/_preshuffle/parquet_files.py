"""Finds Parquet files, here or at URLs, and opens them for pyarrow."""

from __future__ import annotations

import glob
import io
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from annfeed._arguments import PathLike
from annfeed._inputs import places
from annfeed._remote import service
from annfeed._remote.place import Remote, is_url
from annfeed.errors import (
    AnnfeedError,
    CorruptDataError,
    FormatError,
    PathNotFoundError,
    StorageError,
)

T = TypeVar("T")

_SUFFIXES = ".parquet", ".pq"
_REQUESTS_AT_ONCE = 32


def require_pyarrow() -> None:
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError as error:
        raise ImportError("Parquet files need pyarrow: pip install 'annfeed[parquet]'") from error


@dataclass(frozen=True)
class File:
    """One version of a file. Can be pickled."""

    label: str
    place: places.Place
    size: int
    version: int

    @classmethod
    def at(cls, path: PathLike, options: places.StorageOptions) -> File:
        return _existing(places.of(path, options))

    def open(self) -> Any:
        import pyarrow

        if isinstance(self.place, bytes):
            return pyarrow.OSFile(self.place)
        return pyarrow.PythonFile(_RemoteFile(self, self.place), "r")

    def check_version(self, now: service.Found | None = None) -> None:
        now = now or _look_up(self.place)
        if not now.exists or now.version != self.version:
            raise CorruptDataError(
                f"{self.label}: it changed while it was being shuffled; run the command again"
            )

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn pyarrow's errors into ours."""
        import pyarrow

        try:
            yield
        except (AnnfeedError, MemoryError):
            raise
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            if getattr(error, "errno", None):
                raise StorageError(f"{self.label}: cannot read it: {cause}") from None
            if isinstance(error, NotImplementedError):
                raise FormatError(f"{self.label}: pyarrow cannot read it: {cause}") from None
            self.check_version()
            raise CorruptDataError(
                f"{self.label}: it is cut short, damaged or not Parquet ({cause}); fetch it again"
            ) from None


def read_table(file: File) -> Any:
    import pyarrow.parquet

    with file.explaining(), file.open() as opened:
        return pyarrow.parquet.ParquetFile(opened, page_checksum_verification=True).read()


def find(paths: Iterable[PathLike], options: places.StorageOptions) -> list[File]:
    """Return the files that paths, folders and patterns stand for."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        groups = threads.map(partial(_expanded, options=options), paths)
        files = list(threads.map(_existing, [place for group in groups for place in group]))
    if not files:
        raise ValueError("Parquet was given no files: give at least one")
    return files


def _expanded(path: PathLike, options: places.StorageOptions) -> list[places.Place]:
    place = places.of(path, options)
    if isinstance(place, bytes):
        matches: list[places.Place] = [place]
        if not os.path.lexists(place):
            matches = [*sorted(glob.glob(place, recursive=True))]
    else:
        assert is_url(path)
        matches = _remote_matches(path, options)
    found = dict.fromkeys(file for match in matches for file in _files_in(match))
    if not found:
        raise PathNotFoundError(
            f"{places.label(place)}: there is no Parquet file here; check the path"
        )
    return list(found)


def _remote_matches(url: str, options: places.StorageOptions) -> list[places.Place]:
    """Only a star makes a pattern, since a question mark begins a URL's query."""
    address, mark, query = url.partition("?")
    if "*" not in address:
        return [places.of(url, options)]
    root = address.partition("*")[0].rpartition("/")[0]
    found = [places.of(root + mark + query, options)]
    for pattern in address[len(root) :].strip("/").split("/"):
        found = [
            child for each in found for child in _children(each, partial(fnmatchcase, pat=pattern))
        ]
    return found


def _files_in(place: places.Place) -> Iterator[places.Place]:
    """Yield the place itself if it is a file, and else the Parquet files anywhere below it."""
    if isinstance(place, bytes):
        is_file = not os.path.isdir(place)
    else:
        is_named = place.name.endswith(_SUFFIXES)
        is_file = _look_up(place).exists or (is_named and not place.can_list)
    if is_file:
        yield place
        return
    # Spark and others keep their own files under such names.
    for child in _children(place, lambda name: not name.startswith((".", "_"))):
        is_named = places.label(child).endswith(_SUFFIXES)
        if is_named and not (isinstance(child, bytes) and os.path.isdir(child)):
            yield child
        else:
            yield from (each for each in _files_in(child) if each is not child)


def _children(place: places.Place, is_wanted: Callable[[str], bool]) -> list[places.Place]:
    if isinstance(place, bytes):
        names = filter(is_wanted, sorted(os.listdir(os.fsdecode(place))))
        return [os.path.join(place, os.fsencode(name)) for name in names]
    if not place.can_list:
        raise PathNotFoundError(
            f"{place.name}: it is no file, and this server lists no folders; give each file's URL"
        )
    names = filter(is_wanted, sorted(_ask(place, place.backend().list(place.key("")))))
    parent = place.name.rstrip("/")
    return [Remote(f"{parent}/{name}", place.backend, place.key(name)) for name in names]


def _existing(place: places.Place) -> File:
    found = _look_up(place)
    if not found.exists:
        raise PathNotFoundError(f"{places.label(place)}: there is no such file; check the path")
    return File(places.label(place), places.absolute(place), found.size, found.version)


def _look_up(place: places.Place) -> service.Found:
    if not isinstance(place, bytes):
        return _ask(place, place.backend().find(place.key(""), 0))
    try:
        status = Path(os.fsdecode(place)).stat()
    except FileNotFoundError:
        return service.Found()
    identity = repr((status.st_size, status.st_mtime_ns)).encode()
    return service.Found(True, status.st_size, service.version_of(identity))


def _ask(place: Remote, request: Coroutine[Any, Any, T]) -> T:
    backend = place.backend()
    try:
        return service.wait_for(request, backend.loop)
    except Exception as error:
        cause = str(error) if isinstance(error, service.Failure) else backend.explain(error)
    # Raised here, it has no link to the backend's error, which may show credentials.
    raise StorageError(f"{place.name}: cannot read it: {cause}")


class _RemoteFile(io.RawIOBase):
    def __init__(self, file: File, place: Remote) -> None:
        self._file, self._place = file, place
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> Any:
        place, version = self._place, self._file.version
        size = min(size, self._file.size - self._position)
        if size <= 0:
            return b""
        found = _ask(place, place.backend().read(place.key(""), self._position, size, version))
        self._file.check_version(found)
        self._position += size
        return memoryview(found.data)
