"""scANVI's data module: its labels, its start from scVI, and its labelled batches."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import shuffled
import support
from scvi_studies import (
    ALL_KEYS,
    MARKS,
    NUMBER_KEYS,
    ONE_EPOCH,
    SMALL,
    assert_tensors_as_in_memory,
    embed,
    joined,
    studies,
)

pytestmark = MARKS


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


def test_a_copy_for_a_spawned_rank_keeps_n_samples_per_label(scvi, modules, lightning, tmp_path):
    adata = studies()[0]
    is_rare = np.arange(adata.n_obs) < 10
    adata.obs["kind"] = pd.Categorical(np.where(is_rare, "NK", "T"))
    path = support.write(adata, tmp_path)
    data = modules.SCANVIDataModule(path, labels_key="kind", unlabeled_category="B")
    copies = []

    class Spawner(lightning.Callback):
        def setup(self, trainer, module, stage):
            copies.append(copy.copy(data))  # with the state that pickle takes

    model = scvi.model.SCANVI(registry=data.registry, n_hidden=8)
    model.train(datamodule=data, n_samples_per_label=5, callbacks=[Spawner()], **ONE_EPOCH)
    weights = copies[0]._label_weights(data.train_mask)
    assert [weights[is_rare].sum(), weights[~is_rare].sum()] == pytest.approx([5, 5])
    assert data._label_weights(data.train_mask) is None
