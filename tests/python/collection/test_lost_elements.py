"""An element whose whole folder is gone is noticed, and what other tools change is not."""

import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import shuffled
import support

ROWS = 40
MATRICES = ["layers/sparse", "layers/dense", "obsm/place", "raw/X"]
HOLDERS = {"layers": "layers/dense", "obsm": "obsm/place", "raw": "raw/X"}
OTHERS = ["obsm/frame", "raw/var", "raw/varm", "uns", "uns/annfeed", "uns/annfeed/measured"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lost")
    adata = support.make_adata(ROWS)
    adata.raw = adata
    adata.layers.update(sparse=adata.X * 2, dense=adata.X.toarray())
    adata.obsm["place"] = support.make_matrix(ROWS, 3, layout="dense")
    adata.obsm["frame"] = pd.DataFrame({"a": np.arange(ROWS)}, index=adata.obs_names)
    sizes = {"n_obs_per_chunk": 4, "dataset_size": ROWS // 2}
    shuffled.shuffle([support.write(adata, folder)], folder / "sound.zarr", **sizes)
    return folder / "sound.zarr"


@pytest.fixture
def collection(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy.zarr")


def problems_of(path):
    return annfeed.DatasetCollection(path).verify().problems


@pytest.mark.parametrize("element", [*MATRICES, *HOLDERS, *OTHERS])
def test_verify_names_it(collection, element):
    shutil.rmtree(collection / "dataset_0" / element)
    [problem] = problems_of(collection)
    assert problem.startswith(f"{collection}: dataset_0/{element}: it is missing")


def test_verify_names_it_when_every_dataset_has_lost_it(collection):
    for layer in collection.glob("*/layers/sparse"):
        shutil.rmtree(layer)
    assert len(problems_of(collection)) == 2


@pytest.mark.parametrize("element", [*MATRICES, *HOLDERS])
def test_its_rows_are_never_filled_in(collection, tmp_path, element):
    shutil.rmtree(collection / "dataset_1" / element)
    more = support.write(support.make_adata(seed=1), tmp_path)
    for attempt in (
        lambda: annfeed.Loader(arrays=[HOLDERS.get(element, element)]).add_paths(collection),
        lambda: shuffled.shuffle([collection], tmp_path / "again.zarr"),
        lambda: shuffled.shuffle([more], collection),
    ):
        with pytest.raises(annfeed.CorruptDataError, match=f"dataset_1/{element}: it is missing"):
            attempt()


def test_the_other_arrays_can_be_rescued(sound, collection, tmp_path):
    shutil.rmtree(collection / "dataset_1/layers/sparse")
    expected = shuffled.read_collection(sound)
    support.assert_streams(support.make_loader().add_paths(collection), expected.X)
    shuffled.shuffle([collection], tmp_path / "again.zarr", arrays=["layers/dense"])
    rescued = shuffled.read_collection(tmp_path / "again.zarr")[expected.obs_names]
    support.assert_same_matrix(rescued.layers["dense"], expected.layers["dense"])


def test_other_tools_may_add_and_rewrite(collection):
    root = zarr.open_group(collection, mode="r+")
    ones = np.ones((ROWS // 2, 20), "float32")
    with support.quietly():
        ad.io.write_elem(root["dataset_0/layers"], "added", ones)
        ad.io.write_elem(root["dataset_0/layers"], "sparse", ones)
        ad.io.write_elem(root["dataset_1"], "layers", {"added": 2 * ones})
    assert problems_of(collection) == []
    [batch] = annfeed.Loader(batch_size=ROWS, arrays=["layers/added"]).add_paths(collection)
    support.assert_same_matrix(batch["layers"]["added"], np.vstack([ones, 2 * ones]))


def test_a_removal_on_purpose_is_made_known_as_the_message_says(collection):
    layers = zarr.open_group(collection / "dataset_0/layers", mode="r+")
    del layers["dense"]
    assert 'remove its group\'s attribute "annfeed"' in problems_of(collection)[0]
    del layers.attrs["annfeed"]
    assert problems_of(collection) == []
