"""dense, dtype, normalize_total and log1p, against scanpy."""

import json
import os
import pickle
from itertools import islice, product
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp

import annfeed
import support
from sampling import Scripted
from support import make_adata, make_loader, make_matrix, quietly, write
from test_real_data import MATRICES, matrix_of
from transformed import checksums

BOTH = {"normalize_total": 1e4, "log1p": True}
STEPS = [{}, {"log1p": True}, {"normalize_total": 37.5}, BOTH]
TOLERANCES = {"float64": 1e-14, "float32": 5e-7, "float16": 2**-10.99, "bfloat16": 2**-7.99}
SUBSET = ["gene17", "gene3", "gene4", "gene0", "gene11"]


@pytest.fixture(scope="module")
def scanpy():
    with quietly():
        return pytest.importorskip("scanpy", reason="needs scanpy")


@pytest.fixture(scope="module")
def reference(scanpy):
    def transform(X, normalize_total=None, log1p=False):
        with quietly():
            adata = ad.AnnData(support.dense(X).astype(np.float64).reshape(X.shape[0], -1))
            if normalize_total:
                scanpy.pp.normalize_total(adata, target_sum=normalize_total)
            if log1p:
                scanpy.pp.log1p(adata)
        return adata.X.reshape(X.shape)

    return transform


def counts(n_obs=60, n_var=20, *, layout="csr", dtype="float32", seed=0):
    """Row 1 is empty, and row 2 has only a gene that SUBSET leaves out."""
    values = make_matrix(n_obs, n_var, layout="dense", dtype=dtype, seed=seed)
    values[1:3] = 0
    values[2, 5] = 1
    return values if layout == "dense" else sp.csr_matrix(values).asformat(layout)


def assert_close(batches, expected, dtype="float32", *, rows=None, tolerance=None):
    """Check that the batches hold these rows, or else each row once."""
    order = []
    for batch in batches:
        X, wanted = batch["X"], expected[batch["index"]]
        assert str(X.dtype).removeprefix("torch.") == dtype
        assert X.shape == wanted.shape
        if sp.issparse(X):
            X.check_format(full_check=True)
        found = X.to_dense().double().numpy() if hasattr(X, "to_dense") else support.dense(X)
        np.testing.assert_allclose(found, wanted, rtol=tolerance or TOLERANCES[dtype])
        order += batch["index"].tolist()
    assert (order == rows) if rows else (sorted(order) == list(range(len(expected))))


def assert_same_entries(found, expected):
    """Compare with a canonical sparse matrix, without making that dense."""
    if sp.issparse(found):
        np.testing.assert_array_equal(found.indptr, expected.indptr)
        np.testing.assert_array_equal(found.indices, expected.indices)
        values = found.data
    else:
        assert np.count_nonzero(found.view(np.uint32)) == expected.nnz
        values = found[expected.tocoo().coords]
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, expected.data, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name, element in MATRICES if element == "X"])
def test_published_counts_match_scanpy(real_data, reference, name):
    adata = support.read(real_data / name)
    expected = adata.X.sorted_indices()
    # scanpy takes seconds to compile its sparse code, so it gets each row's values side by side.
    lengths = np.diff(expected.indptr)
    is_stored = np.arange(lengths.max()) < lengths[:, None]
    packed = np.zeros(is_stored.shape, expected.dtype)
    packed[is_stored] = expected.data
    expected.data = reference(packed, **BOTH)[is_stored]
    columns = np.random.default_rng(0).permutation(adata.n_vars)[:2000]
    columns = columns[~adata.var_names.duplicated(keep=False)[columns]]
    for dense, genes in (False, None), (True, None), (True, adata.var_names[columns]):
        loader = make_loader(batch_size=256, chunk_size=512, dense=dense, **BOTH)
        wanted = expected if genes is None else expected[:, columns].sorted_indices()
        rows = []
        for batch in loader.add_paths(real_data / name, obs=[], var=genes):
            assert sp.issparse(batch["X"]) != dense
            assert_same_entries(batch["X"], wanted[batch["index"]])
            rows += batch["index"].tolist()
        assert sorted(rows) == list(range(adata.n_obs))


def test_published_images_match_scanpy(real_data, reference):
    [(name, element)] = [case for case in MATRICES if case[1] != "X"]
    images = matrix_of(support.read(real_data / name), element)
    loader = make_loader(batch_size=50, chunk_size=25, **BOTH)
    loader.add_paths(real_data / name, x=element, obs=[])
    assert_close(loader, reference(images, **BOTH))


def assert_portable_kernels_agree(cases):
    output = support.run_python(
        """
        import json, sys, annfeed, transformed
        print(annfeed._core.KERNELS, transformed.checksums(json.loads(sys.argv[1])))
        """,
        json.dumps(cases),
        ANNFEED_KERNELS="portable",
    )
    assert output == f"portable {checksums(cases)}"


def test_the_portable_kernels_give_the_same_bits_on_published_data(real_data):
    assert_portable_kernels_agree(
        [(BOTH, {"paths": str(real_data / name), "x": element}) for name, element in MATRICES]
    )


def test_the_portable_kernels_thin_and_scale_to_the_same_bits(real_data):
    scaled = {"dense": True, "scale": (0.3, 0.7), "clip": 9}
    inputs = {"paths": str(real_data / "counts/pbmc3k.h5ad")}
    assert_portable_kernels_agree([({"thin": 0.3}, inputs), ({"thin": (0, 1)} | scaled, inputs)])


def test_the_portable_kernels_give_the_same_bits_for_each_type_and_layout(tmp_path):
    stored = [("csr", "float32", 9000), ("csr", "uint16", 300), ("dense", "float16", 300)]
    paths = [
        str(write(make_adata(300, width, layout=layout, dtype=dtype), tmp_path, name=dtype))
        for layout, dtype, width in stored
    ]
    outputs = [(False, "float32"), (True, "float32"), (True, "float16"), (True, "float64")]
    assert_portable_kernels_agree(
        [
            (BOTH | {"dense": dense, "dtype": dtype}, {"paths": path, "var": genes})
            for path, (dense, dtype), genes in product(paths, outputs, [None, SUBSET])
        ]
    )


@pytest.mark.parametrize("genes", [None, SUBSET], ids=["all genes", "subset"])
@pytest.mark.parametrize("layouts", ["csr csc", "dense dense", "dense csr"])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_each_layout_type_and_choice_of_genes(reference, request, tmp_path, dtype, layouts, genes):
    parts = [counts(20, layout=layout, seed=seed) for seed, layout in enumerate(layouts.split())]
    paths = [write(make_adata(X=X), tmp_path, name=number) for number, X in enumerate(parts)]
    whole = np.vstack([support.dense(X) for X in parts])
    columns = slice(None) if genes is None else [int(gene[4:]) for gene in genes]
    for steps, dense in product(STEPS, [False, True]):
        sparse = layouts != "dense dense" and not dense
        needs_torch = dtype == "bfloat16" or (dtype == "float16" and sparse)
        torch = request.getfixturevalue("torch") if needs_torch else None
        loader = make_loader(dense=dense, dtype=dtype, to=torch and "torch", **steps)
        batches = list(loader.add_paths(paths, obs=[], var=genes))
        X = batches[0]["X"]
        assert (X.layout == torch.sparse_csr if torch else sp.issparse(X)) == sparse
        assert_close(batches, reference(whole, **steps)[:, columns], dtype)


@pytest.mark.parametrize("var", ["union", "intersection", ("e", "b", "g")])
@pytest.mark.parametrize("layouts", ["csr csr", "dense dense", "dense csr"])
def test_a_total_counts_all_genes_of_the_cell_s_own_file(reference, tmp_path, layouts, var):
    parts = [
        make_adata(X=counts(20, 6, layout=layout, seed=seed), genes=genes, seed=seed)
        for seed, (layout, genes) in enumerate(
            zip(layouts.split(), ["abcdef", "gfdcbh"], strict=True)
        )
    ]
    paths = [write(part, tmp_path, name=number) for number, part in enumerate(parts)]
    for part in parts:
        part.X = reference(part.X, **BOTH)
    absent = np.nan if layouts == "dense dense" else 0
    expected = support.concat(parts, join="outer", fill_value=absent)
    for dense in False, True:
        loader = make_loader(dense=dense, **BOTH).add_paths(paths, var=var)
        assert_close(loader, expected[:, loader.var.index].X.toarray())


@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize(
    "stored", ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64"]
)
def test_results_are_float32_unless_x_is_float64(reference, stored, layout):
    X = counts(layout=layout, dtype="bool" if stored == "bool" else "float32")
    expected, values = reference(X, **BOTH), support.dense(X).astype(stored)
    if layout == "dense":
        X = values
    else:
        X.data = X.data.astype(stored)
    for dense in False, True:
        loader = make_loader(dense=dense, **BOTH).add_dataset(X)
        assert_close(loader, expected, "float64" if stored == "float64" else "float32")
    support.assert_streams(make_loader(dense=True).add_dataset(X), values)


def test_complex_numbers_can_only_be_made_dense():
    X = counts().astype(np.complex128) * (1 + 2j)
    support.assert_streams(make_loader(dense=True).add_dataset(X), X.toarray())
    for steps in {"log1p": True}, {"normalize_total": 1}, {"dtype": "float32"}:
        with pytest.raises(ValueError, match="complex"):
            list(make_loader(**steps).add_dataset(X))


@pytest.mark.parametrize("genes", [None, ["gene3", "gene1"]], ids=["all genes", "subset"])
@pytest.mark.parametrize("dense", [False, True])
def test_repeated_indices_are_summed_first(reference, tmp_path, dense, genes):
    data = np.arange(1, 9, dtype=np.float32)
    X = sp.csr_matrix((data, [3, 1, 3, 0, 1, 1, 1, 2], [0, 4, 4, 7, 8]), shape=(4, 5))
    path = write(make_adata(X=X), tmp_path)
    assert support.read(path).X.nnz == len(data)
    for steps in STEPS[not dense :]:
        loader = make_loader(dense=dense, **steps).add_paths(path, var=genes)
        assert_close(loader, reference(X, **steps)[:, slice(None) if genes is None else [3, 1]])


@pytest.mark.parametrize("steps", STEPS[1:], ids=["log1p", "normalize_total", "both"])
def test_odd_values_give_what_scanpy_gives_and_stay_in_their_rows(reference, steps):
    odd = [[np.nan, 1, 0], [np.inf, 1, 0], [-1, 0, 5], [-3, 0, 1], [2, -2, 0], [0, 0, 0], [1, 2, 3]]
    X = np.array([*odd, [2**-140, 0, 2**-139], [3e38, 3e38, 0]], np.float32)
    assert_close(make_loader(**steps).add_dataset(X), reference(X, **steps))


@pytest.mark.parametrize("shape", [(30,), (30, 3, 9, 41)])
def test_a_row_of_any_shape_is_scaled_as_a_whole(reference, shape):
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for dtype in "float32", "float16":
        loader = make_loader(dtype=dtype, **BOTH).add_dataset(images)
        assert_close(loader, reference(images, **BOTH), dtype)


@pytest.mark.parametrize("dense", [False, True])
def test_matrices_without_values_or_columns_are_transformed(dense):
    for width in 0, 4:
        loader = make_loader(dense=dense, **BOTH).add_dataset(sp.csr_matrix((30, width)))
        assert_close(loader, np.zeros((30, width)), "float64")


@pytest.mark.parametrize(
    ("layout", "dense", "batch_size"),
    [("csr", True, 1), ("csr", True, 110), ("csr", False, 140), ("dense", False, 110)],
)
def test_small_batches_and_streamed_ones_overwrite_all_that_they_reuse(
    reference, layout, dense, batch_size
):
    X = make_matrix(140, 20_011, layout=layout, density=0.05 if dense else 0.8)
    expected = reference(X, **BOTH).astype(np.float32)
    loader = make_loader(batch_size=batch_size, chunk_size=35, dense=dense, threads=3, **BOTH)
    loader.add_dataset(X)
    for batch in loader:
        np.asarray(batch["X"].data)[...] = np.nan
    assert_close(loader, expected, tolerance=1e-6)


@pytest.mark.parametrize("dense", [False, True])
def test_batches_that_are_kept_outlive_later_epochs_and_the_loader(reference, dense):
    X = counts(200)
    loader = make_loader(dense=dense, **BOTH).add_dataset(X)
    kept = list(loader)
    stopped = iter(loader)
    some = list(islice(stopped, 3))
    list(loader)
    del loader, stopped
    list(make_loader(dense=dense, log1p=True).add_dataset(X))
    assert_close(kept, reference(X, **BOTH))
    assert_close(some, reference(X, **BOTH), rows=support.order_of(some))


def test_the_input_is_left_as_it_was():
    X = counts(layout="dense")
    list(make_loader(**BOTH).add_dataset(X))
    np.testing.assert_array_equal(X, counts(layout="dense"))


def one_value_a_row(n_obs, n_var):
    return sp.eye(n_obs, n_var, dtype=np.float32, format="csr")


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads its memory from /proc")
def test_only_a_few_batches_of_a_window_are_dense_at_a_time():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    # A batch takes 8 MiB, and its window would take 256 GiB.
    loader = annfeed.Loader(batch_size=8, chunk_size=2**13, dense=True, threads=2)
    loader.add_dataset(one_value_a_row(2**18, 2**18))
    before = resident()
    for number, batch in enumerate(islice(loader, 50)):
        assert batch["X"][:, 8 * number : 8 * number + 8].tolist() == np.eye(8).tolist()
        assert resident() - before < 150 * 2**20


def test_a_dense_batch_too_large_for_memory_is_an_error():
    X = sp.csr_matrix(([1.0], [0], [0, 1, 1]), shape=(2, 2**50))
    with pytest.raises(MemoryError, match="lower batch_size"):
        list(make_loader(dense=True).add_dataset(X))


@pytest.mark.parametrize("taken", [1, 4, 7])
def test_a_state_resumes_whatever_the_transforms(reference, taken):
    X = counts()
    plain, first, second = (
        make_loader(seed, **steps).add_dataset(X)
        for seed, steps in [(0, {}), (0, {"dense": True, "log1p": True}), (1, BOTH)]
    )
    batches = iter(first)
    done = support.order_of(islice(batches, taken))
    second.load_state_dict(first.state_dict())
    assert_close(second, reference(X, **BOTH), rows=support.order_of(plain)[len(done) :])


def test_a_sampler_of_one_s_own_may_repeat_rows(reference, tmp_path):
    X = counts()
    requests = [[59, 2, 2, 1, 30, 59, 2], [], [1], list(range(60))]
    sampler = Scripted(*({"requests": np.array(rows, int)} for rows in requests))
    loader = annfeed.Loader(batch_sampler=sampler, return_index=True, dense=True, **BOTH)
    loader.add_paths(write(make_adata(X=X), tmp_path), var=SUBSET)
    expected = reference(X, **BOTH)[:, [17, 3, 4, 0, 11]]
    assert_close(loader, expected, rows=[row for rows in requests for row in rows])


def test_a_pickled_loader_keeps_its_transforms(reference):
    loader = make_loader(dense=True, dtype=np.float16, **BOTH).add_dataset(counts())
    assert_close(pickle.loads(pickle.dumps(loader)), reference(counts(), **BOTH), "float16")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"normalize_total": True}, TypeError, "such as 1e4"),
        ({"normalize_total": "1e4"}, TypeError, "such as 1e4"),
        *(({"normalize_total": x}, ValueError, "above 0") for x in (0, -1, np.nan, np.inf)),
        ({"log1p": 2}, TypeError, "log1p must be True or False"),
        ({"dense": "yes"}, TypeError, "dense must be True or False"),
        ({"dtype": "int32"}, ValueError, "dtype must be one of"),
        ({"dtype": np.complex64}, ValueError, "dtype must be one of"),
        ({"dtype": "bfloat16"}, ValueError, "NumPy has no bfloat16"),
        ({"dtype": "float16"}, ValueError, "SciPy has no sparse float16"),
    ],
)
def test_arguments_that_cannot_work_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        iter(annfeed.Loader(**arguments).add_dataset(counts()))
