"""Rows cost about their own bytes, nothing is read twice, and all that is read is checked."""

import json
import shutil
import struct
from pathlib import Path

import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

import annfeed
from annfeed.samplers import RandomSampler, SequentialSampler
from shuffled import shuffle
from support import (
    assert_batches_hold,
    assert_streams,
    make_adata,
    make_matrix,
    replace_array,
    run_python,
    write,
)

ROWS = 4096
PROCESS_IO = Path("/proc/self/io")


def counts(rows=ROWS, width=3000):
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(rng.random((rows, width), np.float32) < rng.random((rows, 1)) * 0.3)
    return sp.csr_matrix((rng.geometric(0.5, X.nnz), X.indices, X.indptr), X.shape, "float32")


def collection(X, folder, name="c", **arguments):
    source = write(make_adata(X=X, obs={}), folder, name=name)
    shuffle(source, folder / f"{name}.zarr", shuffle=False, **{"encoding": "packed", **arguments})
    return folder / f"{name}.zarr"


@pytest.fixture(scope="module")
def collections(tmp_path_factory):
    folder, X = tmp_path_factory.mktemp("bytes"), counts()
    return X, {name: collection(X, folder, name, encoding=name) for name in ("packed", "portable")}


def stored_bytes(path):
    """Of the values and indices, without the shards' indexes."""
    total = 0
    for shard in path.glob("dataset_*/X/**/c/*"):
        if "indptr" not in shard.parts:
            shard = shard if shard.is_file() else shard / "0"
            array = zarr.open_array(next(p for p in shard.parents if p.name == "c").parent)
            total += shard.stat().st_size - 16 * (array.shards[0] // array.chunks[0]) - 28
    return total


def folder_bytes(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def bytes_of_an_epoch(path, X, sampler, **arguments):
    """The second, in which the indexes are at hand."""
    loader = annfeed.Loader(batch_sampler=sampler, return_index=True, **arguments)
    loader.add_paths(path, obs=[])
    assert_batches_hold(list(loader), X)
    before = loader.stats()["bytes_read"]
    batches = list(loader)
    assert_batches_hold(batches, X)
    return loader.stats()["bytes_read"] - before, sum(batch["X"].shape[0] for batch in batches)


def sampler(chunk_size, window, **arguments):
    rng = np.random.default_rng(1)
    return RandomSampler(chunk_size, window // chunk_size, 64, rng=rng, **arguments)


@pytest.mark.parametrize("how", ["random", "mask", "weights"])
def test_a_scattered_row_costs_a_few_times_its_own_bytes(collections, how):
    X, paths = collections
    few = np.random.default_rng(2).random(ROWS) < 0.1
    chosen = {
        "random": lambda: sampler(1, 128),
        "mask": lambda: sampler(64, 128, mask=few),
        "weights": lambda: sampler(64, 128, weights=np.where(few, 9, 1)),
    }[how]()
    read, rows = bytes_of_an_epoch(paths["packed"], X, chosen)
    assert read / rows < 3.5 * stored_bytes(paths["packed"]) / ROWS


@pytest.mark.parametrize("kind", ["fractions", "dense", "long", "wide"])
def test_so_do_other_kinds_of_rows(tmp_path, kind):
    X = counts(1024, 8000)
    if kind == "fractions":
        X.data[: X.nnz // 2] = np.log1p(X.data[: X.nnz // 2])
    elif kind == "dense":
        X = X[:, :1500].toarray()
    elif kind == "long":  # with more segments in a chunk than are remembered
        X = X[:256].toarray()
    else:
        X = sp.csr_matrix((X.data, X.indices * 20, X.indptr), (1024, 160_000))
    path = collection(X, tmp_path, n_obs_per_chunk=64)
    read, _ = bytes_of_an_epoch(path, X, sampler(1, 64))
    assert read < 3.5 * stored_bytes(path)


@pytest.mark.parametrize("threads", [1, 3, 64])
@pytest.mark.parametrize("encoding", ["packed", "portable"])
def test_a_window_reads_no_byte_twice(collections, encoding, threads):
    X, paths = collections
    whole = SequentialSampler(ROWS, 1, 64)
    read, _ = bytes_of_an_epoch(paths[encoding], X, whole, threads=threads)
    assert 0.99 * stored_bytes(paths[encoding]) < read <= stored_bytes(paths[encoding])
    read, _ = bytes_of_an_epoch(paths[encoding], X, whole, threads=threads, direct_io=True)
    assert read <= stored_bytes(paths[encoding]) + 4 * 4096


@pytest.mark.parametrize("threads", [1, 128])
def test_runs_of_packed_rows_cost_their_own_bytes(collections, threads):
    X, paths = collections
    read, _ = bytes_of_an_epoch(paths["packed"], X, sampler(512, 1024), threads=threads)
    assert read < 1.01 * stored_bytes(paths["packed"])


def test_scattered_rows_keep_their_names_at_hand_unless_the_cache_is_limited(tmp_path):
    adata = make_adata(X=sp.csr_matrix((60_000, 1), dtype="float32"), obs={})
    adata.obs_names = [f"{row:0900}" for row in range(adata.n_obs)]
    shuffle(write(adata, tmp_path), tmp_path / "c.zarr")
    code = """
        import annfeed
        loader = annfeed.Loader(batch_size=500, chunk_size=1, preload_nchunks=500, shuffle=True)
        batches = iter(loader.add_paths(sys.argv[1]))
        read = [loader.stats()["bytes_read"] for _ in zip(range(8), batches)]
        print(read[7] - read[4])
    """
    assert int(run_python(code, tmp_path / "c.zarr")) == 0
    assert int(run_python(code, tmp_path / "c.zarr", ANNFEED_CACHE_MB="48")) > 0


@pytest.mark.parametrize("array", ["data", "indices"])
def test_no_changed_byte_reaches_a_batch_of_single_rows(tmp_path, array):
    X = counts(96, 2000)
    path = collection(X, tmp_path)
    shard = path / f"dataset_0/X/{array}/c/0"
    content, failures = shard.read_bytes(), 0
    first_chunk = stored_bytes(path) // 8
    places = [*range(0, 150, 7), *range(150, first_chunk, first_chunk // 40)]
    for place in places:
        shard.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        loader = annfeed.Loader(batch_sampler=RandomSampler(1, 1, 1), return_index=True)
        try:
            for batch in loader.add_paths(path, obs=[]):
                assert_batches_hold([batch], X)
        except annfeed.CorruptDataError as error:
            assert f"X/{array}: chunk" in str(error)  # noqa: PT017
            failures += 1
    assert failures == len(places)


def test_rows_that_zarr_changes_are_read_as_they_are_now(collections, tmp_path):
    X, paths = collections[0].copy(), collections[1]
    path = shutil.copytree(paths["packed"], tmp_path / "c.zarr")
    zarr.open_array(path / "dataset_0/X/data")[5000:9000] = X.data[5000:9000] = 0.5
    loader = annfeed.Loader(batch_sampler=sampler(1, 256), return_index=True)
    assert_streams(loader.add_paths(path, obs=[]), X)


@pytest.mark.parametrize("direct_io", [False, True])
@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_a_tall_chunk_is_read_once(tmp_path, layout, direct_io):
    X = make_matrix(ROWS, 300, layout=layout)
    path = write(make_adata(X=X, obs={}), tmp_path, "zarr3")
    if layout == "dense":
        replace_array(path, "X", X, chunks=(ROWS, 64))
    else:
        for name in "data", "indices":
            replace_array(path, f"X/{name}", getattr(X, name), chunks=(X.nnz,))
    loader = annfeed.Loader(
        batch_sampler=sampler(16, 512), return_index=True, threads=8, direct_io=direct_io
    )
    assert_streams(loader.add_paths(path, obs=[]), X)
    assert loader.stats()["bytes_read"] < folder_bytes(path / "X")


def test_so_is_one_that_is_larger_than_the_cache(tmp_path):
    X = counts()
    path = write(make_adata(X=X, obs={}), tmp_path, "zarr3")
    for name in "data", "indices":
        replace_array(path, f"X/{name}", getattr(X, name), chunks=(X.nnz,))
    code = """
        import annfeed
        from annfeed.samplers import RandomSampler
        for threads in 1, 3, 64:
            loader = annfeed.Loader(batch_sampler=RandomSampler(16, 32, 64), threads=threads)
            print(sum(batch["X"].nnz for batch in loader.add_paths(sys.argv[1], obs=[])))
            print(loader.stats()["bytes_read"])
    """
    found = [int(line) for line in run_python(code, path, ANNFEED_CACHE_MB="1").split()]
    assert found[::2] == [X.nnz] * 3
    assert max(found[1::2]) < folder_bytes(path / "X")


@pytest.fixture(scope="module")
def tall_chunks(tmp_path_factory):
    """X has two sparse chunks of each kind, and the layer is cut by columns alone."""
    X = counts()
    adata = make_adata(X=X, obs={})
    adata.layers["dense"] = X.toarray()
    path = write(adata, tmp_path_factory.mktemp("tall"), "zarr3")
    for name in "data", "indices":
        replace_array(path, f"X/{name}", getattr(X, name), chunks=(X.nnz // 2 + 1,))
    replace_array(path, "layers/dense", X.toarray(), chunks=(ROWS, 500))
    return path, X


@pytest.mark.parametrize("cache_mb", ["1", "12"])
def test_a_window_reads_chunks_once_that_are_too_large_to_keep(tall_chunks, cache_mb):
    path, X = tall_chunks
    code = """
        import annfeed, json
        from annfeed.samplers import SequentialSampler
        for matrices, inputs in json.loads(sys.argv[2]):
            for threads in 1, 3, 64:
                whole = SequentialSampler(4096, 1, 4096)
                loader = annfeed.Loader(batch_sampler=whole, threads=threads, to=None, **matrices)
                [batch] = loader.add_paths(sys.argv[1], obs=[], **inputs)
                print(int(batch["X"].sum(dtype="float64")), loader.stats()["bytes_read"])
    """
    sparse, dense = folder_bytes(path / "X"), folder_bytes(path / "layers/dense")
    genes = list(make_adata(X=X[:1], obs={}).var_names[:100])
    cases = [
        ({}, {}, X, sparse),
        ({}, {"x": "layers/dense"}, X, dense),
        ({}, {"x": "layers/dense", "var": genes}, X[:, :100], dense),
        ({"arrays": ["layers/dense"]}, {}, X, sparse + dense),
    ]
    arguments = json.dumps([case[:2] for case in cases])
    found = run_python(code, path, arguments, ANNFEED_CACHE_MB=cache_mb).split()
    by_case = np.array(found, int).reshape(len(cases), 3, 2)
    for (_, _, rows, stored), (totals, read) in zip(cases, by_case.transpose(0, 2, 1), strict=True):
        assert list(totals) == [rows.sum(dtype="float64")] * 3
        assert list(read) == pytest.approx([stored] * 3, rel=0.02)


@pytest.mark.parametrize("threads", [1, 3, 64])
def test_so_is_a_packed_one_of_an_earlier_version(collections, tmp_path, threads):
    X = collections[0]
    path = shutil.copytree(collections[1]["packed"], tmp_path / "c.zarr") / "dataset_0"
    for name, values in ("data", X.data), ("indices", X.indices.astype("uint16")):
        like = zarr.open_array(path / "X" / name)
        codecs = {"serializer": like.serializer, "compressors": like.compressors}
        replace_array(path, f"X/{name}", values, chunks=(X.nnz,), **codecs)
        head = struct.pack("<BcBxI", 0, values.dtype.kind.encode(), values.itemsize, X.nnz)
        chunk = numcodecs.CRC32C(location="end").encode(head + numcodecs.Blosc().encode(values))
        (path / "X" / name / "c/0").write_bytes(chunk)
    loader = annfeed.Loader(batch_sampler=sampler(16, 512), return_index=True, threads=threads)
    assert_streams(loader.add_paths(path, obs=[]), X)
    assert loader.stats()["bytes_read"] < folder_bytes(path / "X")


@pytest.fixture(scope="module", params=[(64, 3000), (1000, 100), (ROWS, 100)], ids=str)
def dense_and_sparse(request, tmp_path_factory):
    """A thread converts about 1,400 of these rows at a time, which would cut the taller chunks."""
    folder, X = tmp_path_factory.mktemp("mixed"), counts()
    dense = write(make_adata(X=X.toarray(), obs={}), folder, "zarr3", "dense")
    replace_array(dense, "X", X.toarray(), chunks=request.param)
    sparse = write(make_adata(X=X[:8], obs={}, seed=1), folder, "zarr3", "sparse")
    return [dense, sparse], sp.vstack([X, X[:8]]).tocsr()


@pytest.mark.parametrize(("threads", "direct_io"), [(1, False), (3, True), (64, False)])
def test_dense_rows_beside_sparse_ones_are_read_once(dense_and_sparse, threads, direct_io):
    paths, X = dense_and_sparse
    whole = SequentialSampler(ROWS + 64, 1, 64)
    loader = annfeed.Loader(
        batch_sampler=whole, return_index=True, threads=threads, direct_io=direct_io
    )
    assert_streams(loader.add_paths(paths, obs=[]), X)
    assert loader.stats()["bytes_read"] < 1.01 * sum(folder_bytes(path / "X") for path in paths)


@pytest.mark.parametrize("joined", [False, True])
def test_tall_chunks_are_converted_a_strip_at_a_time(tmp_path, joined):
    """Genes that are summed lie in different strips, and a row's total spans them all."""
    X = counts(2048, 1000).toarray()
    adata = make_adata(X=X, obs={})
    adata.var_names = ["same" if gene % 300 == 7 else f"g{gene}" for gene in range(1000)]
    paths = [write(adata, tmp_path, "zarr3", "dense")]
    replace_array(paths[0], "X", X, chunks=(2048, 70))
    genes = ["g999", "same", "g0", "g500"]
    chosen = np.column_stack([X[:, 999], X[:, 7::300].sum(1), X[:, 0], X[:, 500]])
    if joined:
        other = make_adata(X=sp.csr_matrix((1, 4), dtype="float32"), obs={}, seed=1)
        other.var_names = genes
        paths.append(write(other, tmp_path, "zarr3", "sparse"))
    collection = annfeed.DatasetCollection(tmp_path / "c.zarr")
    collection.add_adatas(paths, shuffle=False, repeated_genes="sum", var_subset=genes)
    found = collection.to_anndata()[:2048, genes].X
    np.testing.assert_array_equal(found.toarray() if joined else found, chosen)

    adata.var_names = [f"g{gene}" for gene in range(1000)]
    paths[0] = write(adata, tmp_path, "zarr3", "plain")
    replace_array(paths[0], "X", X, chunks=(2048, 70))
    loader = annfeed.Loader(batch_size=2048, normalize_total=100, dense=True, to=None, threads=3)
    batch = next(iter(loader.add_paths(paths, obs=[], var=["g999", "g0", "g500"])))
    totals = np.maximum(X.sum(1, keepdims=True), 1)
    np.testing.assert_allclose(batch["X"], X[:, [999, 0, 500]] / totals * 100, rtol=1e-6)


@pytest.fixture(scope="module", params=["fractions", "unsorted", "packed"])
def flawed_counts(request, tmp_path_factory):
    """Some rows are empty, and some span many chunks, so that they turn out not to fit halfway."""
    folder, rng = tmp_path_factory.mktemp("flawed"), np.random.default_rng(0)
    lengths = [0, *rng.choice([0, 1, 17, 900, 4000], 150), 65_536, 0, 40_000, 65_536, 3, 0]
    rows = [np.sort(rng.choice(2**16, length, replace=False)) for length in lengths]
    if request.param == "unsorted":
        for row in rows[::2]:
            row[-2:] = row[:2] if len(row) % 2 else row[:-3:-1].copy()
    values = rng.geometric(0.3, sum(lengths)).astype("float32")
    values[50_000::70_000] = 0.5
    X = sp.csr_matrix((values, np.concatenate(rows), np.cumsum([0, *lengths])), (len(rows), 2**16))
    if request.param == "packed":
        return collection(X, folder, n_obs_per_chunk=2), X
    path = write(make_adata(X=X, obs={}), folder, "zarr3")
    for name in "data", "indices":
        replace_array(path, f"X/{name}", getattr(X, name), chunks=(5000,))
    X.sum_duplicates()
    return path, X


def stored_rows(path):
    return sum(folder_bytes(folder) for folder in path.glob("**/X"))


@pytest.mark.parametrize("threads", [1, 5])
def test_narrowed_rows_that_are_not_sorted_counts_are_read_once(flawed_counts, gpu, threads):
    path, X = flawed_counts
    whole = SequentialSampler(160, 1, 32)
    loader = annfeed.Loader(batch_sampler=whole, threads=threads, to="torch", preload_to_gpu=True)
    batches = gpu.train(loader.add_paths(path, obs=[]))
    assert (sp.vstack([batch["X"] for batch in batches]) != X).nnz == 0
    assert loader.stats()["bytes_read"] <= stored_rows(path)


@pytest.mark.skipif(not PROCESS_IO.exists(), reason="needs the system's count of bytes read")
@pytest.mark.parametrize("threads", [1, 5])
def test_so_they_are_for_statistics(flawed_counts, threads):
    path, X = flawed_counts
    found = annfeed.gene_stats(path, threads=threads)
    np.testing.assert_array_equal(found["sum"], X.sum(0).A1)
    np.testing.assert_array_equal(found["n_nonzero"], X.getnnz(0))

    def bytes_for(**arguments):
        before = int(PROCESS_IO.read_text().split()[1])
        annfeed.gene_stats(path, threads=threads, **arguments)
        return int(PROCESS_IO.read_text().split()[1]) - before

    assert bytes_for() - bytes_for(mask=slice(0, 1)) <= stored_rows(path)


def test_a_window_reads_pointers_and_labels_once_however_small_the_cache(tmp_path):
    rows, rng = 200_000, np.random.default_rng(0)
    obs = {name: pd.Categorical(rng.integers(40_000, size=rows)) for name in "abc"}
    X = sp.csr_matrix((np.ones(rows, "float32"), np.zeros(rows, int), np.arange(rows + 1)))
    path = write(make_adata(X=X, obs=obs), tmp_path, "zarr3")
    replace_array(path, "X/indptr", X.indptr.astype("int64"), chunks=(rows // 2 + 1,))
    for name in "abc":
        replace_array(path, f"obs/{name}/codes", obs[name].codes, chunks=(rows,))
    code = """
        import annfeed
        from annfeed.samplers import SequentialSampler
        for threads in 1, 64:
            whole = SequentialSampler(200_000, 1, 200_000)
            loader = annfeed.Loader(batch_sampler=whole, threads=threads, codes=list("abc"))
            list(loader.add_paths(sys.argv[1], obs=[]))
            print(loader.stats()["bytes_read"])
    """
    stored = folder_bytes(path / "X") + folder_bytes(path / "obs")
    assert max(map(int, run_python(code, path, ANNFEED_CACHE_MB="1").split())) < stored
