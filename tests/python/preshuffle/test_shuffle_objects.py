"""Python objects as the inputs and targets of add_adatas, and write_sharded."""

import io

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from zarr.core.sync import collect_aiterator

import annfeed
import support
from annfeed import DatasetCollection
from annfeed._preshuffle import groups, row_stream
from annfeed._preshuffle.reporter import Reporter
from annfeed.errors import RefusedError
from shuffled import assert_same_rows, read_collection
from support import assert_same_matrix, assert_streams, make_adata, make_loader, quietly, write

PARTS = [make_adata(30, seed=seed) for seed in range(2)]
WHOLE = support.concat(PARTS)
ROWS = np.array([29, 3, 4, 17, 0, 8, 9])


def make_rich():
    adata = make_adata(30)
    adata.raw = make_adata(30, 25, seed=1)
    adata.layers["by_column"] = support.make_matrix(30, 20, layout="csc", seed=2)
    adata.obsm["images"] = np.arange(30 * 6, dtype=np.uint8).reshape(30, 2, 3)
    adata.obsm["table"] = pd.DataFrame({"depth": np.arange(30) / 2}, index=adata.obs_names)
    adata.var["length"] = np.arange(20)
    adata.uns["note"] = "left out"
    return adata


RICH = make_rich()


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    return [write(part, folder, name=str(number)) for number, part in enumerate(PARTS)]


@pytest.fixture(scope="module")
def rich_path(tmp_path_factory):
    return write(RICH, tmp_path_factory.mktemp("rich"))


def assert_holds(collection, expected):
    names = collection.obs().index
    assert sorted(names) == sorted(expected.obs_names)
    assert_streams(make_loader().use_collection(collection), expected[names].X)


def assert_same_adata(actual, expected):
    assert_same_matrix(actual.X, expected.X)
    assert_same_matrix(actual.raw.X, expected.raw.X)
    assert_same_matrix(actual.layers["by_column"], expected.layers["by_column"])
    np.testing.assert_array_equal(actual.obsm["images"], expected.obsm["images"], strict=True)
    pd.testing.assert_frame_equal(actual.obsm["table"], expected.obsm["table"])
    pd.testing.assert_frame_equal(actual.obs[expected.obs.columns], expected.obs)
    pd.testing.assert_frame_equal(actual.var, expected.var)


def lazy(path, **arguments):
    pytest.importorskip("xarray", reason="needs xarray")
    pytest.importorskip("dask.array", reason="needs Dask")
    with quietly():
        return ad.experimental.read_lazy(path, **arguments)


def with_dask(path):
    dask_array = pytest.importorskip("dask.array", reason="needs Dask")
    adata = support.read(path)
    adata.X = dask_array.from_array(adata.X, chunks=(7, 8), asarray=False)
    adata.layers["by_column"] = dask_array.from_array(adata.layers["by_column"], chunks=(30, 6))
    adata.obsm["images"] = dask_array.from_array(adata.obsm["images"], chunks=(4, 1, 3))
    return adata


def backed(path):
    return ad.read_h5ad(path, backed="r")


def with_stored_x(path):
    adata = support.read(path)
    adata.X = ad.io.sparse_dataset(h5py.File(path)["X"])
    return adata


@pytest.mark.parametrize(
    ("load", "cut"),
    [
        *((load, None) for load in (support.read, backed, with_stored_x, with_dask, lazy)),
        pytest.param(lambda path: lazy(path, load_annotation_index=False), None, id="no index"),
        *((load, (ROWS, slice(2, 9))) for load in (support.read, backed, lazy)),
    ],
)
def test_whatever_load_adata_returns_is_shuffled(rich_path, tmp_path, monkeypatch, load, cut):
    monkeypatch.setattr(row_stream, "_BLOCK_ITEMS", 100)

    def load_adata(path):
        return load(path)[cut] if cut else load(path)

    collection = DatasetCollection(tmp_path / "out.zarr")
    [group] = collection.add_adatas([rich_path], load_adata=load_adata, shuffle=False)
    actual = ad.io.read_elem(group)
    with ad.settings.override(remove_unused_categories=False):
        assert_same_adata(actual, RICH[cut].copy() if cut else RICH)
    assert list(actual.obs.columns) == ["label", "number", "src_path"]
    assert set(actual.obs["src_path"]) == {str(rich_path)}
    assert [path.name for path in tmp_path.iterdir()] == ["out.zarr"]


def test_a_loaded_input_cannot_be_appended_twice(paths, tmp_path):
    collection = DatasetCollection(tmp_path / "out.zarr").add_adatas(paths, load_adata=support.read)
    for arguments in {}, {"load_adata": support.read}:
        with pytest.raises(RefusedError, match="doubled"):
            collection.add_adatas(paths[1], **arguments)
    assert_holds(collection, WHOLE)


@pytest.mark.parametrize(("memory", "files"), [("64MB", 0), ("1MB", 1)])
def test_only_rows_beyond_the_budget_lie_in_tmp_dir_until_the_call_ends(tmp_path, memory, files):
    def load_adata(name):
        if name == 2:
            raise LookupError(f"{len(list(tmp_path.glob('tmp/*/*')))} set aside")
        return make_adata(1000, 200, layout="dense")

    collection = DatasetCollection(tmp_path / "out.zarr")
    with pytest.raises(LookupError, match=f"{files} set aside"):
        collection.add_adatas(
            [1, 2], load_adata=load_adata, tmp_dir=tmp_path / "tmp", memory=memory
        )
    assert list(tmp_path.rglob("*")) == [tmp_path / "tmp"]


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_an_object_beyond_the_budget_is_read_where_it_lies(tmp_path, monkeypatch, layout):
    adata, seen = make_adata(2000, 800, layout=layout, density=0.5), []
    monkeypatch.setattr(
        Reporter, "progress", lambda *_: seen.extend(tmp_path.glob("*/.*/streams/*"))
    )
    DatasetCollection(tmp_path / "a").add_adatas(adata, memory="4MB", rng=np.random.default_rng(1))
    assert not seen
    DatasetCollection(tmp_path / "b").add_adatas(
        adata[:], memory="4MB", rng=np.random.default_rng(1)
    )
    assert seen
    first, second = read_collection(tmp_path / "a"), read_collection(tmp_path / "b")
    assert_same_matrix(first.X, adata[first.obs_names].X)
    assert_same_rows(second, first)


def test_an_open_file_without_a_path_gives_all_its_parts(rich_path, tmp_path):
    with h5py.File(io.BytesIO(rich_path.read_bytes())) as file:
        [group] = DatasetCollection(tmp_path / "plain").add_adatas(file, shuffle=False)
        assert_same_adata(ad.io.read_elem(group), RICH)
        with pytest.raises(annfeed.FormatError, match="no data frame"):
            DatasetCollection(tmp_path / "none").add_adatas(file["layers"])


def test_groups_and_objects_are_inputs(tmp_path):
    parts = [make_adata(6, obs={}, seed=seed) for seed in range(5)]
    local, root = write(parts[0], tmp_path, "zarr3"), write(parts[1], tmp_path)
    memory = zarr.group()
    with h5py.File(tmp_path / "outer.h5", "w") as outer, h5py.File(root) as file:
        with quietly(), ad.settings.override(allow_write_nullable_strings=True):
            ad.io.write_elem(memory, "inner", parts[2])
            ad.io.write_elem(outer, "inner", parts[3])
        inputs = [zarr.open_group(local), file, memory["inner"], outer["inner"], parts[4]]
        collection = DatasetCollection(tmp_path / "out.zarr").add_adatas(inputs, shuffle=False)
        labels = [str(given) for given in (local, root, memory["inner"].store_path)]
    assert_holds(collection, support.concat(parts))
    found = list(collection.obs()["src_path"][::6])
    assert found[:3] == labels
    assert [label.partition("-")[0] for label in found[3:]] == ["Group", "AnnData"]


def test_objects_are_separate_studies_in_any_call_or_collection(tmp_path):
    parts = [make_adata(4, seed=seed) for seed in range(4)]
    first = DatasetCollection(tmp_path / "a.zarr").add_adatas(parts[:2]).add_adatas(parts[2])
    second = DatasetCollection(tmp_path / "b.zarr").add_adatas(parts[3])
    both = DatasetCollection(tmp_path / "c.zarr").add_adatas([first, second], shuffle=False)
    assert list(both.obs()["src_path"].value_counts()) == [4, 4, 4, 4]
    again = DatasetCollection(tmp_path / "d.zarr").add_adatas(parts[3].copy())
    assert set(again.obs()["src_path"]) == set(second.obs()["src_path"])


def test_an_object_gives_the_values_types_and_labels_of_its_file(tmp_path):
    obs = {
        "big": np.array([2**63, 1, 0], "uint64"),
        "half": np.array([0.1, np.nan, -0.0], "float16"),
        "flag": pd.array([True, None, False]),
        "count": pd.array([2**60 + 1, None, 3]),
        "text": np.array(["", "nan", "Zoë"], object),
        "dose": pd.Categorical([2.5, None, 1.0], [2.5, 7.0, 1.0], ordered=True),
    }
    adata = make_adata(3, obs=obs, dtype="int16")
    adata.obs_names.name, adata.var_names.name = "barcode", "symbol"
    adata.var["chromosome"] = pd.Categorical(np.arange(20) % 3)
    adata.layers["mask"] = adata.X.toarray() > 0
    adata.obsm["table"] = adata.obs[["dose", "count"]]
    adata.obsm["cube"] = np.asfortranarray(np.arange(24, dtype="float16").reshape(3, 2, 4))
    for name, given in {"object": adata, "file": write(adata, tmp_path)}.items():
        DatasetCollection(tmp_path / name).add_adatas(given, shuffle=False)
    ours, expected = (read_collection(tmp_path / name) for name in ("object", "file"))
    pd.testing.assert_frame_equal(ours.obs[list(obs)], expected.obs[list(obs)])
    pd.testing.assert_frame_equal(ours.var, adata.var)
    assert_same_rows(ours, adata)


def test_an_objects_label_follows_its_names_and_values_but_not_its_blocks(tmp_path, monkeypatch):
    def label(adata):
        collection = DatasetCollection(tmp_path / str(len(list(tmp_path.iterdir()))))
        return collection.add_adatas(adata).obs()["src_path"].iloc[0]

    adata = make_adata(9, layout="dense")
    renamed, changed = adata.copy(), adata.copy()
    adata.layers["a"] = changed.layers["a"] = renamed.layers["b"] = np.ones(adata.shape)
    changed.X[8, 19] += 1
    first = label(adata)
    monkeypatch.setattr(row_stream, "_BLOCK_ITEMS", 50)
    assert label(adata) == first
    assert len({first, label(renamed), label(changed)}) == 3


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_an_object_may_have_wide_indices_and_spare_room(tmp_path, layout):
    adata = make_adata(200, layout=layout, density=0.8)
    expected = adata.X.tocsr(copy=True)
    adata.X.indices = np.append(adata.X.indices, 0).astype("int64")
    adata.X.data = np.append(adata.X.data, adata.X.data[:1])
    DatasetCollection(tmp_path / "out.zarr").add_adatas(adata, shuffle=False)
    assert_same_matrix(read_collection(tmp_path / "out.zarr").X, expected)


def test_messages_name_the_object_and_no_temporary_file(tmp_path):
    broken, numbered = make_adata(3, density=1), make_adata(3)
    broken.X.indices = broken.X.indices.astype("int64")
    broken.X.indices[-1] += 2**32
    numbered.obs[7] = 1
    for adata, arguments, expected in [
        (broken, {}, r"^AnnData-\w{12}: X"),
        (make_adata(3), {"x": "layers/no"}, r"^AnnData-\w{12}: layers/no: there is no such"),
        (numbered, {}, r"^AnnData object .* 3 . 20: obs: .* column named 7"),
        ("study", {"load_adata": lambda _: broken}, "^study: X"),
    ]:
        with pytest.raises((annfeed.errors.AnnfeedError, TypeError), match=expected) as failure:
            DatasetCollection(tmp_path / "out.zarr").add_adatas(adata, **arguments)
        assert ".annfeed" not in str(failure.value)


def test_what_an_object_holds_besides_rows_is_named(tmp_path, caplog):
    adata = make_adata(3)
    adata.obsp["near"], adata.varm["loadings"] = np.eye(3), np.ones((20, 2))
    adata.obsm["words"] = np.array([["a"], ["b"], ["c"]])
    adata.uns.update({"note": 1, "a/b": 2, "../../up": 3})
    adata.layers["a\\b"] = adata.X
    with caplog.at_level("INFO", "annfeed"), pytest.warns(UserWarning, match="layers/a.b is left"):
        DatasetCollection(tmp_path / "out.zarr").add_adatas(adata)
    assert "collection: obsm/words, obsp/near, varm/loadings, uns/../../up, uns/a/b" in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["out.zarr"]


def test_an_inputs_own_src_path_is_kept_under_another_name(tmp_path):
    taken = {"src_path": [1, 2], "original_src_path": ["x", "y"]}
    parts = [make_adata(2, obs={"src_path": ["lab/a", "lab/b"]}), make_adata(2, obs=taken, seed=1)]
    paths = [write(part, tmp_path, name=str(number)) for number, part in enumerate(parts)]
    with quietly():
        obs = DatasetCollection(tmp_path / "a.zarr").add_adatas(paths, shuffle=False).obs()
    assert list(obs["src_path"][::2]) == list(map(str, paths))
    assert list(obs["original_src_path"]) == ["lab/a", "lab/b", "x", "y"]
    assert list(obs["original_original_src_path"][2:]) == [1, 2]
    chosen = DatasetCollection(tmp_path / "b.zarr").add_adatas(paths, obs=[])
    assert list(chosen.obs()) == ["src_path"]


def test_an_objects_bytes_become_text(tmp_path):
    names = np.array(["Zoë".encode(), b"", b"\xff"], object)
    adata = make_adata(3, obs={"donor": names, "site": pd.Categorical(names)})
    adata.obs.index = pd.Index([b"a", b"b", b"c"])
    adata.var.index = pd.Index([name.encode() for name in adata.var_names])
    collection = DatasetCollection(tmp_path / "out.zarr").add_adatas(adata, shuffle=False)
    obs = collection.obs()
    assert list(obs["donor"]) == list(obs["site"]) == ["Zoë", "", "\\xff"]
    assert isinstance(obs["site"].dtype, pd.CategoricalDtype)
    assert list(obs.index) == ["a", "b", "c"]
    genes = ad.read_zarr(tmp_path / "out.zarr" / "dataset_0").var_names
    assert list(genes) == list(make_adata(3).var_names)


def test_strings_with_gaps_survive_in_a_single_object(tmp_path):
    adata = make_adata(3, obs={"donor": pd.Series(["a", None, "b"], dtype=object)})
    donors = (
        DatasetCollection(tmp_path / "out.zarr").add_adatas(adata, shuffle=False).obs()["donor"]
    )
    assert list(donors.fillna("gap")) == ["a", "gap", "b"]


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("name", ["", "outer/inner"])
def test_a_group_shows_each_new_state(paths, tmp_path, in_memory, name):
    root = zarr.open_group({} if in_memory else tmp_path / "out.zarr", mode="w")
    group = root.create_group(name) if name else root
    group.attrs["owner"] = "lab"
    groups.consolidate(root.store)
    collection = DatasetCollection(group)
    for count in 1, 2:
        collection.add_adatas(paths[count - 1], tmp_dir=tmp_path)
        [dataset] = collection
        for view in group, zarr.open_group(root.store)[name] if name else group:
            assert list(view) == view.attrs["annfeed"]["datasets"] == [dataset.basename]
        assert_holds(collection, support.concat(PARTS[:count]))
    assert group.attrs["owner"] == "lab"
    assert set(collect_aiterator(root.store.list_dir(name))) == {dataset.basename, "zarr.json"}
    assert collection.verify().rows == 60
    assert collection.measured().shape == (2, 20)
    assert not list(tmp_path.glob("annfeed*"))


def test_a_store_that_fails_during_the_copy_keeps_the_old_collection(paths):
    class Failing(zarr.storage.MemoryStore):
        broken = False

        async def set(self, key, value):
            if self.broken and key.endswith("X/data/c/0"):
                raise OSError("the store is full")
            await super().set(key, value)

    store = Failing()
    collection = DatasetCollection(zarr.group(store)).add_adatas(paths[0])
    store.broken = True
    with pytest.raises(OSError, match="full"):
        collection.add_adatas(paths[1])
    assert_holds(collection, PARTS[0])
    store.broken = False
    with pytest.warns(UserWarning, match="a store cannot tell"):
        collection.add_adatas(paths[1])
    assert_holds(collection, WHOLE)


@pytest.mark.parametrize("compressor", ["gzip", "lzf", None])
def test_a_collection_of_h5ad_files_is_written_once(paths, tmp_path, compressor):
    folder = tmp_path / "new" / "out"
    collection = DatasetCollection(folder, is_collection_h5ad=True)
    collection.add_adatas(paths, dataset_size=40, h5ad_compressor=compressor)
    with pytest.raises(RefusedError, match="cannot be appended to"):
        collection.add_adatas(paths)
    names = sorted(path.name for path in folder.parent.rglob("*"))
    assert names == ["dataset_0.h5ad", "dataset_1.h5ad", "out"]
    with h5py.File(folder / "dataset_1.h5ad") as file:
        assert file["X/data"].compression == compressor
    assert_holds(collection, WHOLE)


def test_h5ad_files_appear_together_or_not_at_all(paths, tmp_path, monkeypatch):
    write_h5ad = ad.AnnData.write_h5ad

    def write_only_the_first(adata, path, **arguments):
        if path.name != "dataset_0.h5ad":
            raise OSError("the disk is full")
        write_h5ad(adata, path, **arguments)

    monkeypatch.setattr(ad.AnnData, "write_h5ad", write_only_the_first)
    with pytest.raises(OSError, match="full"):
        DatasetCollection(tmp_path, is_collection_h5ad=True).add_adatas(paths, dataset_size=40)
    assert list(tmp_path.iterdir()) == list(tmp_path.parent.glob("annfeed*")) == []


def test_write_sharded_holds_every_element_under_a_key(tmp_path):
    root = zarr.open_group(tmp_path / "out.zarr", mode="w")
    root.create_group("other")
    zstd = zarr.codecs.ZstdCodec(level=2)
    annfeed.write_sharded(
        root, RICH, n_obs_per_chunk=4, shard_size="60B", compressors=[zstd], key="k"
    )
    actual = ad.io.read_elem(root["k"])
    assert_same_adata(actual, RICH)
    assert actual.uns == RICH.uns
    assert sorted(zarr.open_group(root.store, use_consolidated=True)) == ["k", "other"]
    images = root["k/obsm/images"]
    assert (images.chunks, images.shards) == ((4, 2, 3), (8, 2, 3))
    for name in "X/data", "raw/X/indices", "layers/by_column/data", "obsm/images":
        assert root["k"][name].compressors == (zstd, zarr.codecs.Crc32cCodec())
    assert_streams(make_loader().add_paths(tmp_path / "out.zarr/k"), RICH.X, RICH.obs)


@pytest.mark.parametrize(
    "shape", [{"n_obs": 0}, {"n_obs": 0, "layout": "dense"}, {"n_obs": 5, "density": 0}]
)
def test_write_sharded_takes_matrices_without_values(shape):
    adata, group = make_adata(obs={}, **shape), zarr.group()
    annfeed.write_sharded(group, adata)
    assert_same_matrix(ad.io.read_elem(group["X"]), adata.X)


def test_write_sharded_replaces_only_an_anndata_that_it_does_not_read(tmp_path):
    group, adata = zarr.open_group(tmp_path), make_adata(5)
    annfeed.write_sharded(group, make_adata(3))
    annfeed.write_sharded(group, adata)
    with pytest.raises(annfeed.errors.RefusedError, match="not in memory"):
        annfeed.write_sharded(group, ad.AnnData(ad.io.sparse_dataset(group["X"])))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(annfeed.errors.RefusedError, match=r"would delete 'notes\.txt'"):
        annfeed.write_sharded(group, make_adata(3))
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert_same_matrix(ad.io.read_elem(group["X"]), adata.X)


def test_write_sharded_needs_zarr_3_and_a_key_below_the_root():
    with pytest.raises(ValueError, match="give its parent"):
        annfeed.write_sharded(zarr.group().create_group("inner"), RICH)
    with pytest.raises(ValueError, match="v3"):
        annfeed.write_sharded(zarr.group(zarr_format=2), RICH)
