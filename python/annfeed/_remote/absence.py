"""Tells an absent document from a forbidden one. S3 answers 403 for both, unless one may list.

A denial counts as absence only with evidence, and never for a chunk, which would read as zeros.
"""

import posixpath
import re
from collections.abc import Awaitable, Callable

# A folder is one kind of node, in one version of Zarr: so any of these rules the document out.
_EXPLAINED_BY = {
    "zarr.json": (".zgroup", ".zarray"),
    ".zarray": (".zgroup", "zarr.json"),
    ".zgroup": (".zarray", "zarr.json"),
    ".zmetadata": (".zgroup", "zarr.json"),
    ".zattrs": ("zarr.json",),
}
_DATASET = re.compile(r"(?:(.*)/)?dataset_(\d+)/zarr\.json", re.DOTALL)


async def is_evident(
    key: str, read: Callable[[str], Awaitable[bytes]], can_list: Callable[[str], Awaitable[bool]]
) -> bool:
    """`read` returns no bytes for an object that is absent or forbidden."""
    if (dataset := _DATASET.fullmatch(key)) and not await can_list(root := dataset[1] or ""):
        # The library looks for one dataset more than the collection's record names.
        record, number = await read(posixpath.join(root, "zarr.json")), int(dataset[2])
        return b'"dataset_%d"' % (number - 1) in record and b'"dataset_%d"' % number not in record
    folder, name = posixpath.split(key)
    for other in _EXPLAINED_BY.get(name, ()):
        if await read(posixpath.join(folder, other)):
            return True
    return False
