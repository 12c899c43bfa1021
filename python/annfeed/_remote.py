"""Data at a URL, or in a store of Zarr's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeGuard

from annfeed import _core


def is_url(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and "://" in value


def shown(url: str) -> str:
    """Return a URL without its credentials or a closing slash."""
    raise NotImplementedError


class Remote:
    """Can be pickled, and used in a forked child."""

    name: str  # for messages and records; without credentials

    @classmethod
    def from_url(cls, url: str, options: Mapping[str, Any] | None) -> Remote:
        raise NotImplementedError

    @classmethod
    def from_zarr(cls, store: Any, path: str) -> Remote:
        raise NotImplementedError

    @property
    def handle(self) -> _core.Store:
        raise NotImplementedError

    def open_group(self) -> Any:
        """Return a read-only zarr.Group of it, as it is now."""
        raise NotImplementedError
