"""Generated files and loader arguments, compared with anndata."""

import tempfile

import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import support
from support import FORMATS, assert_batches_hold, assert_streams, make_adata, make_loader

DTYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float32", "float64", "complex64", "complex128"),
]
INDEX_DTYPES = ["int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
WORDS = np.array(["", "T cell", "naïve", "細胞", "a" * 70, "NA", "1"], dtype=object)


def with_gaps(rng, values, dtype):
    array = pd.array(values, dtype=dtype)
    array[rng.random(len(values)) < 0.3] = None
    return array


COLUMNS = {
    "bool": lambda rng, n: rng.random(n) < 0.5,
    "int8": lambda rng, n: rng.integers(-128, 128, n, dtype="int8"),
    "uint64": lambda rng, n: rng.integers(2**64, size=n, dtype="uint64"),
    "float32": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.random(n)).astype("f4"),
    "text": lambda rng, n: rng.choice(WORDS, n),
    "string": lambda rng, n: with_gaps(rng, rng.choice(WORDS, n), "string"),
    "Int32": lambda rng, n: with_gaps(rng, rng.integers(-9, 9, n), "Int32"),
    "UInt8": lambda rng, n: with_gaps(rng, rng.integers(0, 256, n), "UInt8"),
    "boolean": lambda rng, n: with_gaps(rng, rng.random(n) < 0.5, "boolean"),
    "category": lambda rng, n: pd.Categorical.from_codes(rng.integers(-1, 7, n), WORDS),
    "ordered": lambda rng, n: pd.Categorical.from_codes(rng.integers(0, 3, n), [9, 2, 5], True),
    "many": lambda rng, n: pd.Categorical.from_codes(rng.integers(0, 300, n), np.arange(300) / 2),
}

loader_arguments = st.fixed_dictionaries(
    {
        "batch_size": st.integers(1, 40),
        "chunk_size": st.integers(1, 30),
        "preload_nchunks": st.integers(1, 6),
        "shuffle": st.booleans(),
        "threads": st.integers(1, 4),
        "seed": st.integers(0, 2**32),
    }
)


def storage(draw, file_format, shape):
    """Draw the chunks, and the compression or shards, of an array."""
    chunks = tuple(draw(st.integers(1 + length // 12, max(1, length))) for length in shape)
    if file_format == "h5ad":
        if 0 in shape or draw(st.integers(0, 4)) == 0:
            return {}
        compression = draw(st.sampled_from([None, "gzip", "lzf"]))
        return {"chunks": chunks, "compression": compression, "shuffle": draw(st.booleans())}
    if file_format == "zarr3" and draw(st.booleans()):
        return {"chunks": chunks, "shards": tuple(c * draw(st.integers(1, 4)) for c in chunks)}
    return {"chunks": chunks}


@settings(max_examples=70)
@given(
    data=st.data(),
    shape=st.tuples(st.integers(1, 90), st.integers(1, 70)),
    layout=st.sampled_from(["csr", "csr", "dense", "csc"]),
    dtype=st.sampled_from(DTYPES),
    density=st.sampled_from([0.3, 0, 0.02, 1]),
    file_format=st.sampled_from(FORMATS),
    arguments=loader_arguments,
)
def test_any_stored_matrix_streams_exactly(
    data, shape, layout, dtype, density, file_format, arguments
):
    adata = make_adata(*shape, layout=layout, dtype=dtype, density=density, obs={})
    arrays = {"X": adata.X}
    if layout != "dense":
        arrays = {
            "X/data": adata.X.data,
            "X/indices": adata.X.indices.astype(data.draw(st.sampled_from(INDEX_DTYPES))),
            "X/indptr": adata.X.indptr.astype(data.draw(st.sampled_from(["i4", "i8", "u2", "u8"]))),
        }
    with tempfile.TemporaryDirectory() as folder:
        path = support.write(adata, folder, file_format)
        for name, values in arrays.items():
            stored_as = storage(data.draw, file_format, values.shape)
            support.replace_array(path, name, values, **stored_as)
        assert_streams(make_loader(**arguments).add_paths(path, obs=[]), adata.X)


@settings(max_examples=20)
@given(
    data=st.data(),
    shape=st.lists(st.integers(1, 9), min_size=2, max_size=4).map(tuple),
    dtype=st.sampled_from([*DTYPES, "float16"]),
    file_format=st.sampled_from(FORMATS),
    arguments=loader_arguments,
)
def test_any_array_in_obsm_streams_exactly(data, shape, dtype, file_format, arguments):
    images = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    adata = make_adata(shape[0], 2, obs={})
    adata.obsm["images"] = images
    with tempfile.TemporaryDirectory() as folder:
        path = support.write(adata, folder, file_format)
        support.replace_array(path, "obsm/images", images, **storage(data.draw, file_format, shape))
        assert_streams(make_loader(**arguments).add_paths(path, x="obsm/images"), images)


@settings(max_examples=25)
@given(
    n_obs=st.integers(1, 50),
    kinds=st.lists(st.sampled_from(sorted(COLUMNS)), unique=True, max_size=5),
    index_name=st.sampled_from([None, "barcode"]),
    file_format=st.sampled_from(FORMATS),
    arguments=loader_arguments,
)
def test_any_obs_equals_what_anndata_reads(n_obs, kinds, index_name, file_format, arguments):
    rng = np.random.default_rng(arguments["seed"])
    adata = make_adata(n_obs, 3, obs={kind: COLUMNS[kind](rng, n_obs) for kind in kinds})
    adata.obs.index.name = index_name
    with tempfile.TemporaryDirectory() as folder:
        path = support.write(adata, folder, file_format)
        assert_streams(make_loader(**arguments).add_paths(path), adata.X, support.read(path).obs)


@settings(max_examples=150)
@given(
    parts=st.lists(
        st.tuples(
            st.integers(0, 60), st.sampled_from(["csr", "dense", "csc"]), st.sampled_from(DTYPES)
        ),
        min_size=1,
        max_size=4,
    ),
    drop_last=st.booleans(),
    arguments=loader_arguments,
)
def test_any_stack_of_matrices_gives_full_batches_of_distinct_rows(parts, drop_last, arguments):
    matrices = [
        support.make_matrix(n_obs, 13, layout=layout, dtype=dtype, seed=seed)
        for seed, (n_obs, layout, dtype) in enumerate(parts)
    ]
    loader = make_loader(**arguments, drop_last=drop_last).add_datasets(matrices)
    batches = list(loader)
    expected = np.concatenate([support.dense(matrix) for matrix in matrices])
    if batches:
        # How types are promoted depends on their order; the values must survive it.
        np.testing.assert_array_equal(expected.astype(batches[0]["X"].dtype), expected)
        expected = expected.astype(batches[0]["X"].dtype)
    order = assert_batches_hold(batches, expected)

    full, rest = divmod(len(expected), arguments["batch_size"])
    sizes = [arguments["batch_size"]] * full + [rest] * (rest > 0 and not drop_last)
    assert [len(batch["index"]) for batch in batches] == sizes
    assert len(loader) == len(sizes)
    assert len(set(order)) == len(order)
    assert arguments["shuffle"] or order == list(range(len(order)))
    all_dense = all(layout == "dense" for _, layout, _ in parts)
    assert all(sp.issparse(batch["X"]) != all_dense for batch in batches)
