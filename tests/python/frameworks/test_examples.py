"""The training examples learn from simulated data, and from real data if there is any."""

import numpy as np
import pandas as pd

import annfeed
import support
from scvi_studies import (
    MARKS,
)

pytestmark = MARKS


def neighbour_agreement(embedding, labels):
    """The share of the first rows whose nearest other row has their label."""
    points, labels = embedding.to_numpy()[:1000], labels[embedding.index].to_numpy()[:1000]
    distances = np.square(points[:, None] - points).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    return (labels[distances.argmin(axis=1)] == labels).mean()


def test_the_classifier_learns_generated_cell_types(lightning, example):
    assert example("cell_types").main(["--holdout-by", "donor"]) > 0.9


def test_the_classifier_learns_sorted_blood_cells(lightning, example, real_data):
    file = real_data / "labelled" / "pbmc_facs_zheng2017.h5ad"
    assert example("cell_types").main([str(file), "--label", "celltype", "--epochs", "2"]) > 0.7


def test_scvi_separates_generated_cell_types(scvi, example):
    losses, embedding = example("scvi_latent").main(["--epochs", "4"])
    assert losses[-1] < 0.97 * losses[0]
    assert neighbour_agreement(embedding, example("inputs").cells().obs["cell_type"]) > 0.9


def test_scvi_separates_real_cell_types(scvi, example, real_data, tmp_path):
    file = real_data / "labelled" / "kang_5donors.h5ad"
    adata = support.read(file)
    common = adata.var_names[np.argsort(adata.X.getnnz(axis=0))[-300:]]
    (tmp_path / "genes.txt").write_text("\n".join(common))
    arguments = [str(file), "--genes", "genes.txt", "--epochs", "2"]
    losses, embedding = example("scvi_latent").main(arguments)
    assert losses[-1] < losses[0]
    assert neighbour_agreement(embedding, adata.obs["cell_type"]) > 0.8


def test_scanvi_predicts_hidden_labels(scvi, example):
    assert example("scanvi_labels").main(["--epochs", "2"]) > 0.9


def test_totalvi_separates_generated_cell_types_from_an_h5mu(scvi, example):
    embedding = example("totalvi_proteins").main(["--epochs", "4"])
    assert neighbour_agreement(embedding, example("inputs").cells().obs["cell_type"]) > 0.9


def check_atlas(embedding, path):
    """The stored embedding is the returned one, for the cells that scanpy's rules keep."""
    stored = annfeed.DatasetCollection(path).to_anndata(None)
    assert stored.n_obs == len(embedding)
    for file, rows in embedding.groupby("src_path", observed=True):
        source = support.read(file)
        numbers = rows.index.get_level_values("src_row").to_numpy(int)
        np.testing.assert_array_equal(numbers, np.flatnonzero(source.X.getnnz(axis=1) >= 50))
        own = stored[source.obs_names[numbers]]
        np.testing.assert_array_equal(own.obsm["X_scVI"], rows)
        np.testing.assert_array_equal(own.obs["total_counts"], source.X[numbers].sum(axis=1).A1)


def test_generated_donors_become_an_embedded_atlas(scvi, example, tmp_path):
    embedding = example("atlas").main(str(tmp_path / "atlas.zarr"), epochs=4)
    check_atlas(embedding, tmp_path / "atlas.zarr")
    files = embedding.index.unique("src_path")
    labels = pd.concat(
        {file: support.read(file).obs["cell_type"].reset_index(drop=True) for file in files}
    )
    assert neighbour_agreement(embedding, labels) > 0.9


def test_real_counts_become_an_embedded_atlas(scvi, example, real_data, tmp_path):
    files = [str(real_data / "counts" / f"{name}.h5ad") for name in ("pbmc3k", "pbmc4k_half")]
    embedding = example("atlas").main(str(tmp_path / "atlas.zarr"), *files, epochs=1)
    check_atlas(embedding, tmp_path / "atlas.zarr")


def test_generated_populations_are_told_apart(example):
    assert example("populations").main([]) > 0.9


def test_the_1000_genomes_populations_are_told_apart(example, real_data):
    file = real_data / "genotypes" / "1000g_phase3_17k.h5ad"
    assert example("populations").main([str(file), "--epochs", "3"]) > 0.7


def test_the_autoencoder_learns_generated_images(example):
    errors = example("microscopy").main([])
    assert errors[-1] < min(0.2, errors[0] / 2)


def test_the_autoencoder_learns_real_images(example, real_data):
    file = real_data / "images" / "scportrait_layout_crops.h5ad"
    errors = example("microscopy").main([str(file), "--epochs", "3"])
    assert errors[-1] < min(0.5, errors[0] / 2)
