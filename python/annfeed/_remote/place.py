"""Data at a URL, or in a store of Zarr's."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeGuard

from annfeed import _arguments, _core
from annfeed._private_apis import obstore_extension
from annfeed._remote import obstore_backend, service, url_options
from annfeed._remote.service import Backend, Failure
from annfeed._remote.text import scrubbed, shown, split
from annfeed.errors import StorageError

__all__ = ["Remote", "is_url", "shown"]


def is_url(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and "://" in value


class _Connector:
    """Gives the backend, which each process makes for itself."""

    def __init__(self, make: Callable[[], Backend]) -> None:
        self._make = make
        self._made: dict[int, Backend] = {}  # a parent's is kept, as its sockets are the parent's

    def __reduce__(self) -> tuple[Any, ...]:
        return _Connector, (self._make,)

    def __call__(self) -> Backend:
        process = os.getpid()
        if process not in self._made:
            self._made[process] = self._make()
        return self._made[process]


class Remote:
    """Can be pickled, and used in a forked child."""

    def __init__(self, name: str, backend: Callable[[], Backend], prefix: str) -> None:
        self.name = name  # for messages and records; without credentials
        self.backend = backend
        self._prefix = prefix
        # Not cached_property, whose one lock on Python 3.11 a stalled server would hold up.
        self._can_list: bool | None = None
        self._handle: _core.Store | None = None

    def __repr__(self) -> str:
        return f"Remote({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.name, self.backend, self._prefix)

    @classmethod
    def from_url(cls, url: str, options: Mapping[str, Any] | None) -> Remote:
        root, settings, prefix = url_options.divide(split(url), options or {})
        backend = _Connector(partial(obstore_backend.at_url, root, settings))
        backend()  # so that wrong options are an error at once
        return cls(shown(url), backend, prefix)

    @classmethod
    def from_zarr(cls, store: Any, path: str) -> Remote:
        from annfeed._remote import zarr_stores

        below = f"/{path}" if path else ""
        if isinstance(store, zarr_stores.View):
            return cls(store.remote.name + below, store.remote.backend, store.remote.key(path))
        make: Callable[[], Backend] = partial(zarr_stores.ZarrBackend, store, os.getpid())
        if _arguments.is_instance(store, "zarr.storage", "ObjectStore") and (
            obstore_extension.kind_of(store.store) not in ("LocalStore", "MemoryStore")
        ):
            make = partial(obstore_backend.in_store, store.store, store.read_only)
        return cls(scrubbed(str(store)) + below, _Connector(make), path)

    def key(self, inner: str) -> str:
        """Return the backend's key for one below this place."""
        return service.joined(self._prefix, inner)

    @property
    def can_list(self) -> bool:
        """Permission to list is given apart from that to read, so the server has to be asked."""
        if self._can_list is None:
            try:
                self._can_list = self.backend().can_list(self._prefix)
            except Failure as failure:
                raise StorageError(f"{self.name}: cannot open it: {failure}") from None
        return self._can_list

    @property
    def handle(self) -> _core.Store:
        self._handle = self._handle or service.new_store(
            self.name, self.backend, self._prefix, self.can_list
        )
        return self._handle

    def open_group(self, *, writable: bool = False) -> Any:
        """Return a zarr.Group of it, as it is now. One that cannot be listed is never writable."""
        import zarr

        from annfeed._remote import zarr_stores

        view = zarr_stores.View(self, read_only=not (writable and self.can_list))
        mode: Any = "r" if view.read_only else "r+"
        return zarr.open_group(view, mode=mode, use_consolidated=False if self.can_list else None)
