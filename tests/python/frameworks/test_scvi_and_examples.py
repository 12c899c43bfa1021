"""The scVI data module against scvi-tools' own reading of an AnnData, and the training examples."""

import importlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*isinstance.treespec, LeafSpec",
    "ignore:GPU available but not used",
)


@pytest.fixture(scope="module")
def example(torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3])
        yield lambda name: importlib.import_module(f"examples.{name}")


@pytest.fixture(scope="module")
def scvi(example):
    """As the example imports it, which makes up for a fault in Pyro."""
    if find_spec("scvi") is None:
        pytest.skip("needs scvi-tools")
    with support.quietly():
        return example("scvi_latent").scvi


@pytest.fixture(scope="module")
def lightning():
    with support.quietly():
        return pytest.importorskip("lightning", reason="needs lightning")


@pytest.fixture(scope="module")
def make_data(scvi):
    return importlib.import_module("annfeed.scvi").SCVIDataModule


@pytest.fixture(autouse=True)
def _leave_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def studies():
    """Two files whose categories differ, and are not in sorted order."""
    return [
        support.make_adata(
            150,
            seed=seed,
            obs={
                "donor": pd.Categorical(donors * 75, donors),
                "kind": ["T", "B", "NK"] * 50,
                "lane": np.arange(150) % 4 + seed,
                "sex": pd.Categorical(["m"] * 70 + ["f"] * 80),
            },
        )
        for seed, donors in enumerate([["z", "b"], ["a", "z"]])
    ]


ALL_KEYS = {
    "batch_key": "donor",
    "labels_key": "kind",
    "categorical_covariate_keys": ["lane", "sex"],
}


@pytest.mark.parametrize("keys", [ALL_KEYS, {}], ids=["all keys", "no keys"])
def test_a_trained_model_embeds_as_from_an_anndata_and_reloads(scvi, make_data, tmp_path, keys):
    collection = shuffled.shuffle(shuffled.write_inputs(studies(), tmp_path), tmp_path / "c.zarr")
    genes = [f"gene{number}" for number in range(19, 4, -1)]
    data = make_data(collection, var=genes, holdout=0.2, batch_size=32, **keys)
    # The encoder then sees the codes, so that a wrong one changes the embedding.
    model = scvi.model.SCVI(registry=data.registry, n_hidden=16, encode_covariates=True)
    model.train(datamodule=data, max_epochs=3, early_stopping=True, log_every_n_steps=1)
    assert (data.n_train, data.n_val) == (240, 60)
    assert len(model.history["elbo_validation"]) == 3
    latent = model.get_latent_representation(dataloader=data.inference_dataloader())
    model.save(tmp_path / "model")

    alone = scvi.model.SCVI.load(tmp_path / "model", adata=False)
    again = alone.get_latent_representation(dataloader=data.inference_dataloader())
    np.testing.assert_array_equal(again, latent)
    adata = shuffled.read_collection(tmp_path / "c.zarr")[:, genes].copy()
    with support.quietly():
        expected = scvi.model.SCVI.load(tmp_path / "model", adata).get_latent_representation()
    np.testing.assert_allclose(latent, expected, atol=1e-5)


def test_a_model_gets_its_own_genes_and_codes_from_other_data(scvi, make_data, tmp_path):
    first, second = studies()
    paths = shuffled.write_inputs([first, second], tmp_path)
    genes = [f"gene{number}" for number in range(19, 4, -1)]
    data = make_data(paths, var=genes, batch_size=50, **ALL_KEYS)
    model = scvi.model.SCVI(registry=data.registry, n_hidden=16, encode_covariates=True)
    keys = ALL_KEYS | {"categorical_covariate_keys": ["sex", "lane"]}
    other = make_data(paths[1], batch_size=50, **keys)
    model.train(datamodule=other, max_epochs=1, log_every_n_steps=1)

    def embed(data):
        return model.get_latent_representation(dataloader=data.inference_dataloader())

    np.testing.assert_allclose(embed(other), embed(data)[150:], atol=1e-5)
    kept = list(other.inference_dataloader())
    from_list = model.get_latent_representation(dataloader=kept)
    np.testing.assert_allclose(from_list, embed(data)[150:], atol=1e-5)
    assert np.isfinite(float(model.get_elbo(dataloader=kept)))
    assert kept[0]["X"].shape == (50, other.n_var)
    assert kept[0]["batch"][:2, 0].tolist() == [0, 1]  # the data's own codes again
    with pytest.raises(ValueError, match="lacks the model's gene 'gene19'"):
        embed(make_data(paths, var=genes[1:], **ALL_KEYS))
    with pytest.raises(ValueError, match="made with the obs column 'donor'"):
        embed(make_data(paths))
    second.obs["donor"] = "new"
    with pytest.raises(ValueError, match="does not know 'new' in the obs column 'donor'"):
        embed(make_data(support.write(second, tmp_path, name="new"), **ALL_KEYS))


def test_a_model_made_without_a_registry_takes_its_sizes_from_the_data(scvi, make_data, tmp_path):
    paths = shuffled.write_inputs(studies(), tmp_path)
    with pytest.warns(UserWarning, match="initialized without `adata`"):
        model = scvi.model.SCVI(n_hidden=16)
    data = make_data(paths, batch_size=32, **ALL_KEYS)
    model.train(datamodule=data, max_epochs=1, log_every_n_steps=1)
    assert (model.module.n_batch, model.module.n_labels) == (3, 3)
    whole, part = (
        model.get_latent_representation(dataloader=each.inference_dataloader())
        for each in (data, make_data(paths[1], var=data.var.index[::-1], **ALL_KEYS))
    )
    np.testing.assert_allclose(part, whole[150:], atol=1e-5)
    with pytest.raises(ValueError, match="raw counts"):
        make_data(paths, log1p=True)


def test_a_missing_batch_value_is_refused_before_training(make_data, tmp_path):
    first, second = studies()
    second.obs.loc[second.obs_names[:3], "donor"] = np.nan
    with pytest.raises(ValueError, match="'donor' has no value in 3 row"):
        make_data(shuffled.write_inputs([first, second], tmp_path), batch_key="donor")


@pytest.mark.filterwarnings("ignore:Trying to infer the `batch_size`")  # from the frame
def test_further_arrays_reach_a_module_beside_scvis_entries(scvi, make_data, tmp_path):
    adata = studies()[0]
    adata.obsm["position"] = np.arange(300, dtype="float32").reshape(150, 2)
    path = support.write(adata, tmp_path)
    data = make_data(path, arrays=["obsm/position"], obs=["kind"], return_index=True, batch_size=50)
    model = scvi.model.SCVI(registry=data.registry, n_hidden=16)
    model.train(datamodule=data, max_epochs=1, log_every_n_steps=1)
    assert model.get_latent_representation(dataloader=data.inference_dataloader()).shape[0] == 150
    for batch in data.train_dataloader():
        rows = batch["index"].numpy()
        np.testing.assert_array_equal(batch["obsm"]["position"], adata.obsm["position"][rows])
        assert batch["obs"]["kind"].tolist() == adata.obs["kind"].iloc[rows].tolist()


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_what_is_no_count_never_reaches_the_model(make_data, tmp_path, value):
    adata = support.make_adata(400, layout="dense")
    adata.X[399, 7] = value
    message = f"'gene7' has the value {value:g} .* x='layers/counts'"
    data = make_data(support.write(adata, tmp_path), batch_size=50)
    for batches in data.train_dataloader(), data.inference_dataloader():
        with pytest.raises(ValueError, match=message):
            list(batches)
    with pytest.raises(ValueError, match=message):
        make_data(support.write(adata[::-1].copy(), tmp_path, name="at once"))


def test_fractions_give_a_warning_as_in_scvi(make_data, tmp_path):
    adata = support.make_adata(200)
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    path = support.write(adata, tmp_path)
    with pytest.warns(UserWarning, match="holds fractions"):
        make_data(path)
    assert make_data(path, x="layers/counts").n_train == 200


def test_the_scvi_module_prints_and_takes_a_new_batch_size(make_data, tmp_path):
    data = make_data(support.write(studies()[0], tmp_path), holdout=0.2, batch_size=50)
    assert [len(batch["X"]) for batch in data.train_dataloader()] == [50, 50]
    data.batch_size = 40
    assert [len(batch["X"]) for batch in data.train_dataloader()] == [40, 40, 40]
    assert [len(batch["X"]) for batch in data.inference_dataloader()] == [40, 40, 40, 30]
    assert str(data).startswith("SCVIDataModule: 120 training and 30 validation rows")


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


def test_a_set_model_predicts_a_held_out_combination(example):
    error, of_the_control_mean = example("perturbations").main([])
    assert error < of_the_control_mean / 3


def test_generated_populations_are_told_apart(example):
    assert example("populations").main([]) > 0.9


def test_the_1000_genomes_populations_are_told_apart(example, real_data):
    file = real_data / "genotypes" / "1000g_phase3_17k.h5ad"
    assert example("populations").main([str(file), "--epochs", "3"]) > 0.7


def test_the_autoencoder_learns_generated_images(example):
    errors = example("microscopy").main([])
    assert errors[-1] < min(0.1, errors[0] / 2)


def test_the_autoencoder_learns_real_images(example, real_data):
    file = real_data / "images" / "scportrait_layout_crops.h5ad"
    errors = example("microscopy").main([str(file), "--epochs", "3"])
    assert errors[-1] < min(0.5, errors[0] / 2)
