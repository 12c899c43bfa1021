"""Genotypes with the allele frequencies of real sites, every call drawn on its own."""

from pathlib import Path
from typing import Any

import anndata
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from bench.data.grow import Recipe
from bench.harness.workload import Sizes

_SITES = 1_200_000
_COMMON = 0.01  # the least frequency of a common allele
_GENERATED_ALLELES = 5_000
_SIZES = Sizes(batch_size=128, chunk_size=64, preload_nchunks=8)
# A draw from this many tickets for each unit of frequency picks a site.
_TICKETS = 5_000

Frequencies = NDArray[np.float64]


def _frequencies(sources: list[Path], *, common: bool) -> Frequencies:
    rng = np.random.default_rng(0)
    if sources:
        x: Any = anndata.read_h5ad(sources[0]).X
        known = np.asarray(x.sum(axis=0, dtype=np.int64)).ravel() / (2 * x.shape[0])
    else:  # as in a population that has grown fast: most alleles are very rare
        known = np.floor(_GENERATED_ALLELES ** (rng.random(20_000) ** 3)) / _GENERATED_ALLELES
    chosen = (known >= _COMMON) & (known <= 1 - _COMMON) if common else known < _COMMON
    return rng.choice(known[chosen], _SITES)


def _learn_common(sources: list[Path]) -> NDArray[np.uint8]:
    """For each site, the 256ths of people with at least one copy, and with two."""
    frequency = _frequencies(sources, common=True)
    shares = np.stack([1 - (1 - frequency) ** 2, frequency**2])
    return np.rint(shares * 256).clip(0, 255).astype(np.uint8)


def _draw_common(shares: NDArray[np.uint8], rows: int, rng: np.random.Generator) -> Any:
    x = np.empty((rows, _SITES), np.uint8)
    for row in x:
        draws = rng.bit_generator.random_raw(_SITES // 8).view(np.uint8)
        np.add((draws < shares[0]).view(np.uint8), (draws < shares[1]).view(np.uint8), out=row)
    return x


def _learn_rare(sources: list[Path]) -> NDArray[np.int32]:
    """The site of each ticket."""
    tickets = np.rint(_frequencies(sources, common=False) * _TICKETS).astype(np.int64)
    return np.repeat(np.arange(_SITES, dtype=np.int32), tickets)


def _draw_rare(sites: NDArray[np.int32], rows: int, rng: np.random.Generator) -> Any:
    alleles = rng.poisson(2 * len(sites) / _TICKETS, rows)
    indices = np.concatenate(
        [sites[np.sort(rng.integers(len(sites), size=count, dtype=np.int32))] for count in alleles]
    )
    arrays = np.ones(len(indices), np.uint8), indices, np.append(0, np.cumsum(alleles))
    x = scipy.sparse.csr_matrix(arrays, (rows, _SITES))
    x.sum_duplicates()
    x.data.clip(max=2, out=x.data)
    return x


GENOTYPES = Recipe("genotypes", 8_000, 256, 4, _learn_common, _draw_common, _SIZES)
VARIANTS = Recipe("genotypes", 64_000, 4_096, 2, _learn_rare, _draw_rare, _SIZES)
