"""What anndata holds and a collection cannot stops only those who ask for it by name."""

import datetime
import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import annfeed
import support
from shuffled import read_collection, shuffle
from support import make_adata, make_loader

LONG = np.ones((3, 20), "g") / 3
DEEP = np.ones((3,) + (1,) * 8)
needs_long_doubles = pytest.mark.skipif(LONG.itemsize == 8, reason="they are doubles here")


def as_input(adata, kind, folder):
    return adata if kind == "object" else support.write(adata, folder, kind)


def assert_left_out_unless_named(adata, given, element, output):
    with pytest.raises((annfeed.FormatError, TypeError), match=element):
        shuffle([given], output, arrays=[element])
    with pytest.warns(UserWarning, match=f"{element} is left out") as caught:
        shuffle([given], output, shuffle=False)
    assert len(caught) == 1
    result = read_collection(output)
    support.assert_same_matrix(result.X, adata.X)
    assert list(result.obsm) == ["sound"]
    assert "odd" not in result.layers
    assert result.raw is None
    if given is not adata:
        support.assert_streams(make_loader().add_paths([given]), adata.X)
        assert annfeed.DatasetCollection(given).verify().problems == []


@needs_long_doubles
@pytest.mark.parametrize("kind", ["h5ad", "object"])
@pytest.mark.parametrize(
    ("element", "values"),
    [
        ("obsm/odd", LONG),
        ("obsm/odd", LONG * 1j),
        ("layers/odd", scipy.sparse.csr_matrix(LONG)),
        ("raw/X", LONG),
    ],
)
def test_an_array_of_long_doubles(element, values, kind, tmp_path):
    adata = make_adata(3)
    adata.obsm["sound"] = np.ones((3, 2))
    group, name = element.split("/")
    if group == "raw":
        adata.raw = ad.AnnData(values)
    else:
        getattr(adata, group)[name] = values
    given = as_input(adata, kind, tmp_path)
    assert_left_out_unless_named(adata, given, element, tmp_path / "out.zarr")


@pytest.mark.parametrize("kind", ["h5ad", "zarr3", "object"])
def test_an_array_of_nine_dimensions(kind, tmp_path):
    adata = make_adata(3)
    adata.obsm.update(sound=DEEP[..., 0], odd=DEEP)
    given = as_input(adata, kind, tmp_path)
    assert_left_out_unless_named(adata, given, "obsm/odd", tmp_path / "out.zarr")


@needs_long_doubles
def test_an_x_of_long_doubles_is_an_error(tmp_path):
    path = support.write(ad.AnnData(LONG), tmp_path, "h5ad")
    with pytest.raises(annfeed.FormatError, match="X: it holds floats other than"):
        shuffle([path], tmp_path / "out.zarr")
    [problem] = annfeed.DatasetCollection(path).verify().problems
    assert "X: it holds floats other than" in problem


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("..", 1),
        ("zarr.json", 1),
        ("n" * 256, 1),
        pytest.param("long", LONG[:, 0], marks=needs_long_doubles),
    ],
    ids=["dots", "reserved", "length", "long doubles"],
)
def test_a_column_of_a_file(name, values, tmp_path):
    adata = make_adata(3, obs={"before": [1, 2, 3], name: values, "after": [4, 5, 6]})
    adata.obsm["frame"] = adata.obs
    path = support.write(adata, tmp_path, "h5ad")
    output = tmp_path / "out.zarr"
    for option in "obs", "groupby":
        with pytest.raises(annfeed.AnnfeedError, match=re.escape(name)):
            shuffle([path], output, **{option: [name]})
    with pytest.warns(UserWarning, match=f'"{re.escape(name)}" is left out') as caught:
        shuffle([path], output, shuffle=False)
    assert [str(each.message).split(": ")[1] for each in caught] == ["obs", "obsm/frame"]
    result = read_collection(output)
    for frame in result.obs.drop(columns="src_path"), result.obsm["frame"]:
        assert frame.to_dict() == adata.obs.drop(columns=name).to_dict()
    assert annfeed.DatasetCollection(path).verify().problems == []


@needs_long_doubles
def test_the_loader_tells_of_a_column_of_long_doubles(tmp_path):
    adata = make_adata(3, obs={"long": LONG[:, 0], "after": [4, 5, 6]})
    path = support.write(adata, tmp_path, "h5ad")
    with pytest.warns(UserWarning, match='"long" is left out'):
        batches = list(make_loader().add_paths([path]))
    obs = pd.concat(batch["obs"] for batch in batches)
    assert obs.to_dict() == adata.obs[["after"]].to_dict()


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["2020-01-01", None, "2020-07-01"]).tz_localize("Europe/Paris"),
        [datetime.date(2020, 1, 2), None, datetime.date(2021, 1, 2)],
        pd.cut([1, np.nan, 3], 2),
    ],
    ids=["time zone", "dates", "intervals"],
)
def test_values_that_no_file_holds_are_kept_as_text(column, tmp_path):
    adata = make_adata(3)
    adata.obs["odd"] = column
    with pytest.warns(UserWarning, match='"odd" is kept as text'):
        shuffle([adata], tmp_path / "out.zarr", shuffle=False)
    kept = read_collection(tmp_path / "out.zarr").obs["odd"]
    assert kept.isna().tolist() == [False, True, False]
    assert kept.dropna().tolist() == [str(column[0]), str(column[2])]


def test_what_is_not_chosen_is_not_mentioned(tmp_path):
    adata = make_adata(3)
    adata.obs["day"], adata.obs[".."] = datetime.date(2020, 1, 2), 1
    adata.obsm.update({"frame": adata.obs, "..": LONG, "long": LONG, "deep": DEEP})
    shuffle([adata], tmp_path / "out.zarr", obs="label", arrays=[])
    assert list(read_collection(tmp_path / "out.zarr").obs) == ["label", "src_path"]


def test_bytes_of_fixed_length_become_text(tmp_path):
    adata = make_adata(2)
    adata.obs["code"] = np.array([b"a", b"bc"])
    shuffle([adata], tmp_path / "out.zarr", shuffle=False)
    assert read_collection(tmp_path / "out.zarr").obs["code"].tolist() == ["a", "bc"]


def test_a_column_in_another_byte_order_is_streamed_from_an_object():
    adata = make_adata(3)
    adata.obs["count"] = np.array([1, 2, 3], np.dtype("i4").newbyteorder())
    obs = pd.concat(batch["obs"] for batch in make_loader().add_adata(adata))
    assert obs["count"].to_dict() == dict(zip(adata.obs_names, [1, 2, 3], strict=True))
    assert not adata.obs["count"].dtype.isnative


def test_an_objects_names_that_zarr_cannot_have_are_left_out(tmp_path):
    adata = make_adata(3, obs={"..": [1, 2, 3], "sound": [4, 5, 6]})
    adata.obsm["zarr.json"] = np.ones((3, 2))
    with pytest.warns(UserWarning, match="is left out") as caught:
        shuffle([adata], tmp_path / "out.zarr")
    assert len(caught) == 2
    result = read_collection(tmp_path / "out.zarr")
    assert (list(result.obs), list(result.obsm)) == (["sound", "src_path"], [])
