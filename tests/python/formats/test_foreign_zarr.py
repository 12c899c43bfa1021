"""Other writers' files: absent chunks, unknown versions and extensions, and encoded shards."""

import json

import anndata as ad
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from zarr.codecs import BloscCodec, Crc32cCodec, GzipCodec, ShardingCodec, ZstdCodec

import annfeed
import shuffled
import support
from program import run


def assert_refused(path, error, words):
    with pytest.raises(error, match=words):
        list(support.make_loader().add_paths(path))
    with pytest.raises(error, match=words):
        shuffled.shuffle(path, path.with_name("out.zarr"))
    result = run("verify", path, status=1)
    assert words in result.stdout + result.stderr


def assert_sound(path, adata):
    support.assert_streams(support.make_loader().add_paths(path), adata.X, adata.obs)
    run("verify", path)


def write_in_chunks(adata, folder, file_format, length):
    path = support.write(adata, folder, file_format)
    shards = {"shards": None} if file_format == "zarr3" else {}
    for name in "data", "indices", "indptr":
        support.replace_array(path, f"X/{name}", getattr(adata.X, name), chunks=(length,), **shards)
    return path


@pytest.mark.parametrize(("file_format", "layout"), [("zarr2", "csr"), ("zarr3", "csc")])
@pytest.mark.parametrize(
    ("name", "chunk", "words"),
    [
        ("indices", 2, "indices: chunk 2: it is missing"),
        *[("indptr", n, "indptr") for n in range(3)],
    ],
)
def test_a_lost_chunk_that_leaves_an_impossible_matrix(
    tmp_path, file_format, layout, name, chunk, words
):
    path = write_in_chunks(support.make_adata(40, 40, layout=layout), tmp_path, file_format, 16)
    (path / "X" / name / ("c" if file_format == "zarr3" else "") / str(chunk)).unlink()
    assert_refused(path, annfeed.CorruptDataError, words)


def test_rows_after_a_lost_first_chunk_of_pointers_are_never_given_as_empty(tmp_path):
    X = sp.csr_matrix((np.ones(40, "f4"), np.arange(40) % 5, np.arange(41)), shape=(40, 500))
    path = write_in_chunks(support.make_adata(X=X), tmp_path, "zarr2", 16)
    (path / "X/indptr/0").unlink()
    with pytest.raises(annfeed.CorruptDataError, match="indptr has lost a chunk"):
        next(iter(annfeed.Loader(batch_size=2, chunk_size=2, preload_nchunks=1).add_paths(path)))


def test_chunks_that_zarr_leaves_out_are_read(tmp_path):
    values = support.make_matrix(80, 9, layout="dense")
    values[:50] = 0
    values[23:50, 0] = 3
    X = sp.csr_matrix(values)
    X.data[8:16] = 0
    adata = support.make_adata(X=X)
    path = write_in_chunks(adata, tmp_path, "zarr2", 8)
    assert not any((path / "X" / key).exists() for key in ("indptr/1", "indices/2", "data/1"))
    assert_sound(path, adata)


def test_a_lost_chunk_of_categories(tmp_path):
    adata = support.make_adata(8, obs={"kind": pd.Categorical([1, 2, 3, 4] * 2)})
    path = support.write(adata, tmp_path, "zarr2")
    support.replace_array(path, "obs/kind/categories", np.arange(1, 5), chunks=(2,))
    (path / "obs/kind/categories/1").unlink()
    assert_refused(path, annfeed.CorruptDataError, "obs/kind/categories")


@pytest.mark.parametrize("name", ["/", "X", "obs", "var", "obs/label", "obs/label/codes"])
def test_an_unknown_encoding_version_is_refused_as_by_anndata(tmp_path, file_format, name):
    path = support.write(support.make_adata(), tmp_path, file_format)
    with support.open_for_writing(path) as root:
        (root if name == "/" else root[name]).attrs["encoding-version"] = "0.9.0"
        with pytest.raises(Exception, match=r"0\.9\.0"):
            ad.io.read_elem(root)
    assert_refused(path, annfeed.FormatError, 'encoding-version "0.9.0"')


@pytest.mark.parametrize("name", ["", "X", "X/data", "obs/label"])
def test_an_extension_must_be_understood_unless_it_says_otherwise(tmp_path, name):
    adata = support.make_adata()
    path = support.write(adata, tmp_path, "zarr3")
    file = path / name / "zarr.json"
    document = json.loads(file.read_text())
    file.write_text(json.dumps(document | {"units": {"must_understand": False}}))
    assert_sound(path, adata)
    for value in {"must_understand": True}, {"name": "counts"}:
        file.write_text(json.dumps(document | {"units": value}))
        assert_refused(path, annfeed.FormatError, "extension units")


@pytest.mark.parametrize("location", ["start", "end"])
@pytest.mark.parametrize("after", [[ZstdCodec()], [Crc32cCodec()], [BloscCodec(), GzipCodec()]])
def test_codecs_after_sharding_are_read(tmp_path, location, after):
    adata = support.make_adata(50, 6, layout="dense")
    adata.X[5:40] = 0
    path = support.write(adata, tmp_path, "zarr3")
    sharding = ShardingCodec(chunk_shape=(5, 3), index_location=location)
    storage = {"chunks": (20, 6), "shards": None, "serializer": sharding, "compressors": after}
    support.replace_array(path, "X", adata.X, **storage)
    assert_sound(path, adata)
    shard = path / "X/c/0/0"
    shard.write_bytes(shard.read_bytes()[:-5])
    assert_refused(path, annfeed.CorruptDataError, "X/c/0/0")


def test_verify_passes_every_kind_of_element(tmp_path, file_format):
    adata = support.make_adata(6, 4)
    adata.raw = adata
    adata.obs["flag"] = pd.array([True, None] * 3)
    adata.obs["text"] = pd.array(["a", None] * 3, dtype="string")
    adata.obs["empty"] = pd.Categorical([None] * 6)
    records = np.zeros(6, [("name", "U3"), ("pair", "f4", 2)] if file_format == "h5ad" else "i2,f4")
    for mapping, names in (adata.obsm, adata.obs_names), (adata.varm, adata.var_names):
        n = len(names)
        mapping.update(
            words=np.full((n, 2, 3), "é", object),
            letters=np.full((n, 2), "ab"),
            waves=np.ones((n, 2), complex),
            flags=np.ones((n, 2), bool),
            nothing=np.ones((n, 0)),
            columns=sp.csc_matrix(np.ones((n, 2))),
            frame=pd.DataFrame({"kind": pd.Categorical(["a"] * n), "text": "b"}, index=names),
            records=records[:n],
        )
    adata.layers["calls"] = np.full((6, 4), "A/T", object)
    adata.obsp["graph"], adata.varp["names"] = sp.eye(6, format="csr"), np.full((4, 4), "a", object)
    adata.uns.update(inner=support.make_adata(3, 2), ranks=records, frame=pd.DataFrame(), no=[])
    path = support.write(adata, tmp_path, file_format)
    if file_format == "zarr2":
        support.replace_array(path, "varm/flags", adata.varm["flags"], compressors=numcodecs.BZ2())
    assert support.read(path).shape == adata.shape
    assert "no problems" in run("verify", path).stdout


def test_verify_reads_text_of_several_dimensions(tmp_path):
    adata = support.make_adata(6, 4)
    adata.obsm["words"] = np.full((6, 2), "word", object)
    path = support.write(adata, tmp_path, "zarr2")
    (path / "obsm/words/0.0").write_bytes(b"damage")
    assert "obsm/words: chunk 0" in run("verify", path, status=1).stdout


def test_verify_refuses_an_x_that_cannot_be_loaded(tmp_path):
    path = support.write(support.make_adata(6, 4), tmp_path)
    with support.open_for_writing(path) as root:
        ad.io.write_elem(root, "X", np.full((6, 4), "a", object))
    assert "X: it holds strings" in run("verify", path, status=1).stdout
