"""Datasets whose genes or obs differ."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
from support import assert_streams, concat, make_adata, make_loader, write


def write_all(adatas, folder):
    return [write(adata, folder, name=f"study{number}") for number, adata in enumerate(adatas)]


@pytest.fixture(params=["files", "memory", "mixed", "mixed in turn"])
def join(request, tmp_path):
    """Add AnnData objects to a loader one by one, from files, from memory or from both."""

    def add(adatas):
        loader = make_loader()
        for number, (adata, path) in enumerate(
            zip(adatas, write_all(adatas, tmp_path), strict=True)
        ):
            stored = {"files": True, "memory": False, "mixed": number % 2 == 0}
            if stored.get(request.param, number % 2 == 1):
                loader.add_paths(path)
            else:
                loader.add_adata(adata)
        return loader

    return add


def obs_of(loader):
    batches = list(loader)
    assert all(batch["obs"].dtypes.equals(batches[0]["obs"].dtypes) for batch in batches)
    order = np.argsort(np.concatenate([batch["index"] for batch in batches]))
    return pd.concat([batch["obs"] for batch in batches]).iloc[order]


def with_columns(*columns):
    return [
        make_adata(len(next(iter(obs.values()))), obs=obs, seed=seed)
        for seed, obs in enumerate(columns)
    ]


@pytest.mark.parametrize("layouts", [("csr", "csr"), ("dense", "csr"), ("csc", "dense")])
@pytest.mark.parametrize(("var", "how"), [("union", "outer"), ("intersection", "inner")])
def test_genes_are_joined_by_name_as_in_anndata(layouts, var, how, tmp_path):
    adatas = [
        make_adata(30, genes=genes, layout=layout, seed=seed)
        for seed, (genes, layout) in enumerate(zip(["abcde", "fdbga"], layouts, strict=True))
    ]
    expected = concat(adatas, join=how, fill_value=0)
    loader = make_loader().add_paths(write_all(adatas, tmp_path), var=var)
    assert sorted(loader.var.index) == sorted(expected.var_names)
    assert loader.n_var == expected.n_vars
    assert_streams(loader, expected[:, loader.var.index].copy().X, expected.obs)


def test_dense_matrices_are_joined_and_filled_as_in_anndata(tmp_path):
    adatas = [make_adata(30, genes=g, layout="dense", seed=s) for s, g in enumerate(["abc", "dca"])]
    loader = make_loader().add_paths(write_all(adatas, tmp_path), var="union")
    expected = concat(adatas, join="outer")[:, loader.var.index].copy().X
    assert_streams(loader, expected.astype("float32"))


def test_listed_genes_come_in_their_order_and_unknown_ones_warn(tmp_path):
    adata = make_adata(30, genes="abcde")
    with pytest.warns(UserWarning, match="nonesuch") as caught:
        loader = make_loader().add_paths(write(adata, tmp_path), var=["e", "nonesuch", "b"])
    assert caught[0].filename == __file__
    assert list(loader.var.index) == ["e", "b"]
    assert_streams(loader, adata[:, ["e", "b"]].copy().X)


def test_a_join_holds_for_later_data_and_warns_once(tmp_path):
    adatas = [make_adata(9, genes=genes, seed=s) for s, genes in enumerate(["abc", "xyz", "cx"])]
    paths = write_all(adatas, tmp_path)
    with warnings.catch_warnings(record=True, action="always") as caught:
        loader = make_loader().add_paths(paths[0]).add_paths(paths[1], var="union")
        loader.add_adata(adatas[2])
        assert_streams(loader, concat(adatas, join="outer")[:, loader.var.index].copy().X)
    [warning] = caught
    assert "study1.h5ad" in str(warning.message)


def test_gene_lists_that_differ_are_refused_with_the_way_out(tmp_path):
    paths = write_all([make_adata(genes="abc"), make_adata(genes="acb")], tmp_path)
    with pytest.raises(annfeed.FormatError, match=r"study1\.h5ad") as caught:
        make_loader().add_paths(paths)
    assert isinstance(caught.value, ValueError)
    assert "union" in str(caught.value)
    with pytest.raises(ValueError, match=r"study1\.h5ad"):
        make_loader().add_paths(paths[0]).add_paths(paths[1])


def test_repeated_gene_names_need_identical_lists(tmp_path):
    adatas = [make_adata(genes=genes) for genes in (["TP", "TP", "b"], ["TP", "TP", "b"], "bc")]
    paths = write_all(adatas, tmp_path)
    assert_streams(make_loader().add_paths(paths[:2]), sp.vstack([a.X for a in adatas[:2]]))
    with pytest.raises(annfeed.FormatError, match=r"study1\.h5ad.*TP"):
        make_loader().add_paths(paths[1:], var="union")


def test_rows_and_their_obs_stay_together(join):
    adatas = [make_adata(n_obs, seed=seed) for seed, n_obs in enumerate([30, 41, 17, 26])]
    expected = concat(adatas)
    assert_streams(join(adatas), expected.X, expected.obs)


def test_categories_are_unified_in_every_batch(join):
    labels = [["a", "b", None] * 10, ["c", "b"] * 20, ["b", "a", "c"]]
    categories = [["a", "b"], ["c", "b"], ["c", "b", "a"]]
    columns = [{"kind": pd.Categorical(*pair)} for pair in zip(labels, categories, strict=True)]
    kind = obs_of(join(with_columns(*columns)))["kind"]
    assert sorted(kind.cat.categories) == ["a", "b", "c"]
    assert kind.astype(object).fillna("-").tolist() == [x or "-" for part in labels for x in part]


def test_a_column_that_some_inputs_lack_is_missing_there_and_keeps_its_type(join):
    full = {
        "count": np.array([2**62 + 1, 5]),
        "flag": [True, False],
        "score": np.array([0.5, 2], "float32"),
        "kind": pd.Categorical(["x", "y"]),
        "note": ["p", "q"],
    }
    with pytest.warns(UserWarning, match="lacks columns") as caught:
        obs = obs_of(join(with_columns({"other": [1.5] * 3}, full)))
    said = " ".join(str(warning.message) for warning in caught)
    assert [said.count(f'"{name}"') for name in obs.columns] == [1] * 6
    assert obs.columns.sort_values().tolist() == sorted([*full, "other"])
    for name, dtype in {"count": "Int64", "flag": "boolean", "score": "float32"}.items():
        assert obs[name].dtype == dtype
    assert obs["kind"].dtype == full["kind"].dtype
    for name, values in full.items():
        assert obs[name].isna().tolist() == [True] * 3 + [False] * 2
        assert obs[name].iloc[3:].tolist() == list(values)


def test_numbers_are_promoted(join):
    obs = obs_of(join(with_columns({"n": np.array([1, 2], "int8")}, {"n": [0.5]})))
    assert obs["n"].dtype == "float64"
    assert obs["n"].tolist() == [1, 2, 0.5]


@pytest.mark.parametrize("wrap", [list, pd.Categorical])
def test_numbers_here_and_strings_there_become_strings_with_a_warning(join, wrap):
    with pytest.warns(UserWarning, match="sample"):
        obs = obs_of(join(with_columns({"sample": wrap([1, 2])}, {"sample": wrap(["1", "x"])})))
    assert obs["sample"].tolist() == ["1", "2", "1", "x"]


def test_a_categorical_joins_with_plain_strings(join):
    obs = obs_of(join(with_columns({"kind": pd.Categorical(["a", None])}, {"kind": ["b", "a"]})))
    assert obs["kind"].isna().tolist() == [False, True, False, False]
    assert obs["kind"].dropna().tolist() == ["a", "b", "a"]
