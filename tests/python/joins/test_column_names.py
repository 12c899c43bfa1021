"""Names of columns and indexes that anndata reads, and that Zarr has no plain place for."""

import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from shuffled import read_collection, shuffle, shuffle_adatas, write_inputs
from support import make_adata


def renamed(folder, names, seed=0):
    """Write a file whose obs and var have a plain and a categorical column of these names."""
    adata = make_adata(6, 6, seed=seed)
    adata.obs["number"] = adata.obs["number"].astype(float)
    adata.var = adata.obs.set_axis(adata.var_names)
    path = support.write(adata, folder, name=f"study{seed}")
    with h5py.File(path, "r+") as file:
        for frame in file["obs"], file["var"]:
            for old, new in zip(["label", "number"], names, strict=True):
                frame.move(old, new)
            frame.attrs["column-order"] = names
    return path


@pytest.mark.parametrize(
    "names",
    [
        ["CD4/CD8", "CD4/CD3/ratio"],
        ["gene", "gene/variant"],
        ["a\\b", "a\\c"],
        ["__index_level_0__", "..."],
    ],
    ids=str,
)
def test_columns_keep_their_names(names, tmp_path):
    path, out = renamed(tmp_path, names), tmp_path / "out.zarr"
    expected = support.read(path)
    collection = shuffle([path], out, shuffle=False)
    for found in read_collection(out).obs, collection.obs():
        pd.testing.assert_frame_equal(found[names], expected.obs)
    pd.testing.assert_frame_equal(read_collection(out).var, expected.var)
    assert collection.verify()
    shuffle([renamed(tmp_path, names, seed=1)], out)
    assert sorted(collection.obs()[names[1]]) == sorted([*range(6)] * 2)


def test_a_backslash_is_found_where_anndata_stores_it_in_zarr(tmp_path):
    adata = make_adata(5, obs={"CD4\\CD8": np.arange(5)})
    loader = support.make_loader().add_paths(support.write(adata, tmp_path, "zarr3"))
    support.assert_streams(loader, adata.X, adata.obs)


@pytest.mark.filterwarnings("ignore:.* lacks columns that")
@pytest.mark.parametrize("other", [["x", "a"], ["a\\b", "y"]], ids=str)
def test_columns_that_would_share_a_place_are_refused(other, tmp_path):
    paths = [renamed(tmp_path, ["a/b", "y"]), renamed(tmp_path, other, seed=1)]
    with pytest.raises(annfeed.FormatError, match="another column is in its place"):
        shuffle(paths, tmp_path / "out.zarr")


def named_like_a_column(seed):
    adata = make_adata(5, seed=seed)
    for frame, name in (adata.obs, "barcode"), (adata.var, "symbol"):
        frame[name] = frame.index = frame.index.rename(name)
    return adata


def test_an_index_that_is_also_a_column_keeps_its_name_through_an_append(tmp_path):
    for seed in range(2):
        shuffle(write_inputs([named_like_a_column(seed)], tmp_path, seed), tmp_path / "out.zarr")
        result = read_collection(tmp_path / "out.zarr")
        for frame, name in (result.obs, "barcode"), (result.var, "symbol"):
            assert frame.index.name == name
            assert frame.index.tolist() == frame[name].tolist()
    assert annfeed.DatasetCollection(tmp_path / "out.zarr").obs().index.name == "barcode"


@pytest.mark.filterwarnings("ignore:.*name")
def test_making_names_unique_leaves_that_column_as_it_was(tmp_path):
    first, second = named_like_a_column(0), named_like_a_column(0)
    second.X = second.X * 2
    result = shuffle_adatas([first, second], tmp_path, shuffle=False)
    assert result.obs_names.is_unique
    assert result.obs["barcode"].tolist() == first.obs_names.tolist() * 2
