"""The rate at which c-blosc alone decodes a collection's matrix, with the chunks in memory."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zarr

from bench.workload import Workload

NAME = "decompress only"
PROGRAM = Path(__file__).parents[1] / "build" / "bench" / "bench_decompress"
_PASSES = 5
_ABSENT = 2**64 - 1


def _frames(folder: Path, array: zarr.Array) -> Iterator[bytes]:
    """A shard ends in an offset and a size for each of its chunks, then a 4-byte checksum."""
    index_bytes = 16 * (array.shards[0] // array.chunks[0])
    for file in sorted((folder / array.path / "c").iterdir()):
        shard = file.read_bytes()
        for offset, size in np.frombuffer(shard[-4 - index_bytes : -4], "<u8").reshape(-1, 2):
            if offset != _ABSENT:
                yield shard[offset : offset + size]


def samples_per_second(workload: Workload, threads: int) -> float:
    datasets = zarr.open_group(workload.path, mode="r").groups()
    arrays = [dataset[name] for _, dataset in datasets for name in ("X/data", "X/indices")]
    with tempfile.TemporaryFile() as frames:
        for array in arrays:
            frames.writelines(_frames(workload.path, array))
        frames.seek(0)
        output = subprocess.check_output([PROGRAM, str(threads), str(_PASSES)], stdin=frames)
    seconds, decoded = output.split()
    expected = sum(array.nchunks * array.chunks[0] * array.dtype.itemsize for array in arrays)
    if int(decoded) != expected:
        raise RuntimeError(f"the ceiling decoded {int(decoded)} of {expected} bytes")
    return workload.rows / float(seconds)
