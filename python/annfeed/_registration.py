"""Makes the packed codec known to Zarr when annfeed is on the path without being installed."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from annfeed import _core

CODEC_NAME = "annfeed.packed"
_GROUP = "zarr.codecs"
_ENTRY = metadata.EntryPoint(CODEC_NAME, "annfeed.codec:PackedCodec", _GROUP)
_DOCUMENTS = {
    "METADATA": f"Metadata-Version: 2.1\nName: annfeed\nVersion: {_core.VERSION}\n",
    "entry_points.txt": f"[{_GROUP}]\n{CODEC_NAME} = {_ENTRY.value}\n",
}


class _Uninstalled(metadata.Distribution):
    """What installing annfeed would tell Zarr, which reads entry points as it is imported."""

    def read_text(self, filename: str) -> str | None:
        return _DOCUMENTS.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[1] / path


class _Finder(metadata.DistributionFinder):
    def find_spec(self, *_: object, **__: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if context is None or (context.name in (None, "annfeed") and context.path is sys.path):
            yield _Uninstalled()


def register_codec() -> None:
    """Never imports Zarr, which takes longer than all the rest of annfeed."""
    if sys.modules.get("zarr"):
        import zarr.registry

        zarr.registry.register_codec(CODEC_NAME, _ENTRY.load())
    elif not _is_declared():
        # In front, since an installed annfeed without the codec would hide this one.
        sys.meta_path.insert(0, _Finder())


def _is_declared() -> bool:
    with suppress(metadata.PackageNotFoundError):
        return bool(metadata.distribution("annfeed").entry_points.select(group=_GROUP))
    return False
