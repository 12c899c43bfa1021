"""A data frame of numbers in obsm loads as the matrix that pandas makes of it."""

import numpy as np
import pandas as pd
import pytest

import support
from annfeed import DatasetCollection, FormatError
from annfeed.errors import MismatchError


def with_frame(seed, n_obs, **columns):
    adata = support.make_adata(n_obs, seed=seed)
    if columns:
        adata.obsm["f"] = pd.DataFrame(columns, adata.obs_names)
    return adata


def loaders(adatas, folder):
    """Of the objects, their files, and a collection of those."""
    paths = [support.write(adata, folder, name=f"data{n}") for n, adata in enumerate(adatas)]
    yield lambda: support.make_loader(arrays=["obsm/f"], batch_size=999).add_adatas(adatas)
    yield lambda: support.make_loader(arrays=["obsm/f"], batch_size=999).add_paths(paths)
    yield lambda: support.make_loader(arrays=["obsm/f"], batch_size=999).add_paths(
        DatasetCollection(folder / "out.zarr").add_adatas(paths)
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_columns_are_matched_by_name(tmp_path):
    numbers = np.arange(600)
    nullable = pd.array([1, None, 3], "Int32")
    adatas = [
        with_frame(0, 600, z=numbers, b=numbers / 7, on=numbers % 2 == 0),
        with_frame(1, 3, a=nullable, b=np.float32(2), z=5),
        with_frame(2, 2),
    ]
    expected = pd.concat([adata.obsm["f"].astype(float) for adata in adatas[:2]])
    for make in loaders(adatas, tmp_path):
        (batch,) = loader = make()
        assert list(loader.var_of("obsm/f").index) == ["z", "b", "on", "a"]
        np.testing.assert_array_equal(batch["obsm"]["f"], expected.reindex(batch["obs"].index))


def test_the_columns_common_type_is_kept_and_a_frame_may_be_x(tmp_path):
    adata = with_frame(0, 5, a=np.arange(5, dtype="int16"), b=np.uint8(200))
    for make in loaders([adata], tmp_path):
        assert next(iter(make()))["obsm"]["f"].dtype == np.int16
    path = tmp_path / "data0.h5ad"
    collection = DatasetCollection(tmp_path / "x.zarr").add_adatas(path, x="obsm/f", shuffle=False)
    for loader in (
        support.make_loader().add_paths(path, x="obsm/f"),
        support.make_loader().add_adata(adata, x="obsm/f"),
        support.make_loader().add_paths(collection),
    ):
        support.assert_streams(loader, adata.obsm["f"].to_numpy())
        assert list(loader.var.index) == ["a", "b"]


@pytest.mark.parametrize("column", [["x", "y"], pd.Categorical([1, 2])])
def test_a_column_without_numbers_is_named(tmp_path, column):
    for make in loaders([with_frame(0, 2, a=1, kind=column)], tmp_path):
        with pytest.raises(FormatError, match='obsm/f: its column "kind" does not hold numbers'):
            make()


@pytest.mark.parametrize("order", [1, -1])
def test_a_frame_does_not_join_an_array(tmp_path, order):
    adatas = [with_frame(0, 2, a=1), with_frame(1, 2)]
    adatas[1].obsm["f"] = np.ones((2, 1))
    for make in loaders(adatas[::order], tmp_path):
        with pytest.raises(MismatchError, match="a data frame in some inputs and an array"):
            make()
