"""Servers that fail, stall, refuse or change give exact rows or a clear error, and no secrets."""

import base64
import itertools
import os
import shutil
from datetime import timedelta
from email.utils import formatdate

import numpy as np
import pytest
import zarr

import shuffled
import support
from annfeed import DatasetCollection
from annfeed._preshuffle.reporter import Reporter
from annfeed._remote.place import Remote, shown
from annfeed._remote.text import split
from annfeed._remote.url_options import divide
from annfeed.errors import CorruptDataError, FormatError, RefusedError, StorageError
from remote import all_text_of, load, make_loader
from servers import FAULTS, KEY_ID, SECRET, WebServer, impatient


def test_rows_are_exact_when_one_request_in_twenty_is_spoiled(s3, s3_proxy, small, small_url):
    s3_proxy.spoil(0.05)
    small.assert_streamed_by(load(small_url, s3.options(s3_proxy) | impatient("400ms", 20)))
    assert s3_proxy.spoiled


@pytest.mark.parametrize("fault", [*FAULTS, "idle"])
def test_each_kind_of_fault_is_tried_again(web, web_proxy, small, fault):
    left = {"/zarr.json": 1, "dataset_1/X/data/c/0": 2}

    def choose(request):
        for end in left:
            if request.method == "GET" and request.target.endswith(end) and left[end] > 0:
                left[end] -= 1
                return fault
        return None

    web_proxy.fault = choose
    loader = load(web.url(small.path / "dataset_1", web_proxy), impatient("100ms", 50))
    support.assert_streams(loader, small.expected.X[-loader.n_obs :])
    assert len(web_proxy.spoiled) >= 3


def test_a_slow_answer_that_keeps_moving_is_awaited(web, web_proxy, small):
    def slow_once(request):
        return "trickle" if request.method == "GET" and not web_proxy.spoiled else None

    web_proxy.fault = slow_once
    loader = load(web.url(small.path, web_proxy), impatient("400ms", retries=0))
    assert (loader.n_obs, web_proxy.spoiled) == (160, ["trickle"])


@pytest.mark.parametrize(
    ("fault", "tries", "words"),
    [
        ("fail", 3, "after 3 tries .* answered 503"),
        ("stall", 3, "after 3 tries .* did not answer in time"),
        ("reset", 3, "after 3 tries .* connection broke"),
        ("idle", 3, r"after 3 tries .* answered 400 \(RequestTimeout\); try later"),
        # One listing, and a look for each document that a root may have.
        ("deny", 4, "zarr.json.*answered 403.*check the credentials"),
        ("other region", 2, "zarr.json.*another region; give that as region"),
        ("malformed", 2, "zarr.json.*answered 400.*check the region"),
    ],
)
def test_a_lasting_fault_is_an_error_after_few_tries(s3, s3_proxy, small_url, fault, tries, words):
    s3_proxy.spoil(1, [fault])
    with pytest.raises(StorageError, match=f"{small_url}.*{words}"):
        load(small_url, s3.options(s3_proxy) | impatient("100ms", retries=2))
    assert len(s3_proxy.requests) == tries


def test_the_time_out_ends_the_tries_but_not_before_the_sixth(s3, s3_proxy, small_url):
    s3_proxy.spoil(1, ["fail"])
    options = s3.options(s3_proxy) | impatient(retries=1000)
    options["retry_config"]["retry_timeout"] = timedelta(0)
    with pytest.raises(StorageError, match="after 6 tries"):
        load(small_url, options)


def test_a_server_that_dies_during_an_epoch_is_an_error(web, web_proxy, small):
    loader = load(web.url(small.path, web_proxy), impatient(retries=2))
    web_proxy.close()
    with pytest.raises(StorageError, match=r"dataset_\d.*refused the connection"):
        list(loader)


@pytest.mark.parametrize("change", [os.utime, os.unlink, lambda file: os.truncate(file, 1)])
def test_an_object_that_changes_is_an_error(web, small, tmp_path, change):
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "changing.zarr")
    loader = make_loader().add_paths(web.url(path), obs=[])
    list(loader)
    change(path / "X/data/c/0")
    with pytest.raises(CorruptDataError, match="X/data/c/0 was changed"):
        list(loader)


def test_an_object_with_one_etag_and_many_dates_is_unchanged(small):
    days = itertools.count(step=86400)
    with WebServer(small.path.parent) as server:
        server.stamps = lambda _: [
            ("ETag", '"same"'),
            ("Last-Modified", formatdate(next(days), usegmt=True)),
        ]
        small.assert_streamed_by(load(server.url(small.path)))


def test_without_an_etag_the_date_tells_of_a_change(small, tmp_path):
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "changing.zarr")
    with WebServer(tmp_path) as server:
        server.stamps = lambda modified: [
            ("Last-Modified", formatdate(modified / 1e9, usegmt=True))
        ]
        loader = make_loader().add_paths(server.url(path), obs=[])
        list(loader)
        os.utime(path / "X/data/c/0", (1, 1))
        with pytest.raises(CorruptDataError, match="X/data/c/0 was changed"):
            list(loader)


def test_an_object_that_is_replaced_in_s3_is_an_error(s3, small):
    store = s3.store(url := s3.upload(small.path / "dataset_1"))
    loader = make_loader().add_paths(url, obs=[], storage_options=s3.options())
    list(loader)
    store.put("X/data/c/0", bytes(store.get("X/data/c/0").bytes())[::-1])
    with pytest.raises(CorruptDataError, match="X/data/c/0 was changed"):
        list(loader)


def test_a_chunk_that_is_replaced_behind_fsspec_is_an_error(small, tmp_path):
    fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "changing.zarr")
    with support.quietly():
        store = zarr.storage.FsspecStore.from_mapper(fsspec.get_mapper(path), read_only=True)
    loader = make_loader().add_paths(zarr.open_group(store, mode="r"), obs=[])
    support.assert_streams(loader, small.expected.X[-loader.n_obs :])
    os.utime(path / "X/data/c/0", (1, 1))
    with pytest.raises(CorruptDataError, match="X/data/c/0 was changed"):
        list(loader)


@pytest.mark.parametrize("change", [lambda data: data[::-1], lambda data: data + b"more"])
def test_a_chunk_that_is_replaced_in_a_store_without_versions_is_an_error(small, tmp_path, change):
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "changing.zarr")
    store = zarr.storage.WrapperStore(zarr.storage.LocalStore(path, read_only=True))
    loader = make_loader().add_paths(zarr.open_group(store, mode="r"), obs=[])
    support.assert_streams(loader, small.expected.X[-loader.n_obs :])
    (path / "X/data/c/0").write_bytes(change((path / "X/data/c/0").read_bytes()))
    with pytest.raises(CorruptDataError, match="X/data/c/0 was changed"):
        list(loader)


@pytest.mark.filterwarnings("ignore:.*starts afresh")
@pytest.mark.parametrize("server", ["s3", "web"])
def test_an_input_that_changed_in_place_is_read_again(server, s3, web, tmp_path, monkeypatch):
    def interrupt(self, stage, *_):
        if stage == "finishing":
            raise KeyboardInterrupt

    adata = support.make_adata(20, 4, layout="dense", obs={})
    path = support.write(adata, tmp_path, "zarr3")
    support.replace_array(path, "X", adata.X, compressors=None, shards=None)
    with support.quietly():
        zarr.consolidate_metadata(path)
    url, options = (s3.upload(path), s3.options()) if server == "s3" else (web.url(path), None)
    collection = DatasetCollection(tmp_path / "out.zarr", storage_options=options)
    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            collection.add_adatas(url, shuffle=False)
    changed = adata.X + 1
    (path / "X/c/0/0").write_bytes(changed.tobytes())
    if server == "s3":
        s3.store(url).put("X/c/0/0", changed.tobytes())
    collection.add_adatas(url, shuffle=False)
    np.testing.assert_array_equal(next(iter(collection))["X"][...], changed)


def test_an_output_inside_an_input_is_refused(s3, small_url):
    before = s3.keys(small_url)
    with pytest.raises(RefusedError, match="lies inside the input"):
        DatasetCollection(f"{small_url}/out", storage_options=s3.options()).add_adatas(small_url)
    assert s3.keys(small_url) == before


def test_a_store_that_cannot_be_listed_is_not_called_damaged(web, small):
    with pytest.raises(FormatError, match="consolidate_metadata"):
        DatasetCollection(web.url(small.path)).verify()


def test_a_reader_of_the_callers_gets_any_url_as_it_is(tmp_path):
    url, adata = with_secrets("own://host/a.h5ad"), support.make_adata(5)
    collection = DatasetCollection(tmp_path / "out.zarr")
    collection.add_adatas(url, load_adata={url: adata}.get)
    assert set(collection.obs()["src_path"]) == {"own://host/a.h5ad"}


def test_the_first_part_of_an_https_path_may_be_a_bucket():
    root, options, prefix = divide(split("https://host/bucket/a%20b/c.zarr/?sig=1"), {})
    assert (root, prefix) == ("https://host/bucket?sig=1", "a b/c.zarr")
    assert options == {"client_options": {"allow_http": False}}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:pw@host:8/a/b.zarr/?sig=1#x", "https://host:8/a/b.zarr"),
        ("https://token@host/a@b", "https://host/a@b"),
        ("https://me:p@w@host/a", "https://host/a"),
        ("s3://KEY:ab/c?d@bucket/a", "s3://bucket/a"),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b"),
        (
            "abfss://box@account.dfs.core.windows.net/a?sig=1",
            "abfss://box@account.dfs.core.windows.net/a",
        ),
    ],
)
def test_a_url_is_shown_without_credentials(url, expected):
    assert shown(url) == expected


@pytest.mark.parametrize(
    ("link", "is_the_same"),
    [
        ("get?id={}&X-Amz-Signature=a", False),
        ("get?token={}", False),
        ("get?sp={}", False),
        ("a.h5ad?versionId={}&X-Amz-Signature=a", False),
        ("get?id=7&X-Amz-Date={0}&X-Amz-Signature={0}", True),
        ("get?id=7&se={0}&sig={0}", True),
        ("a.h5ad?token={}", True),
    ],
)
def test_links_share_a_name_only_if_they_differ_in_their_credentials(link, is_the_same):
    first, second = (shown(f"https://host/{link.format(SECRET + end)}") for end in "12")
    assert (first == second) == is_the_same
    assert SECRET not in first
    assert shown(first) == first


def with_secrets(url):
    return url.replace("://", f"://me:{SECRET}@") + f"?signature={SECRET}"


def test_credentials_in_a_url_are_sent_but_not_recorded(web, web_proxy, small, tmp_path):
    url = web.url(small.path, web_proxy)
    loader, collection = load(with_secrets(url)), DatasetCollection(with_secrets(url))
    for request in web_proxy.requests:
        assert request.target.endswith(f"?signature={SECRET}")
        assert base64.b64encode(f"me:{SECRET}".encode()).decode() in request.head
    group = next(iter(collection))
    assert SECRET not in repr([loader, loader.state_dict(), collection, group, group.store])
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "input.zarr")
    with support.quietly():
        zarr.consolidate_metadata(path)
    output = shuffled.shuffle(with_secrets(web.url(path)), tmp_path / "out.zarr", obs=[])
    assert list(output.measured().index) == [web.url(path)]
    assert SECRET not in (tmp_path / "out.zarr/zarr.json").read_text() + output.obs().to_csv()


@pytest.mark.parametrize("fault", ["deny", "fail", "reset", "cut"])
def test_errors_hold_no_credentials(s3, s3_proxy, small_url, web, web_proxy, small, fault):
    texts = []
    for url, options, proxy in [
        (small_url, s3.options(s3_proxy) | {"token": SECRET}, s3_proxy),
        (with_secrets(web.url(small.path, web_proxy)), {}, web_proxy),
    ]:
        options |= impatient(retries=0)
        group = Remote.from_url(url, options).open_group()
        proxy.spoil(1, [fault])
        with pytest.raises(StorageError) as ours:
            load(url, options)
        with pytest.raises(StorageError) as through_zarr:
            group["dataset_0"]
        texts += [all_text_of(ours.value), all_text_of(through_zarr.value)]
    for secret in SECRET, KEY_ID, "Signature", "Basic":
        assert secret not in "".join(texts)


def test_wrong_options_are_an_error_without_their_values(s3):
    for url, options, words in [
        (s3.new_url(), {"colour": SECRET}, "colour"),
        (s3.new_url(), {"client_options": {"timeout": SECRET}}, "storage_options"),
        (with_secrets(s3.new_url()), {}, "not in the URL"),
        (f"nothing://host/data.zarr?{SECRET}", {}, "nothing"),
    ]:
        with pytest.raises(ValueError, match=words) as caught:
            load(url, s3.options() | options)
        assert SECRET not in all_text_of(caught.value)


def test_the_error_of_a_zarr_store_is_passed_on_without_credentials():
    class Failing(zarr.storage.MemoryStore):
        async def list_dir(self, prefix):
            raise OSError(f"no way to {with_secrets('https://host/data')}")
            yield

    with pytest.raises(StorageError, match=r"OSError: no way to https://host/data$"):
        load(zarr.group(Failing()))
