"""Reading past the page cache, for which other threads fetch several windows ahead."""

import os

import h5py
import numpy as np
import pytest
import support
from support import assert_streams, make_adata, make_loader, order_of, write

import annfeed


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_it_gives_the_same_batches(tmp_path, file_format, layout):
    adata = make_adata(400, 300, layout=layout)
    path = write(adata, tmp_path, file_format)
    batches = list(make_loader(direct_io=True).add_paths(path))
    assert_streams(batches, adata.X, adata.obs)
    assert order_of(batches) == order_of(make_loader().add_paths(path))


@pytest.mark.parametrize("encoding", ["portable", "packed"])
def test_it_serves_collections_with_further_arrays_and_transforms(tmp_path, encoding):
    adata = make_adata(600, 200)
    adata.layers["doubled"] = 2 * adata.X
    path = tmp_path / "collection.zarr"
    annfeed.DatasetCollection(path).add_adatas(
        [write(adata, tmp_path)], shuffle=False, n_obs_per_chunk=7, encoding=encoding
    )
    loader = make_loader(direct_io=True, dense=True, arrays=["layers/doubled"], codes=["label"])
    batches = list(loader.add_paths(path))
    assert_streams(batches, adata.X.toarray())
    for batch in batches:
        support.assert_same_matrix(batch["layers"]["doubled"], 2 * adata.X[batch["index"]])
        labels = loader.categories["label"][batch["codes"]["label"]]
        assert labels.tolist() == adata.obs["label"].iloc[batch["index"]].tolist()


def test_a_range_of_several_pieces_is_whole(tmp_path):
    X = np.arange(3_000_000, dtype="float32").reshape(3, -1).repeat(2, axis=0)[:, :-7]
    path = tmp_path / "wide.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=X, chunks=(3, X.shape[1]), fletcher32=True)
    with h5py.File(path) as file:
        assert_streams(make_loader(direct_io=True).add_dataset(file["X"]), X)


def test_a_file_that_is_cut_meanwhile_is_an_error(tmp_path):
    path = write(make_adata(2000, 100), tmp_path)
    batches = iter(make_loader(direct_io=True).add_paths(path, obs=[]))
    next(batches)
    os.truncate(path, 1000)
    with pytest.raises(annfeed.CorruptDataError, match=r"data\.h5ad: X.*changed"):
        list(batches)
