"""totalVI's data module: its proteins, and the panels that lack some."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

import multimodal
import shuffled
import support
from scvi_studies import (
    MARKS,
    NUMBER_KEYS,
    ONE_EPOCH,
    assert_tensors_as_in_memory,
    embed,
    joined,
    studies,
)

pytestmark = MARKS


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
