"""Generated UMI counts, as sparse and as skewed as droplet data from blood."""

import anndata
import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

CELL_TYPES = ["B", "CD4 T", "CD8 T", "NK", "dendritic", "monocyte"]
GENES = 32_000
MEDIAN_MOLECULES = 3_500
_TICKETS = 1 << 19
_BLOCK = 256


def _lottery(expression: NDArray[np.float64]) -> NDArray[np.uint16]:
    """Gene numbers, each as often as its share of the expression: a fast way to draw molecules."""
    shares = np.cumsum(expression) / expression.sum()
    return np.searchsorted(shares, np.arange(_TICKETS) / _TICKETS).astype(np.uint16)


def _count_molecules(
    lotteries: NDArray[np.uint16], types: NDArray[np.int64], rng: np.random.Generator
) -> scipy.sparse.csr_matrix:
    depths = rng.lognormal(np.log(MEDIAN_MOLECULES), 0.4, len(types)).astype(np.int64)
    cells = np.repeat(np.arange(len(types), dtype=np.int32), depths)
    tickets = rng.integers(_TICKETS, size=len(cells)) + np.repeat(types * _TICKETS, depths)
    places, counts = np.unique(cells * GENES + lotteries[tickets], return_counts=True)
    indptr = np.searchsorted(places, np.arange(len(types) + 1) * GENES)
    return scipy.sparse.csr_matrix(
        (counts.astype(np.float32), places % GENES, indptr), shape=(len(types), GENES)
    )


def counts(cells: int) -> anndata.AnnData:
    """The same cells on every call, with a categorical obs column `cell_type`."""
    rng = np.random.default_rng(0)
    shared = rng.lognormal(0, 2.7, GENES)
    lotteries = np.concatenate(
        [_lottery(shared * rng.lognormal(0, 0.6, GENES)) for _ in CELL_TYPES]
    )
    types = rng.integers(len(CELL_TYPES), size=cells)
    blocks = [
        _count_molecules(lotteries, types[start : start + _BLOCK], rng)
        for start in range(0, cells, _BLOCK)
    ]
    return anndata.AnnData(
        X=scipy.sparse.vstack(blocks, format="csr"),
        obs=pd.DataFrame(
            {"cell_type": pd.Categorical.from_codes(types, CELL_TYPES)},
            index=[f"cell{i}" for i in range(cells)],
        ),
        var=pd.DataFrame(index=[f"gene{i}" for i in range(GENES)]),
    )


def studies(cells: int, count: int) -> list[anndata.AnnData]:
    """Shares of the cells, each sorted by cell type and lacking other genes."""
    pool = counts(cells)
    parts = []
    for number, rows in enumerate(np.array_split(np.arange(cells), count)):
        order = np.argsort(pool.obs["cell_type"].cat.codes.to_numpy()[rows], kind="stable")
        parts.append(pool[rows[order]].copy()[:, np.arange(GENES) % 20 != number].copy())
    return parts
