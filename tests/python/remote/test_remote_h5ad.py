"""An h5ad file at a URL gives what the local one gives, in few requests."""

import itertools
import json
import logging
import os
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import servers
import shuffled
import support
from annfeed._preshuffle.reporter import Reporter
from annfeed._remote.place import Remote
from annfeed.errors import CorruptDataError, FormatError, PathNotFoundError, StorageError
from remote import PARTS, all_text_of, assert_same_epoch, in_forked_child, load
from servers import SECRET, impatient

ROWS, ROW_VALUES, CHUNK_VALUES = 4000, 128, 128
SIGNED = f"X-Amz-Expires=60&X-Amz-Signature={SECRET}"


def make_large():
    """Its random values do not shrink, so the nodes of its indexes lie far apart."""
    values = np.random.default_rng(0).random((ROWS, ROW_VALUES)) + 1
    adata = support.make_adata(X=sp.csr_matrix(values))
    adata.obs["note"] = [f"{row} " * 150 for row in range(ROWS)]
    return adata


def write_small_chunks(adata, path, **file_options):
    with support.quietly(), h5py.File(path, "w", **file_options) as file:
        with ad.settings.override(allow_write_nullable_strings=True):
            ad.io.write_elem(file, "/", adata)
        for name in "data", "indices":
            del file["X"][name]
            values = getattr(adata.X, name)
            file["X"].create_dataset(name, data=values, chunks=(CHUNK_VALUES,), compression="gzip")
    return path


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    adata = make_large()
    return adata, write_small_chunks(adata, tmp_path_factory.mktemp("large") / "large.h5ad")


@pytest.fixture(scope="module")
def little(tmp_path_factory):
    return support.write(PARTS[0], tmp_path_factory.mktemp("little"))


def stream(url, **options):
    loader = support.make_loader(batch_size=500, chunk_size=500, preload_nchunks=2)
    return loader.add_paths(url, **options)


def bytes_asked(proxy):
    ranges = [re.search(r"bytes=(\d+)-(\d+)", each.head) for each in proxy.requests]
    return sum(int(each[2]) + 1 - int(each[1]) for each in ranges if each)


def test_an_epoch_from_s3_or_a_web_server_is_the_local_one(s3, web, little):
    assert_same_epoch(load(s3.upload_file(little), s3.options()), little, PARTS[0])
    assert_same_epoch(load(web.url(little)), little, PARTS[0])


@pytest.mark.parametrize("name", ["a b.h5ad", "12345"])
def test_a_file_is_found_under_any_name_also_at_the_top_of_a_server(little, tmp_path, name):
    with servers.WebServer(tmp_path) as server:
        assert_same_epoch(load(server.url(shutil.copy(little, tmp_path / name))), little, PARTS[0])


@pytest.mark.parametrize("options", [{"libver": ("v110", "v110")}, {"userblock_size": 1024}])
def test_other_indexes_and_a_user_block_are_read(web, large, tmp_path, options):
    adata = large[0][:1500].copy()
    path = write_small_chunks(adata, tmp_path / "data.h5ad", **options)
    support.assert_streams(stream(web.url(path)), adata.X, adata.obs)


def test_chunks_nodes_and_heaps_cost_no_round_trip_each(web, web_proxy, large):
    """There are 8,000 chunks, 140 nodes above them, and some 50 heaps of text."""
    adata, path = large
    waiting, trips = [], []

    def count_trips(request):
        """Requests that wait together are one round trip."""
        if not waiting:
            trips.append(request)
        waiting.append(request)
        time.sleep(0.01)
        waiting.pop()

    web_proxy.fault = count_trips
    loader = annfeed.Loader(batch_size=ROWS, chunk_size=ROWS, preload_nchunks=1, return_index=True)
    support.assert_streams(loader.add_paths(web.url(path, web_proxy)), adata.X, adata.obs)
    assert len(web_proxy.requests) < 250
    assert len(trips) < 50
    assert bytes_asked(web_proxy) < 2 * path.stat().st_size


def test_a_small_file_is_downloaded_once(web, web_proxy, tmp_path):
    """Opening it fetches it whole."""
    adata = support.make_adata(1000, 500)
    path = support.write(adata, tmp_path)
    shuffled.shuffle(web.url(path, web_proxy), tmp_path / "out.zarr")
    shuffled.assert_same_rows(shuffled.read_collection(tmp_path / "out.zarr"), adata)
    assert bytes_asked(web_proxy) < 1.01 * path.stat().st_size


def test_scattered_headers_are_read_with_hardly_any_cache_and_no_leak(web, large, tmp_path):
    """libhdf5 says at exit if it has leaked. Late attributes put a part of a header far away."""
    paths = [shutil.copy(large[1], tmp_path / "old.h5ad"), tmp_path / "new.h5ad"]
    write_small_chunks(large[0][:2000].copy(), paths[1], libver=("v110", "v110"))
    for path, name in itertools.product(paths, ["/", "obs", "X/data"]):
        with h5py.File(path, "r+") as file:
            file[f"uns/{len(file['uns'])}"] = np.zeros(40_000)
            file[name].attrs["late"] = np.zeros(500)
    code = """
        import os, sys, annfeed
        os.dup2(1, 2)
        loader = annfeed.Loader(batch_size=1000).add_paths(sys.argv[1:])
        print(sum(batch["X"].sum() for batch in loader))
    """
    total = support.run_python(code, *map(web.url, paths), ANNFEED_CACHE_MB="1")
    assert float(total) == pytest.approx(large[0].X.sum() + large[0].X[:2000].sum())


def test_a_stalled_server_holds_up_no_other_file(web, web_proxy, large, little):
    """Each request of an opening stalls in turn, until a local and a remote file are open."""
    asked = threading.Semaphore(0)
    answer = threading.Semaphore(0)

    def stall(_):
        asked.release()
        return None if answer.acquire(timeout=20) else "deny"

    web_proxy.fault = stall
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(stream, web.url(large[1], web_proxy))
        while not opening.done():
            if asked.acquire(timeout=0.02):
                assert load([little, web.url(little)]).n_obs == 2 * PARTS[0].n_obs
                answer.release()
    assert opening.result().n_obs == ROWS
    assert len(web_proxy.requests) >= 3


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_forked_worker_reads_it(web, little):
    loader = load(f"{web.url(little)}?{SIGNED}")
    in_forked_child(lambda: support.assert_streams(loader, PARTS[0].X))


def test_preshuffling_from_urls_equals_that_from_files(web, large, tmp_path):
    far, near = tmp_path / "far.zarr", tmp_path / "near.zarr"
    shuffled.shuffle(web.url(large[1]), far)
    shuffled.shuffle(large[1], near)
    far, near = shuffled.read_collection(far), shuffled.read_collection(near)
    assert list(far.obs.pop("src_path").cat.categories) == [web.url(large[1])]
    pd.testing.assert_frame_equal(far.obs, near.obs.drop(columns="src_path"))
    shuffled.assert_same_rows(far, large[0])


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_shuffle_resumes_unless_the_file_has_changed(
    web, little, tmp_path, monkeypatch, caplog, is_changed
):
    def stop(_self, phase, *_):
        if phase == "finishing":
            raise KeyboardInterrupt

    path, output = shutil.copy(little, tmp_path / "data.h5ad"), tmp_path / "out.zarr"
    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "progress", stop)
        with pytest.raises(KeyboardInterrupt):
            shuffled.shuffle(f"{web.url(path)}?{SIGNED}", output)
    if is_changed:
        with h5py.File(path, "r+") as file:
            file["X/data"][0] += 1
    warned = pytest.warns(UserWarning, match="afresh") if is_changed else nullcontext()
    with caplog.at_level(logging.INFO, "annfeed"), warned:
        shuffled.shuffle(f"{web.url(path)}?{SIGNED}-renewed", output)
    assert ("resuming an interrupted run" in caplog.text) != is_changed
    shuffled.assert_same_rows(shuffled.read_collection(output), support.read(path))


def test_urls_that_differ_only_in_their_query_are_different_inputs(web, little, tmp_path):
    url = web.url(shutil.copy(little, little.with_name("download")))
    urls = [f"{url}?id={SECRET}{number}" for number in range(2)]
    assign = {each: {"study": number} for number, each in enumerate(urls)}
    with support.quietly():
        obs = shuffled.shuffle(urls, tmp_path / "out", assign=assign, allow_repeats=True).obs()
    names = obs.groupby("study")["src_path"].first()
    assert names.nunique() == 2
    assert all(name.startswith(f"{url}?") and SECRET not in name for name in names)


def test_a_signed_url_is_only_downloaded_and_neither_recorded_nor_shown(
    web, web_proxy, little, tmp_path
):
    web_proxy.fault = lambda request: None if request.method == "GET" else "deny"
    url, output = web.url(little, web_proxy), tmp_path / "out.zarr"
    collection = shuffled.shuffle(f"{url}?{SIGNED}", output)
    assert set(collection.obs()["src_path"]) == {url}
    assert all(request.target.endswith(f".h5ad?{SIGNED}") for request in web_proxy.requests)
    loader = load(f"{url}?{SIGNED}", impatient(retries=0))
    texts = [repr([loader, loader.state_dict()])]
    texts += [document.read_text() for document in output.rglob("*.json")]
    for fault in "deny", "fail", "reset":
        web_proxy.spoil(1, [fault])
        for call in lambda: list(loader), lambda: load(f"{url}?{SIGNED}", impatient(retries=0)):
            with pytest.raises(StorageError, match=re.escape(url)) as caught:
                call()
            texts.append(all_text_of(caught.value))
    assert SECRET not in "".join(texts)


def test_a_signed_url_of_amazons_keeps_its_signature():
    """Nothing is sent."""
    pytest.importorskip("obstore", reason="needs obstore")
    url = f"https://cells.s3.eu-west-1.amazonaws.com/a%20b/c.h5ad?{SIGNED}"
    assert Remote.from_url(url, {"region": "eu-west-1"}).backend()._store.url == url


def test_requester_pays_on_s3(s3, s3_proxy, little, tmp_path):
    url = s3.upload_file(little)
    s3_proxy.fault = lambda each: None if "x-amz-request-payer: requester" in each.head else "deny"
    options = s3.options(s3_proxy) | {"request_payer": True}
    assert_same_epoch(load(url, options), little, PARTS[0])
    shuffled.shuffle(url, tmp_path / "out.zarr", storage_options=options)
    assert not s3_proxy.spoiled
    assert all(re.search("SignedHeaders=.*request-payer", each.head) for each in s3_proxy.requests)
    with pytest.raises(StorageError, match=r"Requester Pays.*request_payer=True"):
        load(url, s3.options(s3_proxy))


def test_requester_pays_on_google_cloud(web, web_proxy, little, tmp_path):
    web_proxy.fault = lambda each: None if "x-goog-user-project: lab" in each.head else "unpaid"
    account = dict.fromkeys(["client_email", "private_key", "private_key_id"], "dummy")
    account |= {"gcs_base_url": web_proxy.url, "disable_oauth": True}
    options = {"service_account_key": json.dumps(account), "skip_signature": True}
    url = f"gs://{little.relative_to(web.folder)}"
    assert_same_epoch(load(url, options | {"user_project": "lab"}), little, PARTS[0])
    shuffled.shuffle(url, tmp_path / "out.zarr", storage_options=options | {"user_project": "lab"})
    assert not web_proxy.spoiled
    with pytest.raises(StorageError, match="Requester Pays; give user_project"):
        load(url, options)


def test_it_is_read_from_azure(web, web_proxy, little):
    options = {"endpoint": web_proxy.url, "account_name": "dummy", "account_key": "ZHVtbXk="}
    assert_same_epoch(load(f"az://{little.relative_to(web.folder)}", options), little, PARTS[0])


@pytest.mark.parametrize("kind", ["link", "virtual", "raw"])
@pytest.mark.parametrize("is_url", [False, True])
def test_it_leads_to_no_other_file(web, web_proxy, tmp_path, kind, is_url):
    adata = support.make_adata(layout="dense")
    path, other = (support.write(adata, tmp_path, name=name) for name in ("data", "other"))
    name = web.url(other, web_proxy) if is_url else str(other)
    with h5py.File(path, "r+") as file:
        del file["X"]
        if kind == "link":
            file["X"] = h5py.ExternalLink(name, "X")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(adata.shape, adata.X.dtype)
            layout[:] = h5py.VirtualSource(name, "X", adata.shape)
            file.create_virtual_dataset("X", layout)
        else:
            file.create_dataset("X", adata.shape, "f4", external=[(name, 0, adata.X.nbytes)])
    with pytest.raises(annfeed.errors.RefusedError, match=r"data\.h5ad: X: .*on a server may not"):
        stream(web.url(path), allow_files=[tmp_path])
    assert not web_proxy.requests


def test_a_file_that_changes_is_an_error(web, little, tmp_path):
    path = shutil.copy(little, tmp_path / "data.h5ad")
    loader = load(web.url(path))
    list(loader)
    os.replace(support.write(PARTS[1], tmp_path, name="new"), path)
    with pytest.raises(CorruptDataError, match=r"data\.h5ad.*changed"):
        list(loader)


def test_what_cannot_be_read_is_an_error_that_says_why(web, large, tmp_path):
    (cut := tmp_path / "cut.h5ad").write_bytes(large[1].read_bytes()[:-5000])
    (tmp_path / "empty.h5ad").touch()
    (tmp_path / "page.h5ad").write_text("<html>Please log in</html>")
    shutil.make_archive(tmp_path / "data.zarr", "zip", tmp_path, "page.h5ad")
    for name, kind, words in [
        (cut.name, CorruptDataError, "cut short"),
        ("absent.h5ad", PathNotFoundError, "no such file"),
        ("empty.h5ad", FormatError, "is empty"),
        ("page.h5ad", FormatError, "not AnnData"),
        ("data.zarr.zip", FormatError, "copy it to a disk"),
    ]:
        with pytest.raises(kind, match=f"http://.*{name}: .*{words}"):
            load(web.url(tmp_path / name))
    with (
        servers.WebServer(large[1].parent, serves_ranges=False) as server,
        pytest.raises(StorageError, match=r"large\.h5ad: .*ignores requests for a range"),
    ):
        load(server.url(large[1]))
