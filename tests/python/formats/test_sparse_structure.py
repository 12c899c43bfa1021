"""Sparse matrices that are unusual but valid, and ones that are damaged."""

import re

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import support
from annfeed.samplers import SequentialSampler
from support import assert_streams, make_adata, make_loader, replace_array, write


def untidy():
    return sp.csr_matrix(([1.0, 2.0, 4.0, 8.0, 16.0], [2, 2, 0, 0, 1], [0, 3, 3, 5]), (3, 4))


def load_rows(path, start, stop):
    sampler = SequentialSampler(4, 2, 8, mask=slice(start, stop))
    return annfeed.Loader(batch_sampler=sampler, return_index=True).add_paths(path)


def assert_corrupt(path, *words):
    with pytest.raises(annfeed.CorruptDataError) as caught:
        list(make_loader().add_paths(path))
    for word in (re.escape(path.name), *words):
        assert re.search(word, str(caught.value))


def test_unsorted_and_repeated_indices_mean_what_they_mean_to_scipy(file_format, tmp_path):
    [batch] = make_loader(shuffle=False).add_paths(
        write(make_adata(X=untidy()), tmp_path, file_format)
    )
    assert batch["X"].toarray().tolist() == [[4, 0, 3, 0], [0, 0, 0, 0], [8, 16, 0, 0]]
    batch["X"].sum_duplicates()
    assert batch["X"].indices.tolist() == [0, 2, 0, 1]


@pytest.mark.parametrize("X", [untidy(), sp.csr_matrix((3, 4))], ids=["untidy", "empty"])
def test_torch_gets_sorted_rows_without_repeats(torch, X, tmp_path):
    [batch] = make_loader(shuffle=False, to="torch").add_paths(write(make_adata(X=X), tmp_path))
    tensor = batch["X"]
    parts = tensor.crow_indices(), tensor.col_indices(), tensor.values()
    checked = torch.sparse_csr_tensor(*parts, size=tensor.shape, check_invariants=True)
    np.testing.assert_array_equal(checked.to_dense().numpy(), X.toarray())


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix, np.array])
@pytest.mark.parametrize(
    "values",
    [
        np.zeros((0, 3)),
        np.zeros((30, 3)),
        np.zeros((4, 0)),
        np.array([[0, 7.0]]),
        np.array([[0, 0, 0], [np.nan, np.inf, -np.inf], [0, 0, 0], [-1.5, 1e-40, 0.1], [0, 0, 0]]),
        np.triu(np.arange(1.0, 26).reshape(5, 5)),
    ],
    ids=["no rows", "no values", "no columns", "one row", "odd values", "square"],
)
def test_edge_cases_are_preserved(values, layout, file_format, tmp_path):
    adata = make_adata(X=layout(values), obs={"number": np.arange(len(values))})
    loader = make_loader().add_paths(write(adata, tmp_path, file_format))
    assert (loader.n_obs, loader.n_var) == values.shape
    assert_streams(loader, values, adata.obs)


def test_layouts_and_index_types_can_be_mixed(tmp_path):
    kinds = [("csr", "uint8"), ("dense", None), ("csc", "int64"), ("csr", "uint64")]
    adatas = [make_adata(30, layout=kind[0], seed=seed) for seed, kind in enumerate(kinds)]
    paths = [write(adata, tmp_path, name=str(number)) for number, adata in enumerate(adatas)]
    for path, adata, (_, index_dtype) in zip(paths, adatas, kinds, strict=True):
        if index_dtype:
            replace_array(path, "X/indices", adata.X.indices.astype(index_dtype))
    batches = list(make_loader().add_paths(paths))
    assert_streams(batches, np.concatenate([support.dense(adata.X) for adata in adatas]))
    assert all(batch["X"].indices.dtype == batch["X"].indptr.dtype == "i4" for batch in batches)


def test_a_matrix_too_wide_for_int32_has_int64_indices():
    X = sp.csr_matrix(([1.0, 2.0], [5, 2**31 + 7], [0, 1, 2]), (2, 2**32))
    [batch] = make_loader(shuffle=False).add_dataset(X)
    assert batch["X"].indices.dtype == batch["X"].indptr.dtype == np.int64
    assert batch["X"].indices.tolist() == [5, 2**31 + 7]


@pytest.mark.parametrize("start", [2**31 - 9, 2**32 - 9])
def test_rows_beyond_two_billion_values_are_right(start, file_format, tmp_path):
    adata = make_adata(9)
    path = write(adata, tmp_path, file_format)
    tail = adata.X[1:]
    # The first row takes up all the values before `start`, in chunks that are never stored.
    replace_array(path, "X/indptr", np.append(0, start + tail.indptr.astype("int64")))
    with support.open_for_writing(path) as root:
        create = root.create_dataset if file_format == "h5ad" else root.create_array
        for name, values in ("X/data", tail.data), ("X/indices", tail.indices):
            del root[name]
            array = create(name, shape=(start + tail.nnz,), dtype=values.dtype, chunks=(2**16,))
            array[start:] = values
    rows = support.assert_batches_hold(load_rows(path, 1, 9), adata.X, adata.obs)
    assert rows == list(range(1, 9))


def test_a_collection_may_hold_over_two_billion_values(tmp_path):
    """Every row is full, and all the chunks of an input array are one file."""
    width, height, period = 50_000, 43_008, 64
    path = write(make_adata(height, 1, obs={}), tmp_path, "zarr2")
    root = zarr.open_group(path, mode="r+", use_consolidated=False)
    ad.io.write_elem(root, "var", make_adata(1, width).var)
    root["X"].attrs["shape"] = height, width
    root["X"].create_array("indptr", data=np.arange(height + 1) * width, overwrite=True)
    columns = np.tile(np.arange(width, dtype="uint16"), period)
    values = np.repeat(np.arange(1, period + 1, dtype="uint8"), width)
    for name, chunk in ("indices", columns), ("data", values):
        shapes = {"shape": (height * width,), "chunks": chunk.shape}
        root["X"].create_array(name, dtype=chunk.dtype, overwrite=True, **shapes)[: chunk.size] = (
            chunk
        )
        for number in range(1, height // period):
            (path / "X" / name / str(number)).hardlink_to(path / "X" / name / "0")
    zarr.consolidate_metadata(path)

    output = tmp_path / "out.zarr"
    annfeed.DatasetCollection(output).add_adatas([path], dataset_size=height, encoding="packed")
    assert zarr.open_array(output / "dataset_0/X/indptr")[-1] == height * width > 2**31
    names = ad.io.read_elem(root["obs"]).index
    batches = list(load_rows(output, height - 100, height))
    assert sum(len(batch["obs"]) for batch in batches) == 100
    for batch in batches:
        expected = names.get_indexer(batch["obs"].index) % period + 1
        assert (batch["X"].toarray() == expected[:, None]).all()


@pytest.mark.parametrize("index", [20, -1, 2**32 + 1])
def test_an_index_outside_the_width_names_its_row(index, file_format, tmp_path):
    adata = make_adata(density=0.9)
    path = write(adata, tmp_path, file_format)
    indices = adata.X.indices.astype("int64" if index > 2**31 else "int32")
    indices[adata.X.indptr[57] + 1] = index
    replace_array(path, "X/indices", indices)
    assert_corrupt(path, "X", r"row 57\b")


@pytest.mark.parametrize(
    ("place", "value", "row"), [(58, 3, "5[78]"), (58, -1, "5[78]"), (100, 10**6, "")]
)
def test_a_row_pointer_that_decreases_or_overshoots_is_refused(
    place, value, row, file_format, tmp_path
):
    adata = make_adata(density=0.9)
    path = write(adata, tmp_path, file_format)
    indptr = adata.X.indptr.copy()
    indptr[place] = value
    replace_array(path, "X/indptr", indptr)
    assert_corrupt(path, "indptr", row)


@pytest.mark.parametrize("name", ["X/data", "X/indices", "X/indptr", "obs/number"])
def test_an_array_that_is_too_short_is_refused(name, file_format, tmp_path):
    path = write(make_adata(), tmp_path, file_format)
    with support.open_for_writing(path) as root:
        values = root[name][:-1]
    replace_array(path, name, values)
    assert_corrupt(path, name.partition("/")[0])


def test_obs_shorter_than_x_is_refused(file_format, tmp_path):
    adata = make_adata()
    path = write(adata, tmp_path, file_format)
    with (
        support.quietly(),
        ad.settings.override(allow_write_nullable_strings=True),
        support.open_for_writing(path) as root,
    ):
        ad.io.write_elem(root, "obs", adata.obs.iloc[:90])
    assert_corrupt(path, "obs", "90", "100")


@pytest.mark.parametrize(("name", "value"), [("indices", 20), ("indptr", 10**6), ("indptr", -4)])
def test_a_damaged_matrix_in_memory_is_refused(name, value):
    X = support.make_matrix(100, 20)
    getattr(X, name)[50] = value
    with pytest.raises(annfeed.CorruptDataError, match="dataset 0"):
        list(make_loader().add_dataset(X))


def test_a_code_without_a_category_is_refused(tmp_path):
    path = write(make_adata(), tmp_path)
    replace_array(path, "obs/label/codes", np.arange(100, dtype="int8") % 4)
    assert_corrupt(path, "obs/label")


def test_opening_and_early_batches_read_no_whole_column(tmp_path):
    adata = make_adata(3000, 4, density=0.9)
    path = write(adata, tmp_path, "zarr3")
    with support.quietly(), ad.settings.override(allow_write_nullable_strings=True):
        root = zarr.open_group(path, mode="r+")
        for name in "obs", "X":
            del root[name]
            chunks = {"chunks": (1000,), "shards": None}
            ad.io.write_elem(root, name, getattr(adata, name), dataset_kwargs=chunks)
    middles = [*path.glob("obs/**/c/1"), path / "X/indptr/c/1"]
    assert len(middles) >= 4
    for chunk in middles:
        chunk.write_bytes(b"damaged")
    assert len(support.assert_batches_hold(load_rows(path, 0, 900), adata.X, adata.obs)) == 900
    assert_corrupt(path)
