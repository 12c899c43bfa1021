"""cellstream's store of one frame for each cell, from which each batch is gathered."""

import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cellstream
import numpy as np
from numpy.typing import NDArray

from bench.harness.processes import cores
from bench.harness.workload import Workload
from bench.loading.loaders import Batch, Feed


def convert(h5ad: Path, archive: Path) -> None:
    warnings.filterwarnings("ignore", "layout='cell' is an experimental")
    cellstream.write_sharded(h5ad, archive, layout="cell", codec="pfordelta")


def open_feed(workload: Workload, workers: int) -> Feed:
    """With `workers`, that many threads gather batches ahead, which hides the Python between."""
    store = cellstream.open(workload.paths[0])
    labels, rng = store.obs[workload.obs_column].array, np.random.default_rng(0)
    size, threads = workload.sizes.batch_size, cores()
    pool = ThreadPoolExecutor(workers or 1)

    def gather(rows: NDArray[np.int64]) -> Batch:
        """The order within a batch means nothing to a model, so the rows stay sorted."""
        rows = np.sort(rows)
        return store.gather_rows(rows, n_threads=threads), labels[rows]

    def epoch() -> Iterator[Batch]:
        batches = np.split(rng.permutation(workload.rows), range(size, workload.rows, size))
        if not workers:
            yield from map(gather, batches)
            return
        ahead = deque(pool.submit(gather, rows) for rows in batches[:workers])
        for rows in batches[workers:]:
            batch = ahead.popleft().result()
            ahead.append(pool.submit(gather, rows))
            yield batch
        while ahead:
            yield ahead.popleft().result()

    return Feed(epoch, size, f"{threads} threads a gather, {workers} gathers ahead")
