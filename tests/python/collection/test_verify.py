"""`annfeed verify` on sound files, and on collections with flipped bytes and cut or lost files."""

import json
import shutil

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import support
from program import run, run_json

ROWS, GENES = 300, 40


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    adata = support.make_adata(ROWS, GENES)
    adata.obsm["embedding"] = support.make_matrix(ROWS, 5, layout="dense")
    sizes = "--chunk-rows", 8, "--shard-size", 40, "--dataset-size", ROWS // 2
    run("shuffle", support.write(adata, folder), "-o", folder / "sound.zarr", "--seed", 1, *sizes)
    return folder / "sound.zarr"


@pytest.fixture
def collection(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy.zarr")


def problems_of(path, *options):
    return run_json("verify", path, *options, status=1)["problems"]


def assert_one_problem(path, *words):
    [problem] = problems_of(path)
    for word in (str(path), *words):
        assert word in problem


def flip(file, *offsets):
    data = bytearray(file.read_bytes())
    for offset in offsets:
        data[offset] ^= 0x10
    file.write_bytes(data)


def edit_metadata(node, change):
    document = json.loads((node / "zarr.json").read_text())
    change(document)
    (node / "zarr.json").write_text(json.dumps(document))


def shards_of(path):
    return sorted(f for f in path.rglob("*") if f.is_file() and "c" in f.relative_to(path).parts)


def chunk_extents(shard):
    """From the shard's own index: (offset, size) of each stored chunk."""
    array = next(folder for folder in shard.parents if (folder / "zarr.json").exists())
    document = json.loads((array / "zarr.json").read_text())
    outer = document["chunk_grid"]["configuration"]["chunk_shape"][0]
    count = outer // document["codecs"][0]["configuration"]["chunk_shape"][0]
    index = np.frombuffer(shard.read_bytes()[-16 * count - 4 : -4], "<i8").reshape(-1, 2)
    return index[index[:, 0] >= 0].tolist()


def test_a_sound_collection_is_read_to_the_last_byte(sound):
    extents = [extent for shard in shards_of(sound) for extent in chunk_extents(shard)]
    arrays = sum('"node_type":"array"' in file.read_text() for file in sound.rglob("zarr.json"))
    assert run_json("verify", sound) == {
        "path": str(sound),
        "problems": [],
        "rows": ROWS,
        "arrays": arrays,
        "chunks": len(extents),
        "chunks_without_checksum": 0,
        "bytes": sum(size for _, size in extents),
    }
    result = run("verify", sound)
    assert result.stdout.startswith(f"{sound}: no problems; read {ROWS} rows")
    assert result.stderr == ""


def test_every_chunk_with_a_flipped_byte_is_listed_in_a_fixed_order(collection):
    rng = np.random.default_rng(0)
    damaged = 0
    for shard in shards_of(collection):
        extents = chunk_extents(shard)
        flip(shard, *(offset + rng.integers(size) for offset, size in extents))
        damaged += len(extents)
    problems = problems_of(collection, "--threads", 4)
    assert len(set(problems)) == len(problems) == damaged
    assert all("crc32c" in problem for problem in problems)
    assert problems == problems_of(collection, "--threads", 1)


def test_a_problem_names_the_element_and_the_chunk(collection):
    shard = collection / "dataset_1/X/data/c/0"
    flip(shard, chunk_extents(shard)[2][0] + 20)
    problem, closing = run("verify", collection, status=1).stdout.splitlines()
    assert problem.startswith(f"{collection}: dataset_1/X/data: chunk 2: crc32c")
    assert closing.startswith(f"{collection}: 1 problem; ")


@pytest.mark.parametrize(
    "harm",
    [
        lambda shard: shard.unlink(),
        lambda shard: shard.write_bytes(b""),
        lambda shard: shard.write_bytes(shard.read_bytes()[:-7]),
        lambda shard: flip(shard, -10),
    ],
    ids=["lost", "emptied", "cut", "index"],
)
def test_a_lost_or_broken_shard_is_one_problem(collection, harm):
    keys = [str(shard.relative_to(collection)) for shard in shards_of(collection)]
    for key in keys:
        harm(collection / key)
    problems = problems_of(collection)
    assert len(problems) == len(keys)
    for key in keys:
        assert sum(f"{key} is" in problem for problem in problems) == 1


NODES = ["", "/X", "/X/indptr", "/obs", "/obs/label", "/obs/label/codes", "/obs/_index", "/var"]


@pytest.mark.parametrize("node", [*NODES, "/obsm/embedding", "/obsm", "/layers"])
def test_lost_or_broken_metadata_is_one_problem(collection, node):
    document = collection / f"dataset_1{node}/zarr.json"
    document.write_bytes(document.read_bytes()[:30])
    assert_one_problem(collection, f"dataset_1{node}: zarr.json is not valid JSON")
    document.unlink()
    assert_one_problem(collection, f"dataset_1{node}: its zarr.json is missing")


@pytest.mark.parametrize("node", [*NODES, "/obsm/embedding", "/obsm", "/layers", "/varp"])
def test_a_node_that_is_gone_is_one_problem(collection, node):
    shutil.rmtree(collection / f"dataset_1{node}")
    assert_one_problem(collection, f"dataset_1{node}: ")


def test_the_datasets_beside_a_lost_one_are_still_read(collection):
    shutil.rmtree(collection / "dataset_0")
    flip(collection / "dataset_1/X/data/c/0", 20)
    lost, flipped = problems_of(collection)
    assert "dataset_0: this dataset is listed but not there" in lost
    assert "dataset_1/X/data: chunk 0" in flipped


def test_a_broken_root_is_a_problem_and_a_wrong_path_a_failure(collection):
    flip(collection / "zarr.json", 0)
    assert_one_problem(collection, "not valid JSON")
    assert "no such file" in run_json("verify", collection / "nowhere", status=1)["error"]
    run("verify", collection, collection, status=2)


def test_another_row_total_is_only_a_note(collection):
    shorter = support.read(collection / "dataset_1")[:100].copy()
    ad.io.write_elem(zarr.open_group(collection, mode="r+"), "dataset_1", shorter)
    assert f"it has {ROWS - 50} rows, and had {ROWS}" in run("verify", collection).stderr


def test_a_matrix_that_is_narrower_than_its_indices_is_reported(collection):
    edit_metadata(
        collection / "dataset_0/X", lambda x: x["attributes"].update(shape=[150, 1], annfeed={})
    )
    *chunks, width = problems_of(collection)
    assert chunks
    assert all("X/indices" in each and "outside 0 to 0" in each for each in chunks)
    assert f"dataset_0/X: it has 1 columns but var lists {GENES}" in width


def with_item(at, value):
    return lambda values: np.concatenate([values[:at], [value], values[at + 1 :]]).astype("i4")


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("X/indptr", with_item(7, 0), "X: row 6: indptr decreases"),
        ("X/indptr", with_item(100, 10**6), "indptr points past the end"),
        ("X/indices", with_item(9, 20), "X/indices: chunk 0: it holds an index outside 0 to 19"),
        ("X/indices", with_item(9, -1), "outside 0 to 19"),
        ("X/data", lambda values: values[1:], "but indices has"),
        ("obs/label/codes", with_item(5, 3), "row 5: code 3 is not one of the 3 categories"),
        ("obs/number", lambda values: values[1:], "it has 99 rows but the index has 100"),
        ("layers/dense", lambda values: values[1:], "it has 99 rows but obs lists 100"),
        ("layers/dense", lambda values: values[:, 1:], "it has 19 columns but var lists 20"),
    ],
)
def test_a_fault_of_structure_is_found_without_checksums(tmp_path, name, change, words):
    adata = support.make_adata()
    adata.layers["dense"] = adata.X.toarray()
    path = support.write(adata, tmp_path)
    with h5py.File(path) as file:
        values = file[name][...]
    support.replace_array(path, name, change(values))
    assert_one_problem(path, words)


def test_what_anndata_writes_is_sound(tmp_path, file_format):
    adata = support.make_adata(layout="csc")
    adata.obsm["frame"] = pd.DataFrame({"a": np.zeros(100)}, index=adata.obs_names)
    adata.uns.update(nothing=None, text="a", number=1, table=np.array([["a", "b"]], dtype=object))
    result = run("verify", support.write(adata, tmp_path, file_format))
    assert "no problems; read 100 rows" in result.stdout
    assert "have no checksum" in result.stdout


def test_a_loop_of_links_ends(tmp_path):
    path = support.write(support.make_adata(), tmp_path)
    with h5py.File(path, "r+") as file:
        file["uns/a"] = file["uns/b"] = h5py.SoftLink("/uns")
    assert_one_problem(path, "loop")
