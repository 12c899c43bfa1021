"""Layers and obsm entries that are not two-dimensional, not equally wide, or not numbers."""

import logging
import re

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from shuffled import assert_same_rows, read_collection, shuffle, write_inputs
from support import make_adata


def with_element(adata, name, values, folder, file_name):
    path = support.write(adata, folder, name=file_name)
    with support.open_for_writing(path) as file:
        group, key = name.split("/")
        ad.io.write_elem(file[group], key, values)
    return path


@pytest.fixture(params=["files", "collection"])
def load(request, tmp_path):
    def load(paths, name, var=None):
        if request.param == "collection":
            shuffle(paths, tmp_path / "out.zarr", shuffle=False)
            paths = tmp_path / "out.zarr"
            assert annfeed.DatasetCollection(paths).verify()
        [batch] = annfeed.Loader(batch_size=99, arrays=[name]).add_paths(paths, var=var)
        group, key = name.split("/")
        return batch[group][key]

    return load


def test_the_second_axis_of_a_layer_follows_the_genes(load, tmp_path):
    cubes = [np.random.default_rng(seed).random((4, 3, 2), "f4") for seed in range(2)]
    paths = [
        with_element(make_adata(4, genes=genes, seed=i), "layers/time", cubes[i], tmp_path, f"{i}")
        for i, genes in enumerate(["cab", "bdc"])
    ]
    expected = np.full((8, 3, 2), np.nan, "f4")
    expected[:4, :2], expected[4:, [0, 2]] = cubes[0][:, [0, 1]], cubes[1][:, [2, 1]]
    np.testing.assert_array_equal(load(paths, "layers/time", ["c", "a", "d"]), expected)


@pytest.mark.filterwarnings("ignore:.*columns and another input has")
@pytest.mark.parametrize("shapes", [[(3,), (3, 1)], [(3, 1), (3,)], [(3,), (3, 2)]], ids=str)
def test_a_vector_joins_as_a_column(load, shapes, tmp_path):
    parts = [np.random.default_rng(seed).random(shape) for seed, shape in enumerate(shapes)]
    paths = [
        with_element(make_adata(3, seed=i), "obsm/score", part, tmp_path, f"{i}")
        for i, part in enumerate(parts)
    ]
    expected = pd.concat(map(pd.DataFrame, parts)).to_numpy()
    np.testing.assert_array_equal(load(paths, "obsm/score"), expected)


def test_a_narrower_embedding_is_padded_with_a_warning(load, tmp_path):
    adatas = [make_adata(3, seed=seed) for seed in range(2)]
    for adata, width in zip(adatas, [2, 3], strict=True):
        adata.obsm["pca"] = np.arange(3.0 * width).reshape(3, width)
    with pytest.warns(UserWarning, match="input0.*obsm/pca has 2 columns and another input has 3"):
        found = load(write_inputs(adatas, tmp_path), "obsm/pca")
    np.testing.assert_array_equal(found, support.concat(adatas, join="outer").obsm["pca"])


@pytest.mark.filterwarnings("ignore:obsm/ids is not in")
@pytest.mark.parametrize("other", [None, "float32", "uint64"])
def test_whole_numbers_that_a_join_would_round_are_an_error(load, other, tmp_path):
    adatas = [make_adata(2, seed=seed) for seed in range(2)]
    adatas[0].obsm["ids"] = np.array([[5], [2**53 + 1]])
    if other:
        adatas[1].obsm["ids"] = np.ones((2, 1), other)
    with pytest.raises(annfeed.errors.MismatchError, match=r"input0.*obsm/ids: row 1 .* rounded"):
        load(write_inputs(adatas, tmp_path), "obsm/ids")


def test_embeddings_of_different_widths_cannot_be_x(tmp_path):
    adatas = [make_adata(3, seed=seed) for seed in range(2)]
    for adata, width in zip(adatas, [12, 11], strict=True):
        adata.obsm["pca"] = np.ones((3, width))
    paths = write_inputs(adatas, tmp_path)
    with pytest.raises(annfeed.errors.MismatchError, match=r"input1.*obsm/pca.*11.*12"):
        annfeed.Loader().add_paths(paths, x="obsm/pca")
    with pytest.raises(annfeed.errors.MismatchError, match=r"input1.*obsm/pca.*11.*12"):
        shuffle(paths, tmp_path / "out.zarr", x="obsm/pca")


def images(channels, seed):
    frames = make_adata(4, genes=channels, seed=seed)
    return ad.AnnData(obs=frames.obs, var=frames.var, obsm={"images": np.ones((4, 3, 2, 2))})


@pytest.mark.parametrize(("second", "genes"), [("rgb", ["g"]), ("bgr", None), ("rgu", None)])
def test_channels_are_never_parted_from_their_names(second, genes, tmp_path):
    paths = write_inputs([images("rgb", 0), images(second, 1)], tmp_path)
    with pytest.raises(annfeed.errors.MismatchError, match="obsm/images: var names its channels"):
        shuffle(paths, tmp_path / "out.zarr", var_subset=genes)
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file_format", support.FORMATS)
def test_arrays_without_numbers_are_left_out_by_name(file_format, tmp_path, caplog):
    adata = make_adata(4, 3)
    adata.obsm["pca"] = np.arange(8.0).reshape(4, 2)
    path = support.write(adata, tmp_path, file_format)
    types = {"layers/records": "f4,i4", "layers/bytes": "S2", "obsm/records": "f4,i4"}
    with support.open_for_writing(path) as file:
        if file_format == "h5ad":
            create = file.create_dataset
            create("obsm/words", shape=(4, 3), dtype=h5py.string_dtype())
        else:
            create = file.create_array
            types |= {"obsm/words": str, "obsm/dates": "M8[s]"}
        for name, dtype in types.items():
            create(name, shape=(4, 3), dtype=dtype)
    assert annfeed.DatasetCollection(path).verify().problems == []
    with caplog.at_level(logging.INFO):
        shuffle([path], tmp_path / "out.zarr", shuffle=False)
    [notice] = [text for text in caplog.messages if text.startswith("left out")]
    assert all(name in notice for name in [*types, "obsm/words"])
    assert_same_rows(read_collection(tmp_path / "out.zarr"), adata)


@pytest.mark.parametrize("name", ["layers/in\\out", "obsm/zarr.json"])
def test_a_name_that_zarr_cannot_store_stops_only_those_who_ask_for_it(name, tmp_path):
    adata = make_adata(4, 3)
    path = with_element(adata, name, np.ones((4, 3)), tmp_path, "input")
    with pytest.raises(annfeed.errors.FormatError, match="cannot be stored in Zarr"):
        shuffle([path], tmp_path / "out.zarr", arrays=[name])
    with pytest.warns(UserWarning, match=f"{re.escape(name)} is left out"):
        shuffle([path], tmp_path / "out.zarr")
    assert_same_rows(read_collection(tmp_path / "out.zarr"), adata)
