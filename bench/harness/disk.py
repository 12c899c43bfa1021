"""Files in and out of the page cache, and the rate of the disk beneath it."""

import contextlib
import ctypes
import errno
import mmap
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

_BLOCK = 8 << 20
_CACHED_BLOCK = 256 << 10
_DIRECT_READERS = 8
_SAMPLE_BYTES = 2 << 30
_TOLERANCE = 0.01


def files(paths: Iterable[Path]) -> list[Path]:
    found = (file for path in paths for file in (path, *sorted(path.rglob("*"))))
    return [file for file in found if file.is_file() and file.stat().st_size]


def size(paths: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files(paths))


def _cached_pages(file: Path) -> np.ndarray:
    mincore = ctypes.CDLL(None, use_errno=True).mincore
    mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
    mapped = np.memmap(file, mode="r")
    pages = np.empty(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
    if mincore(mapped.ctypes.data, len(mapped), pages.ctypes.data):
        raise OSError(ctypes.get_errno(), "mincore failed", str(file))
    return pages & 1


def cached_share(paths: Iterable[Path]) -> float:
    return float(np.concatenate([_cached_pages(file) for file in files(paths)]).mean())


def _read_through(file: Path) -> None:
    buffer = bytearray(min(_BLOCK, file.stat().st_size))
    with file.open("rb", buffering=0) as stream:
        while stream.readinto(buffer):
            pass


def warm(paths: Iterable[Path]) -> float:
    """Brings the files into the page cache, and returns the share of them that it then holds."""
    wanted = files(paths)
    for _ in range(2):  # reading one file can push out another that has not been used lately
        for file in wanted:
            if not _cached_pages(file).all():
                _read_through(file)
    return cached_share(wanted)


def flush(paths: Iterable[Path]) -> None:
    for file in files(paths):
        with file.open("rb") as stream:
            os.fdatasync(stream)


def evict(paths: Iterable[Path]) -> float:
    """Drops the files from the page cache, and returns the share of them that it still holds."""
    wanted = files(paths)
    flush(wanted)
    for file in wanted:
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if (share := cached_share(wanted)) > _TOLERANCE:
        raise SystemExit(
            f"{wanted[0].parent}: {share:.0%} stays in the page cache. Is it mapped by another "
            "program, or not on a disk? XDG_CACHE_HOME chooses where the benchmark's data lies."
        )
    return share


def _read_blocks(blocks: list[tuple[Path, int]], flags: int) -> int:
    private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    with mmap.mmap(-1, _BLOCK, private) as aligned, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Huge pages let the disk take fewer, larger requests.
            aligned.madvise(mmap.MADV_HUGEPAGE)
        opened = {file: os.open(file, os.O_RDONLY | flags) for file in dict(blocks)}
        for descriptor in opened.values():
            stack.callback(os.close, descriptor)
        return sum(os.preadv(opened[file], [aligned], offset) for file, offset in blocks)


def _bytes_per_second(blocks: list[tuple[Path, int]], readers: int, flags: int) -> float:
    evict(dict(blocks))
    start = time.perf_counter()
    with ThreadPoolExecutor(readers) as pool:
        total = sum(pool.map(lambda i: _read_blocks(blocks[i::readers], flags), range(readers)))
    return total / (time.perf_counter() - start)


def cached_rate(paths: Iterable[Path], readers: int) -> float:
    """Bytes a second that the system copies out of the page cache, into a core's own cache."""

    def read(file: Path) -> int:
        with file.open("rb", buffering=0) as stream:
            return sum(iter(partial(stream.readinto, bytearray(_CACHED_BLOCK)), 0))

    by_size = sorted(files(paths), key=lambda file: file.stat().st_size)
    warm(by_size)
    start = time.perf_counter()
    with ThreadPoolExecutor(readers) as pool:
        total = sum(pool.map(read, reversed(by_size)))
    return total / (time.perf_counter() - start)


def sequential_rates(paths: Iterable[Path]) -> dict[str, float]:
    """Bytes a second over the largest of the files, by each way of reading them in order."""
    largest = sorted(files(paths), key=lambda file: -file.stat().st_size)[:16]
    blocks = [(file, at) for file in largest for at in range(0, file.stat().st_size, _BLOCK)]
    del blocks[_SAMPLE_BYTES // _BLOCK :]
    rates = {"buffered": _bytes_per_second(blocks, 1, 0)}
    try:
        rates["direct"] = _bytes_per_second(blocks, _DIRECT_READERS, os.O_DIRECT)
    except OSError as error:
        if error.errno != errno.EINVAL:  # which says that the file system has no direct I/O
            raise
    return rates
