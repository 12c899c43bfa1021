"""What anndata wrote before 0.8, and what other writers leave out."""

import json
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import support
from shuffled import shuffle

N_OBS, N_VAR = 23, 5


def records(**fields):
    types = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    table = np.zeros(len(next(iter(fields.values()))), types)
    for name, values in fields.items():
        table[name] = values
    return table


def names(prefix, count):
    return np.array([f"{prefix}{number}".encode() for number in range(count)])


def make_elements():
    """As anndata 0.6 laid them out. The categories called "batch" are those of var."""
    rng, rows = np.random.default_rng(0), np.arange(N_OBS)
    return {
        "X": support.make_matrix(N_OBS, N_VAR, layout="dense"),
        "obs": records(
            index=names("cell", N_OBS),
            kind=(rows % 3 - 1).astype("i1"),
            batch=rows,
            note=names("n", N_OBS),
            depth=rng.random(N_OBS),
        ),
        "var": records(index=names("gene", N_VAR), batch=np.zeros(N_VAR, "i1")),
        "obsm": records(
            X_pca=rng.random((N_OBS, 3), "f4"),
            narrow=rng.random((N_OBS, 1)),
            tiles=rng.integers(0, 999, (N_OBS, 2, 3)).astype(">i2"),
        ),
        "uns/kind_categories": np.array([b"B", b"T"]),
        "uns/batch_categories": np.array([b"x", b"y"]),
    }


def write_hdf5(path, elements, libver=None, **storage):
    with h5py.File(path, "w", libver=libver) as file:
        for name, values in elements.items():
            file.create_dataset(name, data=values, **storage if name.startswith("obs") else {})


def write_zarr(path, elements):
    """zarr-python 3 cannot write fields that hold arrays, so the bytes get their type later."""
    root = zarr.open_group(path, mode="w", zarr_format=2)
    for name, values in elements.items():
        if not values.dtype.names:
            root.create_array(name, data=values)
            continue
        raw = values.view(f"V{values.itemsize}")
        root.create_array(name, data=raw, chunks=(7,))
        document = json.loads((path / name / ".zarray").read_text())
        (path / name / ".zarray").write_text(json.dumps(document | {"dtype": values.dtype.descr}))


WRITERS = {
    "contiguous": write_hdf5,
    "chunked": partial(write_hdf5, chunks=(7,), shuffle=True, compression="gzip"),
    "newer index": partial(write_hdf5, libver=("v110", "v110"), chunks=(7,)),
    "zarr": write_zarr,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_tables_and_obsm_kept_as_records(tmp_path, writer):
    elements, path = make_elements(), tmp_path / "old"
    write_hdf5(tmp_path / "reference.h5ad", elements)
    expected = support.read(tmp_path / "reference.h5ad")
    assert list(expected.obs.select_dtypes("category")) == ["kind"]
    with support.quietly():
        WRITERS[writer](path, elements)
    loader = support.make_loader().add_paths(path)
    support.assert_streams(loader, expected.X, expected.obs)
    pd.testing.assert_frame_equal(loader.var, expected.var)

    collection = shuffle(path, tmp_path / "out.zarr")
    rows = expected.obs_names.get_indexer(collection.obs().index)
    for key, stored in expected.obsm.items():
        values = stored.astype(stored.dtype.newbyteorder("="))
        for source, order in (path, slice(None)), (tmp_path / "out.zarr", rows):
            loader = support.make_loader().add_paths(source, x=f"obsm/{key}")
            support.assert_streams(loader, values[order])
    assert len(expected.obsm) == 3
    assert annfeed.DatasetCollection(path).verify().problems == []


@pytest.mark.parametrize("writer", ["contiguous", "zarr"])
def test_a_field_may_have_a_slash_in_its_name(tmp_path, writer):
    obs = records(**{"index": names("cell", N_OBS), "CD4/CD8": np.arange(N_OBS) / 4})
    with support.quietly():
        WRITERS[writer](tmp_path / "old", make_elements() | {"obs": obs})
    for batch in support.make_loader().add_paths(tmp_path / "old"):
        assert list(batch["obs"]["CD4/CD8"]) == list(batch["index"] / 4)


def test_sparse_groups_and_raw_of_h5sparse(tmp_path):
    elements, path = make_elements(), tmp_path / "old.h5ad"
    write_hdf5(
        path, elements | {"raw.var": records(index=names("all", 9), batch=np.zeros(9, "i1"))}
    )
    raw = support.make_matrix(N_OBS, 9)
    with h5py.File(path, "r+") as file:
        group = file.create_group("raw.X")
        group.attrs.update(h5sparse_format="csr", h5sparse_shape=raw.shape)
        group.update(data=raw.data, indices=raw.indices, indptr=raw.indptr)
    loader = support.make_loader().add_paths(path, x="raw/X")
    support.assert_streams(loader, raw)
    pd.testing.assert_frame_equal(loader.var, support.read(path).raw.var)


@pytest.mark.parametrize("file_format", ["h5ad", "zarr2"])
def test_categories_beside_the_frame_or_without_their_order(tmp_path, file_format):
    adata = support.make_adata(N_OBS, N_VAR)
    adata.obs["number"] = pd.Categorical.from_codes(np.arange(N_OBS) % 3 - 1, [9, 4], ordered=True)
    path = support.write(adata, tmp_path, file_format)
    is_hdf5 = file_format == "h5ad"
    with support.quietly(), support.open_for_writing(path) as root:
        obs = root["obs"]
        del obs["label"].attrs["ordered"], obs["number"]
        create = obs.create_dataset if is_hdf5 else obs.create_array
        categories = create("__categories/number", data=np.array([9, 4]))
        categories.attrs["ordered"] = True
        codes = create("number", data=adata.obs["number"].cat.codes.to_numpy())
        codes.attrs["categories"] = categories.ref if is_hdf5 else "__categories/number"
    support.assert_streams(support.make_loader().add_paths(path), adata.X, adata.obs)


def write_codes(folder, stored, says_order):
    path = support.write(support.make_adata(4, obs={"kind": pd.Categorical([*"abca"])}), folder)
    support.replace_array(path, "obs/kind/codes", stored)
    if not says_order:
        with support.open_for_writing(path) as root:
            del root["obs/kind"].attrs["ordered"]
    return path


@pytest.mark.parametrize(
    ("stored", "says_order", "codes"),
    [
        ([1, 3, -1, 2], False, [0, 2, -1, 1]),
        ([1, 2, -(2**31), 2], False, [0, 1, -1, 1]),
        ([1, 2, 0, 2], False, [1, 2, 0, 2]),
        ([1, 2, -1, 2], False, [1, 2, -1, 2]),
        ([1, 2, -1, 2], True, [1, 2, -1, 2]),
        ([-1, -1, -1, -1], False, [-1, -1, -1, -1]),
        ([1, 3, 0, 2], False, None),
        ([1, 4, 1, 2], False, None),
        ([1, 3, 1, 2], True, None),
    ],
)
def test_codes_count_from_one_only_where_r_must_have_written_them(
    tmp_path, stored, says_order, codes
):
    path = write_codes(tmp_path, stored, says_order)
    loader = support.make_loader(shuffle=False).add_paths(path)
    if codes is None:
        with pytest.raises(annfeed.CorruptDataError, match=r"row 1: code . is not one of the 3"):
            list(loader)
    else:
        assert list(next(iter(loader))["obs"]["kind"].cat.codes) == codes


@pytest.mark.parametrize("ordered", [None, False, True])
def test_codes_that_fit_both_ways_count_from_one_beside_anndatars_order_array(tmp_path, ordered):
    path = write_codes(tmp_path, [1, 2, 1, 2], says_order=False)
    if ordered is not None:
        with support.open_for_writing(path) as root:
            root["obs/kind/ordered"] = [ordered]
    expected = pd.Categorical([*("bcbc" if ordered is None else "abab")], [*"abc"], bool(ordered))
    batch = next(iter(support.make_loader(shuffle=False).add_paths(path)))
    collection = annfeed.DatasetCollection(tmp_path / "out.zarr").add_adatas(path, shuffle=False)
    for obs in batch["obs"], collection.obs():
        pd.testing.assert_extension_array_equal(obs["kind"].array, expected)


def test_a_category_that_is_nan_is_refused_as_anndata_refuses_it(tmp_path):
    path = write_codes(tmp_path, [0, 1, 2, 0], says_order=True)
    with support.open_for_writing(path) as root:
        del root["obs/kind/categories"]
        root["obs/kind/categories"] = [1.0, np.nan, 2.0]
    with pytest.raises(ValueError, match="cannot be null"):
        support.read(path)
    with pytest.raises(annfeed.CorruptDataError, match="obs/kind/categories: category 1 is NaN"):
        support.make_loader().add_paths(path)


def test_a_shape_may_be_stored_as_doubles(tmp_path):
    path = support.write(support.make_adata(N_OBS, N_VAR), tmp_path)
    with support.open_for_writing(path) as root:
        root["X"].attrs["shape"] = float(N_OBS), float(N_VAR)
    support.assert_streams(support.make_loader().add_paths(path), support.read(path).X)
    with support.open_for_writing(path) as root:
        root["X"].attrs["shape"] = N_OBS, N_VAR + 0.5
    with pytest.raises(annfeed.CorruptDataError, match="its shape is not two sizes"):
        support.make_loader().add_paths(path)


@pytest.mark.parametrize("ordered", [False, True])
def test_an_order_may_be_given_as_an_array_of_one(tmp_path, ordered):
    path = write_codes(tmp_path, [0, 1, 2, 0], says_order=False)
    with support.open_for_writing(path) as root:
        root["obs/kind"].attrs["ordered"] = [int(ordered)]
    batch = next(iter(support.make_loader().add_paths(path)))
    assert batch["obs"]["kind"].cat.ordered is ordered


def test_an_index_of_integers_is_read(tmp_path):
    elements = make_elements()
    write_hdf5(tmp_path / "old.h5ad", elements | {"obs": records(index=np.arange(N_OBS) * 3)})
    expected = support.read(tmp_path / "old.h5ad")
    loader = support.make_loader().add_paths(tmp_path / "old.h5ad")
    support.assert_streams(loader, expected.X, expected.obs)
    names = shuffle(tmp_path / "old.h5ad", tmp_path / "out.zarr").obs().index
    assert sorted(names) == sorted(expected.obs_names)
