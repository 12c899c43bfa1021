"""MuData objects, and what mudata says that they hold."""

import anndata as ad
import mudata
import numpy as np
import pandas as pd

import support

PROTEINS = ["CD4", "CD8", "CD19", "CD14"]


def make_mudata(n_obs=60, *, cells="shuffled", layout="dense", proteins=PROTEINS, seed=0):
    """RNA and protein, of the "same" cells, of "some" of them, or of some in a "shuffled" order."""
    rng = np.random.default_rng(seed)
    rna = support.make_adata(n_obs, 30, seed=seed)
    rna.layers["counts"] = rna.X * 2
    rna.obsm["X_pca"] = rng.random((n_obs, 3), "float32")
    obs = {
        "number": np.arange(n_obs) + 1,
        "depth": rng.random(n_obs),
        "well": [f"w{row}" for row in range(n_obs)],
        "panel": pd.Categorical(rng.choice(["a", "b"], n_obs)),
        "passed": pd.array(rng.choice([True, False, None], n_obs), "boolean"),
    }
    counts = support.make_matrix(n_obs, len(proteins), layout=layout, density=0.8, seed=seed + 100)
    prot = support.make_adata(X=counts, genes=proteins, obs=obs, seed=seed)
    prot.var["clone"] = pd.Categorical([f"{name}-clone" for name in proteins])
    prot.layers["twice"] = prot.X * 2
    prot.obsm["X_pca"] = rng.random((n_obs, 2), "float32")
    prot.obsm["qc"] = pd.DataFrame({"a": np.arange(n_obs), "b": 0.5}, prot.obs_names)
    with support.quietly():
        prot.raw = prot[:, :2].copy()
        if cells != "same":
            order = rng.permutation(n_obs) if cells == "shuffled" else np.arange(n_obs)
            rna, prot = rna[: n_obs * 5 // 6].copy(), prot[order[order % 4 != 1]].copy()
        whole = mudata.MuData({"rna": rna, "prot": prot})
    # Only this column, where mudata 0.3 starts with copies of the modalities' columns.
    sites = pd.Categorical(rng.choice(["x", "y"], whole.n_obs))
    whole.obs = pd.DataFrame({"site": sites}, whole.obs_names)
    whole.obsm["X_joint"] = rng.random((whole.n_obs, 2))
    return whole


def write(whole, path, **storage):
    with support.quietly(), ad.settings.override(allow_write_nullable_strings=True):
        if path.suffix == ".zarr":
            whole.write_zarr(path)
        else:
            whole.write_h5mu(path, **storage)
    return path


def aligned(whole, modality, matrix):
    """By mudata's own obsmap. A cell that the modality lacks has zeros, or NaN in its obsm."""
    values = support.dense(matrix)
    is_in_obsm = any(matrix is each for each in whole[modality].obsm.values())
    lacking = np.full_like(values[:1], np.nan if is_in_obsm else 0)
    return np.vstack([lacking, values])[np.ravel(whole.obsmap[modality]).astype(int)]
