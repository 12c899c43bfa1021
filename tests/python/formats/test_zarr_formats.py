"""Every way in which zarr-python can store an array, and what happens when a store is damaged."""

import functools
import re
import shutil
import tempfile

import anndata as ad
import numcodecs
import numpy as np
import pytest
import zarr
from zarr import codecs

import annfeed
import support

N_OBS, N_VAR = 45, 14
CHUNKS, SHARDS = (4, 5), (12, 10)
NUMERIC_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
LITTLE, BIG = codecs.BytesCodec(endian="little"), codecs.BytesCodec(endian="big")
TURNED = codecs.TransposeCodec(order=(1, 0))


def from_numcodecs(name, **configuration):
    return {"name": f"numcodecs.{name}", "configuration": configuration}


def encoded_as(kind):
    return {"encoding-type": kind, "encoding-version": "0.2.0"}


def keys(name, separator):
    return {"chunk_key_encoding": {"name": name, "separator": separator}}


V2_STORAGE = {
    "uncompressed": {"compressors": None},
    "blosc": {"compressors": numcodecs.Blosc()},
    "blosc-bitshuffle": {"compressors": numcodecs.Blosc("zstd", shuffle=2)},
    "zstd": {"compressors": numcodecs.Zstd()},
    "gzip": {"compressors": numcodecs.GZip()},
    "zlib": {"compressors": numcodecs.Zlib()},
    "lz4": {"compressors": numcodecs.LZ4()},
    "filters": {"filters": [numcodecs.Shuffle(2), numcodecs.Fletcher32(), numcodecs.Zlib()]},
    "nested-keys": keys("v2", "/"),
}
V3_STORAGE = {
    "uncompressed": {"compressors": None},
    "blosc": {"compressors": codecs.BloscCodec(cname="lz4")},
    "zstd": {"compressors": codecs.ZstdCodec(checksum=True)},
    "gzip-crc32c": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "crc32c": {"compressors": codecs.Crc32cCodec()},
    "big-endian": {"serializer": BIG},
    "dotted-keys": keys("default", "."),
    "v2-keys": keys("v2", "."),
    "nested-v2-keys": keys("v2", "/"),
} | {
    f"numcodecs-{name}": {"compressors": [from_numcodecs(name)]}
    for name in ["blosc", "zstd", "gzip", "zlib", "lz4", "shuffle", "crc32c", "fletcher32"]
}


@functools.cache
def store_files(version):
    """Return the files of a small store, which takes longer to write than a test to run."""
    with tempfile.TemporaryDirectory() as folder:
        path = support.write(support.make_adata(N_OBS, N_VAR), folder, f"zarr{version}")
        files = [file for file in path.rglob("*") if file.is_file()]
        return {file.relative_to(path): file.read_bytes() for file in files}


def write_store(folder, version=3):
    path = folder / "data.zarr"
    for name, contents in store_files(version).items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(contents)
    return path


def write_dense(folder, version=3, values=None, **storage):
    if values is None:
        values = support.make_matrix(N_OBS, N_VAR, layout="dense")
        values[8:24] = 0  # whole chunks, and a whole row of shards, that are not stored
    path = write_store(folder, version)
    storage = {"chunks": CHUNKS, "attributes": encoded_as("array")} | storage
    with support.quietly(), support.open_for_writing(path) as root:
        root.create_array("X", data=values, overwrite=True, **storage)
    return path


def load(path, **arguments):
    return support.make_loader().add_paths([path], **arguments)


def assert_streams_like_anndata(path):
    with support.quietly():
        X = ad.io.read_elem(zarr.open(path / "X", mode="r"))
    support.assert_streams(load(path, obs=[]), X.astype(X.dtype.newbyteorder("=")))


def assert_fails(loading, kind, path, element, *causes):
    with pytest.raises(kind, match=f"^{re.escape(str(path))}: {element}: ") as caught:
        list(loading())
    for cause in causes:
        assert cause in str(caught.value)


@pytest.mark.parametrize("storage", V2_STORAGE)
def test_v2_storage(tmp_path, storage):
    assert_streams_like_anndata(write_dense(tmp_path, 2, **V2_STORAGE[storage]))


@pytest.mark.parametrize("shards", [None, SHARDS], ids=["chunks", "shards"])
@pytest.mark.parametrize("storage", V3_STORAGE)
def test_v3_storage(tmp_path, storage, shards):
    assert_streams_like_anndata(write_dense(tmp_path, shards=shards, **V3_STORAGE[storage]))


FILTERS = [
    *(("delta", dtype, {"dtype": dtype}) for dtype in ["u1", "i2", "i4", "u8", "f4", "f8"]),
    ("delta", "i8", {"dtype": "i8", "astype": "i2"}),
    ("delta", "f8", {"dtype": "f8", "astype": "f4"}),
    ("astype", "f8", {"decode_dtype": "f8", "encode_dtype": "f2"}),
    ("astype", "i2", {"decode_dtype": "i2", "encode_dtype": "i8"}),
    ("quantize", "f8", {"digits": 1, "dtype": "f8"}),
    ("bitround", "f4", {"keepbits": 5}),
    *(
        ("fixedscaleoffset", dtype, {"offset": -0.3, "scale": 7, "dtype": dtype, "astype": stored})
        for dtype, stored in [("f4", "u2"), ("f8", "f4"), ("i4", "i2")]
    ),
]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("name", "dtype", "settings"), FILTERS)
def test_filters_on_numbers(tmp_path, version, name, dtype, settings):
    values = (np.random.default_rng(0).random((N_OBS, N_VAR)) * 250).astype(dtype)
    if version == 2:
        storage = {"filters": [numcodecs.get_codec({"id": name} | settings)], "order": "F"}
    else:
        storage = {
            "filters": [from_numcodecs(name, **settings)],
            "compressors": [from_numcodecs("shuffle"), codecs.ZstdCodec()],
        }
    assert_streams_like_anndata(write_dense(tmp_path, version, values, chunks=(40, 14), **storage))


def test_chained_filters_on_the_parts_of_a_sparse_matrix(tmp_path):
    path = write_store(tmp_path, 2)
    X = support.read(path).X
    gaps = [numcodecs.AsType("i2", "i4"), numcodecs.Delta("i2", "i1"), numcodecs.Fletcher32()]
    support.replace_array(path, "X/indices", X.indices, chunks=(11,), filters=gaps)
    support.replace_array(path, "X/indptr", X.indptr, filters=[numcodecs.Delta("i4")])
    support.replace_array(path, "X/data", X.data, filters=[numcodecs.Quantize(0, "f4", "f2")])
    support.assert_streams(load(path), X)


@pytest.mark.parametrize("location", ["start", "end"])
@pytest.mark.parametrize("index_codecs", [[LITTLE], [BIG, codecs.Crc32cCodec()]], ids=["le", "be"])
def test_shard_index_forms(tmp_path, location, index_codecs):
    sharding = codecs.ShardingCodec(
        chunk_shape=CHUNKS, index_codecs=index_codecs, index_location=location
    )
    path = write_dense(tmp_path, chunks=SHARDS, serializer=sharding, compressors=None)
    assert_streams_like_anndata(path)


@pytest.mark.parametrize(
    ("version", "storage"),
    [
        (2, {"order": "F"}),
        (3, {"filters": [codecs.TransposeCodec(order=(1, 2, 0))], "shards": (8, 4, 6)}),
        (3, {"filters": [codecs.TransposeCodec(order=o) for o in [(1, 2, 0), (0, 2, 1)]]}),
    ],
)
def test_permuted_axes(tmp_path, version, storage):
    path = write_store(tmp_path, version)
    images = np.arange(N_OBS * 5 * 7, dtype="int16").reshape(N_OBS, 5, 7)
    with support.quietly(), support.open_for_writing(path) as root:
        root["obsm"].create_array("images", data=images, chunks=(4, 2, 3), **storage)
    support.assert_streams(load(path, x="obsm/images"), images)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", NUMERIC_TYPES)
def test_big_endian_numbers_and_fill_values(tmp_path, version, dtype):
    values = support.make_matrix(N_OBS, N_VAR, layout="dense", dtype=dtype)
    kind = values.dtype.kind
    fill = {"b": True, "f": np.nan, "c": complex(1.5, -np.inf)}.get(kind) or np.iinfo(dtype).max
    values[8:24] = fill
    stored = values.astype(values.dtype.newbyteorder(">"))
    storage = {"serializer": BIG} if version == 3 else {}
    path = write_dense(tmp_path, version, stored, fill_value=fill, **storage)
    assert not (path / "X" / ("c/2/0" if version == 3 else "2.0")).exists()
    support.assert_streams(load(path), values)


@pytest.mark.parametrize("version", [2, 3])
def test_sparse_parts_stored_each_in_its_own_way(tmp_path, version):
    path = write_store(tmp_path, version)
    X = support.read(path).X
    sharded = version == 3
    support.replace_array(path, "X/data", X.data, chunks=(7,), shards=(21,) if sharded else None)
    support.replace_array(path, "X/indices", X.indices.astype(">u2"), chunks=(11,))
    support.replace_array(path, "X/indptr", X.indptr, chunks=(1000,), compressors=None)
    assert_streams_like_anndata(path)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["T", "<U6", ">U6", "S12", "bytes"])
def test_string_types(tmp_path, version, dtype):
    texts = ["", "plain", "café", "Ā€😀", "a b"] * 7 + ["filler"] * 10
    as_bytes = dtype in ["S12", "bytes"]
    items = [text.encode() for text in texts] if as_bytes else texts
    path = write_store(tmp_path, version)
    with support.quietly(), support.open_for_writing(path) as root:
        column = root["obs"].create_array(
            "number",
            shape=(N_OBS,),
            chunks=(4,),
            dtype=zarr.dtype.VariableLengthBytes() if dtype == "bytes" else np.dtype(dtype),
            fill_value=items[-1],
            attributes=encoded_as("string-array"),
            overwrite=True,
        )
        column[:] = np.array(items, dtype=object if dtype == "bytes" else dtype)
    assert column.nchunks_initialized < column.nchunks
    batches = list(load(path))
    streamed = [text for batch in batches for text in batch["obs"]["number"]]
    assert streamed == [texts[row] for row in support.order_of(batches)]
    assert len(streamed) == N_OBS


@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_store_with_nan_attributes(tmp_path, version):
    path = write_store(tmp_path, version)
    with support.quietly():
        zarr.open_group(path / "X").attrs["range"] = [np.nan, -np.inf]
        zarr.consolidate_metadata(path)
    assert_streams_like_anndata(path)


@pytest.mark.parametrize(
    ("version", "storage", "cause"),
    [
        (2, {"compressors": numcodecs.BZ2()}, "codec bz2"),
        (2, {"filters": [numcodecs.Shuffle(4), numcodecs.Delta("i4")]}, "codec delta"),
        (2, {"filters": [numcodecs.Delta("i4")]}, "codec delta"),
        (2, {"filters": [numcodecs.Base64()]}, "codec base64"),
        (3, {"filters": [from_numcodecs("delta", dtype="f4")], "serializer": BIG}, "big-endian"),
        (3, {"filters": [from_numcodecs("delta", dtype="f4"), TURNED]}, "transpose after"),
        (3, {"compressors": [from_numcodecs("lzma")], "shards": SHARDS}, "codec numcodecs.lzma"),
    ],
)
def test_unsupported_codec_is_named(tmp_path, version, storage, cause):
    if cause == "transpose after" and support.IS_OLD_ZARR:
        pytest.skip("this zarr cannot write such an array")
    path = write_dense(tmp_path, version, **storage)
    assert_fails(lambda: load(path), annfeed.FormatError, path, "X", cause, "rewrite the array")


def test_unsupported_codec_elsewhere_does_no_harm(tmp_path):
    path = write_store(tmp_path, 2)
    support.replace_array(path, "obs/number", np.arange(N_OBS), compressors=numcodecs.BZ2())
    expected = support.read(path)
    support.assert_streams(load(path, obs=["label"]), expected.X, expected.obs[["label"]])


@pytest.mark.parametrize("kept", [0, 20, -1])
@pytest.mark.parametrize(
    ("storage", "cause"),
    [
        ({"shards": SHARDS}, "shard X/c/0/1 is cut short"),
        ({"compressors": None}, "bytes"),
        ({}, "zstd"),
    ],
    ids=["shard", "uncompressed", "zstd"],
)
def test_cut_file(tmp_path, storage, cause, kept):
    path = write_dense(tmp_path, **storage)
    file = path / "X/c/0/1"
    file.write_bytes(file.read_bytes()[:kept])
    assert_fails(lambda: load(path), annfeed.CorruptDataError, path, "X", cause, "write it again")


@pytest.mark.parametrize("position", [3, -10], ids=["chunk", "index"])
def test_flipped_bit_under_crc32c(tmp_path, position):
    path = write_dense(tmp_path, shards=SHARDS, compressors=codecs.Crc32cCodec())
    file = path / "X/c/0/0"
    contents = bytearray(file.read_bytes())
    contents[position] ^= 1
    file.write_bytes(contents)
    assert_fails(lambda: load(path), annfeed.CorruptDataError, path, "X", "crc32c")


@pytest.mark.parametrize("shards", [None, SHARDS], ids=["chunks", "shards"])
def test_lost_file_is_noticed_where_all_chunks_are_promised(tmp_path, shards):
    path = write_dense(tmp_path, shards=shards, config={"write_empty_chunks": True})
    zarr.open_array(path / "X", mode="r+").attrs["annfeed"] = {"all_chunks_stored": True}
    assert_streams_like_anndata(path)
    (path / "X/c/2/1").unlink()
    assert_fails(lambda: load(path), annfeed.CorruptDataError, path, "X", "X/c/2/1 is missing")


@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
@pytest.mark.parametrize("used", [False, True], ids=["new", "used"])
@pytest.mark.parametrize(("version", "shards"), [(2, None), (3, None), (3, SHARDS)])
def test_store_removed_under_an_open_loader(tmp_path, version, shards, used, replaced):
    path = write_dense(tmp_path, version, shards=shards)
    loader = load(path, obs=[])
    if used:
        list(loader)
    shutil.rmtree(path)
    if replaced:
        write_dense(tmp_path, version, np.ones((N_OBS, N_VAR), "f4"), shards=shards)
    assert_fails(lambda: loader, annfeed.CorruptDataError, path, "(X|var)", "replaced or deleted")


def test_cut_metadata(tmp_path):
    path = write_store(tmp_path)
    file = path / "X/data/zarr.json"
    file.write_text(file.read_text()[:50])
    assert_fails(lambda: load(path), annfeed.CorruptDataError, path, "X/data", "not valid JSON")
