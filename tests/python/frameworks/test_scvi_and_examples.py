"""The scvi-tools data modules against its own reading of an AnnData, and the training examples."""

import importlib
import pickle
from importlib.util import find_spec
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

import annfeed
import multimodal
import shuffled
import support

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*isinstance.treespec, LeafSpec",
    "ignore:GPU available but not used",
    "ignore:The inplace keyword in DataFrame",  # from mudata
    "ignore:The given NumPy array is not writable",  # from scvi-tools' own loader
    "ignore:The lr scheduler dict contains",  # from totalVI's training plan
    "ignore:SCANVI sampler is not available",
    "ignore:Some proteins have all 0 counts in some batches",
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
def modules(scvi):
    return importlib.import_module("annfeed.scvi")


@pytest.fixture(scope="module")
def make_data(modules):
    return modules.SCVIDataModule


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
                "mito": np.linspace(0, 1, 150) ** (seed + 1),
                "age": np.arange(150) % 7,
                "size": np.linspace(200, 900, 150, dtype="float32"),
            },
        )
        for seed, donors in enumerate([["z", "b"], ["a", "z"]])
    ]


ALL_KEYS = {
    "batch_key": "donor",
    "labels_key": "kind",
    "categorical_covariate_keys": ["lane", "sex"],
}
NUMBER_KEYS = {"continuous_covariate_keys": ["mito", "age"], "size_factor_key": "size"}
SMALL = {"n_hidden": 16, "encode_covariates": True}
ONE_EPOCH = {"max_epochs": 1, "log_every_n_steps": 1}


def joined(paths):
    """The files in memory, with the categories in the order in which they come."""
    adata = support.concat([support.read(path) for path in paths])
    adata.obs["donor"] = pd.Categorical(adata.obs["donor"], ["z", "b", "a"])
    return adata


def embed(model, data):
    return model.get_latent_representation(dataloader=data.inference_dataloader())


def assert_tensors_as_in_memory(scvi, data, model):
    """The model was made from all the cells, as an AnnData or a MuData."""
    (expected,) = scvi.dataloaders.AnnDataLoader(model.adata_manager, batch_size=data.n_obs)
    batches = list(data.inference_dataloader())
    assert batches[0].keys() == expected.keys()
    for name, tensor in expected.items():
        found = np.concatenate([batch[name] for batch in batches])
        np.testing.assert_array_equal(found, tensor, err_msg=name)
        assert found.dtype in (np.float32, np.int64)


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


# "B" is the first category, so scANVI has to move it.
SCANVI_KEYS = ALL_KEYS | NUMBER_KEYS | {"unlabeled_category": "B"}


@pytest.mark.parametrize("unlabeled", ["B", "no cell's"])
def test_scanvi_gets_what_it_would_from_an_anndata(scvi, modules, tmp_path, unlabeled):
    paths = shuffled.write_inputs(studies(), tmp_path)
    keys, adata = SCANVI_KEYS | {"unlabeled_category": unlabeled}, joined(paths)
    data = modules.SCANVIDataModule(paths, holdout=0.2, batch_size=60, **keys)
    scvi.model.SCANVI.setup_anndata(adata, **keys)
    assert_tensors_as_in_memory(scvi, data, scvi.model.SCANVI(adata))

    model = scvi.model.SCANVI(registry=data.registry, **SMALL)
    model.train(datamodule=data, check_val_every_n_epoch=1, **ONE_EPOCH)
    assert {"train_accuracy", "validation_accuracy"} <= model.history.keys()
    model.save("model")
    in_memory = scvi.model.SCANVI.load("model", adata)
    alone = modules.load_model("model")
    bare = support.read(paths[1])[:, ::-1].copy()
    del bare.obs["kind"]
    query = modules.SCANVIDataModule(support.write(bare, tmp_path, name="query"), model=alone)
    found = alone.predict(dataloader=query.inference_dataloader(), soft=True)
    expected = in_memory.predict(soft=True)[150:]
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with support.quietly():
        alone.train(datamodule=query, **ONE_EPOCH)
        adapted = alone.predict(dataloader=query.inference_dataloader(), soft=True)
        assert not np.allclose(adapted, found)
        with pytest.raises(ValueError, match="no labelled training row"):
            alone.train(datamodule=modules.SCANVIDataModule(paths, model=alone), **ONE_EPOCH)
    with pytest.raises(TypeError, match="write this AnnData to a file"):
        modules.SCANVIDataModule(bare, model=alone)


def test_scanvi_starts_from_a_scvi_model_of_other_data(scvi, modules, tmp_path):
    paths = shuffled.write_inputs(studies(), tmp_path)
    first = modules.SCVIDataModule(paths, batch_key="donor", var=["gene7", "gene3", "gene5"])
    vae = scvi.model.SCVI(registry=first.registry, **SMALL)
    vae.is_trained = True
    vae.module.eval()
    data = modules.SCANVIDataModule(paths[1], model=vae, labels_key="kind", unlabeled_category="B")
    model = scvi.model.SCANVI.from_scvi_model(vae, "B", labels_key="kind", registry=data.registry)
    model.is_trained = True
    model.module.eval()
    np.testing.assert_allclose(embed(model, data), embed(vae, first)[150:], atol=1e-5)
    genes, keys = list(first.var.index), {"labels_key": "kind", "unlabeled_category": "B"}

    def start_without_model(files, var):
        other = modules.SCANVIDataModule(files, batch_key="donor", var=var, **keys)
        return scvi.model.SCANVI.from_scvi_model(vae, registry=other.registry, **keys)

    assert start_without_model(paths, genes).was_pretrained
    for files, var, name in (paths, genes[::-1], "genes"), (paths[::-1], genes, "batches"):
        with pytest.raises(ValueError, match=f"other {name} than this registry"):
            start_without_model(files, var)
    assert b"annfeed" not in pickle.dumps(vae.registry_)
    with support.quietly(), pytest.raises(ValueError, match="train it with SCANVIDataModule"):
        model.train(datamodule=modules.SCVIDataModule(paths, model=model), **ONE_EPOCH)
    with pytest.raises(ValueError, match="needs unlabeled_category"):
        modules.SCANVIDataModule(paths, labels_key="kind")
    with pytest.raises(ValueError, match="needs labels_key"):
        modules.SCANVIDataModule(paths, unlabeled_category="B")


def test_scanvi_steps_have_labelled_training_rows_and_resume(scvi, modules, lightning, tmp_path):
    adata = studies()[0]
    adata.obs["kind"] = pd.Categorical(["T", "T", "T", "T", "NK", None, "B", "B", "B", "B"] * 15)
    path = support.write(adata, tmp_path)

    def run(**arguments):
        steps = []

        class Recorder(lightning.Callback):
            def on_train_batch_end(self, trainer, module, outputs, batch, index):
                steps.append([part["index"].tolist() for part in batch])
                if trainer.global_step == 5:
                    trainer.save_checkpoint("step5.ckpt")

        keys = {"labels_key": "kind", "unlabeled_category": "B", "return_index": True}
        data = modules.SCANVIDataModule(path, holdout=0.2, batch_size=40, **keys)
        model = scvi.model.SCANVI(registry=data.registry, n_hidden=8)
        model.train(3, datamodule=data, callbacks=[Recorder()], log_every_n_steps=1, **arguments)
        return steps, data.train_mask

    steps, train = run()
    labelled = np.flatnonzero(train & adata.obs["kind"].isin(["T", "NK"]))
    assert np.shape(steps) == (9, 2, 40)
    np.testing.assert_array_equal(np.unique([step[1] for step in steps]), labelled)
    with support.quietly():
        assert run(ckpt_path="step5.ckpt")[0] == steps[5:]
    for drawn, share in (steps, 0.2), (run(n_samples_per_label=5)[0], 0.5):
        kinds = adata.obs["kind"].iloc[np.ravel([step[1] for step in drawn])]
        assert (kinds == "NK").mean() == pytest.approx(share, abs=0.1)


PROTEINS = [f"CD{number}" for number in range(6)]


def cite_studies():
    """Donor b lacks CD1. In donor z one cell has CD2, which a sample of 100 would often miss."""
    found = studies()
    for seed, adata in enumerate(found):
        counts = np.random.default_rng(seed).integers(1, 50, (150, 6)).astype("float32")
        counts[adata.obs["donor"] == "b", 1] = 0
        counts[adata.obs["donor"] == "z", 2:] = 0
        adata.obsm["adt"] = pd.DataFrame(counts, adata.obs_names, PROTEINS)
    for column in range(2, 6):
        found[0].obsm["adt"].iloc[2 * column, column] = 3
    return found


def masks_of(model):
    return {code: mask.tolist() for code, mask in model.module.protein_batch_mask.items()}


@pytest.mark.parametrize("form", ["frame", "array"])
def test_totalvi_gets_what_it_would_from_an_anndata(scvi, modules, tmp_path, form):
    parts = cite_studies()
    keys = {"batch_key": "donor", "categorical_covariate_keys": ["sex"]} | NUMBER_KEYS
    if form == "array":
        keys = {"batch_key": "sex", "panel_key": "donor"}
        for part in parts:
            part.obsm["adt"] = part.obsm["adt"].to_numpy("int32")
    paths = shuffled.write_inputs(parts, tmp_path)
    data = modules.TOTALVIDataModule(paths, proteins="obsm/adt", holdout=0.2, batch_size=60, **keys)
    adata = joined(paths)
    with support.quietly():
        scvi.model.TOTALVI.setup_anndata(adata, "adt", **keys)
    reference = scvi.model.TOTALVI(adata, n_hidden=16)
    assert_tensors_as_in_memory(scvi, data, reference)

    model = scvi.model.TOTALVI(data.sample(), n_hidden=16)
    assert 250 < model.adata.n_obs <= 254
    assert masks_of(model) == masks_of(reference)
    with pytest.raises(ValueError, match=r"train it with data.train\(model\)"):
        model.train(**ONE_EPOCH)
    data.train(model, **ONE_EPOCH)
    model.save("with-sample", save_anndata=True)
    assert (model.trainer.num_training_batches, model.trainer.num_val_batches) == (4, [1])
    model.save("model")
    with support.quietly():
        expected = scvi.model.TOTALVI.load("model", adata).get_latent_representation()
    loaded = modules.load_model("model")
    assert loaded.adata is None
    assert masks_of(loaded) == masks_of(reference)
    query = modules.TOTALVIDataModule(paths[1], proteins="obsm/adt", model=loaded)
    np.testing.assert_allclose(embed(loaded, query), expected[150:], atol=1e-5)
    with pytest.raises(ValueError, match=r"whether the \w+ 'z' has the protein ('CD2'|2)"):
        query.train(loaded)


def test_totalvi_gets_its_own_proteins_by_name(scvi, modules, tmp_path):
    adata = cite_studies()[0]
    arguments = {"proteins": "obsm/adt", "batch_key": "donor"}
    data = modules.TOTALVIDataModule(support.write(adata, tmp_path), **arguments)
    model = scvi.model.TOTALVI(data.sample(), n_hidden=16)
    counts = adata.obsm["adt"]
    adata.obsm["adt"] = counts[PROTEINS[:0:-1]].assign(other=1.0)
    query = support.write(adata, tmp_path, name="query")
    with pytest.raises(ValueError, match="lacks the model's protein 'CD0'"):
        modules.TOTALVIDataModule(query, model=model, **arguments)
    filled = modules.TOTALVIDataModule(query, model=model, missing="zero", **arguments)
    found = np.concatenate([batch["proteins"] for batch in filled.inference_dataloader()])
    np.testing.assert_array_equal(found, counts.assign(CD0=0))

    def with_proteins(values, name):
        adata.obsm["adt"] = values
        path = support.write(adata, tmp_path, name=name)
        return modules.TOTALVIDataModule(path, model=model, missing="zero", **arguments)

    first = next(iter(with_proteins(counts.to_numpy(), "nameless").inference_dataloader()))
    np.testing.assert_array_equal(first["proteins"], counts[:128])
    with pytest.raises(ValueError, match="has 6 proteins and the data 5"):
        with_proteins(counts.to_numpy()[:, 1:], "fewer")
    with pytest.raises(ValueError, match="none of the model's proteins"):
        with_proteins(counts.add_suffix("_TotalSeqB"), "renamed")
    with pytest.raises(ValueError, match="protein 'CD4' has the value -1"):
        with_proteins(counts.assign(CD4=-1.0), "scaled")


def test_totalvi_masks_the_proteins_that_a_file_lacks(scvi, modules, tmp_path):
    first, second = cite_studies()
    first.obs["study"], second.obs["study"] = "one", "two"
    second.obsm["adt"] = second.obsm["adt"][PROTEINS[:0:-1]]
    paths = shuffled.write_inputs([first, second], tmp_path)
    data = modules.TOTALVIDataModule(paths, proteins="obsm/adt", batch_key="study")
    masks = masks_of(scvi.model.TOTALVI(data.sample(), n_hidden=8))
    assert masks == {"0": [True] * 6, "1": [False] + [True] * 5}
    with pytest.raises(
        ValueError, match="'CD0' was measured in only some of the cells with donor 'z'"
    ):
        modules.TOTALVIDataModule(paths, proteins="obsm/adt", batch_key="donor").sample()


def test_totalvi_gets_what_it_would_from_a_mudata(scvi, modules, tmp_path):
    def write(rna, protein, name):
        with support.quietly():
            mdata = mudata.MuData({"rna": rna.copy(), "prot": protein.copy()})
        multimodal.write(mdata, tmp_path / name)
        return mdata

    rna = cite_studies()[0]
    protein = anndata.AnnData(rna.obsm.pop("adt"))
    mdata = write(rna, protein, "cite.h5mu")
    places = {"rna_layer": "rna", "protein_layer": "prot", "batch_key": "rna"}
    scvi.model.TOTALVI.setup_mudata(mdata, batch_key="donor", modalities=places)
    reference = scvi.model.TOTALVI(mdata, n_hidden=16)
    reference.is_trained = True
    reference.module.eval()
    data = modules.TOTALVIDataModule("cite.h5mu", proteins="mod/prot/X", model=reference)
    assert_tensors_as_in_memory(scvi, data, reference)
    assert masks_of(scvi.model.TOTALVI(data.sample(), n_hidden=8)) == masks_of(reference)
    np.testing.assert_allclose(
        embed(reference, data), reference.get_latent_representation(), atol=1e-5
    )

    def sample(name):
        return modules.TOTALVIDataModule(name, proteins="mod/prot/X", batch_key="donor").sample()

    write(rna, protein[rna.obs["donor"] == "b"], "one donor.h5mu")
    masks = masks_of(scvi.model.TOTALVI(sample("one donor.h5mu"), n_hidden=8))
    assert [sum(mask) for mask in masks.values()] == [0, 5]
    write(rna, protein[:-1], "no proteins.h5mu")
    with pytest.raises(ValueError, match="measured in only some of the cells with donor 'b'"):
        sample("no proteins.h5mu")
    write(rna[:-1], protein, "no genes.h5mu")
    with pytest.raises(ValueError, match="first row 149, have no measurement of any gene"):
        modules.SCVIDataModule("no genes.h5mu")
    assert modules.SCVIDataModule("no genes.h5mu", mask=slice(0, 149)).n_train == 149
    write(rna, protein[:, 1:], "smaller panel.h5mu")
    with pytest.raises(ValueError, match="'CD0' was measured in only some of the cells"):
        sample(["cite.h5mu", "smaller panel.h5mu"])
    rna.X = rna.X.multiply(np.arange(150)[:, None] < 149).tocsr()
    write(rna, protein, "empty cell.h5mu")
    with pytest.raises(ValueError, match="row 149 has no count of any gene"):
        sample("empty cell.h5mu")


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
