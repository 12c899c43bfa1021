"""The backend for any store of Zarr's, and a store of Zarr's on any backend."""

from __future__ import annotations

import asyncio
import os
import pickle
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import zarr.storage
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.abc.store import SuffixByteRequest as Suffix
from zarr.buffer import default_buffer_prototype

from annfeed._private_apis import containers, obstore_extension
from annfeed._remote import service
from annfeed._remote.service import Failure, Found, Refusal
from annfeed._remote.text import scrubbed
from annfeed.errors import CorruptDataError, StorageError

if TYPE_CHECKING:
    from annfeed._remote.place import Remote

T = TypeVar("T")

_DOCUMENTS = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")
# The first that a file system gives counts.
_FSSPEC_STAMPS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime")
_USUAL_BYTES = 1 << 20
_END_BYTES = 64
_DIGEST_BITS = 24  # of a version; the rest is the size


def _is_document(key: str) -> bool:
    return key.rpartition("/")[2] in _DOCUMENTS


def _usable(store: Any, maker: int) -> Any:
    """Return the store, or a copy that shares no file position or connection with a parent."""
    inner = containers.zarr_unwrapped(store)
    if maker == os.getpid():
        return store
    if isinstance(inner, zarr.storage.ObjectStore) and obstore_extension.is_inherited():
        if obstore_extension.kind_of(inner.store) != "MemoryStore":
            raise OSError(
                "this store would hang in a forked process; give its URL, or start workers with "
                "multiprocessing_context='spawn'"
            )
    elif isinstance(inner, zarr.storage.FsspecStore) or (
        isinstance(inner, zarr.storage.ZipStore) and inner.read_only
    ):
        return pickle.loads(pickle.dumps(store))
    return store


class ZarrBackend:
    """Zarr's stores know no versions. A document's is its content. A chunk's is what fsspec
    tells of it, or else its size and its end, where a checksum or a shard's index lies."""

    def __init__(self, store: Any, maker: int) -> None:
        self._store = _usable(store, maker)
        self._uploading = asyncio.Lock()
        self._is_fsspec = isinstance(store, zarr.storage.FsspecStore)

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return containers.zarr_loop()

    def can_list(self, key: str) -> bool:
        return bool(self._store.supports_listing)

    def explain(self, error: Exception) -> str:
        options = getattr(getattr(self._store, "fs", None), "storage_options", None)
        return scrubbed(f"the store raised {type(error).__name__}: {error}", options)

    async def _get(self, key: str, part: ByteRequest | None = None) -> memoryview | None:
        value = await self._store.get(key, default_buffer_prototype(), part)
        return None if value is None else memoryview(value.as_numpy_array())

    async def _document(self, key: str, part: slice) -> Found:
        data = await self._get(key)
        if data is None:
            return Found()
        return Found(True, len(data), service.version_of(data), data[part])

    async def _describe(self, key: str) -> Found:
        facts = await containers.fsspec_info(self._store, key)
        if facts["type"] == "directory":
            return Found()
        identity = facts["size"], next(filter(None, map(facts.get, _FSSPEC_STAMPS)), None)
        return Found(True, facts["size"], service.version_of(repr(identity).encode()))

    async def _sample(self, key: str, size: int) -> Found:
        """The byte past the end shows whether the object has grown."""
        end = (
            await self._get(key, RangeByteRequest(max(0, size - _END_BYTES), size + 1))
            if size
            else b""
        )
        digest = service.version_of(end or b"") % (1 << _DIGEST_BITS)
        return Found(end is not None, size, size << _DIGEST_BITS | digest)

    async def find(self, key: str, tail: int) -> Found:
        if _is_document(key):
            return await self._document(key, slice(-tail, None) if tail else slice(0))
        # Not every store can take a tail that is longer than the object.
        try:
            if self._is_fsspec:
                return await self._describe(key)
            size = await self._store.getsize(key)
        except FileNotFoundError:
            return Found()
        return await self._sample(key, size)

    async def read(self, key: str, offset: int, size: int, version: int) -> Found:
        if _is_document(key):
            return await self._document(key, slice(offset, offset + size))
        data = await self._get(key, RangeByteRequest(offset, offset + size))
        if data is None or len(data) < size:
            return Found()
        now = await (
            self.find(key, 0) if self._is_fsspec else self._sample(key, version >> _DIGEST_BITS)
        )
        return now._replace(data=data)

    async def list(self, key: str) -> Iterable[str]:
        return {name async for name in self._store.list_dir(key)}

    async def survey(self, key: str) -> Found:
        return Found()

    def _check_writable(self) -> None:
        store = self._store
        if store.read_only or not store.supports_writes:
            raise Refusal("this store can only be read; open it for writing")
        if not (store.supports_deletes and store.supports_listing):
            raise Refusal("this store cannot list and delete; write to a folder, and copy that")

    async def put(self, key: str, file: Path, replaced: Found | None) -> None:
        self._check_writable()
        async with self._uploading:  # Zarr's stores take an object whole, from memory.
            value = default_buffer_prototype().buffer.from_bytes(file.read_bytes())
            start = time.monotonic()
            if replaced is not None and not service.is_unchanged(await self.find(key, 0), replaced):
                raise service.overtaken()
            await self._store.set(key, value)
        if replaced is not None:
            await service.outwait_rivals(start)
            if bytes(await self._get(key) or b"") != file.read_bytes():
                raise service.overtaken()

    async def remove(self, key: str) -> None:
        self._check_writable()
        prefix = f"{key}/" if key else ""
        keys = [each async for each in self._store.list_prefix(prefix) if each.startswith(prefix)]
        if key and not keys and await self._store.exists(key):
            keys.append(key)
        for group in service.in_order_of_removal(keys):
            await asyncio.gather(*map(self._store.delete, group))


class View(Store):
    """Works with a backend's retries and messages, also in a forked child."""

    supports_writes = True
    supports_deletes = True

    def __init__(self, remote: Remote, *, read_only: bool = True) -> None:
        super().__init__(read_only=read_only)
        self.remote = remote

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and other.remote is self.remote

    def __repr__(self) -> str:
        return self.remote.name

    @property
    def supports_listing(self) -> bool:
        return self.remote.can_list

    async def _ask(self, key: str, request: Coroutine[Any, Any, T], verb: str = "read") -> T:
        backend = self.remote.backend()
        try:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(request, backend.loop)
            )
        except Exception as error:
            cause = str(error) if isinstance(error, Failure) else backend.explain(error)
        # Raised here, it has no link to an error that may show credentials.
        raise StorageError(f"{self.remote.name}: cannot {verb} {key or 'it'}: {cause}")

    async def _find(self, key: str, tail: int) -> Found:
        return await self._ask(key, self.remote.backend().find(self.remote.key(key), tail))

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        tail = byte_range.suffix if isinstance(byte_range, Suffix) else 0
        found = await self._find(key, _USUAL_BYTES if byte_range is None else tail)
        if not found.exists:
            return None
        start, end = max(0, found.size - tail) if tail else 0, found.size
        if isinstance(byte_range, RangeByteRequest):
            start, end = byte_range.start, min(end, byte_range.end)
        elif isinstance(byte_range, OffsetByteRequest):
            start = byte_range.offset
        if len(found.data) < end - start:
            version = found.version
            reading = self.remote.backend().read(self.remote.key(key), start, end - start, version)
            found = await self._ask(key, reading)
            if not found.exists or found.version != version:
                raise CorruptDataError(f"{self.remote.name}: {key} was changed; open it again")
        return prototype.buffer.from_bytes(found.data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return (await self._find(key, 0)).exists

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "object")
            file.write_bytes(value.to_bytes())
            await self._ask(
                key, self.remote.backend().put(self.remote.key(key), file, None), "write"
            )

    async def delete(self, key: str) -> None:
        self._check_writable()
        await self._ask(key, self.remote.backend().remove(self.remote.key(key)), "delete")

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        if not self.supports_listing:
            raise StorageError(
                f"{self.remote.name}: this store cannot be listed; run zarr.consolidate_metadata "
                "on it before serving it"
            )
        for name in await self._ask(prefix, self.remote.backend().list(self.remote.key(prefix))):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        names = [name async for name in self.list_dir(prefix)]
        if prefix and not names and await self.exists(prefix):
            yield prefix
        for name in names:
            async for key in self.list_prefix(service.joined(prefix.rstrip("/"), name)):
                yield key

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
