"""Reading and checking a collection."""

import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import support
from annfeed import DatasetCollection
from support import assert_streams, make_adata, make_loader, write, write_collection

# More than ten, so that the order of the names differs from that of their numbers.
PARTS = [make_adata(12, seed=seed) for seed in range(11)]
WHOLE = support.concat(PARTS)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_collection(PARTS, tmp_path_factory.mktemp("collection") / "atlas.zarr")


@pytest.fixture(params=["path", "text", "group", "memory"], scope="module")
def collection(request, path):
    if request.param == "memory":
        return DatasetCollection(zarr.open_group(write_collection(PARTS, {})))
    openers = {"path": lambda: path, "text": path.as_posix, "group": lambda: zarr.open_group(path)}
    return DatasetCollection(openers[request.param]())


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_a_collection_streams_in_dataset_order(collection):
    loader = make_loader().use_collection(collection)
    assert_streams(loader, WHOLE.X, WHOLE.obs)
    assert list(loader.var.index) == list(WHOLE.var_names)
    assert loader.var.shape == (20, 0)


def test_iteration_yields_the_groups_in_order(collection):
    assert not collection.is_empty
    assert [group.basename for group in collection] == [f"dataset_{n}" for n in range(11)]


def test_obs_stacks_the_chosen_columns(collection):
    pd.testing.assert_frame_equal(collection.obs(), WHOLE.obs)
    pd.testing.assert_frame_equal(collection.obs(["label"]), WHOLE.obs[["label"]])
    assert collection.obs([]).shape == (0, 0)


def test_load_adata_decides_what_is_loaded(path):
    def load(group):
        obs = ad.io.read_elem(group["obs"]).assign(part=group.basename)
        return ad.AnnData(ad.io.sparse_dataset(group["X"]), obs=obs[["part"]])

    loader = make_loader().use_collection(DatasetCollection(path), load_adata=load)
    parts = [f"dataset_{row // 12}" for row in range(WHOLE.n_obs)]
    assert_streams(loader, WHOLE.X, WHOLE.obs.assign(part=parts)[["part"]])


def test_streaming_a_collection_imports_no_heavy_library(path):
    code = """
        import sys, annfeed
        loader = annfeed.Loader(batch_size=5).use_collection(annfeed.DatasetCollection(sys.argv[1]))
        rows = sum(len(batch["obs"]) for batch in loader)
        print(rows, sorted({"anndata", "h5py", "zarr"} & sys.modules.keys()))
    """
    assert support.run_python(code, path) == "132 []"


def test_a_loader_takes_one_collection(path):
    loader = make_loader().use_collection(DatasetCollection(path))
    with pytest.raises(RuntimeError, match="already has a collection"):
        loader.use_collection(DatasetCollection(path))


def test_a_folder_of_h5ad_files_is_a_collection(tmp_path):
    for number, part in enumerate(PARTS):
        write(part, tmp_path, name=f"dataset_{number}")
    collection = DatasetCollection(tmp_path, is_collection_h5ad=True)
    assert_streams(make_loader().use_collection(collection), WHOLE.X, WHOLE.obs)
    pd.testing.assert_frame_equal(collection.obs(), WHOLE.obs)
    with pytest.raises(ValueError, match="h5ad"):
        list(collection)


def test_reading_changes_nothing_on_disk(path):
    before = snapshot(path.parent)
    collection = DatasetCollection(path)
    list(collection), collection.obs(), list(make_loader().use_collection(collection))
    assert DatasetCollection(path.with_name("new.zarr")).is_empty
    assert snapshot(path.parent) == before


@pytest.mark.parametrize(
    "create",
    [
        lambda path: path.mkdir(),
        lambda path: zarr.open_group(path, mode="w"),
        lambda path: write_collection([], path),
    ],
    ids=["folder", "group", "no datasets"],
)
def test_a_place_without_datasets_is_an_empty_collection(create, tmp_path):
    create(tmp_path / "new.zarr")
    collection = DatasetCollection(tmp_path / "new.zarr")
    assert collection.is_empty
    assert list(collection) == []
    assert collection.obs().empty
    with pytest.raises(ValueError, match="empty"):
        make_loader().use_collection(collection)


@pytest.mark.parametrize(
    "read",
    [
        list,
        DatasetCollection.obs,
        DatasetCollection.measured,
        DatasetCollection.verify,
        lambda c: c.obs([]),
    ],
)
def test_a_mistyped_path_gives_nothing_that_looks_like_data(read, tmp_path):
    assert DatasetCollection(tmp_path / "typo.zarr").is_empty
    with pytest.raises(FileNotFoundError, match=r"typo\.zarr"):
        read(DatasetCollection(tmp_path / "typo.zarr"))


def test_the_name_of_the_encoding_in_an_attribute_does_not_mark_a_collection(tmp_path):
    zarr.create_group(tmp_path / "new.zarr", attributes={"note": "to be annbatch-preshuffled"})
    assert annfeed.DatasetCollection(tmp_path / "new.zarr").is_empty


def test_other_data_is_no_empty_collection(tmp_path):
    for other in write(PARTS[0], tmp_path, "zarr3"), write(PARTS[0], tmp_path), tmp_path:
        with pytest.raises(annfeed.FormatError, match="AnnData"):
            DatasetCollection(other).obs()


@pytest.mark.parametrize("kind", ["path", "consolidated", "group", "memory"])
def test_groups_are_writable_unless_the_mode_forbids_it(kind, tmp_path):
    place = write_collection(PARTS[:1], {} if kind == "memory" else tmp_path / "a.zarr")
    if kind != "path":
        with support.quietly():
            zarr.consolidate_metadata(place)
    place = zarr.open_group(place) if kind in ("group", "memory") else place
    (dataset,) = DatasetCollection(place)
    ad.io.write_elem(dataset["obsm"], "latent", np.ones((12, 2)))
    (dataset,) = DatasetCollection(place, mode="r")
    assert dataset["obsm/latent"][:].sum() == 24
    with pytest.raises(ValueError, match="read-only"):
        dataset["obsm"].create_group("more")


def test_a_collection_stands_for_its_path(collection, tmp_path):
    for given in collection, [collection]:
        loader = make_loader().add_paths(given, x={collection: "X"})
        assert_streams(loader, WHOLE.X, WHOLE.obs)
    copy = DatasetCollection(tmp_path / "copy.zarr").add_adatas(collection, shuffle=False)
    assert list(copy.obs().index) == list(WHOLE.obs_names)
    assert copy.obs()["src_path"].nunique() == 1


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_collection_opened_for_reading_must_exist(mode, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.zarr") as caught:
        DatasetCollection(tmp_path / "absent.zarr", mode=mode)
    assert isinstance(caught.value, annfeed.AnnfeedError)


def test_shuffling_paths_imports_no_heavy_library(tmp_path):
    code = """
        import sys, annfeed
        collection = annfeed.DatasetCollection(sys.argv[2]).add_adatas(sys.argv[1])
        print(collection.verify().rows, sorted({"anndata", "h5py", "zarr"} & sys.modules.keys()))
    """
    assert support.run_python(code, write(PARTS[0], tmp_path), tmp_path / "new.zarr") == "12 []"


def test_verify_lists_each_damaged_or_lost_piece(tmp_path):
    path = tmp_path / "new.zarr"
    collection = DatasetCollection(path).add_adatas(write(WHOLE, tmp_path), dataset_size=100)
    sound = collection.verify()
    assert sound
    assert (sound.problems, sound.rows, sound.chunks_without_checksum) == ([], 132, 0)
    assert 0 < sound.arrays <= sound.chunks < sound.bytes
    shard = path / "dataset_0/X/data/c/0"
    shard.write_bytes(b"?" + shard.read_bytes()[1:])
    (path / "dataset_1/obs/number/c/0").unlink()
    damaged = collection.verify(threads=1)
    assert not damaged
    first, second = sorted(damaged.problems)
    assert "dataset_0/X/data" in first
    assert "dataset_1/obs/number" in second


def test_measured_tells_which_input_had_which_gene(tmp_path):
    genes = {"first": "abc", "second": "dcb", "appended": "ae"}
    paths = [
        write(make_adata(5, genes=names, density=1, seed=seed), tmp_path, name=name)
        for seed, (name, names) in enumerate(genes.items())
    ]
    collection = DatasetCollection(tmp_path / "new.zarr").add_adatas(paths[:2])
    with support.quietly():
        measured = collection.add_adatas(paths[2]).measured()
    assert list(measured.index) == list(map(str, paths))
    assert list(measured.columns) == list("abcd")
    expected = [[gene in names for gene in "abcd"] for names in genes.values()]
    np.testing.assert_array_equal(measured.to_numpy(), np.array(expected), strict=True)


def test_measured_leaves_out_what_others_wrote(tmp_path):
    collection = DatasetCollection(write_collection(PARTS[:1], tmp_path / "theirs.zarr"))
    with pytest.raises(annfeed.FormatError, match="no record of which input"):
        collection.measured()
    added = write(PARTS[1], tmp_path)
    with support.quietly():
        collection.add_adatas(added)
    assert list(collection.measured().index) == [str(added)]


def test_a_collection_that_lost_all_its_datasets_is_not_empty(tmp_path):
    collection = DatasetCollection(tmp_path / "new.zarr").add_adatas(write(PARTS[0], tmp_path))
    shutil.rmtree(tmp_path / "new.zarr/dataset_0")
    with pytest.raises(annfeed.CorruptDataError, match="dataset_0"):
        collection.obs()
    assert not collection.verify()


def test_a_path_that_goes_up_from_a_link_follows_it(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real/inner")
    support.write_collection([support.make_adata(5)], tmp_path / "real/atlas.zarr")
    assert len(annfeed.DatasetCollection(tmp_path / "link/../atlas.zarr").obs()) == 5
