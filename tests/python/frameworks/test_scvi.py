"""scVI's data module, against scvi-tools' own reading of an AnnData."""

import numpy as np
import pandas as pd
import pytest

import shuffled
import support
from scvi_studies import (
    ALL_KEYS,
    MARKS,
    NUMBER_KEYS,
    SMALL,
    assert_tensors_as_in_memory,
    embed,
    joined,
    studies,
)

pytestmark = MARKS


@pytest.fixture(scope="module")
def make_data(modules):
    return modules.SCVIDataModule


@pytest.mark.parametrize("keys", [ALL_KEYS | NUMBER_KEYS, {}], ids=["all keys", "no keys"])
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

    np.testing.assert_allclose(embed(model, other), embed(model, data)[150:], atol=1e-5)
    kept = list(other.inference_dataloader())
    from_list = model.get_latent_representation(dataloader=kept)
    np.testing.assert_allclose(from_list, embed(model, data)[150:], atol=1e-5)
    assert np.isfinite(float(model.get_elbo(dataloader=kept)))
    assert kept[0]["X"].shape == (50, other.n_var)
    assert kept[0]["batch"][:2, 0].tolist() == [0, 1]  # the data's own codes again
    with pytest.raises(ValueError, match="lacks the model's gene 'gene19'"):
        embed(model, make_data(paths, var=genes[1:], **ALL_KEYS))
    with pytest.raises(ValueError, match="made with the obs column 'donor'"):
        embed(model, make_data(paths))
    second.obs["donor"] = "new"
    with pytest.raises(ValueError, match="does not know 'new' in the obs column 'donor'"):
        embed(model, make_data(support.write(second, tmp_path, name="new"), **ALL_KEYS))


def test_a_model_made_without_a_registry_takes_its_sizes_from_the_data(scvi, make_data, tmp_path):
    paths = shuffled.write_inputs(studies(), tmp_path)
    with pytest.warns(UserWarning, match="initialized without `adata`"):
        model = scvi.model.SCVI(n_hidden=16)
    keys = ALL_KEYS | {"continuous_covariate_keys": ["mito"]}
    data = make_data(paths, batch_size=32, **keys)
    model.train(datamodule=data, max_epochs=1, log_every_n_steps=1)
    assert (model.module.n_batch, model.module.n_labels) == (3, 3)
    whole, part = (
        model.get_latent_representation(dataloader=each.inference_dataloader())
        for each in (data, make_data(paths[1], var=data.var.index[::-1], **keys))
    )
    np.testing.assert_allclose(part, whole[150:], atol=1e-5)
    with pytest.raises(ValueError, match="would ignore size_factor_key"):
        embed(model, make_data(paths, size_factor_key="size", **keys))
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


def test_a_saved_model_embeds_other_data_with_its_own_keys(scvi, modules, make_data, tmp_path):
    first, second = studies()
    paths = shuffled.write_inputs([first, second], tmp_path)
    adata = joined(paths)
    scvi.model.SCVI.setup_anndata(adata, **ALL_KEYS, **NUMBER_KEYS)
    model = scvi.model.SCVI(adata, **SMALL)
    assert_tensors_as_in_memory(scvi, make_data(paths, **ALL_KEYS, **NUMBER_KEYS), model)
    model.is_trained = True
    model.save("model")
    loaded = modules.load_model("model")
    model.module.eval()

    # The query has its own codes, and its genes backwards and without the first two.
    query = support.write(second[:, :1:-1].copy(), tmp_path, name="query")
    lacking = pytest.raises(ValueError, match="lacks the model's gene 'gene0', 'gene1'")
    with support.quietly(), lacking:
        make_data(query, model=loaded)
    expected = adata[150:].copy()
    expected.X = expected.X.multiply(np.arange(20) >= 2).tocsr()
    latent = embed(loaded, make_data(query, model=loaded, missing="zero"))
    np.testing.assert_allclose(latent, model.get_latent_representation(expected), atol=1e-5)

    second.obs["donor"] = pd.Categorical(["new", "z", "a"] * 50, ["unused", "new", "a", "z"])
    query = support.write(second, tmp_path, name="new")
    with pytest.raises(ValueError, match="does not know 'new' in the obs column 'donor'"):
        make_data(query, model=loaded)
    known = (second.obs["donor"] != "new").to_numpy()
    data = make_data(query, model=loaded, mask=known)
    assert len(loaded.get_latent_representation(dataloader=data.inference_dataloader(known))) == 100
    with pytest.raises(ValueError, match="does not know 'new'"):
        embed(loaded, data)
    with pytest.raises(ValueError, match="without 'size' as its continuous_covariate_keys"):
        make_data(paths, model=loaded, continuous_covariate_keys=["mito", "age", "size"])
    with pytest.raises(ValueError, match="made with the obs column 'size'"):
        embed(loaded, make_data(paths, continuous_covariate_keys=["age", "mito"], **ALL_KEYS))
    with pytest.raises(TypeError, match="model must be a model of scvi-tools"):
        make_data(paths, model="model")


def test_other_data_is_read_from_the_models_layer(scvi, make_data, tmp_path):
    adata = studies()[0]
    adata.layers["counts"], adata.X = adata.X, adata.X * 2
    scvi.model.SCVI.setup_anndata(adata, layer="counts")
    model = scvi.model.SCVI(adata, **SMALL)
    path = support.write(adata, tmp_path)
    assert_tensors_as_in_memory(scvi, make_data(path, model=model), model)
    first = next(iter(make_data(path, model=model, x="X").inference_dataloader()))
    np.testing.assert_array_equal(first["X"], adata.X[:128].toarray())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("mito", np.nan, "'mito' has the value nan in row 'cell0-149'"),
        ("mito", 1e300, "'mito' has the value 1e.300 in row 'cell0-149'"),
        ("size", 0.0, "'size' has the value 0.0 .* above 0"),
        ("mito", "high", "'mito' must hold numbers"),
    ],
)
def test_numbers_that_scvi_cannot_use_are_refused(make_data, tmp_path, column, value, message):
    adata = studies()[0]
    adata.obs[column] = np.array([*adata.obs[column][:-1], value])
    with pytest.raises(ValueError, match=message):
        make_data(support.write(adata, tmp_path), **NUMBER_KEYS)
