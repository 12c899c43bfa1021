"""Tells an absent document from a forbidden one. S3 answers 403 for both, unless one may list.

A denial counts as absence only with evidence, and never for a chunk, which would read as zeros.
"""

import posixpath
from collections.abc import Awaitable, Callable

# A folder is one kind of node, in one version of Zarr: so any of these rules the document out.
_EXPLAINED_BY = {
    "zarr.json": (".zgroup", ".zarray"),
    ".zarray": (".zgroup", "zarr.json"),
    ".zgroup": (".zarray", "zarr.json"),
    ".zmetadata": (".zgroup", "zarr.json"),
    ".zattrs": ("zarr.json",),
}


async def is_evident(key: str, read: Callable[[str], Awaitable[bytes]]) -> bool:
    """`read` returns no bytes for an object that is absent or forbidden."""
    folder, name = posixpath.split(key)
    for other in _EXPLAINED_BY.get(name, ()):
        if await read(posixpath.join(folder, other)):
            return True
    return False
