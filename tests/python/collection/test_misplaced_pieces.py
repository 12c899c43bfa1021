"""A collection is what its record says: sound pieces in the wrong place and changed metadata are
errors, and what users do with zarr and anndata is not."""

import json
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import shuffled
import support
from annfeed._preshuffle.reporter import Reporter

ROWS = 20  # in each of two datasets
SIZES = {"n_obs_per_chunk": 4, "shard_size": 8, "dataset_size": ROWS}
ARRAYS = ["obsm/a", "obsm/b"]


def study(seed=0):
    adata = support.make_adata(2 * ROWS, 6, seed=seed, density=1)
    adata.obs["score"] = np.arange(1, 2 * ROWS + 1) / 2
    for number, name in enumerate("ab", start=1):
        adata.obsm[name] = support.make_matrix(2 * ROWS, 3, layout="dense", density=1, seed=number)
    return adata


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A collection, and others that differ from it in one thing each."""
    folder = tmp_path_factory.mktemp("misplaced")
    adata = study()
    path = support.write(adata, folder)
    shuffled.shuffle(path, folder / "sound.zarr", **SIZES)
    shuffled.shuffle(path, folder / "seed.zarr", seed=1, **SIZES)
    shuffled.shuffle(path, folder / "grouped.zarr", groupby="label", **SIZES)
    adata.obs["score"] += 1
    shuffled.shuffle(support.write(adata, folder), folder / "corrected.zarr", **SIZES)
    support.write(study(seed=1), folder, name="more")
    return folder


@pytest.fixture
def collection(made, tmp_path):
    return shutil.copytree(made / "sound.zarr", tmp_path / "copy.zarr")


def read_all(place, **arguments):
    [batch] = annfeed.Loader(batch_size=1000, arrays=ARRAYS).add_paths(place, **arguments)
    return batch


def problems_of(place):
    return annfeed.DatasetCollection(place, mode="r").verify().problems


def copy_over(source, target):
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def assert_refused(path, made, words):
    assert words in "\n".join(problems_of(path))
    before = shuffled.digest(path)
    for attempt in (
        lambda: read_all(path),
        lambda: shuffled.shuffle(path, path.with_name("again.zarr")),
        lambda: shuffled.shuffle(made / "more.h5ad", path),
    ):
        with pytest.raises(annfeed.CorruptDataError, match=words):
            attempt()
    after = shuffled.digest(path)
    assert all(after.get(key) == before[key] for key in before if key.startswith("dataset_"))


def assert_loads_as_anndata_reads(path):
    assert problems_of(path) == []
    expected, batch = shuffled.read_collection(path), read_all(path)
    support.assert_same_matrix(batch["X"], expected.X)
    support.assert_same_matrix(batch["obsm"]["a"], expected.obsm["a"])
    pd.testing.assert_frame_equal(batch["obs"], expected.obs, check_column_type=False)


@pytest.mark.parametrize("other", ["seed", "grouped", "corrected"])
@pytest.mark.parametrize(
    "piece", ["", "/obs/score", "/obs/score/c/0", "/obs/score/zarr.json", "/obs/label/zarr.json"]
)
def test_a_piece_of_another_collection(made, collection, other, piece):
    copy_over(made / f"{other}.zarr/dataset_1{piece}", collection / f"dataset_1{piece}")
    assert_refused(collection, made, "from another dataset or collection")


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("dataset_0", "dataset_1", "from another dataset"),
        ("dataset_0/X", "dataset_1/X", "from another dataset"),
        ("dataset_0/obs/_index/c/0", "dataset_1/obs/_index/c/0", "from another dataset"),
        ("dataset_0/X/data/c/0", "dataset_0/X/data/c/1", "written for another place"),
        ("dataset_0/obsm/a", "dataset_0/obsm/b", "written for another place"),
        ("dataset_0", "dataset_2", "does not record dataset_2"),
    ],
)
def test_a_piece_of_the_same_collection(made, collection, source, target, words):
    copy_over(collection / source, collection / target)
    assert_refused(collection, made, words)


def test_a_copy_that_stopped_anywhere_is_one_collection_or_an_error(made, collection):
    other = made / "seed.zarr"
    old, new = shuffled.digest(collection), shuffled.digest(other)
    files = sorted(key for key in new if new[key] != old.get(key))
    np.random.default_rng(0).shuffle(files)
    # The last one differs only in its stamp.
    files.append(files.pop(files.index("dataset_1/X/data/zarr.json")))
    for number, key in enumerate(files[:-1]):
        shutil.copy(other / key, collection / key)
        if number % 9 == 8 or key == files[-2]:
            assert problems_of(collection)
            with pytest.raises(annfeed.CorruptDataError):
                read_all(collection)
    shutil.copy(other / files[-1], collection / files[-1])
    assert_loads_as_anndata_reads(collection)


@pytest.mark.parametrize("is_newer", [True, False])
def test_a_copy_over_another_version_of_itself(made, collection, tmp_path, is_newer):
    longer = shutil.copytree(collection, tmp_path / "longer.zarr")
    shuffled.shuffle(made / "more.h5ad", longer)
    source, target = (longer, collection) if is_newer else (collection, longer)
    copy_over(source, target)
    assert_refused(target, made, f"does not record dataset_{0 if is_newer else 2}")
    with support.quietly():
        zarr.consolidate_metadata(target)
    assert "does not record" in problems_of(target)[0]
    for folder in target.glob("dataset_*"):
        if not (source / folder.name).exists():
            shutil.rmtree(folder)
    support.assert_same_matrix(read_all(target)["X"], read_all(source)["X"])


def test_the_journal_of_an_earlier_copy_deletes_nothing(made, collection, tmp_path, monkeypatch):
    def interrupt(self, stage, *_):
        if stage == "writing":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            shuffled.shuffle(made / "more.h5ad", collection)
    backup = shutil.copytree(collection, tmp_path / "backup.zarr")
    shuffled.shuffle(made / "more.h5ad", collection)
    copy_over(collection / "zarr.json", backup / "zarr.json")
    with pytest.raises(annfeed.CorruptDataError):
        shuffled.shuffle(support.write(study(seed=2), tmp_path), backup)
    assert shuffled.digest(backup / "dataset_1") == shuffled.digest(made / "sound.zarr/dataset_1")


def chunking(document):
    return document["codecs"][0]["configuration"]


def double_chunks(document):
    chunking(document)["chunk_shape"][0] *= 2
    document["chunk_grid"]["configuration"]["chunk_shape"][0] *= 2


CHANGES = {
    "type": ("obs/score", lambda d: d.update(data_type="uint64", fill_value=0)),
    "byte order": (
        "X/data",
        lambda d: chunking(d)["codecs"][0]["configuration"].update(endian="big"),
    ),
    "width": ("obsm/a", lambda d: d.update(shape=[ROWS, 2])),
    "chunks": ("obsm/a", double_chunks),
    "codecs": ("X/indices", lambda d: chunking(d)["codecs"].pop()),
    "fill value": ("X/data", lambda d: d.update(fill_value=1.0)),
    "sparse shape": ("X", lambda d: d["attributes"].update(shape=[ROWS, 7])),
    "layout": ("X", lambda d: d["attributes"].update({"encoding-type": "csc_matrix"})),
    "order of categories": ("obs/label", lambda d: d["attributes"].update(ordered=True)),
    "order of columns": ("obs", lambda d: d["attributes"]["column-order"].reverse()),
    "hidden column": ("obs", lambda d: d["attributes"]["column-order"].remove("score")),
    "row names": ("obs", lambda d: d["attributes"].update(_index="number")),
}


def edit(node, change):
    document = json.loads((node / "zarr.json").read_text())
    change(document)
    (node / "zarr.json").write_text(json.dumps(document))


@pytest.mark.parametrize(("node", "change"), CHANGES.values(), ids=CHANGES)
def test_changed_metadata(made, collection, node, change):
    for dataset in collection.glob("dataset_*"):
        edit(dataset / node, change)
    assert_refused(collection, made, "changed on purpose")


def test_a_shortened_matrix_is_noticed_without_obs(collection):
    edit(collection / "dataset_0/obsm/a", lambda d: d.update(shape=[ROWS - 1, 3]))
    with pytest.raises(annfeed.CorruptDataError, match=f"obsm/a has {ROWS - 1}"):
        annfeed.Loader().add_paths(collection, x="obsm/a", obs=[])


@pytest.mark.parametrize("piece", ["dataset_1", "dataset_1/X/data/c/1"])
def test_it_is_noticed_in_an_archive_on_a_server_and_in_a_dataset_alone(
    made, collection, web, piece
):
    copy_over(made / "seed.zarr" / piece, collection / piece)
    with support.quietly():
        zarr.consolidate_metadata(collection)
    places = [shutil.make_archive(collection, "zip", collection), web.url(collection)]
    for place in places + [collection / "dataset_1"] * (piece != "dataset_1"):
        with pytest.raises(annfeed.CorruptDataError, match="from another dataset"):
            read_all(place)
    for place in places:
        assert "from another dataset" in problems_of(place)[0]


def rewrite_elements(dataset):
    ad.io.write_elem(dataset, "X", ad.io.read_elem(dataset["X"]).toarray() + 1)
    ad.io.write_elem(dataset["obs"], "label", pd.Categorical(["x", "y"] * (ROWS // 2)))


def change_columns(dataset):
    obs = dataset["obs"]
    ad.io.write_elem(obs, "new", np.arange(ROWS))
    ad.io.write_elem(obs, "label", np.ones(ROWS))
    del obs["number"]
    obs.attrs["column-order"] = ["new", "score", "src_path", "label"]


def assign(dataset):
    dataset["X/data"][3:9] = 7
    dataset["obsm/a"][:4] = 0  # which zarr does not store
    dataset["obs/score"][5] = -1


def add_attributes(dataset):
    for _, node in [("", dataset), *dataset.members(max_depth=None)]:
        node.attrs["note"] = "checked"


def rechunk(dataset):
    for name in "obsm/a", "X/data":
        values, attributes = dataset["obsm/b" if name == "obsm/a" else name][:], dataset[name].attrs
        dataset.create_array(name, data=values, attributes=dict(attributes), overwrite=True)


def drop_last_rows(dataset):
    items = int(dataset["X/indptr"][ROWS - 3])
    lengths = {"X/data": items, "X/indices": items, "X/indptr": ROWS - 2}
    for name, node in dataset.members(max_depth=None):
        if isinstance(node, zarr.Array) and (name in lengths or node.shape[0] == ROWS):
            node.resize((lengths.get(name, ROWS - 3), *node.shape[1:]))
    dataset["X"].attrs["shape"] = [ROWS - 3, 6]


def widen(dataset):
    dataset["obsm/a"].append(np.ones((ROWS, 2), "float32"), axis=1)


@pytest.mark.parametrize(
    "act",
    [rewrite_elements, change_columns, assign, add_attributes, rechunk, drop_last_rows, widen],
)
def test_what_users_do_with_zarr_and_anndata_keeps_working(made, collection, act):
    with support.quietly():
        for _, dataset in zarr.open_group(collection, mode="r+").groups():
            act(dataset)
    moved = collection.rename(collection.with_name("moved"))
    assert_loads_as_anndata_reads(moved)
    support.assert_same_matrix(
        read_all(moved / "dataset_1")["X"], support.read(moved / "dataset_1").X
    )
    shuffled.shuffle(moved, moved.with_name("again.zarr"))
    assert_loads_as_anndata_reads(moved.with_name("again.zarr"))


def test_a_new_array_may_have_the_attributes_of_another_dataset(collection):
    with support.quietly():
        root = zarr.open_group(collection, mode="r+")
        like = root["dataset_0/obsm/a"]
        root["dataset_1"].create_array(
            "obsm/a", data=like[:], attributes=dict(like.attrs), overwrite=True
        )
    assert_loads_as_anndata_reads(collection)


def test_a_change_on_purpose_is_made_known_as_the_messages_say(collection):
    for dataset in collection.glob("dataset_*"):
        copy_over(dataset / "obsm/b", dataset / "obsm/a")
        edit(dataset / "obs/label", CHANGES["order of categories"][1])
        for node in "obsm/a", "obs/label":
            edit(dataset / node, lambda d: d["attributes"].pop("annfeed"))
    assert_loads_as_anndata_reads(collection)


def test_a_stamp_is_as_the_format_specifies(made):
    crc32c = pytest.importorskip("google_crc32c").value
    path = made / "sound.zarr"
    stamp = json.loads((path / "zarr.json").read_text())["attributes"]["annfeed"]["stamps"][1]
    expected = int(stamp, 16).to_bytes(8, "little") + b"".join(
        crc32c(text).to_bytes(4, "little")
        for text in (b"obsm/a/c/2/0", b"float32 2x4 1x3 blosc crc32c")
    )
    index = 2 * 16 + 4
    assert (path / "dataset_1/obsm/a/c/2/0").read_bytes()[:-index].endswith(expected + b"annfeed1")


@pytest.fixture(params=["0.1.0", "0.2.0"])
def old(request, tmp_path):
    return support.unpack(f"{request.param}/portable", tmp_path)


@pytest.mark.parametrize("words", ["the collection records 19", "does not record dataset_9"])
def test_an_old_collection_is_held_to_its_record(made, old, words):
    if "19" in words:  # so that a full dataset lies in the place of a shorter one
        edit(old, lambda d: d["attributes"]["annfeed"].update(rows=39))
    else:
        copy_over(old / "dataset_0", old / "dataset_9")
    assert words in problems_of(old)[0]
    for attempt in (
        lambda: annfeed.Loader().add_paths(old),
        lambda: annfeed.DatasetCollection(old).obs(),
        lambda: shuffled.shuffle(made / "more.h5ad", old),
    ):
        with pytest.raises(annfeed.CorruptDataError, match=words):
            attempt()


def test_old_and_new_datasets_do_not_pass_for_each_other(collection, old):
    ours, theirs = collection / "dataset_0", min(old.glob("dataset_*"))
    spare = ours.rename(collection.with_name("spare"))
    theirs.rename(ours)
    spare.rename(theirs)
    for path in collection, old:
        with pytest.raises(annfeed.CorruptDataError, match="from another dataset"):
            annfeed.Loader().add_paths(path)


@pytest.mark.parametrize(
    ("name", "element"),
    [("var", pd.DataFrame(index=list("uvwxyz"))), ("obsm", {"a": np.ones((ROWS, 3, 2))})],
)
def test_verify_refuses_datasets_that_the_loader_cannot_join(collection, name, element):
    with support.quietly():
        ad.io.write_elem(zarr.open_group(collection / "dataset_1", mode="r+"), name, element)
    with pytest.raises(annfeed.AnnfeedError):
        read_all(collection)
    [problem] = problems_of(collection)
    assert "dataset_1" in problem
