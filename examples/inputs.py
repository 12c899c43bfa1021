"""What the training examples read: the user's file, or small generated data with signal in it."""

import argparse
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp


def parser(
    description: str | None, epochs: int, formats: str = "h5ad or Zarr"
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", nargs="?", type=Path, help=f"{formats}; generated if left out")
    parser.add_argument("--epochs", type=int, default=epochs)
    return parser


def file_or(generate: Callable[[], ad.AnnData], file: Path | None, folder: str) -> Path:
    if file is None:
        file = Path(folder, "generated.h5ad")
        with ad.settings.override(allow_write_nullable_strings=True):
            generate().write_h5ad(file)
    return file


def _obs(rows: int, **columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(columns, index=[f"row{row}" for row in range(rows)])
    return frame.astype("category")


def cells(rows: int = 3000, genes: int = 200) -> ad.AnnData:
    """Counts of four cell types from five donors, sorted by donor. Both shift the expression."""
    rng = np.random.default_rng(0)
    kinds, donors = rng.integers(4, size=rows), np.arange(rows) * 5 // rows
    levels = rng.normal(-1, 1, genes) + rng.normal(0, 0.6, (4, genes))[kinds]
    levels += rng.normal(0, 0.2, (5, genes))[donors] + rng.normal(0, 0.3, (rows, 1))
    obs = _obs(
        rows,
        cell_type=[("B", "monocyte", "NK", "T")[kind] for kind in kinds],
        donor=[f"donor{donor}" for donor in donors],
    )
    return ad.AnnData(sp.csr_matrix(rng.poisson(np.exp(levels)), dtype=np.float32), obs=obs)


def donor_files(folder: Path) -> list[str]:
    """Those cells as a file for each donor, with ten of the genes named as mitochondrial."""
    adata = cells()
    adata.var_names = [f"{'MT-' if gene < 10 else 'G'}{gene}" for gene in range(adata.n_vars)]
    files = {donor: str(folder / f"{donor}.h5ad") for donor in adata.obs["donor"].unique()}
    with ad.settings.override(allow_write_nullable_strings=True):
        for donor, file in files.items():
            adata[adata.obs["donor"] == donor].copy().write_h5ad(file)
    return [*files.values()]


def cite_seq_file(folder: str) -> Path:
    """Those cells as an h5mu, with eight proteins, of which the first donor's panel lacks two."""
    import mudata

    rna, rng = cells(), np.random.default_rng(1)
    levels = rng.choice([5, 80], (4, 8))[rna.obs["cell_type"].cat.codes]
    levels[rna.obs["donor"] == "donor0", :2] = 0
    proteins = ad.AnnData(rng.poisson(levels).astype(np.float32), obs=rna.obs[[]])
    proteins.var_names = [f"CD{number}" for number in range(8)]
    file = Path(folder, "generated.h5mu")
    with ad.settings.override(allow_write_nullable_strings=True):
        mudata.MuData({"rna": rna, "prot": proteins}).write(file)
    return file


def genotypes(rows: int = 1000, variants: int = 1000) -> ad.AnnData:
    """Allele counts of five populations whose frequencies have drifted apart, sorted by those."""
    rng = np.random.default_rng(0)
    populations = np.arange(rows) * 5 // rows
    ancestral = rng.uniform(0.05, 0.5, variants)
    frequencies = rng.beta(20 * ancestral, 20 * (1 - ancestral), (5, variants))
    calls = rng.binomial(2, frequencies[populations]).astype(np.int8)
    return ad.AnnData(calls, obs=_obs(rows, super_pop=[f"pop{number}" for number in populations]))


def images(rows: int = 400, size: int = 32) -> ad.AnnData:
    """Noisy two-channel crops of a nucleus and its cytosol, of any place and size."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(0.3, 0.7, (rows, 2, 1, 1)) * size
    distances = np.square(np.mgrid[:size, :size] - centres).sum(axis=1, keepdims=True)
    radii = rng.uniform(0.1, 0.2, (rows, 1, 1, 1)) * size * np.array([1, 2]).reshape(2, 1, 1)
    crops = np.exp(-distances / radii**2) + rng.normal(0, 0.02, (rows, 2, size, size))
    return ad.AnnData(obs=_obs(rows), obsm={"single_cell_images": crops.astype(np.float16)})


def screen(rows: int = 4000, genes: int = 100) -> ad.AnnData:
    """Counts of four cell lines under five drugs or DMSO. A drug acts much alike in all lines."""
    rng = np.random.default_rng(0)
    lines, drugs = rng.integers(4, size=rows), rng.integers(6, size=rows)
    effects = rng.normal(0, 0.7, (6, 1, genes)) + rng.normal(0, 0.15, (6, 4, genes))
    effects[0] = 0
    levels = rng.normal(1, 0.7, genes) + rng.normal(0, 0.5, (4, genes))[lines]
    obs = _obs(
        rows,
        cell_line=[f"line{line}" for line in lines],
        drug=[f"drug{drug}" if drug else "DMSO" for drug in drugs],
    )
    counts = rng.poisson(np.exp(levels + effects[drugs, lines]))
    return ad.AnnData(sp.csr_matrix(counts, dtype=np.float32), obs=obs)
