"""HDF5 filter 32026, against the Blosc 2 in hdf5plugin."""

import struct

import h5py
import numpy as np
import pytest

import annfeed
from support import assert_streams, make_adata, make_loader, read, replace_array, write

plugins = pytest.importorskip("hdf5plugin", reason="needs hdf5plugin")

ARRAY = "obsm/array"
COMPRESSORS = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
FILTERS = {"none": 0, "shuffle": 1, "bitshuffle": 2, "delta": 3}
ZEROS, NANS, REPEATED, UNINITIALISED = 1, 2, 3, 4


def blosc2(block_size=0, **settings):
    """hdf5plugin has no argument for the filter's block size."""
    first, _, *rest = plugins.Blosc2(**settings).filter_options
    return {"compression": 32026, "compression_opts": (first, block_size, *rest)}


def counts(shape, dtype="float32"):
    return np.random.default_rng(0).poisson(0.4, shape).astype(dtype)


def write_array(folder, values, frame=None, **storage):
    """With a `frame`, that is the array's only chunk."""
    path = write(make_adata(len(values), 1, obs={}), folder)
    with h5py.File(path, "r+") as root:
        array = root.create_dataset(ARRAY, data=values, **storage)
        if frame is not None:
            array.id.write_direct_chunk((0,) * values.ndim, bytes(frame))
    return path


def stream(path):
    return make_loader(batch_size=4096, chunk_size=512, shuffle=False).add_paths([path], x=ARRAY)


def assert_reads(path, values):
    with h5py.File(path) as root:
        assert root[ARRAY][()].tobytes() == values.tobytes()
    assert np.concatenate([batch["X"] for batch in stream(path)]).tobytes() == values.tobytes()


def stored_frame(path):
    with h5py.File(path) as root:
        skipped, frame = root[ARRAY].id.read_direct_chunk((0,) * root[ARRAY].ndim)
    assert not skipped
    return bytearray(frame)


def assert_fails(kind, path, *words):
    with pytest.raises(kind) as failure:
        list(stream(path))
    for word in (str(path), ARRAY, "blosc2", *words):
        assert word in str(failure.value)


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("cname", COMPRESSORS)
def test_sparse_matrices_stream(tmp_path, cname, filters):
    adata = make_adata(600, 200)
    path = write(adata, tmp_path)
    storage = blosc2(5000, cname=cname, filters=FILTERS[filters])
    for part in ["data", "indices", "indptr"]:
        values = getattr(adata.X, part)
        replace_array(path, f"X/{part}", values, chunks=(len(values) * 3 // 7,), **storage)
    assert_streams(make_loader().add_paths([path]), adata.X, adata.obs)


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64", "complex128"])
def test_dense_matrices_stream(tmp_path, dtype, filters):
    X = counts((130, 101), dtype)
    storage = blosc2(1000, cname="zstd", filters=FILTERS[filters])
    assert_reads(write_array(tmp_path, X, chunks=(53, 45), **storage), X)


@pytest.mark.parametrize("block_size", [0, 16, 700, 4000])
@pytest.mark.parametrize("chunks", [(9, 3, 11, 13), (16, 1, 8, 8), (1, 2, 5, 13), (20, 3, 1, 1)])
def test_images_stream(tmp_path, chunks, block_size):
    images = np.arange(20 * 3 * 11 * 13, dtype="int32").reshape(20, 3, 11, 13)
    path = write_array(tmp_path, images, chunks=chunks, **blosc2(block_size, cname="lz4"))
    assert_reads(path, images)


@pytest.mark.parametrize("clevel", [1, 5, 9])
def test_long_and_far_matches_of_blosclz_stream(tmp_path, clevel):
    row = np.random.default_rng(0).integers(0, 256, 600, dtype="uint8")
    X = np.tile(np.concatenate([row, np.tile(row[:3], 3000)]), (40, 1))
    storage = blosc2(1 << 20, clevel=clevel, filters=0)
    path = write_array(tmp_path, X, chunks=X.shape, **storage)
    assert len(stored_frame(path)) < X.nbytes / 4
    assert_reads(path, X)


CONTENTS = {
    "zeros": np.zeros((200, 50), "float32"),
    "NaN": np.full((200, 50), np.nan),
    "one value": np.full((200, 50), 0x01020304, "int32"),
    "noise": np.random.default_rng(0).integers(0, 256, (200, 50), dtype="uint8"),
    "noise in one byte": np.random.default_rng(0).integers(0, 256, (200, 50), dtype="int32"),
}


@pytest.mark.parametrize("clevel", [0, 5])
@pytest.mark.parametrize("contents", CONTENTS)
def test_runs_and_stored_bytes_stream(tmp_path, contents, clevel):
    X = CONTENTS[contents]
    assert_reads(write_array(tmp_path, X, chunks=(90, 50), **blosc2(4096, clevel=clevel)), X)


def test_truncated_precision_streams(tmp_path):
    X = counts((100, 50))
    path = write_array(tmp_path, X, chunks=X.shape, **blosc2())
    frame = stored_frame(path)
    frame[header_size(frame) + 16] = plugins.Blosc2.TRUNC_PREC
    assert_reads(write_array(tmp_path, X, frame, chunks=X.shape, **blosc2()), X)


@pytest.mark.parametrize("others", [{"shuffle": True}, {"fletcher32": True}])
def test_other_filters_beside_it_stream(tmp_path, others):
    X = counts((130, 101))
    assert_reads(write_array(tmp_path, X, chunks=(53, 45), **blosc2(1000), **others), X)


# hdf5plugin itself crashes on strings of variable length.
@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("length", [7, 24, 300])
def test_strings_stream(tmp_path, length, filters):
    notes = [f"{row % 17}é" + "x" * (row % (length - 3)) for row in range(500)]
    adata = make_adata(500, 3, obs={"note": np.zeros(500)})
    path = write(adata, tmp_path)
    storage = blosc2(130 * length, cname="lz4", filters=FILTERS[filters])
    values = np.array([note.encode() for note in notes], h5py.string_dtype(length=length))
    replace_array(path, "obs/note", values, chunks=(333,), **storage)
    with h5py.File(path, "r+") as root:
        root["obs/note"].attrs["encoding-type"] = "string-array"
    assert list(read(path).obs["note"]) == notes
    assert_streams(make_loader().add_paths([path]), adata.X, adata.obs.assign(note=notes))


# python-blosc2 makes the frames below, which people store with write_direct_chunk.


def header_size(frame):
    return int.from_bytes(frame[11:15], "big")


def make_chunk(size, body=b"", *, type_size=4, run=0):
    flags = 0x05 if run else 0x07
    fields = struct.pack("<4B3i", 5, 1, flags, type_size, size, size, 32 + len(body))
    return fields + bytes(15) + bytes([run << 4]) + body


def reframe(frame, chunks, chunk_size):
    """Keep the header and trailer. A chunk is bytes, or the kind of a run in the offsets."""
    body, offsets = b"", b""
    for chunk in chunks:
        is_run = isinstance(chunk, int)
        offsets += struct.pack("<Q", (0x80 | chunk) << 56 if is_run else len(body))
        body += b"" if is_run else chunk
    trailer = frame[-int.from_bytes(frame[-22:-18], "big") :]
    index = make_chunk(len(offsets), offsets, type_size=8)
    frame = frame[: header_size(frame)] + body + index + trailer
    struct.pack_into(">Q", frame, 16, len(frame))
    struct.pack_into(">QBQ", frame, 30, len(chunks) * chunk_size, 0xD3, len(body))
    struct.pack_into(">i", frame, 58, chunk_size)
    return frame


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("run", "value", "in_offsets"),
    [
        *((ZEROS, 0, in_offsets) for in_offsets in [False, True]),
        *((NANS, np.nan, in_offsets) for in_offsets in [False, True]),
        (REPEATED, 1.1, False),
    ],
)
def test_chunks_of_one_value_stream(tmp_path, dtype, run, value, in_offsets):
    X = np.full((30, 7), value, dtype)
    storage = {"chunks": X.shape, **blosc2()}
    body = X[0, 0].tobytes() if run == REPEATED else b""
    chunk = run if in_offsets else make_chunk(X.nbytes, body, type_size=X.itemsize, run=run)
    frame = reframe(stored_frame(write_array(tmp_path, X, **storage)), [chunk], X.nbytes)
    assert_reads(write_array(tmp_path, X, frame, **storage), X)


def test_a_frame_of_several_chunks_streams(tmp_path):
    X = np.arange(11 * 9, dtype="int32").reshape(11, 9)
    X[7:, 5:] = 0
    storage = {"chunks": X.shape, **blosc2()}
    frame = stored_frame(write_array(tmp_path, X, **storage))
    shapes = frame.index(b"\x92\xd2")
    struct.pack_into(">" + "BBiBi" * 2, frame, shapes, *b"\x92\xd2\7\xd2\5\x92\xd2\4\xd2\3")
    struct.pack_into(">i", frame, 53, 4 * 3 * 4)
    chunks = []
    for tile in [X[:7, :5], X[:7, 5:], X[7:, :5]]:
        padded = np.full((8, 6), -1, "int32")
        padded[: len(tile), : tile.shape[1]] = tile
        chunk = bytearray(make_chunk(192, padded.reshape(2, 4, 2, 3).swapaxes(1, 2).tobytes()))
        struct.pack_into("<i", chunk, 8, 4 * 3 * 4)
        chunks.append(bytes(chunk))
    frame = reframe(frame, [*chunks, ZEROS], 192)
    assert_reads(write_array(tmp_path, X, frame, **storage), X)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({0: 7}, "version 7"),
        ({2: 0xC5, 22: 33}, "codec plug-in 33"),
        ({2: 0xA5}, "compressor 5"),
        ({16: 35}, "filter 35 (bytedelta)"),
        ({16: 1, 17: 3}, "delta after another filter"),
        ({29: 2}, "a shuffle with the setting 2"),
        ({30: 1}, "blocks of variable length"),
        ({31: 1}, "a dictionary"),
        ({31: 0x80}, "the flags 0x0080"),
        ({12: 32, 13: 0, 31: UNINITIALISED << 4}, "uninitialised values"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, changes, name):
    X = counts((100, 50))
    storage = {"chunks": X.shape, **blosc2()}
    frame = stored_frame(write_array(tmp_path, X, **storage))
    for place, byte in changes.items():
        frame[header_size(frame) + place] = byte
    assert_fails(annfeed.FormatError, write_array(tmp_path, X, frame, **storage), name)


@pytest.mark.parametrize("damage", ["cut", "other size", "other shape", "stream"])
def test_a_damaged_frame_is_an_error(tmp_path, damage):
    X = counts((100, 50))
    storage = {"chunks": X.shape, **blosc2(cname="zlib")}
    frame = stored_frame(write_array(tmp_path, X, **storage))
    if damage == "cut":
        del frame[-1]
    elif damage == "other size":
        frame = stored_frame(write_array(tmp_path, X[:99], chunks=(99, 50), **blosc2()))
    elif damage == "other shape":
        frame[frame.index(b"\x92\xd2") + 5] += 1
    else:
        frame[len(frame) // 2] ^= 0x10
    assert_fails(annfeed.CorruptDataError, write_array(tmp_path, X, frame, **storage))
