"""The backend for object stores and web servers, through obstore."""

import asyncio
import os
import time
import weakref
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from annfeed._private_apis import obstore_extension
from annfeed._remote import absence, obstore_errors, service, url_options
from annfeed._remote.service import Failure, Found, Refusal
from annfeed._remote.text import scrubbed

T = TypeVar("T")

# A download may take any time while it moves. An upload gets no answer until it is complete, so
# only the time for each part can be bounded.
_USUAL = {"timeout": "1day", "read_timeout": "10s"}
_FOR_LARGE_UPLOADS = {"timeout": "2min"}
_SMALL_UPLOAD_BYTES = 256 << 10
_PART_BYTES = 8 << 20
_MOST_PARTS = 9_000
_PARTS_AT_ONCE = 2


def _found(meta: Mapping[str, Any] | None) -> Found:
    if meta is None:
        return Found()
    # Replicas and caches give one object different dates.
    identity = meta["e_tag"] or meta["last_modified"].timestamp(), meta["size"]
    return Found(True, meta["size"], service.version_of(repr(identity).encode()))


class ObstoreBackend:
    """`build` makes an obstore store from its client_options and retry_config."""

    def __init__(
        self, build: Callable[..., Any], options: Mapping[str, Any], *, read_only: bool = False
    ) -> None:
        self._build, self._options = build, options
        self._retries = obstore_errors.retry_config(options.get("retry_config"))
        self._functions = obstore_extension.functions()
        self._store = self._client(_USUAL, self._retries | {"max_retries": 0})
        self._is_web = obstore_extension.kind_of(self._store) == "HTTPStore"
        self._read_only = read_only or self._is_web

    def _client(self, defaults: dict[str, str], retries: Mapping[str, Any]) -> Any:
        client_options = defaults | dict(self._options.get("client_options") or {})
        try:
            return self._build(client_options=client_options, retry_config=retries)
        except Exception as error:
            cause = scrubbed(str(error).partition("\n")[0], self._options)
        # Raised here, it has no link to obstore's error, which may show the options.
        raise ValueError(f"obstore cannot use this URL with these storage_options: {cause}")

    @cached_property
    def _uploader(self) -> Any:
        """Its own retries send a part again; they would never follow a time-out, as ours do."""
        return self._client(_FOR_LARGE_UPLOADS, self._retries)

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return service.own_loop()

    def explain(self, error: Exception) -> str:
        return obstore_errors.explain(error, self._options)

    def _retried(self, attempt: Callable[..., Awaitable[T]], *arguments: Any) -> Awaitable[T]:
        return obstore_errors.retried(partial(attempt, *arguments), self._retries, self._options)

    async def _meta(self, key: str) -> Any:
        try:
            return await self._functions.head_async(self._store, key)
        except FileNotFoundError:
            return None

    async def _head(self, key: str) -> Found:
        return _found(await self._retried(self._meta, key))

    async def _get(self, key: str, part: Any = None) -> Found:
        options = None if part is None else {"range": part}
        try:
            result = await self._functions.get_async(self._store, key, options=options)
            found = _found(result.meta)
            return found._replace(data=await result.bytes_async())
        except FileNotFoundError:
            return Found()

    async def _get_part(self, key: str, part: Any) -> Found | None:
        """Return None if the range is not served, or lies outside the object."""
        try:
            return await self._retried(self._get, key, part)
        except Exception as error:
            if isinstance(error, Failure) or not obstore_errors.is_about_range(error):
                raise
        return None

    async def _read_if_allowed(self, key: str) -> bytes:
        try:
            return bytes((await self._retried(self._get, key)).data)
        except Exception as error:
            if not obstore_errors.is_denial(error):
                raise
        return b""

    async def find(self, key: str, tail: int) -> Found:
        try:
            found = await self._get_part(key, {"suffix": tail}) if tail else None
            return found or await self._head(key)
        except Exception as error:
            if obstore_errors.is_denial(error) and await absence.is_evident(
                key, self._read_if_allowed
            ):
                return Found()
            raise

    async def read(self, key: str, offset: int, size: int, version: int) -> Found:
        if found := await self._get_part(key, (offset, offset + size)):
            return found
        found = await self._head(key)
        if not found.exists or found.version != version:
            return found
        if size == found.size:
            return await self._retried(self._get, key)
        raise Failure("the server ignores requests for a range of bytes; use one that serves them")

    async def list(self, key: str) -> Iterable[str]:
        listing = await self._retried(
            self._functions.list_with_delimiter_async, self._store, key or None
        )
        paths = {*listing["common_prefixes"], *(each["path"] for each in listing["objects"])}
        # Some tools mark a folder with an object of its name.
        return [path.rpartition("/")[2] for path in paths - {key}]

    async def _may_list(self, key: str) -> bool:
        if self._is_web:
            return False
        try:
            await self.list(key)
        except Failure:
            raise
        except Exception as error:
            return not obstore_errors.is_denial(
                error
            )  # any other error is for the next request to report
        return True

    def can_list(self, key: str) -> bool:
        return service.wait_for(self._may_list(key), self.loop)

    async def _all_below(self, key: str) -> Any:
        return await self._functions.list(self._store, key or None).collect_async()

    async def survey(self, key: str) -> Found:
        if not await self._may_list(key):
            return Found()
        listed = await self._retried(self._all_below, key)
        versions = sorted((each["path"], _found(each).version) for each in listed)
        return Found(True, version=service.version_of(repr(versions).encode()))

    def _check_writable(self) -> None:
        if self._read_only:
            raise Refusal("this store can only be read; write to a folder or an object store")

    async def _upload(self, key: str, file: Path, mode: Any = "overwrite") -> None:
        size = file.stat().st_size
        await self._functions.put_async(
            self._store if size <= _SMALL_UPLOAD_BYTES else self._uploader,
            key,
            file,
            mode=mode,
            chunk_size=max(_PART_BYTES, size // _MOST_PARTS),
            max_concurrency=_PARTS_AT_ONCE,
        )

    async def _replace(self, key: str, file: Path, meta: Any) -> bool:
        """Return whether the object was still as `meta` says."""
        start = time.monotonic()
        mode: Any = "create"
        if meta is not None:
            mode = {name: meta[name] for name in ("e_tag", "version") if meta[name]}
        try:
            if mode:
                await self._upload(key, file, mode)
                return True
        except Exception as error:
            status = obstore_errors.status_of(error)
            if status in (409, 412):
                return False
            if status != 501:
                raise
        await self._upload(key, file)
        await service.outwait_rivals(start)
        return await self._holds(key, file)

    async def _holds(self, key: str, file: Path) -> bool:
        now = await self._get(key)
        return now.exists and memoryview(now.data) == file.read_bytes()

    async def put(self, key: str, file: Path, replaced: Found | None) -> None:
        self._check_writable()
        if replaced is None:
            await self._retried(self._upload, key, file)
            return
        sent = 0

        async def attempt() -> None:
            nonlocal sent
            meta = await self._meta(key)
            if service.is_unchanged(_found(meta), replaced):
                sent += 1
                if await self._replace(key, file, meta):
                    return
                sent -= 1
            # An upload whose answer was lost may be the very change that is in the way.
            if not (sent and await self._holds(key, file)):
                raise service.overtaken()

        await self._retried(attempt)

    async def _remove_listed(self, key: str) -> bool:
        """Return False if someone else deleted an object first, which ends a bulk deletion."""
        keys = {each["path"] for each in await self._all_below(key)}
        if key and await self._meta(key):
            keys.add(key)
        try:
            for group in service.in_order_of_removal(sorted(keys)):
                await self._functions.delete_async(self._store, group)
        except FileNotFoundError:
            return False
        return True

    async def remove(self, key: str) -> None:
        self._check_writable()
        for _ in range(self._retries["max_retries"] + 2):
            if await self._retried(self._remove_listed, key):
                return
        raise Failure("the store lists objects that it cannot find to delete; try later")


def _frozen(value: object) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    return value if isinstance(value, Hashable) else id(value)


# Thousands of inputs in one bucket share its connections and credentials.
_shared: weakref.WeakValueDictionary[Hashable, ObstoreBackend] = weakref.WeakValueDictionary()


def _from_url(root: str, options: Mapping[str, Any], **settings: Any) -> Any:
    package = obstore_extension.package()
    if url_options.is_presigned(root):
        store = package.HTTPStore(root, **settings)
    else:
        store = package.from_url(root, **{**options, **settings})
    return (
        obstore_extension.rebuilt(store, **settings) if obstore_extension.is_inherited() else store
    )


def at_url(root: str, options: Mapping[str, Any]) -> ObstoreBackend:
    obstore_extension.package()
    key = os.getpid(), root, _frozen(options), _frozen(os.environ)
    if (backend := _shared.get(key)) is None:
        options = {**options, **url_options.of_aws_profile(root, options)}
        backend = _shared[key] = ObstoreBackend(partial(_from_url, root, options), options)
    return backend


def in_store(store: Any, read_only: bool) -> ObstoreBackend:
    """Return the backend for a store of obstore's, with our defaults where it has no settings."""
    options = store.__getnewargs_ex__()[1]
    return ObstoreBackend(partial(obstore_extension.rebuilt, store), options, read_only=read_only)
