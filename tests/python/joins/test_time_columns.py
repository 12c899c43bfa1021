"""Dates and durations in obs and var."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import annfeed
import program
import support
from shuffled import digest, read_collection, shuffle
from support import make_adata, make_loader

pytestmark = pytest.mark.filterwarnings("ignore:.*lacks columns that")

NAT = np.iinfo(np.int64).min
COUNTS = np.array([1500, NAT, -7, 0, 1500, 1])
TYPES = ["M8[D]", "M8[ns]", "m8[h]"]


def times(dtype, counts=COUNTS):
    return np.asarray(counts).astype(dtype)


def write(columns, folder, seed=0, file_format="zarr3"):
    """Put the columns in obs and var. anndata writes plain times only as arrays."""
    adata = make_adata(6, 6, obs={name: range(6) for name in columns}, seed=seed)
    adata.var = adata.obs.set_axis(adata.var_names)
    path = support.write(adata, folder, file_format, name=f"input{seed}")
    with support.quietly(), support.open_for_writing(path) as root:
        for name, values in columns.items():
            for frame in "obs", "var":
                ad.io.write_elem(root[frame], name, values)
    return path


def streamed(loader):
    return pd.concat([batch["obs"] for batch in loader]).sort_index()


@pytest.mark.parametrize("file_format", ["zarr2", "zarr3"])
def test_times_are_streamed_shuffled_appended_and_verified(file_format, tmp_path):
    columns = {f"c{number}": times(dtype) for number, dtype in enumerate(TYPES)}
    columns["visit"] = pd.Categorical(times("M8[us]"))
    paths = [write(columns, tmp_path, seed, file_format) for seed in range(2)]
    adatas = [support.read(path) for path in paths]
    expected = pd.concat([adata.obs for adata in adatas])
    pd.testing.assert_frame_equal(streamed(make_loader().add_paths(paths)), expected)
    assert annfeed.DatasetCollection(paths[0]).verify().problems == []
    for name, inputs in {"files.zarr": paths, "objects.zarr": adatas}.items():
        for given in inputs:
            collection = shuffle([given], tmp_path / name, groupby="c1", merge="same")
        result = read_collection(tmp_path / name)
        pd.testing.assert_frame_equal(result.obs.drop(columns="src_path").sort_index(), expected)
        pd.testing.assert_frame_equal(result.var, adatas[0].var)
        assert result.obs["c1"].tolist() == expected["c1"].sort_values().tolist()
        assert collection.verify().problems == []


def test_a_collection_of_h5ad_files_refuses_them_by_name(tmp_path):
    adata = support.make_adata(4, obs={"day": pd.date_range("2020-01-01", periods=4)})
    collection = annfeed.DatasetCollection(tmp_path / "out", is_collection_h5ad=True)
    with pytest.raises(annfeed.errors.RefusedError, match="dates or durations in the column 'day'"):
        collection.add_adatas(adata)


def test_info_lists_dates_as_categories(tmp_path):
    column = pd.Categorical(times("M8[ms]"))
    summary = program.run_json("info", write({"c": column}, tmp_path))
    assert str([*map(str, column.categories)]) in str(summary)


def test_verify_reads_times(tmp_path):
    path = write({"c": times("M8[s]")}, tmp_path, file_format="zarr2")
    (path / "var/c/0").write_bytes(b"cut")
    assert "var/c" in str(annfeed.DatasetCollection(path).verify().problems)


@pytest.mark.parametrize("kind", ["M8", "m8"])
@pytest.mark.parametrize("first", [np.asarray, pd.Categorical])
def test_units_join_exactly_and_gaps_are_missing(kind, first, tmp_path):
    coarse, fine = times(f"{kind}[s]"), times(f"{kind}[ns]")
    columns = [{"c": first(coarse)}, {"c": fine}, {}]
    paths = [write(each, tmp_path, seed) for seed, each in enumerate(columns)]
    expected = np.concatenate([coarse, fine, times(f"{kind}[ns]", [NAT] * 6)])
    for inputs in paths, [shuffle(paths, tmp_path / "out.zarr", shuffle=False)]:
        loader = make_loader(codes=["c"]).add_paths(inputs)
        np.testing.assert_array_equal(streamed(loader)["c"].astype(expected.dtype), expected)
        labels = np.append(loader.categories["c"], expected[-1])
        assert first is pd.Categorical or loader.categories["c"].is_monotonic_increasing
        for batch in loader:
            np.testing.assert_array_equal(labels[batch["codes"]["c"]], expected[batch["index"]])


def test_a_date_beyond_the_finer_unit_is_an_error(tmp_path):
    paths = [write({"c": times("M8[s]", [2**35] * 6)}, tmp_path)]
    paths.append(write({"c": times("M8[ns]")}, tmp_path, 1))
    with pytest.raises(annfeed.errors.AnnfeedError, match=r"input0.*obs/c: .*datetime64\[ns\]"):
        streamed(make_loader().add_paths(paths))


@pytest.mark.parametrize("other", [COUNTS, COUNTS > 0, COUNTS.astype(str), times("m8[ns]")])
def test_beside_other_values_times_become_text(other, tmp_path):
    columns = [times("M8[ms]"), other]
    paths = [write({"c": column}, tmp_path, seed) for seed, column in enumerate(columns)]
    with pytest.warns(UserWarning, match='"c" holds dates or durations'):
        column = streamed(make_loader().add_paths(paths))["c"]
    values = [value for each in columns for value in pd.Series(each)]
    texts = [str(int(value) if isinstance(value, bool) else value) for value in values]
    assert column.fillna("NaT").tolist() == texts


@pytest.mark.parametrize("values", [np.full((3, 2), "a"), np.zeros((3, 2), "M8[s]")])
def test_an_append_names_an_array_without_numbers_and_changes_nothing(values, tmp_path):
    path = tmp_path / "out.zarr"
    for dataset in shuffle([make_adata(3)], path):
        with support.quietly():
            ad.io.write_elem(dataset["obsm"], "odd", values)
    before = digest(path)
    with pytest.raises(annfeed.errors.RefusedError, match=r"obsm/odd: .* data frame"):
        shuffle([make_adata(3, seed=1)], path)
    assert digest(path) == before
