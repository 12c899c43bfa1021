"""HDF5 filter 32008, against the Bitshuffle in hdf5plugin."""

import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
from support import assert_streams, make_adata, make_loader, read, replace_array, write

plugins = pytest.importorskip("hdf5plugin", reason="needs hdf5plugin")

COMPRESSORS = ["none", "lz4", "zstd"]


def assert_streams_as_anndata_reads(path):
    expected = read(path)
    loader = make_loader(batch_size=256, chunk_size=100).add_paths([path])
    assert_streams(loader, expected.X, expected.obs)


@pytest.mark.parametrize("block_items", [0, 8, 1000])
@pytest.mark.parametrize("cname", COMPRESSORS)
def test_sparse_matrices_stream(tmp_path, cname, block_items):
    adata = make_adata(300, 200)
    path = write(adata, tmp_path)
    storage = plugins.Bitshuffle(block_items, cname=cname)
    for part, length in {"data": 7001, "indices": 4096, "indptr": 5}.items():
        replace_array(path, f"X/{part}", getattr(adata.X, part), chunks=(length,), **storage)
    assert_streams_as_anndata_reads(path)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64", "complex128"])
@pytest.mark.parametrize("cname", COMPRESSORS)
def test_dense_matrices_stream(tmp_path, cname, dtype):
    adata = make_adata(200, 150, layout="dense", dtype=dtype)
    path = write(adata, tmp_path)
    storage = plugins.Bitshuffle(cname=cname)
    replace_array(path, "X", adata.X, chunks=(131, 101), fletcher32=True, **storage)
    assert_streams_as_anndata_reads(path)


@pytest.mark.parametrize("length", [7, 100, None])
@pytest.mark.parametrize("cname", COMPRESSORS)
def test_strings_stream(tmp_path, cname, length):
    notes = pd.Series([f"é{row}" for row in range(2000)], dtype=object)
    path = write(make_adata(2000, 2, obs={"note": np.zeros(2000)}), tmp_path)
    values = notes.str.encode("utf-8").to_numpy().astype(h5py.string_dtype(length=length))
    replace_array(path, "obs/note", values, chunks=(1500,), **plugins.Bitshuffle(cname=cname))
    with h5py.File(path, "r+") as root:
        root["obs/note"].attrs["encoding-type"] = "string-array"
    assert_streams_as_anndata_reads(path)


def test_an_unknown_compressor_is_named(tmp_path):
    adata = make_adata()
    path = write(adata, tmp_path)
    replace_array(path, "X/data", adata.X.data, compression=32008, compression_opts=(0, 9))
    with pytest.raises(annfeed.FormatError, match=r"X/data.*bitshuffle.*compressor 9"):
        list(make_loader().add_paths([path]))


@pytest.mark.parametrize("cname", COMPRESSORS)
def test_a_cut_chunk_is_an_error(tmp_path, cname):
    adata = make_adata()
    path = write(adata, tmp_path)
    replace_array(path, "X/data", adata.X.data, chunks=(100,), **plugins.Bitshuffle(cname=cname))
    with h5py.File(path, "r+") as root:
        chunks = root["X/data"].id
        chunks.write_direct_chunk((200,), chunks.read_direct_chunk((200,))[1][:-4])
    with pytest.raises(annfeed.CorruptDataError, match=r"X/data.*chunk 2.*bitshuffle"):
        list(make_loader().add_paths([path]))
