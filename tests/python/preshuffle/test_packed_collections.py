"""Packed collections hold what their inputs do, for anndata and for the loader."""

import json

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
import zarr

import annfeed
from program import run, run_json
from shuffled import assert_same_rows, digest, read_collection, shuffle, write_inputs
from support import (
    assert_same_matrix,
    assert_streams,
    concat,
    make_adata,
    make_loader,
    make_matrix,
    quietly,
    read,
    write,
)

PACKED = ["bytes", "annfeed.packed", "crc32c"]


def packed_arrays(path):
    """The arrays of a collection's first dataset that use the codec, each with its checksum."""
    dataset = min(path.glob("dataset_*"))
    found = set()
    for file in dataset.rglob("zarr.json"):
        for sharding in json.loads(file.read_text()).get("codecs", []):
            names = [codec["name"] for codec in sharding["configuration"]["codecs"]]
            if "annfeed.packed" in names:
                assert names == PACKED
                found.add(str(file.parent.relative_to(dataset)))
    return found


def encoding_of(path):
    """What the record says, which the arrays must bear out."""
    name = json.loads((path / "zarr.json").read_text())["attributes"]["annfeed"]["encoding"]
    assert bool(packed_arrays(path)) == (name == "packed")
    return name


def counts():
    matrix = make_matrix(150, 900)
    matrix.data[::500] = 70000
    return matrix


def normalised():
    matrix = make_matrix(150, 200)
    matrix.data = np.log1p(matrix.data)
    return matrix


def both_kinds():
    matrix = make_matrix(300, 200)
    matrix.data[[0, 5000, 9000]] = 0.5, np.nan, -np.inf
    return matrix


def wide():
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(100, size=12000), rng.integers(200_000, size=12000)
    return sp.csr_matrix((rng.integers(1, 3, 12000, "uint8"), (rows, columns)), (100, 200_000))


def genotypes():
    return np.random.default_rng(0).choice([-1, 0, 1, 2], (70, 1000)).astype("int8")


def rare_missing_calls():
    calls = np.random.default_rng(0).choice([-1, 0, 1, 2], (70, 1000), p=[0.01, 0.9, 0.06, 0.03])
    return calls.astype("float32")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture(scope="module")
def studies():
    return [make_adata(40, 30, seed=seed) for seed in range(3)]


@pytest.fixture(scope="module")
def paths(studies, tmp_path_factory):
    return write_inputs(studies, tmp_path_factory.mktemp("studies"))


def assert_holds(path, adatas):
    stored, expected = read_collection(path), concat(adatas)
    assert_same_rows(stored, expected)
    assert_streams(make_loader().add_paths(path), stored.X)


@pytest.mark.parametrize(
    "make", [counts, normalised, both_kinds, wide, genotypes, rare_missing_calls]
)
def test_a_packed_collection_equals_its_input(make, tmp_path, out):
    X = make()
    source = write(make_adata(X=X), tmp_path)
    collection = shuffle(source, out, encoding="packed", obs=[], n_obs_per_chunk=40)
    assert encoding_of(out) == "packed"
    assert collection.verify()
    (dataset,) = collection
    rows = [int(name.split("-")[1]) for name in collection.obs().index]
    with quietly():
        assert_same_matrix(ad.io.read_elem(dataset["X"]), X[rows])
    for chunk_size in 1, 64:
        assert_streams(make_loader(chunk_size=chunk_size, batch_size=4).add_paths(out), X[rows])


def test_every_matrix_is_packed_and_nothing_else(tmp_path, out):
    rng = np.random.default_rng(0)
    adata = make_adata(50, 30)
    adata.raw = adata.copy()
    adata.layers["dense"] = adata.X.toarray().astype("int32")
    adata.obsm["images"] = rng.random((50, 3, 8, 8)).astype("float16")
    adata.obsm["pixels"] = rng.integers(4096, size=(50, 3, 8, 8), dtype="uint16")
    adata.obsm["frame"] = adata.obs[["number"]]
    shuffle(write(adata, tmp_path), out, encoding="packed")
    sparse = {f"{name}/{part}" for name in ("X", "raw/X") for part in ("data", "indices")}
    assert packed_arrays(out) == sparse | {"layers/dense", "obsm/images", "obsm/pixels"}
    stored = read_collection(out)
    assert_same_rows(stored, adata)
    for name in "images", "pixels":
        assert_streams(make_loader().add_paths(out, x=f"obsm/{name}"), stored.obsm[name])


@pytest.mark.parametrize(("packed", "plain"), [("uint8", "float32"), ("float32", "int64")])
def test_packed_and_portable_files_of_other_types_stream_together(packed, plain, tmp_path, out):
    first, second = make_adata(60, dtype=packed), make_adata(30, dtype=plain, seed=1)
    inputs = write_inputs([first, second], tmp_path)
    shuffle(inputs[0], out, encoding="packed", shuffle=False)
    expected = sp.vstack([first.X, second.X], "csr").astype(np.promote_types(packed, plain))
    assert_streams(make_loader().add_paths([out, inputs[1]], obs=[]), expected)


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_chosen_genes_stream_from_a_file_that_anndata_packed(layout, tmp_path):
    adata = make_adata(200, 150, layout=layout, dtype="float64", obs={})
    path = write(adata, tmp_path, "zarr3")
    codecs = [{"name": name} for name in PACKED[1:]]
    with quietly():
        root = zarr.open_group(path, mode="r+", use_consolidated=False)
        ad.io.write_elem(root, "X", adata.X, dataset_kwargs={"compressors": codecs})
    loader = make_loader(batch_size=100, chunk_size=50)
    assert_streams(loader.add_paths(path, var=list(adata.var_names[::-3])), adata.X[:, ::-3])


def test_an_append_keeps_the_encoding_unless_it_names_one(studies, paths, out):
    shuffle(paths[0], out, encoding="packed")
    shuffle(paths[1], out)
    assert encoding_of(out) == "packed"
    assert_holds(out, studies[:2])
    shuffle(paths[2], out, encoding="portable")
    assert encoding_of(out) == "portable"
    assert_holds(out, studies)


def test_the_program_converts_shows_and_keeps_it(studies, paths, out):
    run("shuffle", paths[0], "-o", out)
    assert encoding_of(out) == "portable"
    run("shuffle", paths[1], "-o", out, "--append", "--encoding", "packed")
    run("shuffle", paths[2], "-o", out, "--append")
    assert encoding_of(out) == "packed"
    assert "packed + crc32c" in run_json("info", out)[0]["matrices"][0]["storage"]
    assert_holds(out, studies)


def test_a_copy_is_portable_unless_asked_and_holds_the_same_files(paths, tmp_path):
    portable, packed, copy = (tmp_path / name for name in ("a.zarr", "b.zarr", "c.zarr"))
    shuffle(paths, portable)
    shuffle(paths, packed, encoding="packed")
    shuffle(packed, copy, shuffle=False)
    assert encoding_of(copy) == "portable"
    assert digest(copy / "dataset_0/X") == digest(portable / "dataset_0/X")


def test_the_bytes_depend_on_neither_threads_nor_memory(tmp_path):
    source = write(make_adata(X=both_kinds()), tmp_path)
    shuffle(source, tmp_path / "a.zarr", encoding="packed", threads=1, memory="128KB")
    shuffle(source, tmp_path / "b.zarr", encoding="packed", threads=3)
    assert digest(tmp_path / "a.zarr/dataset_0") == digest(tmp_path / "b.zarr/dataset_0")


def test_objects_are_packed_into_a_store_that_is_no_folder(studies):
    collection = annfeed.DatasetCollection(zarr.open_group({}, mode="w"))
    collection.add_adatas(studies[:1], encoding="packed", shuffle=False, obs=[])
    collection.add_adatas([1], load_adata=studies.__getitem__, shuffle=False, obs=[])
    (dataset,) = collection
    assert dataset["X/data"].compressors[0].to_dict() == {"name": "annfeed.packed"}
    with quietly():
        loader = make_loader().use_collection(collection)
    assert_streams(loader, concat(studies[:2]).X)


def test_conflicts_are_refused_before_anything_is_written(paths, out):
    zstd = [zarr.codecs.ZstdCodec()]
    with pytest.raises(ValueError, match="h5ad files cannot hold"):
        annfeed.DatasetCollection(out, is_collection_h5ad=True).add_adatas(paths, encoding="packed")
    with pytest.raises(ValueError, match="place of a compressor"):
        shuffle(paths, out, encoding="packed", zarr_compressor=zstd)
    with pytest.raises(ValueError, match=r"annfeed\.packed"):
        shuffle(paths, out, zarr_compressor=[{"name": "annfeed.packed"}])
    assert not out.exists()
    shuffle(paths[0], out, encoding="packed")
    before = digest(out)
    with pytest.raises(ValueError, match=r"out\.zarr: the collection is packed"):
        shuffle(paths[1], out, zarr_compressor=zstd)
    assert digest(out) == before


@pytest.mark.parametrize("array", ["data", "indices"])
def test_damage_is_found_and_named(array, paths, out):
    collection = shuffle(paths, out, encoding="packed")
    shard = out / "dataset_0/X" / array / "c/0"
    content = bytearray(shard.read_bytes())
    content[60] ^= 4
    shard.write_bytes(content)
    (problem,) = collection.verify().problems
    assert f"X/{array}" in problem
    with pytest.raises(annfeed.CorruptDataError, match=f"X/{array}"):
        list(make_loader().add_paths(out))
    with pytest.raises(ValueError, match="checksum"):
        read_collection(out)


def test_annbatch_streams_it_with_the_zarrs_pipeline(annbatch, studies, paths, out):
    shuffle(paths, out, encoding="packed", shuffle=False, obs=[])
    with quietly(), zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}):
        loader = annbatch.Loader(
            batch_size=16, chunk_size=8, preload_nchunks=4, preload_to_gpu=False, to=None
        )
        batches = [batch["X"] for batch in loader.use_collection(annbatch.DatasetCollection(out))]
    assert_same_matrix(sp.vstack(batches, "csr"), concat(studies).X)


def test_real_counts_take_at_most_1_35_bytes_a_non_zero(real_data, out):
    source = real_data / "counts/pbmc4k_half.h5ad"
    shuffle(source, out, encoding="packed", shuffle=False)
    X = read(source).X
    size = sum(file.stat().st_size for file in (out / "dataset_0/X").rglob("*") if file.is_file())
    assert size / X.nnz <= 1.35
    assert_streams(make_loader(batch_size=512, chunk_size=128).add_paths(out), X)
