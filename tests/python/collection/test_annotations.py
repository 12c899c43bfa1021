"""add_obs and add_obsm, as annfeed and stock readers see them."""

import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import annfeed
import shuffled
import support
from annfeed import DatasetCollection
from annfeed.errors import ArgumentError, CorruptDataError, RefusedError

ROWS = 150
VALUES = np.arange(ROWS * 3, dtype=np.float32).reshape(ROWS, 3)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotations")
    paths = shuffled.write_inputs([support.make_adata(ROWS)], folder)
    shuffled.shuffle(paths, folder / "c.zarr", dataset_size=80, groupby="label")
    return folder / "c.zarr"


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "c.zarr")


def stock_view(path):
    """As annbatch opens a collection: through its root, and by any consolidated metadata."""
    with support.quietly():
        root = zarr.open_group(path, mode="r")
        names = sorted(name for name in root if name.startswith("dataset_"))
        return [ad.io.read_elem(root[name]) for name in names]


def labels(collection, text="x"):
    return pd.DataFrame({"new": text}, index=collection.obs(["number"]).index, dtype="category")


@pytest.mark.parametrize("count", [ROWS, 40])
def test_columns_go_by_name_and_absent_rows_are_missing(path, count):
    collection = DatasetCollection(path)
    names, before = collection.obs().index, shuffled.digest(path / "dataset_0" / "X")
    numbers = np.arange(count)
    columns = {
        "whole": numbers.astype(np.int16),
        "real": numbers.astype(np.float32) / 3,
        "flag": numbers % 2 == 0,
        "text": np.array([f"é{number}" for number in numbers], object),
        "kind": pd.Categorical.from_codes(numbers % 3 - 1, ["z", "a"], ordered=True),
        "gaps": pd.array([None, *numbers[1:]], "Int64"),
        "real gaps": pd.array([None, *numbers[1:]], "Float64"),
    }
    frame = pd.DataFrame(columns, index=np.random.default_rng(0).permutation(names)[:count])
    dates = pd.Series(pd.date_range("2020", periods=count), frame.index, name="day")
    collection.add_obs(frame)
    for obs in collection.obs(), shuffled.read_collection(path).obs:
        assert list(obs)[-len(columns) :] == list(columns)
        assert obs["kind"].dtype == frame["kind"].dtype
        assert obs["whole"].dtype == ("int16" if count == ROWS else "Int16")
        for name, column in frame.astype(object).reindex(names).items():
            assert list(obs[name].isna()) == list(column.isna())
            assert list(obs[name].dropna()) == list(column.dropna())
    pd.testing.assert_series_equal(
        collection.add_obs(dates).obs(["day"])["day"], dates.reindex(names)
    )
    assert collection.verify()
    assert shuffled.digest(path / "dataset_0" / "X") == before
    assert not (path / ".annfeed").exists()


def test_arrays_come_whole_in_blocks_or_by_name(path):
    collection = DatasetCollection(path)
    frame = pd.DataFrame(VALUES, collection.obs().index)
    collection.add_obsm("whole", np.asfortranarray(VALUES))
    collection.add_obsm("blocks", iter(np.split(VALUES, [0, 1, 79, 79, 140])))
    collection.add_obsm("named", frame.iloc[:0:-1]).add_obsm("cube", VALUES.reshape(ROWS, 1, 3))
    stock = shuffled.read_collection(path).obsm
    gaps = np.vstack([np.full((1, 3), np.nan), VALUES[1:]])
    for name, expected in {"whole": VALUES, "blocks": VALUES, "named": gaps}.items():
        (batch,) = annfeed.Loader(batch_size=ROWS).use_collection(path, x=f"obsm/{name}")
        np.testing.assert_array_equal(batch["X"], expected)
        np.testing.assert_array_equal(stock[name], expected)
    assert stock["cube"].shape == (ROWS, 1, 3)
    assert collection.verify()
    shutil.rmtree(path / "dataset_1" / "obsm" / "whole")
    assert "obsm/whole" in collection.verify().problems[0]


def test_bad_input_leaves_the_collection_as_it_was(path):
    collection, before = DatasetCollection(path), shuffled.digest(path)
    good = labels(collection)

    def failing():
        yield VALUES[:100]
        raise ZeroDivisionError("mine")

    def obs(frame, **options):
        return lambda: collection.add_obs(frame, **options)

    def obsm(values, name="new"):
        return lambda: collection.add_obsm(name, values)

    def named(name, **options):
        return obs(good.rename(columns={"new": name}), **options)

    for call, error, text in [
        (obs(good.rename(index={good.index[3]: "who"})), ValueError, "1 name.* 'who'"),
        (obs(good.iloc[[0, 1, 0]]), ValueError, "several values"),
        (obs(good.reset_index(drop=True)), TypeError, "row names"),
        (obs(good.assign(new=[{}] * ROWS)), TypeError, "no file can hold the column 'new'"),
        (obs(good[["new", "new"]]), ArgumentError, "twice"),
        (named("number"), RefusedError, "obs/number.*overwrite=True"),
        (named("src_path", overwrite=True), RefusedError, "came from"),
        (named("label", overwrite=True), RefusedError, "grouped"),
        (named("../X"), ArgumentError, "slashes"),
        (named(3), TypeError, "must be a string"),
        (obsm(VALUES, ".."), ArgumentError, "choose another"),
        (obsm(VALUES[1:]), ArgumentError, "149 entries were given for 150 rows"),
        (obsm([VALUES, VALUES[:1]]), ArgumentError, "more entries"),
        (obsm([]), ArgumentError, "0 entries"),
        (obsm([VALUES[:9], VALUES[9:, :2]]), ArgumentError, "block at row 9"),
        (obsm(VALUES.tolist()), TypeError, "each block"),
        (obsm(VALUES.astype(str)), TypeError, "numbers"),
        (obsm(scipy.sparse.csr_matrix(VALUES)), TypeError, "toarray"),
        (obsm(failing()), ZeroDivisionError, "mine"),
        (lambda: DatasetCollection(path, mode="r").add_obs(good), RefusedError, "reading only"),
    ]:
        with pytest.raises(error, match=text):
            call()
        assert shuffled.digest(path) == before


def test_a_second_writer_is_refused(path):
    def blocks():
        yield VALUES[:9]
        with pytest.raises(RefusedError):
            DatasetCollection(path).add_obsm("other", VALUES)
        yield VALUES[9:]

    assert list(DatasetCollection(path).add_obsm("new", blocks()).to_anndata().obsm) == ["new"]


@pytest.mark.filterwarnings("ignore::annfeed.errors.MixingWarning")
def test_open_loaders_states_and_splits_hold(path):
    collection = DatasetCollection(path).add_obsm("new", VALUES)
    split, loader = collection.split(), support.make_loader().use_collection(collection)
    reader = annfeed.Loader(batch_size=ROWS).use_collection(collection, x="obsm/new")
    state, X = loader.state_dict(), collection.to_anndata().X
    collection.add_obs(labels(collection)).add_obsm("new", -VALUES, overwrite=True)
    later = support.make_loader(seed=5).use_collection(collection)
    later.load_state_dict(state)
    assert support.assert_batches_hold(list(loader), X) == support.order_of(list(later))
    np.testing.assert_array_equal(collection.split(), split)
    with pytest.raises(CorruptDataError, match="changed"):
        list(reader)


def add_and_append(path):
    collection = DatasetCollection(path)
    old = collection.to_anndata()
    values = np.arange(old.n_obs * 2.0).reshape(-1, 2)
    collection.add_obs(pd.Series(values[:, 0], old.obs_names, name="new")).add_obsm("new", values)
    assert collection.verify()
    np.testing.assert_array_equal(np.vstack([d.obsm["new"] for d in stock_view(path)]), values)
    np.testing.assert_array_equal(np.hstack([d.obs["new"] for d in stock_view(path)]), values[:, 0])
    with support.quietly():
        collection.add_adatas([support.make_adata(9, genes=old.var_names, seed=77)])
    kept = collection.to_anndata(old.obs_names)
    np.testing.assert_array_equal(kept.obsm["new"], values)
    np.testing.assert_array_equal(kept.obs["new"], values[:, 0])
    assert collection.verify()
    return collection.origin().loc[old.obs_names]


def test_an_append_carries_them_along(path):
    assert add_and_append(path)["src_row"].notna().all()


@pytest.mark.parametrize("release", ["0.1.0/portable", "0.2.0/packed"])
def test_earlier_releases_collections_take_them(release, tmp_path):
    path = support.unpack(release, tmp_path)
    assert DatasetCollection(path).origin()["src_row"].isna().all()
    assert add_and_append(path)["src_row"].isna().all()


def test_annbatchs_layout_takes_them_under_consolidated_metadata(tmp_path):
    parts = [support.make_adata(20, seed=seed) for seed in range(2)]
    path = support.write_collection(parts, tmp_path / "c.zarr")
    with support.quietly():
        zarr.consolidate_metadata(path / "dataset_1")
        zarr.consolidate_metadata(path)
    DatasetCollection(path).add_obsm("first", VALUES[:40])
    np.testing.assert_array_equal(support.read(path / "dataset_1").obsm["first"], VALUES[20:40])
    assert zarr.open_group(path, mode="r").metadata.consolidated_metadata
    add_and_append(path)


@pytest.mark.parametrize("overwrite", [False, True])
def test_stock_readers_see_no_half_of_a_stopped_change(path, overwrite):
    collection = DatasetCollection(path)
    if overwrite:
        collection.add_obs(labels(collection, "old"))
    obstacle = path / "dataset_1" / "obs" / "zarr.json.partial"
    obstacle.mkdir()
    with pytest.warns(UserWarning, match="the change is made"):
        collection.add_obs(labels(collection), overwrite=overwrite)
    obstacle.rmdir()
    assert set(collection.obs()["new"]) == {"x"}
    assert not any("new" in dataset.obs for dataset in stock_view(path))
    collection.add_obsm("next", VALUES)
    assert all(set(dataset.obs["new"]) == {"x"} for dataset in stock_view(path))


def test_in_an_object_store(original, s3, tmp_path):
    url = s3.upload(original)
    collection = DatasetCollection(url, storage_options=s3.options())
    collection.add_obsm("new", [VALUES[:100], VALUES[100:]])
    np.testing.assert_array_equal(collection.to_anndata([149, 2]).obsm["new"], VALUES[[149, 2]])
    collection.add_obs(labels(collection).assign(number="x", new=2.5), overwrite=True)
    assert not [key for key in s3.keys(url) if key.startswith(".annfeed")]
    copy = s3.download(url, tmp_path / "copy")
    assert DatasetCollection(copy).verify()
    stock = support.concat(stock_view(copy))
    np.testing.assert_array_equal(stock.obsm["new"], VALUES)
    assert set(zip(stock.obs["new"], stock.obs["number"], strict=True)) == {(2.5, "x")}


def test_a_held_up_request_finds_nothing_to_harm_in_a_store(original, s3, tmp_path):
    """No file is deleted, and none gets its old contents back, on which a put could succeed."""
    url = s3.upload(original)
    collection = DatasetCollection(url, storage_options=s3.options())
    index = collection.obs(["number"]).index
    forms = np.arange(ROWS) / 2, pd.Categorical(["x"] * ROWS), pd.array([1, None] * (ROWS // 2))
    copies = []
    for number, values in enumerate([*forms, forms[0]]):
        collection.add_obs(pd.Series(values, index, name="kind"), overwrite=True)
        copies.append(s3.download(url, tmp_path / str(number)))
        assert DatasetCollection(copies[-1]).verify()
        assert support.concat(stock_view(copies[-1])).obs["kind"].tolist() == list(values)
    first, last = (copy / "dataset_0/obs/kind" for copy in (copies[0], copies[-1]))
    assert (first / "c/0").read_bytes() != (last / "c/0").read_bytes()
    assert (last / "mask/c/0").exists()
    assert (last / "codes/c/0").exists()
    for copy in copies[2:]:
        with support.quietly():
            DatasetCollection(copy).add_adatas([support.make_adata(10, seed=1)])
        assert not list(copy.glob("*/obs/kind/codes"))
    collection.add_obsm("new", VALUES)
    with pytest.raises(RefusedError, match="2 dimensions"):
        collection.add_obsm("new", VALUES[:, :, None], overwrite=True)
