"""What a cell or an input lacks of a modality does not count as measured."""

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from annfeed import DatasetCollection
from multimodal import make_mudata, write

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*so its rows (are filled|get missing)", "ignore:.*mixed"
)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Two panels on some of their cells, and a study of RNA alone."""
    folder = tmp_path_factory.mktemp("studies")
    wholes = [make_mudata(seed=1), make_mudata(seed=2, proteins=["CD8", "CD3"], layout="csr")]
    plain = support.make_adata(20, 30, seed=3)
    paths = [write(each, folder / f"{n}.h5mu") for n, each in enumerate(wholes)]
    return wholes, plain, [*paths, support.write(plain, folder)]


def counts_of(studies, modality):
    """With NaN for all that was not measured."""
    wholes, plain, _ = studies
    tables = [whole[modality].to_df().reindex(whole.obs_names) for whole in wholes]
    return pd.concat([*tables, plain.to_df() if modality == "rna" else plain.obs[[]]])


def check(data, x, counts, **choices):
    stats = annfeed.gene_stats(data, x=x, **choices)
    counts = counts[stats.index].astype(float)
    np.testing.assert_array_equal(stats["n_measured"], counts.count())
    np.testing.assert_allclose(stats[["mean", "var"]], counts.agg(["mean", "var"]).T)
    totals = annfeed.cell_stats(data, x=x, **choices)["total_counts"]
    np.testing.assert_allclose(totals, counts.sum(axis=1, min_count=1)[totals.index])
    loader = support.make_loader(measured=True, batch_size=500, chunk_size=50)
    (batch,) = loader.add_paths(data, x=x, **choices)
    np.testing.assert_array_equal(batch["measured"], counts.loc[batch["obs"].index].notna())


def test_files_and_objects(studies):
    wholes, _, paths = studies
    check(paths, "X", counts_of(studies, "rna"))
    proteins = counts_of(studies, "prot")[: sum(whole.n_obs for whole in wholes)]
    check(paths[:2], "mod/prot/X", proteins, var="union")
    loader = support.make_loader(measured=True, batch_size=500, chunk_size=50)
    (batch,) = loader.add_adatas(wholes, x="mod/prot/X", var="union")
    expected = proteins.loc[batch["obs"].index, loader.var.index].notna()
    np.testing.assert_array_equal(batch["measured"], expected)


@pytest.mark.parametrize("way", ["together", "appended", "copied", "through objects"])
def test_collections(studies, tmp_path, way):
    wholes, _, paths = studies
    collection = DatasetCollection(tmp_path / "a.zarr")
    for inputs in [paths[2:], paths[:1], paths[1:2]] if way == "appended" else [paths]:
        collection.add_adatas(inputs, dataset_size=80, new_genes="add")
    if way in ("copied", "through objects"):
        old = collection
        load = (lambda _: old.to_anndata()) if way == "through objects" else None
        collection = DatasetCollection(tmp_path / "b.zarr").add_adatas(
            [tmp_path / "a.zarr"], load_adata=load
        )
    check(collection, "X", counts_of(studies, "rna"))
    check(collection, "mod/prot/layers/twice", 2 * counts_of(studies, "prot"))
    if way == "together":
        datasets = sorted((tmp_path / "a.zarr").glob("dataset_*"))
        check(datasets, "mod/prot/X", counts_of(studies, "prot"))
    assert collection.verify().problems == []
    obs = collection.obs(["has_rna", "has_prot"])
    for name, modality in ("has_rna", "rna"), ("has_prot", "prot"):
        expected = counts_of(studies, modality).notna().any(axis=1)
        pd.testing.assert_series_equal(
            obs[name], expected[obs.index], check_names=False, check_index=False
        )
    assert obs["has_prot"].sum() == sum(whole["prot"].n_obs for whole in wholes)


def test_raw_of_the_main_modality(studies, tmp_path):
    whole, path = studies[0][0], studies[2][0]
    collection = DatasetCollection(tmp_path / "a.zarr").add_adatas(path, x="mod/prot/X")
    raw = whole["prot"].raw.to_adata().to_df().reindex(whole.obs_names)
    check(collection, "raw/X", raw)


def test_variable_genes_are_those_of_the_cells_that_have_them(tmp_path):
    whole = make_mudata()
    rna = whole["rna"]
    rna.obs["batch"] = pd.Categorical(["a", "b"] * (rna.n_obs // 2))
    whole.obs["batch"] = pd.Categorical(
        rna.obs["batch"].astype(object).reindex(whole.obs_names, fill_value="proteins only")
    )
    found, expected = (
        annfeed.highly_variable_genes(data, 20, flavor="seurat", batch_key="batch")
        for data in (write(whole, tmp_path / "m.h5mu"), support.write(rna, tmp_path))
    )
    assert expected["highly_variable_intersection"].any()
    pd.testing.assert_frame_equal(found, expected)


def test_an_input_without_the_modality_has_none_of_its_cells(studies, tmp_path):
    wholes, plain, paths = studies
    loader = support.make_loader(batch_size=500, chunk_size=50, codes=["has_prot"])
    (batch,) = loader.add_adatas([plain, wholes[0]])
    obs = batch["obs"].loc[plain.obs_names]
    assert obs["has_rna"].tolist() == [True] * 20
    assert obs["has_prot"].tolist() == [False] * 20
    assert (batch["codes"]["has_prot"] >= 0).all()
    kept = DatasetCollection(tmp_path / "a.zarr").add_adatas(paths, where={"has_prot": [True]})
    assert kept.n_obs == sum(whole["prot"].n_obs for whole in wholes)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_obsm_has_nan_whether_a_cell_or_its_input_lacks_the_modality(studies, tmp_path, dtype):
    whole, name = make_mudata(), "mod/prot/obsm/place"
    prot = whole["prot"]
    place = prot.obsm["place"] = np.arange(2 * prot.n_obs).reshape(-1, 2).astype(dtype)
    expected = pd.DataFrame(place.astype(float), prot.obs_names)
    paths = [write(whole, tmp_path / "m.h5mu"), studies[2][2]]
    collection = DatasetCollection(tmp_path / "a.zarr").add_adatas(paths)
    for add in (
        lambda loader: loader.add_paths(paths[0]),
        lambda loader: loader.add_adatas([whole, studies[1]]),
        lambda loader: loader.use_collection(collection),
    ):
        (batch,) = add(support.make_loader(arrays=[name], batch_size=500, chunk_size=50))
        found = batch["mod"]["prot/obsm/place"]
        np.testing.assert_array_equal(found, expected.reindex(batch["obs"].index))
        assert found.dtype == (dtype if dtype == "float32" else "float64")


def test_whole_numbers_in_obsm_are_not_rounded_to_make_room_for_nan(tmp_path):
    whole = make_mudata()
    whole["prot"].obsm["ids"] = np.full((whole["prot"].n_obs, 1), 2**60 + 1)
    loader = support.make_loader(arrays=["mod/prot/obsm/ids"])
    with pytest.raises(annfeed.AnnfeedError, match=r"m\.h5mu: mod/prot/obsm/ids.*would round"):
        list(loader.add_paths(write(whole, tmp_path / "m.h5mu")))
