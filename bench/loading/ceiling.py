"""What the cores can do at most: only copy, only decompress or only read a workload's bytes."""

import contextlib
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import zarr

from bench.harness import disk
from bench.harness.processes import cores
from bench.harness.workload import Workload

_PROGRAMS = Path(__file__).parents[2] / "build" / "bench"
_PASSES = 3
_SAMPLE_BYTES = 200e6  # compressed, and far more than a processor's cache holds
_ABSENT = 2**64 - 1
_SCATTERED_WINDOWS = 8
_ROWS_READ_FOR_ONE = 3


def _rates(program: str, *arguments: float, stdin: IO[bytes] | None = None) -> dict[str, float]:
    command = [str(_PROGRAMS / program), *map(str, (cores(), *arguments))]
    lines = subprocess.check_output(command, stdin=stdin, text=True).splitlines()
    return {name: float(rate) for rate, name in (line.split(" ", 1) for line in lines)}


def copy_rates(workload: Workload) -> dict[str, float]:
    """Bytes a second into two windows of touched memory, by each way of copying."""
    return _rates("bench_copy", int(2 * workload.window_bytes))


def _frames(folder: Path, array: Any) -> Iterator[np.ndarray]:
    """A shard ends in an offset and a size for each of its chunks, then a 4-byte checksum."""
    index_bytes = 16 * (math.prod(array.shards) // math.prod(array.chunks))
    for file in disk.files([folder / array.path / "c"]):
        shard = np.memmap(file, mode="r")
        for offset in shard[-4 - index_bytes : -4].view("<u8")[::2].tolist():
            if offset != _ABSENT:
                # The frame's own length, since a checksum may follow it.
                length = int(shard[offset + 12 : offset + 16].view("<u4")[0])
                yield shard[offset : offset + length]


def _arrays(workload: Workload) -> list[Any]:
    suffixes = ("/data", "/indices") if workload.sparse else ("",)
    datasets = zarr.open_group(workload.paths[0], mode="r").groups()
    return [dataset[workload.element + suffix] for _, dataset in datasets for suffix in suffixes]


@contextlib.contextmanager
def decompressor(workload: Workload) -> Iterator[Callable[[], dict[str, float]]]:
    """Gives a function that measures both ceilings of decompress.c, in rows a second.

    They are measured on evenly spaced chunks of the matrix.
    """
    folder, arrays = workload.paths[0], _arrays(workload)
    step = math.ceil(disk.size(folder / array.path for array in arrays) / _SAMPLE_BYTES)
    whole = sum(array.nbytes for array in arrays)

    def measure() -> dict[str, float]:
        frames.seek(0)
        output = int(2 * workload.window_bytes), workload.batch_bytes / whole
        rates = _rates("bench_decompress", _PASSES, *output, stdin=frames)
        return {name: rate * workload.rows / whole for name, rate in rates.items()}

    with tempfile.TemporaryFile(dir=folder.parent, buffering=0) as frames:
        for array in arrays:
            frames.writelines(frame.data for frame in list(_frames(folder, array))[::step])
        yield measure


def scattered_read_seconds(workload: Workload) -> float:
    """A thread's time to only read a random row's segments from the page cache, in sorted windows.

    Python's own share is the same for any collection, so it drops out of the difference of two.
    """
    rng, reads, room = np.random.default_rng(), [], memoryview(bytearray(2**20))
    windows = (_SCATTERED_WINDOWS, workload.sizes.window_rows)
    with contextlib.ExitStack() as stack:
        for name in "indices", "data":
            paths = list(disk.files(workload.paths[0].glob(f"*/{workload.element}/{name}/c")))
            numbers = [stack.enter_context(path.open("rb", 0)).fileno() for path in paths]
            starts = np.cumsum([0, *(path.stat().st_size for path in paths)])
            places = np.sort(rng.integers(starts[-1], size=windows)).ravel()
            files = np.searchsorted(starts, places, side="right") - 1
            into = [room[: _ROWS_READ_FOR_ONE * starts[-1] // workload.rows]]
            offsets = (places - starts[files]).tolist()
            reads += [(numbers[file], into, at) for file, at in zip(files, offsets, strict=True)]
        start = time.thread_time()
        for read in reads:
            os.preadv(*read)
        return (time.thread_time() - start) / math.prod(windows)
