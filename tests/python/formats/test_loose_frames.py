"""An obs or var that is not written as a data frame, but that anndata makes one of."""

import subprocess

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import support

X = support.make_matrix(4, 3)
COLUMNS = {"kind": pd.Categorical([*"abca"]), "number": np.arange(4.0)}


def words(text):
    return np.array([*text], object)


def write_bare(path, encoding=None, **frames):
    with support.quietly():
        root = h5py.File(path, "w") if path.suffix == ".h5ad" else zarr.open_group(path, mode="w")
        ad.io.write_elem(root, "X", X)
        for name, columns in frames.items():
            ad.io.write_elem(root, name, columns)
            if encoding is None and isinstance(columns, dict):
                del root[name].attrs["encoding-type"], root[name].attrs["encoding-version"]
    if path.suffix == ".h5ad":
        root.close()
    return path


def assert_reads_as_anndata(path):
    adata = support.read(path)
    collection = annfeed.DatasetCollection(path.with_name("c.zarr")).add_adatas(path, shuffle=False)
    assert subprocess.run([support.BUILD / "annfeed", "verify", path], check=False).returncode == 0
    for data in path, path.with_name("c.zarr"):
        [batch] = annfeed.Loader(batch_size=4).add_paths(data)
        support.assert_same_matrix(batch["X"], adata.X)
        assert batch["var"].index.tolist() == adata.var_names.tolist()
        assert batch["obs"].index.name == adata.obs.index.name
        assert batch["obs"].drop(columns="src_path", errors="ignore").to_dict("index") == (
            adata.obs.to_dict("index")
        )
    assert len(collection.obs()) == 4


@pytest.mark.parametrize(
    ("name", "encoding", "frames"),
    [
        ("a.zarr", None, {"obs": {}, "var": {}}),
        ("a.h5ad", None, {"obs": COLUMNS, "var": {"length": np.arange(3)}}),
        ("a.h5ad", "dict", {"obs": {"obs_names": words("wxyz"), **COLUMNS}}),
        (
            "a.zarr",
            "dict",
            {"obs": {"row_names": words("wxyz")}, "var": {"col_names": words("rgb")}},
        ),
        ("a.h5ad", None, {"obs": {"study": "one", "year": 2020, **COLUMNS}, "var": {}}),
    ],
)
def test_a_group_of_columns_is_a_frame(tmp_path, name, encoding, frames):
    assert_reads_as_anndata(write_bare(tmp_path / name, encoding, **frames))


def test_a_column_of_another_length_than_x_is_refused(tmp_path):
    path = write_bare(tmp_path / "a.h5ad", obs={"short": np.arange(3)}, var={})
    with pytest.raises(annfeed.CorruptDataError, match="obs/short: it has 3 rows"):
        annfeed.Loader().add_paths(path)


def test_in_a_collection_a_frame_without_attributes_is_damage(tmp_path):
    path = support.write(support.make_adata(4), tmp_path)
    annfeed.DatasetCollection(tmp_path / "c.zarr").add_adatas(path)
    zarr.open_group(tmp_path / "c.zarr/dataset_0/var", mode="r+").attrs.clear()
    with pytest.raises(annfeed.AnnfeedError, match="var"):
        annfeed.Loader().add_paths(tmp_path / "c.zarr")
