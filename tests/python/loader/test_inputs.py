"""The ways of giving data to a loader."""

import gc
import weakref

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import support
from joining import count_joined_inputs
from support import assert_streams, concat, make_adata, make_loader, make_matrix, quietly, write


@pytest.fixture
def layered():
    adata = make_adata(40, 12)
    adata.raw = make_adata(40, 15, seed=1)
    adata.layers["counts"] = make_matrix(40, 12, dtype="int32", seed=2)
    adata.obsm["pca"] = make_matrix(40, 3, layout="dense", seed=3)
    adata.var["length"] = np.arange(12)
    return adata


def test_x_chooses_the_matrix_and_its_var(layered, file_format, tmp_path):
    path = write(layered, tmp_path, file_format)
    for x, matrix, var in [
        ("X", layered.X, layered.var),
        ("layers/counts", layered.layers["counts"], layered.var),
        ("raw/X", layered.raw.X, layered.raw.var),
        ("obsm/pca", layered.obsm["pca"], None),
    ]:
        loader = make_loader().add_paths(str(path), x=x)
        assert (loader.n_obs, loader.n_var) == matrix.shape
        assert_streams(loader, matrix, layered.obs)
        if var is None:
            assert loader.var is None
        else:
            pd.testing.assert_frame_equal(loader.var, var, check_column_type=False)


def test_x_can_differ_between_paths(layered, tmp_path):
    first, second = write(layered, tmp_path), write(layered, tmp_path, "zarr3")
    loader = make_loader().add_paths([first, second], x={str(second): "layers/counts"})
    assert_streams(loader, sp.vstack([layered.X, layered.layers["counts"]], "csr"))
    with pytest.raises(ValueError, match=r"other\.h5ad, which is not among the paths"):
        make_loader().add_paths(first, x={"other.h5ad": "X"})


def test_obs_chooses_the_columns_and_their_order(layered, tmp_path):
    path = write(layered, tmp_path)
    for columns in ["number"], ["number", "label"]:
        assert_streams(make_loader().add_paths(path, obs=columns), layered.X, layered.obs[columns])
    assert next(iter(make_loader().add_paths(path, obs=[])))["obs"] is None


def test_a_var_column_that_cannot_be_read_leaves_the_names(layered, tmp_path):
    path = write(layered, tmp_path)
    with h5py.File(path, "r+") as file:
        del file["var/length"]
        file.create_group("var/length").attrs.update({"encoding-type": "awkward-array"})
    with pytest.warns(UserWarning, match="only the names from var.*var/length"):
        var = make_loader().add_paths(path).var
    assert list(var.index) == list(layered.var_names)
    assert var.shape == (12, 0)


def test_odd_and_relative_paths_work_after_a_change_of_directory(
    file_format, tmp_path, monkeypatch
):
    adata = make_adata()
    path = write(adata, tmp_path, file_format, "données brutes")
    monkeypatch.chdir(tmp_path)
    loader = make_loader().add_paths(path.name)
    monkeypatch.chdir("/")
    assert_streams(loader, adata.X, adata.obs)


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_objects_on_disk_are_read_from_their_files(layout, file_format, tmp_path):
    adata = make_adata(layout=layout)
    with support.open_for_writing(write(adata, tmp_path, file_format)) as root:
        matrix = root["X"] if layout == "dense" else ad.io.sparse_dataset(root["X"])
        loader = make_loader().add_dataset(matrix, adata.obs, adata.var)
        assert_streams(loader, adata.X, adata.obs)
    assert loader.dataset_type is type(matrix)
    assert loader.var is adata.var
    assert layout == "csc" or loader.stats()["bytes_read"] > 0


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_array_outside_any_group_works(zarr_format, tmp_path):
    X = make_matrix(50, 7, layout="dense")
    array = zarr.create_array(tmp_path / "bare", data=X, chunks=(9, 4), zarr_format=zarr_format)
    assert_streams(make_loader().add_dataset(array), X)


def test_what_h5py_has_not_yet_flushed_is_read(tmp_path):
    X = make_matrix(50, 7, layout="dense")
    with h5py.File(tmp_path / "open.h5", "w") as file:
        assert_streams(
            make_loader().add_dataset(file.create_dataset("a/b", data=X, chunks=True)), X
        )


def test_an_h5py_dataset_whose_file_was_replaced_is_refused(tmp_path):
    path = write(make_adata(layout="dense"), tmp_path)
    with h5py.File(path) as file:
        write(make_adata(layout="dense", seed=1), tmp_path, name="other").replace(path)
        with pytest.raises(annfeed.CorruptDataError, match="no longer the file"):
            make_loader().add_dataset(file["X"])


@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("rows", [slice(None), slice(10, 40), np.arange(100)[::-1]], ids=range(3))
def test_a_backed_anndata_and_its_views_give_their_own_rows(layout, rows, tmp_path):
    adata = make_adata(layout=layout)
    backed = ad.read_h5ad(write(adata, tmp_path), backed="r")
    assert_streams(make_loader().add_adata(backed), adata.X, adata.obs)
    assert_streams(make_loader().add_adata(backed[rows]), adata.X[rows], adata[rows].obs)
    assert_streams(make_loader().add_adata(adata[rows, 3:9]), adata.X[rows][:, 3:9])
    backed.file.close()


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_a_zarr_store_in_memory_works(layout):
    X = make_matrix(50, 7, layout=layout)
    root = zarr.open_group(zarr.storage.MemoryStore())
    with quietly():
        ad.io.write_elem(root, "X", X)
    matrix = root["X"] if layout == "dense" else ad.io.sparse_dataset(root["X"])
    assert_streams(make_loader().add_dataset(matrix), X)


def test_an_array_in_any_zarr_store_works():
    X = make_matrix(30, 4, layout="dense")
    store = zarr.storage.WrapperStore(zarr.storage.MemoryStore())
    assert_streams(make_loader().add_dataset(zarr.create_array(store, data=X, chunks=(7, 3))), X)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.astype(">f4"),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
        lambda X: np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
        sp.csr_array,
        sp.csc_array,
        sp.coo_matrix,
    ],
    ids=["fortran", "swapped", "strided", "unaligned", "read-only", "csr", "csc", "coo"],
)
def test_arrays_in_memory_work_whatever_their_layout(convert):
    X = make_matrix(50, 7, layout="dense")
    assert_streams(make_loader().add_dataset(convert(X)), X)


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_arrays_in_memory_are_not_copied(layout):
    X = make_matrix(50, 7, layout=layout)
    loader = make_loader().add_dataset(X)
    X *= 2
    assert_streams(loader, X)


def test_an_iterator_keeps_the_arrays_it_reads_and_then_lets_go():
    X = make_matrix(500, 7, layout="dense")
    expected, reference = X.copy(), weakref.ref(X)
    batches = iter(make_loader().add_dataset(X))
    del X
    gc.collect()
    assert reference() is not None
    assert_streams(batches, expected)
    del batches
    assert reference() is None


def test_an_anndata_without_obs_columns_gives_no_obs():
    assert next(iter(make_loader().add_adata(make_adata(obs={}))))["obs"] is None


def test_an_open_iterator_finishes_on_the_data_it_started_with():
    first, second = make_adata(50), make_adata(30, seed=1)
    loader = make_loader().add_adata(first)
    batches = iter(loader)
    loader.add_adata(second)
    assert_streams(batches, first.X, first.obs)
    both = concat([first, second])
    assert_streams(loader, both.X, both.obs)


def test_adding_one_at_a_time_joins_each_dataset_a_few_times_only(monkeypatch):
    joined = count_joined_inputs(monkeypatch)
    adata = make_adata(3, 4)
    loader = make_loader(batch_size=500)
    for _ in range(1000):
        loader.add_adata(adata)
    assert_streams(loader, sp.vstack([adata.X] * 1000), pd.concat([adata.obs] * 1000))
    assert 1000 <= sum(joined) <= 4 * 1000


@pytest.mark.parametrize(
    ("add", "error"),
    [
        (lambda loader, good: loader.add_paths([good, good.with_name("no")]), FileNotFoundError),
        (lambda loader, good: loader.add_paths(good, obs=[]), ValueError),
        (lambda loader, good: loader.add_paths(good, var=["unknown"]), annfeed.AnnfeedError),
        (lambda loader, good: loader.add_paths(good, var="outer"), ValueError),
        (lambda loader, good: loader.add_paths(good, obs=[1]), TypeError),
        (lambda loader, good: loader.add_paths([]), ValueError),
        (lambda loader, good: loader.add_adata(good), TypeError),
        (lambda loader, _: loader.add_adatas([]), ValueError),
        (lambda loader, _: loader.add_adatas([make_adata(), make_adata(9, 5)]), ValueError),
        (lambda loader, _: loader.add_adata(ad.AnnData(obs=make_adata().obs)), TypeError),
        (lambda loader, _: loader.add_dataset([[1.0] * 20]), TypeError),
        (lambda loader, _: loader.add_dataset(np.full((2, 20), "a")), TypeError),
        (lambda loader, _: loader.add_dataset(np.ones((2, 20))), ValueError),
        (lambda loader, _: loader.add_dataset(np.ones((2, 20)), make_adata(3).obs), ValueError),
        (lambda loader, _: loader.add_dataset(np.ones((2, 9)), make_adata(2).obs), ValueError),
        (lambda loader, _: loader.add_dataset(np.ones((2, 20)), {"label": [1, 2]}), TypeError),
        (lambda loader, _: loader.add_datasets([np.ones((2, 20))], []), ValueError),
    ],
)
def test_a_failed_call_leaves_the_loader_as_it_was(add, error, tmp_path):
    adata = make_adata()
    path = write(adata, tmp_path)
    loader = make_loader().add_paths(path)
    with pytest.raises(error):
        add(loader, path)
    assert (loader.n_obs, loader.n_var) == adata.shape
    assert_streams(loader, adata.X, adata.obs)


def test_var_frames_must_fit_the_matrix_and_each_other():
    X = np.ones((4, 2))
    loader = make_loader().add_dataset(X, var=pd.DataFrame({"gene": ["a", "b"]}))
    with pytest.raises(ValueError, match="var frames differ"):
        loader.add_dataset(X, var=pd.DataFrame({"gene": ["b", "a"]}))
    with pytest.raises(ValueError, match="dataset 0"):
        make_loader().add_dataset(X, var=pd.DataFrame(index=["a", "b", "c"]))


def test_the_dataset_type_of_a_path_is_what_anndata_would_use(tmp_path):
    for layout, file_format, expected in [
        ("csr", "h5ad", ad.abc.CSRDataset),
        ("dense", "h5ad", h5py.Dataset),
        ("dense", "zarr3", zarr.Array),
    ]:
        path = write(make_adata(layout=layout), tmp_path, file_format, layout)
        assert make_loader().add_paths(path).dataset_type is expected


@pytest.mark.parametrize("file_format", ["zarr2", "zarr3"])
def test_a_note_added_to_an_open_store_does_not_stop_the_loader(file_format, tmp_path):
    adata = make_adata()
    adata.var["length"] = np.arange(adata.n_vars)
    path = write(adata, tmp_path, file_format)
    with quietly():
        zarr.consolidate_metadata(path)
    loader = make_loader().add_paths(path).add_paths(write(adata, tmp_path))
    zarr.open_group(path, mode="r+", use_consolidated=False).attrs["note"] = "checked"
    assert_streams(loader, sp.vstack([adata.X, adata.X], format="csr"))
    pd.testing.assert_frame_equal(loader.var, adata.var)


def test_sorting_obs_in_place_does_not_part_it_from_the_matrix():
    adata = make_adata()
    obs = adata.obs.copy()
    loader = make_loader().add_dataset(adata.X, obs)
    with quietly():
        obs.sort_values("label", inplace=True)
    assert_streams(loader, adata.X, adata.obs)


def test_masked_values_are_refused_rather_than_shown():
    values = np.ma.masked_array(np.ones((4, 2)))
    assert_streams(make_loader().add_dataset(values), values.data)
    values[0, 0] = np.ma.masked
    with pytest.raises(TypeError, match="filled"):
        make_loader().add_dataset(values)


def test_an_anndata_given_as_a_path_names_the_right_method():
    with pytest.raises(TypeError, match="add_adata"):
        make_loader().add_paths(make_adata())
