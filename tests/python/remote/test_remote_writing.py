"""Collections that are written to a store, and the requests that this takes."""

import asyncio

import anndata as ad
import numpy as np
import pytest
import zarr

import remote
import shuffled
import support
from annfeed import DatasetCollection
from annfeed._remote.place import Remote
from annfeed._remote.service import Found, Refusal
from annfeed.errors import RefusedError, StorageError
from servers import impatient


class Requests:
    """Asks a backend what the C library would."""

    def __init__(self, place, folder):
        self.place, self._file = place, folder / "upload"

    def ask(self, kind, key, *arguments):
        backend = self.place.backend()
        request = getattr(backend, kind)(self.place.key(key), *arguments)
        return asyncio.run_coroutine_threadsafe(request, backend.loop).result(60)

    def put(self, key, data, replaced=None):
        self._file.write_bytes(data)
        self.ask("put", key, self._file, replaced)

    def content(self, key):
        found = self.ask("find", key, 0)
        return bytes(self.ask("read", key, 0, found.size, found.version).data)


@pytest.fixture
def in_s3(s3, s3_proxy, tmp_path):
    return Requests(Remote.from_url(s3.new_url(), s3.options(s3_proxy) | impatient()), tmp_path)


@pytest.fixture(params=["s3", "memory"])
def store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("in_s3")
    return Requests(Remote.from_zarr(zarr.storage.MemoryStore(), "inner"), tmp_path)


def test_a_condition_that_is_not_met_refuses_a_write(store):
    store.put("zarr.json", b"one", Found())
    first = store.ask("find", "zarr.json", 0)
    assert first.version == store.ask("find", "zarr.json", 2).version
    store.put("zarr.json", b"two", first)
    for outdated in Found(), first:
        with pytest.raises(Refusal, match="another writer"):
            store.put("zarr.json", b"two", outdated)
    assert store.content("zarr.json") == b"two"


@pytest.mark.parametrize("exists", [False, True])
def test_a_writer_that_comes_between_check_and_write_wins(s3, s3_proxy, in_s3, exists):
    if exists:
        in_s3.put("zarr.json", b"old")
    before, rival = in_s3.ask("find", "zarr.json", 0), s3.store(in_s3.place.name)

    def come_between(request):
        if request.method == "PUT":
            rival.put("zarr.json", b"theirs")

    s3_proxy.fault = come_between
    with pytest.raises(Refusal):
        in_s3.put("zarr.json", b"ours", before)
    assert in_s3.content("zarr.json") == b"theirs"


def test_in_s3_without_conditions_a_writer_that_is_overwritten_is_told(s3, s3_proxy, tmp_path):
    url = s3.new_url()
    store = Requests(
        Remote.from_url(url, s3.options(s3_proxy) | {"conditional_put": "disabled"}), tmp_path
    )
    store.put("zarr.json", b"old", Found())
    before, rival = store.ask("find", "zarr.json", 0), s3.store(url)

    def come_after(request):
        if s3_proxy.requests[-2].method == "PUT":
            rival.put("zarr.json", b"theirs")

    s3_proxy.fault = come_after
    with pytest.raises(Refusal, match="another writer"):
        store.put("zarr.json", b"ours", before)


def test_in_a_store_of_zarrs_a_writer_that_is_overwritten_is_told(tmp_path):
    class Raced(zarr.storage.MemoryStore):
        async def set(self, key, value):
            await super().set(key, value)
            self.rival = asyncio.create_task(super().set(key, value.from_bytes(b"theirs")))

    with pytest.raises(Refusal, match="another writer"):
        Requests(Remote.from_zarr(Raced(), ""), tmp_path).put("zarr.json", b"ours", Found())


def test_a_write_whose_answer_is_lost_does_not_refuse_itself(s3_proxy, in_s3):
    s3_proxy.fault = lambda request: "lose" if request.method == "PUT" else None
    for data in b"one", b"two":
        in_s3.put("zarr.json", data, in_s3.ask("find", "zarr.json", 0))
        assert in_s3.content("zarr.json") == data
    assert s3_proxy.spoiled == ["lose"] * 2


def test_a_write_that_stalls_is_tried_again(s3, s3_proxy, tmp_path):
    store = Requests(
        Remote.from_url(s3.new_url(), s3.options(s3_proxy) | impatient("300ms")), tmp_path
    )
    s3_proxy.fault = lambda each: "stall" if each.method == "PUT" and not s3_proxy.spoiled else None
    store.put("shard", b"bytes")
    assert (store.content("shard"), s3_proxy.spoiled) == (b"bytes", ["stall"])


@pytest.mark.parametrize(("fault", "most_parts"), [("fail", 3), ("idle", 4)])
def test_a_large_file_goes_in_parts_that_are_tried_again(s3_proxy, in_s3, fault, most_parts):
    data = np.random.default_rng(0).bytes(9 << 20)
    s3_proxy.fault = lambda request: (
        fault if "partNumber=2" in request.target and not s3_proxy.spoiled else None
    )
    in_s3.put("shard", data)
    assert 3 <= sum("partNumber" in request.target for request in s3_proxy.requests) <= most_parts
    assert in_s3.content("shard") == data


def test_removal_is_by_whole_parts_of_a_path(store):
    for key in "dataset_1/zarr.json", "dataset_1/X/c/0", "dataset_10/zarr.json", "file", "file2":
        store.put(key, b"x")
    for key in "dataset_1", "file", "absent":
        store.ask("remove", key)
    assert sorted(store.ask("list", "")) == ["dataset_10", "file2"]


def test_stores_that_cannot_be_written_refuse(web, small, tmp_path):
    with zarr.storage.ZipStore(tmp_path / "out.zip", mode="w") as zipped:
        for target, words in [
            (zarr.group(zipped), "cannot list and delete"),
            (web.url(tmp_path / "new.zarr"), "only be read|cannot be listed"),
        ]:
            with pytest.raises(RefusedError, match=words):
                DatasetCollection(target).add_adatas(small.inputs)


def add(url, options, paths):
    collection = DatasetCollection(url, storage_options=options)
    return collection.add_adatas(paths, rng=np.random.default_rng(0), obs=["number"], arrays=[])


def test_a_collection_in_s3_survives_a_failed_append_and_takes_the_next(
    s3, s3_proxy, small, tmp_path
):
    url, local = s3.new_url(), tmp_path / "local.zarr"
    add(url, s3.options(), small.inputs[0])
    add(local, None, small.inputs[0])
    s3_proxy.fault = lambda request: (
        "deny" if request.method == "PUT" and "/X/indices/" in request.target else None
    )
    with pytest.raises(StorageError, match="403"):
        add(url, s3.options(s3_proxy), small.inputs[1])
    remote.assert_same_epoch(remote.load(url, s3.options()), local, shuffled.read_collection(local))

    s3_proxy.spoil(0.05, ["fail", "reset", "cut", "lose"])
    add(url, s3.options(s3_proxy) | impatient(), small.inputs[1])
    add(local, None, small.inputs[1])
    copy = s3.download(url, tmp_path / "copy")
    # Only the root in the store has consolidated metadata.
    assert shuffled.digest(copy) | {"zarr.json": ""} == shuffled.digest(local) | {"zarr.json": ""}
    root = zarr.open_group(zarr.storage.ObjectStore(s3.store(url)), mode="r")
    assert root.attrs.asdict() == zarr.open_group(local, mode="r").attrs.asdict()
    [dataset] = root.group_values()
    names = ad.io.read_elem(dataset["obs/_index"])
    support.assert_same_matrix(ad.io.read_elem(dataset["X"]), support.concat(remote.PARTS)[names].X)
