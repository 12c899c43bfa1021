"""What the training examples read: the user's file, or small simulated data with signal in it."""

import argparse
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np

from examples import simulate


def parser(
    description: str | None, epochs: int, formats: str = "h5ad or Zarr"
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", nargs="?", type=Path, help=f"{formats}; generated if left out")
    parser.add_argument("--epochs", type=int, default=epochs)
    return parser


def file_or(generate: Callable[[], ad.AnnData], file: Path | None, folder: str) -> Path:
    return file or simulate.write(generate(), Path(folder, "generated.h5ad"))


def cells() -> ad.AnnData:
    return simulate.blood(donors=5, cells_each=360, genes=200, types=4)


def donor_files(folder: Path) -> list[str]:
    """Those cells as a file for each donor."""
    adata = cells()
    return [
        str(simulate.write(adata[rows].copy(), folder / f"{donor}.h5ad"))
        for donor, rows in adata.obs.groupby("donor", observed=True).indices.items()
    ]


def cite_seq_file(folder: str) -> Path:
    """Those cells as an h5mu, with eight proteins, of which the first donor's panel lacks two."""
    import mudata

    rna, rng = cells(), np.random.default_rng(1)
    levels = rng.choice([5, 80], (4, 8))[rna.obs["cell_type"].cat.codes]
    levels[rna.obs["donor"] == "D1", :2] = 0
    proteins = ad.AnnData(rng.poisson(levels).astype(np.float32), obs=rna.obs[[]])
    proteins.var_names = [f"CD{number}_protein" for number in range(8)]
    file = Path(folder, "generated.h5mu")
    with ad.settings.override(allow_write_nullable_strings=True):
        mudata.MuData({"rna": rna, "prot": proteins}).write(file)
    return file
