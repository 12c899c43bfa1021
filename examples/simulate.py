"""Writes the simulated files that the tutorials read: python examples/simulate.py FOLDER

The names of genes, drugs and populations are real. All values, and the Ensembl ids, are made up.
"""

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

MITOCHONDRIAL = ["MT-ND1", "MT-ND2", "MT-CO1", "MT-CO2", "MT-CO3", "MT-ATP6", "MT-ND4", "MT-CYB"]
MARKERS = {
    "B cell": ["MS4A1", "CD79A", "CD79B", "CD74", "BANK1"],
    "Monocyte": ["LYZ", "S100A8", "S100A9", "CD14", "CST3", "CD74"],
    "NK cell": ["GNLY", "NKG7", "GZMB", "KLRD1", "PRF1", "CCL5"],
    "CD4 T cell": ["CD3D", "CD3E", "IL7R", "LTB", "CD4"],
    "CD8 T cell": ["CD3D", "CD3E", "IL7R", "LTB", "CD8A", "CD8B"],
}
OTHER_SPELLINGS = ["CD19+ B", "CD14+ Mono", "CD56+ NK", "CD4+ T", "CD8+ T"]
CELL_LINES = ["A549", "HeLa", "K562", "MCF7"]
DRUGS = ["DMSO", "bortezomib", "dexamethasone", "paclitaxel", "trametinib", "vorinostat"]
POPULATIONS = ["AFR", "AMR", "EAS", "EUR", "SAS"]


def _obs(prefix: str, **columns: Sequence[str] | np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(columns).astype("category")
    return frame.rename(index=lambda row: f"{prefix}{row:04}")


def _genes(count: int, named: Sequence[str] = ()) -> pd.DataFrame:
    """The named ones, and then numbered members of large gene families."""
    families = product(range(10, 10 + count), ["ZNF", "TMEM", "CCDC", "RNF", "WDR"])
    symbols = [*dict.fromkeys(named), *(f"{family}{number}" for number, family in families)]
    return pd.DataFrame(index=symbols[:count])


def _counts(rng: np.random.Generator, levels: np.ndarray) -> sp.csr_matrix:
    return sp.csr_matrix(rng.poisson(np.exp(levels)), dtype=np.float32)


def blood(
    donors: int, cells_each: int, genes: int, types: int = len(MARKERS), damaged: float = 0
) -> ad.AnnData:
    """Counts sorted by donor. A share `damaged` of the cells is dying, and as many are empty."""
    rng, rows = np.random.default_rng(0), donors * cells_each
    var = _genes(genes, [*MITOCHONDRIAL, *(gene for each in MARKERS.values() for gene in each)])
    profiles = rng.normal(-1, 1, genes) + rng.normal(0, 0.6, (len(MARKERS), genes))
    profiles[-1] = profiles[-2] + rng.normal(0, 0.05, genes)  # T cells are much alike
    is_marker = np.array([var.index.isin(each) for each in MARKERS.values()])
    profiles[:, is_marker.any(axis=0)] = -0.8
    is_mito = var.index.isin(MITOCHONDRIAL)
    profiles[:, is_mito] = np.log(genes / 200)

    kind, donor = rng.integers(types, size=rows), np.arange(rows) // cells_each
    levels = profiles[kind] + rng.normal(0, 0.2, (donors, genes))[donor]
    levels += 2.8 * is_marker[kind] * (rng.random(levels.shape) < 0.6)  # markers come in bursts
    levels[:, is_mito] += rng.normal(0, 0.25, (rows, 1)) + 2 * (rng.random((rows, 1)) < damaged)
    levels += rng.normal(0, 0.3, (rows, 1)) - 2.5 * (rng.random((rows, 1)) < damaged)
    obs = _obs(
        "cell",
        donor=[f"D{number + 1}" for number in donor],
        cell_type=np.array(list(MARKERS))[kind],
    )
    return ad.AnnData(_counts(rng, levels), obs, var)


def studies() -> dict[str, ad.AnnData]:
    """Three files that disagree as published ones do: on genes, their names, columns and labels."""
    cells = blood(donors=9, cells_each=600, genes=1000, damaged=0.04)
    symbols = cells.var_names
    ids = [f"ENSG{100_003 + 97 * number:011}" for number in range(cells.n_vars)]
    cells.var = pd.DataFrame({"symbol": symbols}, index=ids)
    first, second, third = cells[:3000].copy(), cells[3000:4800, :900].copy(), cells[4800:].copy()

    first.obs.loc[first.obs_names[7::25], "cell_type"] = np.nan
    spelling = dict(zip(MARKERS, OTHER_SPELLINGS, strict=True))
    labels = second.obs["cell_type"].map(spelling).astype(object)
    labels.iloc[::60] = "doublet"
    patients = second.obs["donor"].map(lambda donor: f"P{int(donor[1:]) - 5}").astype(object)
    second.obs = pd.DataFrame({"patient": patients, "celltype": labels}).astype("category")
    second.var = pd.DataFrame({"gene_ids": ids[:900]}, index=symbols[:900])
    third.obs = third.obs[[]]
    return {"study_a": first, "study_b": second, "new_sample": third}


def screen(cells_each: int = 200, genes: int = 150) -> ad.AnnData:
    """Counts of each cell line under each drug, on two plates. A drug acts much alike in all."""
    rng = np.random.default_rng(0)
    shape = len(CELL_LINES), len(DRUGS), 2, cells_each // 2
    line, drug, plate, _ = np.indices(shape).reshape(4, -1)
    responds = rng.random((len(DRUGS), genes)) < 0.4
    effects = responds * (rng.normal(0, 1, responds.shape) + rng.normal(0, 0.2, (4, 1, genes)))
    effects[:, DRUGS.index("DMSO")] = 0
    levels = rng.normal(1, 0.7, genes) + rng.normal(0, 0.5, (4, genes))[line] + effects[line, drug]
    levels += rng.normal(0, 0.15, (2, genes))[plate]
    obs = _obs(
        "cell",
        cell_line=np.array(CELL_LINES)[line],
        drug=np.array(DRUGS)[drug],
        plate=np.array(["plate1", "plate2"])[plate],
    )
    return ad.AnnData(_counts(rng, levels), obs, _genes(genes))


def genotypes(families: int = 400, variants: int = 2000, missing: float = 0) -> ad.AnnData:
    """Allele counts of two parents and a child in each family, sorted by population."""
    rng = np.random.default_rng(0)
    population = np.arange(families) * len(POPULATIONS) // families
    ancestral = np.exp(rng.uniform(np.log(0.004), np.log(0.5), variants))
    frequencies = rng.beta(25 * ancestral, 25 * (1 - ancestral), (len(POPULATIONS), variants))
    shares = np.eye(len(POPULATIONS))[population]
    is_admixed = population == POPULATIONS.index("AMR")
    shares[is_admixed] = rng.dirichlet([0.5, 4, 0.01, 3, 0.01], is_admixed.sum())
    parents = rng.binomial(2, shares @ frequencies, (2, families, variants))
    child = rng.binomial(1, parents / 2).sum(axis=0)
    calls = np.stack([*parents, child], axis=1).reshape(-1, variants).astype(np.int8)
    calls[rng.random(calls.shape) < rng.exponential(missing, variants)] = -1

    obs = _obs(
        "person",
        family=np.repeat([f"F{number:03}" for number in range(families)], 3),
        super_pop=np.repeat(np.array(POPULATIONS)[population], 3),
    )
    positions = 16_000_000 + rng.integers(1, 9000, variants).cumsum()
    return ad.AnnData(calls, obs, pd.DataFrame(index=[f"chr22:{each}" for each in positions]))


def images(wells: int = 8, cells_each: int = 60, size: int = 32) -> ad.AnnData:
    """Crops of one cell each. In every other well, starvation gathers LC3 into bright dots."""
    rng, rows = np.random.default_rng(0), wells * cells_each
    well = np.arange(rows) // cells_each
    is_starved = (well % 2 == 1).reshape(-1, 1, 1)

    def spots(centres: np.ndarray, radii: np.ndarray | float) -> np.ndarray:
        distances = np.square(np.mgrid[:size, :size] / size - centres).sum(axis=1)
        return np.exp(-distances / radii**2)

    centres, radii = rng.uniform(0.42, 0.58, (rows, 2, 1, 1)), rng.uniform(0.1, 0.14, (rows, 1, 1))
    cytosol = spots(centres, 2.2 * radii)
    lc3 = cytosol * rng.uniform(0.2, 0.6, (rows, 1, 1))
    for _ in range(8):
        is_lit = rng.random((rows, 1, 1)) < np.where(is_starved, 0.7, 0.03)
        lc3 += 0.7 * is_lit * spots(centres + rng.normal(0, 0.13, centres.shape), 0.035)
    stains = np.stack([spots(centres, radii), lc3], axis=1)
    stains *= rng.uniform(0.8, 1.2, (wells, 2, 1, 1))[well]
    stains += rng.normal(0, 0.02, stains.shape)
    crops = np.concatenate([cytosol[:, None] > 0.1, stains], axis=1).astype(np.float16)
    obs = _obs(
        "cell",
        well=[f"B{number + 2:02}" for number in well],
        condition=np.where(is_starved.ravel(), "starved", "fed"),
    )
    channels = pd.DataFrame(index=["cell_mask", "DAPI", "LC3"])
    return ad.AnnData(obs=obs, var=channels, obsm={"single_cell_images": crops})


def write(adata: ad.AnnData, file: Path) -> Path:
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(file)
    return file


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args(argv).folder
    folder.mkdir(parents=True, exist_ok=True)
    others = {"screen": screen(), "genotypes": genotypes(missing=0.02), "images": images()}
    for name, adata in (studies() | others).items():
        write(adata, folder / f"{name}.h5ad")


if __name__ == "__main__":
    main()
