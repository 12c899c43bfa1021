"""The packed codec follows its specification, and works in plain Zarr."""

import json
import pickle
import re
import tomllib

import anndata as ad
import numpy as np
import pytest
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

import annfeed
import manual
import packed_reference
from annfeed import _core, _registration
from annfeed.codec import PackedCodec
from manual import ROOT
from shuffled import shuffle
from support import (
    assert_streams,
    make_adata,
    make_loader,
    make_matrix,
    quietly,
    replace_array,
    run_python,
    write,
)

CHECKED = [PackedCodec(), Crc32cCodec()]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PACKABLE = ["bool", *INTEGERS, "float32", "float64"]
LENGTH = 2 * 8192 + 300


def shapes_of_data():
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.6, LENGTH)
    outliers = np.where(rng.random(LENGTH) < 0.002, rng.integers(2**23, size=LENGTH), counts)
    return {
        "constant": np.full(LENGTH, 7),
        "counts": counts,
        "signed": counts - 2,
        "missing calls": np.where(rng.random(LENGTH) < 0.02, -1, counts.clip(max=3) - 1),
        "outliers": outliers,
        "far patches": np.where(np.arange(LENGTH) % 300 == 280, 7, counts % 2),
        "indices": np.cumsum(rng.geometric(0.05, LENGTH)) % 30_000,
        "wide indices": np.cumsum(rng.geometric(0.002, LENGTH)) % 1_200_000,
        "every width": rng.integers(1 << (np.arange(LENGTH) // 128 % 24)),
    }


@pytest.mark.parametrize("dtype", [*PACKABLE, "float16", "complex64", "complex128"])
def test_a_decoder_written_from_the_specification_reads_what_the_library_writes(dtype):
    for name, numbers in shapes_of_data().items():
        with np.errstate(over="ignore"):
            items = numbers.astype(dtype)
        chunk = _core.pack(items.tobytes(), dtype)
        decoded = packed_reference.decode(chunk)
        assert (decoded.dtype, decoded.tobytes()) == (items.dtype, items.tobytes()), name
        if dtype in ("int32", "int64", "float32", "float64") or name == "counts":
            for segment, _ in packed_reference.segments_of(chunk)[1]:
                assert packed_reference.holds_blosc(segment) == (dtype not in PACKABLE), name


def test_the_example_in_the_specification_decodes_as_it_says():
    page = ROOT / "docs/internals/packed.md"
    [chunk] = [manual.listed_bytes(block) for block in manual.blocks(page) if block.kind == "hex"]
    listed, size = re.search(r"uint16 items ([\d, ]+), in (\d+) bytes", page.read_text()).groups()
    items = np.array(listed.split(", "), "uint16")
    assert len(chunk) == int(size)
    assert _core.unpack(chunk, items.nbytes) == items.tobytes()
    np.testing.assert_array_equal(packed_reference.decode(chunk), items)


@pytest.mark.parametrize("shards", [None, (80, 300)])
@pytest.mark.parametrize("pipeline", ["zarr", "zarrs"])
def test_zarr_writes_and_changes_arrays_that_the_loader_reads(pipeline, shards, tmp_path):
    settings = {}
    if pipeline == "zarrs":
        pytest.importorskip("zarrs", reason="needs zarrs, and so Python 3.12 or later")
        settings = {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}
    X = make_matrix(100, 300, layout="dense")
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=3)
    with quietly(), zarr.config.set(settings):
        array = root.create_array("X", data=X, chunks=(40, 300), shards=shards, compressors=CHECKED)
        array[45, 7] = X[45, 7] = 0.25
        np.testing.assert_array_equal(zarr.open_array(tmp_path / "a.zarr/X")[30:95], X[30:95])
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(array))[:], X)
    assert_streams(make_loader().add_dataset(array), X)


@pytest.mark.parametrize("dtype", ["bool", "uint16", "float64", "complex64"])
def test_the_loader_reads_big_endian_chunks_too(dtype, tmp_path):
    X = make_matrix(20, 300, layout="dense", dtype=dtype)
    path = write(make_adata(X=X, obs={}), tmp_path, "zarr3")
    big_endian = zarr.codecs.BytesCodec(endian="big")
    replace_array(path, "X", X, serializer=big_endian, compressors=CHECKED)
    assert_streams(make_loader().add_paths(path), X)


def test_anndata_can_pack_all_of_a_file_with_its_strings(tmp_path):
    adata = make_adata(60, 30)
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=3)
    with quietly(), ad.settings.override(allow_write_nullable_strings=True):
        ad.io.write_elem(root, "/", adata, dataset_kwargs={"compressors": CHECKED})
        assert list(ad.io.read_elem(root["obs"]).index) == list(adata.obs_names)
    assert root["X/data"].compressors[0] == PackedCodec()
    assert_streams(make_loader().add_paths(tmp_path / "a.zarr"), adata.X, adata.obs)


def test_a_malformed_chunk_raises_our_error(tmp_path):
    items = np.arange(1000, dtype="int32")
    array = zarr.create_array(tmp_path, data=items, chunks=(1000,), compressors=[PackedCodec()])
    file = tmp_path / "c/0"
    chunk = file.read_bytes()
    for damaged in chunk[:-1], b"\3" + chunk[1:], _core.pack(items[:999].tobytes(), "int32"):
        file.write_bytes(damaged)
        with pytest.raises(annfeed.CorruptDataError, match=r"packed: .*annfeed verify"):
            array[:]


def test_misuse_is_refused(tmp_path):
    with pytest.raises(ValueError, match="first of an array's compressors"):
        zarr.create_array({}, data=np.ones(1000), compressors=[ZstdCodec(), PackedCodec()])
    zarr.create_array(tmp_path, shape=(1,), dtype="int8", compressors=[PackedCodec()])
    document = json.loads((tmp_path / "zarr.json").read_text())
    document["codecs"][1]["configuration"] = {"version": 2}
    (tmp_path / "zarr.json").write_text(json.dumps(document))
    with pytest.raises(annfeed.FormatError, match="upgrade annfeed"):
        zarr.open_array(tmp_path)


def test_zarr_finds_the_codec_although_annfeed_came_first_and_did_not_import_it(tmp_path):
    adata = make_adata()
    shuffle(write(adata, tmp_path), tmp_path / "out.zarr", encoding="packed")
    code = """
        import annfeed
        assert "zarr" not in sys.modules
        import zarr
        print(int(zarr.open_array(sys.argv[1])[:].sum()))
    """
    assert int(run_python(code, tmp_path / "out.zarr/dataset_0/X/data")) == adata.X.sum()


def test_an_installation_declares_the_entry_point_that_a_checkout_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (entry,) = _registration._Uninstalled().entry_points
    assert project["entry-points"] == {entry.group: {entry.name: entry.value}}
    assert entry.load() is PackedCodec
