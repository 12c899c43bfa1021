"""Published data sets stream exactly, where they lie and rewritten in each format."""

import pandas as pd
import pytest

import annfeed
from support import assert_streams, concat, make_loader, quietly, read, write

# Some of the files are sorted by label, and these tests read them with small windows.
pytestmark = pytest.mark.filterwarnings("ignore::annfeed.errors.MixingWarning")

MATRICES = [
    ("counts/pbmc3k.h5ad", "X"),
    ("counts/pbmc4k_half.h5ad", "X"),
    ("labelled/kang_5donors.h5ad", "X"),
    ("labelled/pbmc_facs_zheng2017.h5ad", "X"),
    ("genotypes/1000g_phase3_17k.h5ad", "X"),
    ("images/scportrait_layout_crops.h5ad", "obsm/single_cell_images"),
]


def matrix_of(adata, element):
    return adata.X if element == "X" else adata.obsm[element.removeprefix("obsm/")]


def loader():
    return make_loader(batch_size=300, chunk_size=64, preload_nchunks=16)


@pytest.fixture(scope="module", params=MATRICES, ids=lambda case: case[0])
def case(request, real_data):
    name, element = request.param
    return real_data / name, element, read(real_data / name)


def test_the_file_streams_where_it_lies(case):
    path, element, adata = case
    batches = loader().add_paths(path, x=element)
    assert_streams(batches, matrix_of(adata, element), adata.obs)
    if element == "X":
        pd.testing.assert_frame_equal(batches.var, adata.var, check_column_type=False)
    else:
        assert batches.var is None


@pytest.mark.parametrize("file_format", ["zarr2", "zarr3"])
def test_the_file_streams_as_zarr(case, file_format, tmp_path):
    _, element, adata = case
    path = write(adata, tmp_path, file_format)
    assert_streams(loader().add_paths(path, x=element), matrix_of(adata, element), adata.obs)


def test_the_file_streams_as_a_collection_that_annbatch_wrote(case, annbatch, tmp_path):
    path, element, adata = case
    target = tmp_path / "collection.zarr"
    with quietly():
        annbatch.DatasetCollection(target).add_adatas(
            [path], load_adata=read, dataset_size=adata.n_obs // 2 + 1, shuffle_chunk_size=50
        )
    stored = concat([read(folder) for folder in sorted(target.glob("dataset_*"))])
    assert sorted(stored.obs_names) == sorted(adata.obs_names)
    collection = annfeed.DatasetCollection(target)
    batches = loader()
    if element == "X":
        batches.use_collection(collection)
    else:
        batches.add_paths(target, x=element)
    assert_streams(batches, matrix_of(adata[stored.obs_names].copy(), element), stored.obs)
    pd.testing.assert_frame_equal(collection.obs(), stored.obs)


@pytest.mark.parametrize(("var", "join"), [("union", "outer"), ("intersection", "inner")])
def test_two_studies_join_as_in_anndata(real_data, var, join):
    paths = sorted(real_data.glob("counts/*.h5ad"))
    expected = concat([read(path) for path in paths], join=join)
    batches = loader().add_paths(paths, var=var)
    assert sorted(batches.var.index) == sorted(expected.var_names)
    assert_streams(batches, expected[:, batches.var.index].copy().X)
