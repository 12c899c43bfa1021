"""Reading past the page cache, for which other threads fetch several windows ahead."""

import mmap
import os
import resource
import tempfile
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

import annfeed
import support
from support import assert_streams, make_adata, make_loader, order_of, write


@pytest.fixture
def tmp_path():
    """On a disk, even where the usual temporary folder is in memory."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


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


def bytes_from_the_disk():
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def test_it_passes_the_page_cache_by(tmp_path):
    adata = make_adata(64, 4096, layout="dense")
    path = write(adata, tmp_path)
    before = bytes_from_the_disk()
    with (
        suppress(OSError),
        mmap.mmap(-1, 4096) as page,
        open(path, "rb", 0, opener=lambda name, _: os.open(name, os.O_DIRECT)) as file,
    ):
        file.readinto(page)
    if bytes_from_the_disk() == before:
        pytest.skip("the temporary folder has no direct I/O")
    loader = make_loader(direct_io=True).add_paths(path, obs=[])
    for _ in range(2):
        before = bytes_from_the_disk()
        assert_streams(loader, adata.X)
        assert bytes_from_the_disk() - before >= adata.X.nbytes


def test_by_default_data_that_fits_in_memory_goes_through_the_page_cache(tmp_path):
    path = write(make_adata(), tmp_path)
    for direct_io in None, False, True:
        loader = make_loader(direct_io=direct_io).add_paths(path)
        list(loader)
        assert loader.stats()["direct_io"] is bool(direct_io)
    with pytest.raises(TypeError, match="True, False or None"):
        make_loader(direct_io="auto")


def test_by_default_data_that_is_larger_than_memory_does_not(tmp_path):
    with h5py.File(write(make_adata(obs={}), tmp_path), "r+") as file:
        # All of it is a hole in the file.
        settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        file.create_dataset("large", (2**24, 2**16), "f4", dcpl=settings, fill_time="never")
    with h5py.File(tmp_path / "data.h5ad") as file:
        for direct_io, mask in (None, slice(None)), (False, slice(None)), (None, slice(64)):
            sampler = annfeed.samplers.RandomSampler(4, 2, 8, mask=mask)
            loader = annfeed.Loader(batch_sampler=sampler, direct_io=direct_io)
            assert not next(iter(loader.add_dataset(file["large"])))["X"].any()
            assert loader.stats()["direct_io"] is (direct_io is None and mask.stop is None)


class ScatteredRows(annfeed.abc.Sampler):
    batch_size, shuffle = 10, False

    def n_batches(self, n_obs):
        return 20

    def validate(self, n_obs):
        pass

    def _sample(self, n_obs):
        for first in range(20):
            rows = [slice(row, row + 1) for row in range(first, n_obs, 20)]
            yield {"requests": rows, "splits": [np.arange(10)]}


def test_scattered_rows_fetch_each_tile_once(tmp_path):
    adata = make_adata(200, 4000, layout="dense")
    path = write(adata, tmp_path, "zarr3")
    support.replace_array(path, "X", adata.X, chunks=(200, 500))
    loader = annfeed.Loader(batch_sampler=ScatteredRows(), direct_io=True, return_index=True)
    assert_streams(loader.add_paths(path, obs=[]), adata.X)
    stored = sum(file.stat().st_size for file in (path / "X/c/0").iterdir())
    assert loader.stats()["bytes_read"] == 20 * stored
