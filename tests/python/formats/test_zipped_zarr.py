"""Zarr in zip archives, as different tools write them."""

import io
import os
import pickle
import zipfile

import anndata as ad
import numpy as np
import pytest
import zarr

import annfeed
import support
from shuffled import shuffle


@pytest.fixture(scope="module")
def adata():
    return support.make_adata(60, 12)


@pytest.fixture(scope="module")
def folder(adata, tmp_path_factory):
    """A collection in the order of `adata`, with several chunks to a shard."""
    home = tmp_path_factory.mktemp("zipped")
    shuffle(support.write(adata, home), home / "data.zarr", shuffle=False, n_obs_per_chunk=4)
    return home / "data.zarr"


class Pipe(io.FileIO):
    """Since it cannot seek, sizes and checksums are written after the data."""

    def seek(self, *_):
        raise OSError


def zip_up(
    folder, path, method=zipfile.ZIP_STORED, prefix="", opener=io.FileIO, comment=b"", level=None
):
    with (
        opener(path, "w") as file,
        zipfile.ZipFile(file, "w", method, compresslevel=level) as archive,
    ):
        archive.comment = comment
        for member in sorted(folder.rglob("*")):
            archive.write(member, f"{prefix}{member.relative_to(folder)}")
    return path


def load(path, **arguments):
    return support.make_loader(**arguments).add_paths(path, obs=["label", "number"])


def assert_fails(kind, path, words):
    with pytest.raises(kind, match=f"^{path}: .*{words}"):
        list(load(path))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    "form",
    [{}, {"prefix": "my data/é.zarr/"}, {"opener": Pipe}, {"comment": b"PK\5\6" + b"x" * 60_000}],
    ids=["plain", "subfolder", "piped", "comment"],
)
def test_an_archive_streams_and_verifies(adata, folder, tmp_path, method, form):
    path = zip_up(folder, tmp_path / "data", method, **form)
    for loader in load(path), load(path, direct_io=True), pickle.loads(pickle.dumps(load(path))):
        support.assert_streams(loader, adata.X, adata.obs)
    assert annfeed.DatasetCollection(path).verify() == annfeed.DatasetCollection(folder).verify()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip64(adata, folder, tmp_path, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 200)
    path = zip_up(folder, tmp_path / "data.zip", method)
    assert b"PK\6\6" in path.read_bytes()
    support.assert_streams(load(path), adata.X, adata.obs)


@pytest.mark.parametrize("level", [0, 1, 4])
def test_rows_are_read_from_the_middle_of_a_large_deflated_member(tmp_path, level):
    X = np.random.default_rng(0).integers(0, 50, (150, 10_000), dtype="uint8")
    folder = support.write(support.make_adata(150, 1), tmp_path, "zarr3")
    root = zarr.open_group(folder, mode="r+")
    root.create_array("obsm/wide", data=X, chunks=(5, 10_000), shards=X.shape, compressors=None)
    path = zip_up(folder, tmp_path / "data.zip", zipfile.ZIP_DEFLATED, level=level)
    support.assert_streams(support.make_loader(threads=3).add_paths(path, x="obsm/wide"), X)
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)
    with pytest.raises(annfeed.CorruptDataError, match="the zip member obsm/wide/c/0/0"):
        next(iter(support.make_loader().add_paths(path, x="obsm/wide")))


@pytest.mark.parametrize("version", [2, 3])
def test_what_anndata_writes_into_a_zip_store(adata, tmp_path, version):
    path = tmp_path / "data.zip"
    with (
        support.quietly(),
        ad.settings.override(allow_write_nullable_strings=True),
        zarr.storage.ZipStore(path, mode="w") as store,
    ):
        ad.io.write_elem(zarr.open_group(store, zarr_format=version), "/", adata)
    with zipfile.ZipFile(path) as archive:
        assert len(set(archive.namelist())) < len(archive.namelist())
    support.assert_streams(load(path), adata.X, adata.obs)


def test_a_zipped_collection_is_read_but_not_written(adata, folder, tmp_path):
    path = zip_up(folder, tmp_path / "data.zip", zipfile.ZIP_DEFLATED)
    before = path.read_bytes()
    collection = annfeed.DatasetCollection(path)
    support.assert_streams(support.make_loader().use_collection(collection), adata.X)
    (dataset,) = collection
    with dataset.store:
        assert dataset["X"].attrs["shape"] == list(adata.shape)
    shuffle(path, tmp_path / "out.zarr", shuffle=False)
    support.assert_streams(load(tmp_path / "out.zarr"), adata.X, adata.obs)
    with pytest.raises(annfeed.errors.RefusedError):
        collection.add_adatas(folder)
    assert path.read_bytes() == before


def test_the_matrices_of_a_collection_in_a_subfolder_stay_in_the_archive(adata, folder, tmp_path):
    collection = annfeed.DatasetCollection(zip_up(folder, tmp_path / "data.zip", prefix="a/b/"))
    (dataset,) = collection
    with dataset.store:
        loader = support.make_loader().add_adata(annfeed.collection.load_backed(dataset))
        support.assert_streams(loader, adata.X)


def test_other_compression_and_encryption_are_named(folder, tmp_path):
    path = zip_up(folder, tmp_path / "data.zip", zipfile.ZIP_BZIP2)
    assert_fails(annfeed.FormatError, path, "zarr.json: it is compressed with method 12.*unzip")
    contents = bytearray(zip_up(folder, path).read_bytes())
    contents[contents.rindex(b"PK\1\2") + 8] |= 1
    path.write_bytes(contents)
    assert_fails(annfeed.FormatError, path, "zarr.json: it is encrypted; unzip")


def test_an_archive_must_hold_one_store(folder, tmp_path):
    path = zip_up(folder, tmp_path / "data.zip", prefix="a/")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b/c/.zgroup", "{}")
    assert_fails(annfeed.FormatError, path, "Zarr data in a/ and in b/c/")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.h5ad", "")
    assert_fails(annfeed.FormatError, path, "holds no Zarr data")


def test_damage_is_found(folder, tmp_path):
    path = zip_up(folder, tmp_path / "data.zip")
    contents = path.read_bytes()
    path.write_bytes(contents[:-30])
    assert_fails(annfeed.CorruptDataError, path, "cut short")
    path.write_bytes(contents.replace(b"csr_matrix", b"csc_matrix"))
    assert_fails(annfeed.CorruptDataError, path, "zarr.json: it fails its checksum")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("change", [os.remove, lambda path: os.truncate(path, 100)])
def test_an_archive_that_changes_while_open_is_an_error(folder, tmp_path, method, change):
    loader = load(zip_up(folder, tmp_path / "data.zip", method))
    list(loader)
    change(tmp_path / "data.zip")
    with pytest.raises(
        annfeed.CorruptDataError, match=r"data\.zip: .*changed, replaced or deleted"
    ):
        list(loader)
