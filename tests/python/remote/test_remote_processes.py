"""Stores in forked and spawned workers, at Ctrl-C, and when the interpreter exits."""

import gc
import pickle
import shutil
import time
import weakref

import pytest
import zarr

import support
from annfeed import DatasetCollection
from annfeed._remote import service
from remote import in_forked_child, load

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]


def test_forked_workers_read_after_their_parent_has(torch, s3, small, small_url):
    loader = load(small_url, s3.options())
    workers = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=2, timeout=60, multiprocessing_context="fork"
    )
    rows = []
    for batch in workers:
        rows += (index := batch["index"].tolist())
        support.assert_same_matrix(batch["X"], small.expected.X[index])
    assert sorted(rows) == list(range(160))
    support.assert_streams(loader, small.expected.X)


def test_a_child_and_its_own_child_open_and_read(web, small, tmp_path, monkeypatch):
    from obstore.store import HTTPStore

    monkeypatch.delattr("os.memfd_create", raising=False)  # as in conda-forge's Python
    url = web.url(small.path)
    store = zarr.storage.ObjectStore(HTTPStore(url, client_options={"allow_http": True}))
    with zarr.storage.ZipStore(shutil.make_archive(tmp_path / "data", "zip", small.path)) as zipped:
        loaders = [load(zarr.open_group(each, mode="r")) for each in (store, zipped)]

        def read():
            for loader in *loaders, load(url):
                support.assert_streams(loader, small.expected.X)
            assert len(list(DatasetCollection(url))) == 2

        in_forked_child(lambda: (read(), in_forked_child(read)))
        support.assert_streams(loaders[1], small.expected.X)


def test_a_new_process_loads_a_pickle_and_stops_while_the_server_stalls(
    web, web_proxy, small, tmp_path
):
    options = {"client_options": {"read_timeout": "1h"}}
    url = web.url(small.path, web_proxy)
    (tmp_path / "loader").write_bytes(pickle.dumps(load(url, options)))
    stall = tmp_path / "stall"
    web_proxy.fault = lambda _: "stall" if stall.exists() else None
    code = f"""
        import os, pathlib, pickle, signal, threading, annfeed
        assert threading.active_count() == 1
        loader = pickle.loads(pathlib.Path({str(tmp_path / "loader")!r}).read_bytes())
        print([row for batch in loader for row in batch["index"].tolist()])
        pathlib.Path({str(stall)!r}).touch()
        for call in (
            lambda: list(loader),
            lambda: annfeed.DatasetCollection({url!r}, storage_options={options}).obs(),
            lambda: annfeed.Loader().add_paths([{url!r}] * 2, storage_options={options}),
        ):
            try:
                threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
                call()
            except KeyboardInterrupt:
                print("stopped")
    """
    order, *stops = support.run_python(code).splitlines()
    assert order == str(support.order_of(load(small.path)))
    assert stops == ["stopped"] * 3


def test_a_backend_goes_with_its_last_user(web, web_proxy, small):
    before = set(service._stores)
    loader = load(web.url(small.path, web_proxy))
    list(loader)
    [token] = set(service._stores) - before
    backend = weakref.ref(service._stores[token][0]())
    del loader
    for _ in range(20):
        time.sleep(0.05)
        if backend() is None:
            break
        gc.collect()
    assert backend() is None
