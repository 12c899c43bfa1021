"""Counts in the shape of Tahoe-100M.

A new cell is the sum of a few real ones, which makes it as deep, less a random tenth or more of its
genes, which makes it unlike any other.
"""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from bench.data.counts import read_pool
from bench.data.grow import Recipe
from bench.harness.workload import Sizes

_GENES = 62_710
_NON_ZEROS = 1_440
_SUMS = 16_384
_MOST_KEPT = 0.9
_MOST_ADDED = 64
_BLOCK = 128


def _learn(sources: list[Path]) -> Any:
    rng = np.random.default_rng(0)
    real = scipy.sparse.csr_matrix(read_pool(sources).X, dtype=np.float32)[:, :_GENES]
    columns = np.sort(rng.choice(_GENES, real.shape[1], replace=False)).astype(np.int32)
    arrays = real.data, columns[real.indices], real.indptr
    real = scipy.sparse.csr_matrix(arrays, (real.shape[0], _GENES))
    sums = scipy.sparse.csr_matrix((_SUMS, _GENES), dtype=np.float32)
    for _ in range(_MOST_ADDED):
        sums += real[rng.integers(real.shape[0], size=_SUMS)]
        if sums.nnz * _MOST_KEPT >= _SUMS * _NON_ZEROS:
            return sums
    raise SystemExit(f"{sources}: too few genes to grow cells of {_NON_ZEROS} non-zeros from")


def _thinned(block: Any, share: float, rng: np.random.Generator) -> Any:
    draws = rng.bit_generator.random_raw(block.nnz // 4 + 1).view(np.uint16)[: block.nnz]
    kept = np.flatnonzero(draws < int(share * 2**16))
    arrays = block.data.take(kept), block.indices.take(kept), np.searchsorted(kept, block.indptr)
    return scipy.sparse.csr_matrix(arrays, block.shape)


def _draw(sums: Any, rows: int, rng: np.random.Generator) -> Any:
    share = _SUMS * _NON_ZEROS / sums.nnz
    blocks = np.array_split(rng.integers(_SUMS, size=rows), rows // _BLOCK + 1)
    return scipy.sparse.vstack([_thinned(sums[block], share, rng) for block in blocks])


COUNTS = Recipe("counts", 1_000_000, 49_152, 16, _learn, _draw, Sizes())
