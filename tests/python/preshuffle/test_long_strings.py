"""Text that a small budget cannot hold a chunk of is preshuffled a piece at a time."""

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, GzipCodec, ZstdCodec

import annfeed
from program import run
from shuffled import read_collection, shuffle
from support import make_adata, open_for_writing, quietly, write

ROWS = 700
SMALL = {"memory": "16MB", "threads": 2}


def make_texts(seed=0):
    """Short and empty strings, with a stretch of long ones that compress well and badly."""
    rng = np.random.default_rng(seed)
    texts = [f"é{row}" * (row % 3) for row in range(ROWS)]
    for row in range(300, 360):
        size = int(rng.integers(1, 40_000))
        texts[row] = rng.bytes(size).hex() if row % 2 else f"{row}," * (size // 2)
    return texts


def write_texts(folder, texts, file_format, **storage):
    adata = make_adata(ROWS, 3, obs={"text": np.arange(ROWS), "again": np.arange(ROWS)})
    path = write(adata, folder, file_format)
    with quietly(), open_for_writing(path) as root:
        for name, values in ("text", texts), ("again", texts[::-1]):
            del root["obs"][name]
            if file_format == "h5ad":
                array = root["obs"].create_dataset(name, data=np.array(values, object), **storage)
            else:
                array = root["obs"].create_array(name, shape=(ROWS,), dtype=str, **storage)
                array[:] = values
            array.attrs.update({"encoding-type": "string-array", "encoding-version": "0.2.0"})
    return path, adata.obs_names


def files_of(collection):
    paths = (path for path in collection.glob("dataset_*/obs/**/*") if path.is_file())
    return {path.relative_to(collection): path.read_bytes() for path in paths}


STORAGES = {
    "h5ad": ("h5ad", {}),
    "h5ad gzip": ("h5ad", {"chunks": (330,), "compression": "gzip"}),
    "plain": ("zarr3", {"chunks": (ROWS,), "compressors": None}),
    "zstd": ("zarr3", {"chunks": (330,), "compressors": ZstdCodec(checksum=True)}),
    "shards": (
        "zarr3",
        {"chunks": (400,), "shards": (800,), "compressors": [ZstdCodec(), Crc32cCodec()]},
    ),
    "gzip": ("zarr3", {"chunks": (ROWS,), "compressors": GzipCodec()}),
    "blosc zstd": ("zarr3", {"chunks": (ROWS,), "compressors": BloscCodec(typesize=4)}),
    "blosc lz4": ("zarr2", {"chunks": (ROWS,), "compressors": numcodecs.Blosc()}),
    "blosc bits": ("zarr2", {"chunks": (ROWS,), "compressors": numcodecs.Blosc("zlib", 1, 2)}),
    "blosc copied": ("zarr2", {"chunks": (ROWS,), "compressors": numcodecs.Blosc(clevel=0)}),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_long_strings_keep_their_rows(tmp_path, storage):
    texts = make_texts()
    path, names = write_texts(tmp_path, texts, STORAGES[storage][0], **STORAGES[storage][1])
    shuffle([path], tmp_path / "out.zarr", **SMALL)
    obs = read_collection(tmp_path / "out.zarr").obs.loc[names]
    assert obs["text"].tolist() == texts
    assert obs["again"].tolist() == texts[::-1]


@pytest.mark.parametrize("order", [{}, {"shuffle": False}])
def test_long_strings_are_written_alike_with_any_budget_and_in_small_chunks(tmp_path, order):
    texts = make_texts(1)
    path, _ = write_texts(tmp_path, texts, "h5ad")
    shuffle([path], tmp_path / "small.zarr", **SMALL, **order)
    shuffle([path], tmp_path / "large.zarr", memory="2GB", threads=1, **order)
    assert files_of(tmp_path / "small.zarr") == files_of(tmp_path / "large.zarr")
    obs = zarr.open_group(tmp_path / "small.zarr/dataset_0/obs", mode="r")
    assert obs["text"].chunks[0] * max(map(len, texts)) < 2**20
    assert obs[obs.attrs["_index"]].chunks == (ROWS,)


def test_long_names_that_repeat_are_told_apart(tmp_path):
    adata = make_adata(ROWS, 3)
    names = [f"{row % 500}{'n' * 3000}" for row in range(ROWS)]
    with quietly():
        adata.obs_names = names
        shuffle([write(adata, tmp_path)], tmp_path / "out.zarr", shuffle=False, **SMALL)
    expected = names[:500] + [f"{name}-1" for name in names[500:]]
    assert read_collection(tmp_path / "out.zarr").obs_names.tolist() == expected


@pytest.mark.parametrize(
    ("storage", "damage"),
    [(name, "cut") for name in ("plain", "zstd", "blosc lz4", "blosc copied")]
    + [("zstd", "changed"), ("shards", "changed")],
)
def test_damage_in_a_long_chunk_is_an_error(tmp_path, storage, damage):
    path, _ = write_texts(tmp_path, make_texts(), STORAGES[storage][0], **STORAGES[storage][1])
    chunk = max((path / "obs/text").rglob("[0-9]"), key=lambda file: file.stat().st_size)
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content if damage == "changed" else chunk.read_bytes()[:-5000])
    with pytest.raises(annfeed.CorruptDataError, match=r"obs/text: chunk \d"):
        shuffle([path], tmp_path / "out.zarr", **SMALL)


def test_many_columns_get_shorter_chunks(tmp_path):
    values = np.random.default_rng(0).integers(0, 99, (300, 4000), "int8")
    adata = make_adata(4000, 2, obs={f"c{number}": each for number, each in enumerate(values)})
    run("shuffle", write(adata, tmp_path), "-o", tmp_path / "out.zarr", "--keep-order")
    array = zarr.open_array(tmp_path / "out.zarr/dataset_0/obs/c299", mode="r")
    np.testing.assert_array_equal(array[:], values[299])
    assert array.chunks[0] < 2000
