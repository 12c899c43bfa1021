"""Data in S3, on a web server and in Zarr's stores gives what the local files give."""

import json
import shutil
import sys
from itertools import islice

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr
from zarr.core.buffer import default_buffer_prototype

import remote
import servers
import shuffled
import support
from annfeed import DatasetCollection
from annfeed._remote import place
from annfeed.errors import FormatError, PathNotFoundError, StorageError
from remote import PARTS, assert_same_epoch, load, make_loader

VERSIONS = {"zarr2": PARTS[0], "zarr3": PARTS[1]}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return {name: support.write(part, folder, name) for name, part in VERSIONS.items()}


@pytest.fixture(scope="module")
def urls(s3, stores):
    return {name: s3.upload(path) for name, path in stores.items()}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    return remote.Collection(folder, encoding="packed", dataset_size=160, shard_size=160)


@pytest.fixture(scope="module")
def packed_url(s3, packed):
    return s3.upload(packed.path)


def test_an_epoch_from_s3_is_the_local_one(s3, small, small_url):
    small.assert_streamed_by(load(small_url, s3.options()))


def test_thinning_can_ask_the_server_for_its_sample(s3, small, small_url):
    loader = make_loader(thin=1).add_paths(small_url, storage_options=s3.options())
    small.assert_streamed_by(loader)


def test_a_packed_collection_in_s3_gives_further_arrays_and_codes(s3, packed, packed_url):
    collection = DatasetCollection(packed_url, storage_options=s3.options())
    loader = make_loader(arrays=["obsm/pca"], codes=["label"]).use_collection(collection)
    batches, expected = list(loader), packed.expected
    order = support.assert_batches_hold(batches, expected.X)
    assert order == support.order_of(load(packed.path))
    pca = np.concatenate([batch["obsm"]["pca"] for batch in batches])
    np.testing.assert_array_equal(pca, expected.obsm["pca"][order])
    codes = np.concatenate([batch["codes"]["label"] for batch in batches])
    assert list(loader.categories["label"][codes]) == list(expected.obs["label"].iloc[order])


@pytest.mark.parametrize("version", VERSIONS)
def test_anndatas_own_stores_are_read_from_s3(s3, stores, urls, version):
    assert_same_epoch(load(urls[version], s3.options()), stores[version], VERSIONS[version])


@pytest.mark.parametrize(
    "storage",
    [
        {"chunks": (7, 6), "shards": None},
        {"chunks": (7, 20), "shards": {"shape": (21, 20), "index_location": "start"}},
    ],
)
def test_dense_chunks_that_are_absent_are_zeros(web, stores, tmp_path, storage):
    path = shutil.copytree(stores["zarr3"], tmp_path / "a b%20é.zarr")
    X = support.dense(PARTS[1].X)
    X[14:50] = 0
    attributes = {"encoding-type": "array", "encoding-version": "0.2.0"}
    zarr.create_array(path / "X", data=X, overwrite=True, attributes=attributes, **storage)
    with support.quietly():
        zarr.consolidate_metadata(path)
    support.assert_streams(load(web.url(path).replace("%", "%25")), X, PARTS[1].obs)


def test_a_collection_on_a_web_server_is_read_also_after_an_append(web, small, tmp_path):
    small.assert_streamed_by(load(web.url(small.path)))
    path = shutil.copytree(small.path, tmp_path / "longer.zarr")
    more = support.make_adata(30, seed=2)
    more.obsm["pca"] = PARTS[0].obsm["pca"][:30]
    shuffled.shuffle(support.write(more, tmp_path), path, dataset_size=200)
    assert_same_epoch(load(web.url(path)), path, shuffled.read_collection(path))


def test_annbatchs_collection_is_read_from_a_web_server(annbatch, web, small, tmp_path):
    path = tmp_path / "theirs.zarr"
    with support.quietly():
        annbatch.DatasetCollection(path).add_adatas(small.inputs[:1], load_adata=ad.read_h5ad)
    assert_same_epoch(load(web.url(path)), path, shuffled.read_collection(path))


def test_anndata_on_a_web_server_is_listed_by_its_consolidated_metadata(web, stores, tmp_path):
    path = shutil.copytree(stores["zarr2"], tmp_path / "data.zarr")
    assert_same_epoch(load(web.url(path)), path, PARTS[0])
    with pytest.raises(FormatError, match="consolidate_metadata"):
        shuffled.shuffle(web.url(path), tmp_path / "out.zarr")
    zarr.consolidate_metadata(path)
    shuffled.shuffle(web.url(path), tmp_path / "out.zarr")
    shuffled.assert_same_rows(shuffled.read_collection(tmp_path / "out.zarr"), PARTS[0])


@pytest.mark.parametrize("scheme", ["az", "gs"])
def test_other_clouds_are_read_also_without_ranges_from_the_end(
    web, web_proxy, small, tmp_path, scheme
):
    """To their clients, the web server's folders look like buckets that may not be listed."""
    web_proxy.fault = lambda request: "deny" if "list" in request.target.partition("?")[2] else None
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "bucket/data.zarr")
    with support.quietly():
        zarr.consolidate_metadata(path)
    endpoint = web.url(tmp_path, web_proxy)
    account = dict.fromkeys(["client_email", "private_key", "private_key_id"], "dummy")
    account |= {"gcs_base_url": endpoint, "disable_oauth": True}
    options = {
        "az": {"endpoint": endpoint, "account_name": "dummy", "account_key": "ZHVtbXk="},
        "gs": {"service_account_key": json.dumps(account), "skip_signature": True},
    }
    loader = load(f"{scheme}://bucket/data.zarr", options[scheme])
    support.assert_streams(loader, small.expected.X[-loader.n_obs :])


def test_a_server_without_ranges_gives_whole_objects_or_an_error(stores, small, tmp_path):
    path = shutil.copytree(stores["zarr2"], tmp_path / "data.zarr")
    sharded = shutil.copytree(small.path / "dataset_0", tmp_path / "sharded.zarr")
    with servers.WebServer(tmp_path, serves_ranges=False) as server:
        assert_same_epoch(load(server.url(path)), path, PARTS[0])
        with pytest.raises(StorageError, match="ignores requests for a range"):
            list(load(server.url(sharded)))


def test_a_collection_in_s3_has_its_obs_and_verifies(s3, packed, packed_url):
    collection = DatasetCollection(packed_url, mode="r", storage_options=s3.options())
    local = DatasetCollection(packed.path)
    pd.testing.assert_frame_equal(collection.obs(), local.obs())
    assert collection.verify() == local.verify()


def test_damage_on_a_server_is_found(web, small, tmp_path):
    path = shutil.copytree(small.path, tmp_path / "damaged.zarr")
    with support.quietly():
        zarr.consolidate_metadata(path)
    (path / "dataset_0/X/data/c/0").unlink()
    (path / "dataset_1/X/indices/c/0").write_bytes(b"")
    first, second = DatasetCollection(web.url(path)).verify().problems
    assert "dataset_0/X/data" in first
    assert "dataset_1/X/indices" in second


def test_the_groups_of_a_remote_collection_work_with_anndata(web, small):
    def backed(group):
        obs, var = (ad.io.read_elem(group[name]) for name in ("obs", "var"))
        return ad.AnnData(ad.io.sparse_dataset(group["X"]), obs, var)

    collection = DatasetCollection(web.url(small.path))
    first = ad.io.sparse_dataset(next(iter(collection))["X"])
    support.assert_same_matrix(first[3:20], small.expected.X[3:20])
    loader = make_loader().use_collection(collection, load_adata=backed)
    support.assert_streams(loader, small.expected.X)


def in_memory(path, **_):
    buffer = default_buffer_prototype().buffer
    files = (file for file in path.rglob("*") if file.is_file())
    return {str(file.relative_to(path)): buffer.from_bytes(file.read_bytes()) for file in files}


def zipped(path, folder, **_):
    return zarr.storage.ZipStore(shutil.make_archive(folder / "data", "zip", path))


def through_obstore(path, web, **_):
    from obstore.store import HTTPStore

    store = HTTPStore(web.url(path), client_options={"allow_http": True})
    return zarr.storage.ObjectStore(store, read_only=True)


@pytest.mark.parametrize("make", [in_memory, zipped, through_obstore])
def test_a_group_in_any_store_is_read(web, small, tmp_path, make):
    group = zarr.open_group(make(small.path, folder=tmp_path, web=web), mode="r")
    with group.store:
        small.assert_streamed_by(make_loader().use_collection(DatasetCollection(group)))


def test_a_file_url_is_a_path(small):
    small.assert_streamed_by(load(small.path.as_uri()))


def test_a_state_saved_on_local_files_resumes_from_a_server(web, small):
    order, stopped = support.order_of(load(small.path)), load(small.path)
    epoch = iter(stopped)
    done = support.order_of(islice(epoch, 3))
    resumed = load(web.url(small.path))
    resumed.load_state_dict(stopped.state_dict())
    assert done + support.assert_batches_hold(resumed, small.expected.X) == order


def test_preshuffling_from_urls_equals_that_from_files(s3, stores, urls, tmp_path):
    urls = [*urls.values()]
    shuffled.shuffle(urls, tmp_path / "far.zarr", storage_options=s3.options())
    shuffled.shuffle([*stores.values()], tmp_path / "near.zarr")
    far, near = (shuffled.read_collection(tmp_path / each) for each in ("far.zarr", "near.zarr"))
    assert list(far.obs.pop("src_path").cat.categories) == urls
    pd.testing.assert_frame_equal(far.obs, near.obs.drop(columns="src_path"))
    shuffled.assert_same_rows(far, near)


def test_a_listing_of_several_pages_is_complete(s3, s3_proxy):
    store = s3.store(url := s3.new_url())
    names = [f"name {number}" for number in range(servers.PAGE + 3)]
    for name in names:
        store.put(f"{name}/zarr.json", b'{"zarr_format": 3, "node_type": "group"}')
    store.put("zarr.json", b'{"zarr_format": 3, "node_type": "group"}')
    group = place.Remote.from_url(url, s3.options(s3_proxy)).open_group()
    assert sorted(group) == sorted(names)
    assert any("continuation-token" in request.target for request in s3_proxy.requests)


def test_neighbouring_chunks_take_one_request(web, web_proxy, tmp_path):
    adata, path = support.make_adata(2048, obs={}), tmp_path / "one.zarr"
    shuffled.shuffle(support.write(adata, tmp_path), path, n_obs_per_chunk=4, shuffle=False)
    loader = support.make_loader(batch_size=256, chunk_size=256, preload_nchunks=2)
    loader.add_paths(web.url(path, web_proxy), obs=[])
    assert len(web_proxy.requests) <= 20
    list(loader)  # which leaves the shards' indexes and the row pointers in the cache
    web_proxy.requests.clear()
    support.assert_streams(loader, adata.X)
    # Values and indices have over 500 stored chunks each. Eight runs, cut into a few tasks.
    assert len(web_proxy.requests) <= 2 * 8 * 3


def test_where_nothing_is_the_error_says_so(s3):
    with pytest.raises(PathNotFoundError, match=r"s3://bucket/.*no zarr\.json"):
        load(s3.new_url(), s3.options())
    assert DatasetCollection(s3.new_url(), storage_options=s3.options()).is_empty


def test_without_obstore_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(ImportError, match=r"annfeed\[obstore\]"):
        load("http://127.0.0.1:1/data.zarr")


def test_tiles_of_dense_rows_whose_genes_are_chosen_are_asked_for_together(
    web, web_proxy, tmp_path
):
    X = support.make_matrix(400, 3000, layout="dense")
    adata = support.make_adata(X=X, obs={})
    path = support.write(adata, tmp_path, "zarr3")
    support.replace_array(path, "X", X, chunks=(200, 100), shards=X.shape)
    with support.quietly():
        zarr.consolidate_metadata(path)
    collection = DatasetCollection(tmp_path / "c.zarr")
    genes = list(adata.var_names[::100])
    collection.add_adatas(web.url(path, web_proxy), var_subset=genes, shuffle=False, threads=1)
    np.testing.assert_array_equal(collection.to_anndata().X, X[:, ::100])
    sampled = 30  # tiles, of the 60, that the plan looks at first
    assert sum("/X/c/" in request.target for request in web_proxy.requests) < sampled + 10
