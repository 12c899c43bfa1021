"""Bad files give errors that name the file, the element and the cause."""

import json
import os
import pickle

import h5py
import numpy as np
import pytest
import zarr

import annfeed
from annfeed import errors
from support import (
    assert_streams,
    make_adata,
    make_loader,
    make_matrix,
    replace_array,
    write,
    write_collection,
)


def refusal(error, path, **arguments):
    with pytest.raises(error) as caught:
        list(make_loader().add_paths(path, **arguments))
    assert isinstance(caught.value, annfeed.AnnfeedError)
    assert path.name in str(caught.value)
    return str(caught.value)


def test_a_missing_path(tmp_path):
    refusal(FileNotFoundError, tmp_path / "absent.h5ad")


def test_a_path_that_the_system_refuses(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    refusal(OSError, tmp_path / "loop")


@pytest.mark.parametrize(
    "create",
    [
        lambda path: path.write_text("cell,gene\n" * 100),
        lambda path: path.touch(),
        lambda path: path.mkdir(),
        lambda path: h5py.File(path, "w").close(),
        lambda path: zarr.open_group(path, mode="w"),
        lambda path: zarr.create_array(path, data=np.ones((2, 2))),
    ],
    ids=["text", "empty file", "empty folder", "hdf5", "zarr group", "zarr array"],
)
def test_something_that_is_not_anndata(create, tmp_path):
    create(tmp_path / "stranger")
    refusal(annfeed.FormatError, tmp_path / "stranger")


def test_a_collection_without_datasets(tmp_path):
    path = write_collection([], tmp_path / "hollow.zarr")
    assert "no datasets" in refusal(annfeed.FormatError, path)


def test_a_file_without_x_lists_its_matrices(file_format, tmp_path):
    adata = make_adata()
    adata.layers["counts"] = counts = make_matrix(100, 20, seed=1)
    adata.X = None
    path = write(adata, tmp_path, file_format)
    assert "layers/counts" in refusal(annfeed.FormatError, path)
    assert "layers/counts" in refusal(annfeed.FormatError, path, x="layers/spliced")
    assert_streams(make_loader().add_paths(path, x="layers/counts"), counts, adata.obs)


def test_an_unknown_obs_column_lists_the_known_ones(tmp_path):
    message = refusal(annfeed.AnnfeedError, write(make_adata(), tmp_path), obs=["cell_type"])
    assert "cell_type" in message
    assert "label" in message


def test_an_unknown_codec(tmp_path):
    path = write(make_adata(layout="dense"), tmp_path, "zarr3")
    metadata = json.loads((path / "X/zarr.json").read_text())
    metadata["codecs"] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    metadata["codecs"].append({"name": "squeeze9"})
    (path / "X/zarr.json").write_text(json.dumps(metadata))
    message = refusal(annfeed.FormatError, path)
    assert "squeeze9" in message
    assert "X" in message


def cut(path):
    """Halve an h5ad file, or the file of a store that holds the values of X."""
    if path.is_dir():
        path = max(
            path.glob("X/data/**/*"), key=lambda file: file.is_file() and file.stat().st_size
        )
    os.truncate(path, path.stat().st_size // 2)


def test_a_cut_file(file_format, tmp_path):
    path = write(make_adata(2000, 50), tmp_path, file_format)
    cut(path)
    refusal(annfeed.CorruptDataError, path)


def test_a_file_that_is_cut_while_open(file_format, tmp_path):
    path = write(make_adata(2000, 50), tmp_path, file_format)
    loader = make_loader().add_paths(path)
    cut(path)
    with pytest.raises(annfeed.CorruptDataError, match=path.name):
        list(loader)


def test_an_error_ends_the_iterator_but_not_the_loader(tmp_path):
    adata = make_adata(density=1)
    path = write(adata, tmp_path)
    replace_array(path, "X/indices", np.append(adata.X.indices[:-1], 99))
    loader = make_loader(shuffle=False).add_paths(path)
    batches = iter(loader)
    with pytest.raises(annfeed.CorruptDataError):
        list(batches)
    assert next(batches, None) is None
    assert next(iter(loader))["index"][0] == 0


def test_windows_too_large_for_memory_are_refused_before_allocating(tmp_path):
    array = zarr.create_array(
        tmp_path / "vast", shape=(2**20, 2**26), chunks=(1, 2**16), dtype="f4"
    )
    with pytest.raises(MemoryError, match="preload_nchunks") as caught:
        next(iter(annfeed.Loader(batch_size=4096).add_dataset(array)))
    assert isinstance(caught.value, annfeed.AnnfeedError)


@pytest.mark.parametrize("error", [item for item in vars(errors).values() if type(item) is type])
def test_errors_survive_pickling(error):
    copy = pickle.loads(pickle.dumps(error("a.h5ad: X: damaged")))
    assert type(copy) is error
    assert str(copy) == "a.h5ad: X: damaged"
