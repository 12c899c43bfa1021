"""A bucket that may be read but not listed, where S3 answers 403 for whatever is absent."""

import shutil
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
import zarr

import shuffled
import support
from annfeed import DatasetCollection
from annfeed.errors import StorageError
from remote import load
from servers import KEY_ID, SECRET


class Bucket:
    """To S3's client, the web server's folders look like buckets."""

    def __init__(self, web, proxy):
        self._folder, self.forbidden = web.folder, []
        self.options = {"endpoint": proxy.url, "access_key_id": KEY_ID, "secret_access_key": SECRET}
        proxy.fault = self._judge

    def _judge(self, request):
        file = self._folder / unquote(urlsplit(request.target).path).lstrip("/")
        is_forbidden = any(file.is_relative_to(each) for each in self.forbidden)
        return None if file.is_file() and not is_forbidden else "deny"

    def url(self, path):
        return f"s3://{path.relative_to(self._folder)}"

    def load(self, path):
        return load(self.url(path), self.options)

    def collection(self, path):
        return DatasetCollection(self.url(path), storage_options=self.options)


@pytest.fixture
def bucket(web, web_proxy):
    return Bucket(web, web_proxy)


def test_a_copied_collection_is_read(bucket, small):
    small.assert_streamed_by(bucket.load(small.path))
    collection = bucket.collection(small.path)
    pd.testing.assert_frame_equal(collection.obs(), DatasetCollection(small.path).obs())
    assert [group.basename for group in collection] == ["dataset_0", "dataset_1"]


def test_so_it_is_through_a_web_server_in_front_of_the_bucket(bucket, web, web_proxy, small):
    small.assert_streamed_by(load(web.url(small.path, web_proxy)))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_collection_of_an_earlier_release_is_read(bucket, tmp_path, release):
    path = support.unpack(f"{release}/portable", tmp_path)
    support.assert_streams(bucket.load(path), shuffled.read_collection(path).X)


def test_a_consolidated_collection_verifies(bucket, small, tmp_path):
    path = shutil.copytree(small.path, tmp_path / "copy.zarr")
    with support.quietly():
        zarr.consolidate_metadata(path)
    assert bucket.collection(path).verify() == DatasetCollection(path).verify()


def test_zarr_2_is_read(bucket, tmp_path):
    adata = support.make_adata(40)
    path = support.write(adata, tmp_path, "zarr2")
    for mask in path.glob("**/mask"):  # whose chunks, all False, zarr leaves out
        zarr.open_array(mask).with_config({"write_empty_chunks": True})[:] = False
    support.assert_streams(bucket.load(path), adata.X, adata.obs)


@pytest.mark.parametrize(
    "key",
    [
        "",
        "zarr.json",
        "dataset_0",
        "dataset_1",
        "dataset_1/obs/zarr.json",
        "dataset_1/obs/label/codes/c",
        "dataset_1/X/data/c/0",
    ],
)
def test_what_is_forbidden_is_an_error(bucket, small, key):
    bucket.forbidden.append(small.path / key)
    with pytest.raises(StorageError, match=f"{key}.*answered 403.*check the credentials"):
        list(bucket.load(small.path))


def test_a_forbidden_collection_is_not_taken_for_an_empty_one(bucket, small):
    bucket.forbidden.append(small.path)
    with pytest.raises(StorageError, match="answered 403"):
        bucket.collection(small.path).obs()


def test_a_chunk_that_may_be_absent_or_forbidden_is_never_zeros(bucket, tmp_path):
    path = support.write(support.make_adata(20, 4, layout="dense", obs={}), tmp_path, "zarr2")
    for mask in path.glob("**/mask"):
        zarr.open_array(mask).with_config({"write_empty_chunks": True})[:] = False
    (path / "X/0.0").unlink()
    with pytest.raises(StorageError, match=r"X/0\.0.*403.*without permission to list"):
        list(bucket.load(path))


def test_a_collection_whose_record_does_not_give_its_end_is_not_cut_short(bucket, small, tmp_path):
    path = shutil.copytree(small.path, tmp_path / "theirs.zarr")
    del zarr.open_group(path).attrs["annfeed"]
    bucket.forbidden.append(path / "dataset_1")
    with pytest.raises(StorageError, match=r"dataset_1/zarr\.json.*answered 403"):
        bucket.load(path)


def test_where_one_may_list_a_denial_is_never_absence(s3, s3_proxy, small):
    store = s3.store(url := s3.upload(small.path))
    store.put("dataset_2/zarr.json", (small.path / "dataset_1/zarr.json").read_bytes())
    s3_proxy.fault = lambda request: "deny" if "/dataset_2/" in request.target else None
    with pytest.raises(StorageError, match=r"dataset_2/zarr\.json.*answered 403"):
        load(url, s3.options(s3_proxy))
