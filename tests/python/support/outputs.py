"""Data with every kind of matrix, and comparing the batches of any library with SciPy's."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import support

EXTRAS = {
    "arrays": ["layers/spliced", "obsm/images", "raw/X"],
    "codes": ["label"],
}
# Arguments of the loader. Each is tried with sparse and with dense X.
with_each_transform = pytest.mark.parametrize(
    "arguments",
    [
        EXTRAS,
        {"dense": True, "normalize_total": 100, "log1p": True, **EXTRAS},
        {"dense": True, "dtype": "float16"},
    ],
    ids=["as stored", "normalised", "float16"],
)
with_each_layout = pytest.mark.parametrize("layout", ["csr", "dense"])
VALUE_TYPES = ["bool", "uint8", "uint16", "int32", "uint32", "uint64", "float64", "complex128"]


def torch_type(matrix):
    """The type in which torch gets a matrix."""
    signed = {"uint16": "int32", "uint32": "int64", "uint64": "int64"}
    return signed.get(matrix.dtype.name, matrix.dtype)


def make_adata(layout="csr", n_obs=61):
    adata = support.make_adata(n_obs, 12, layout=layout)
    adata.obs["label"] = pd.Categorical(adata.obs["label"].where(np.arange(n_obs) % 7 > 0))
    adata.raw = support.make_adata(n_obs, 15, density=0.6)
    adata.layers["spliced"] = support.make_matrix(n_obs, 12, seed=1)
    adata.obsm["images"] = np.arange(n_obs * 6, dtype=np.int16).reshape(n_obs, 2, 3)
    return adata


def uneven_matrix(dtype="float32"):
    """In batches of 4 rows: no values, then few, then unsorted repeats, then very many."""
    lengths = [0] * 4 + [0, 2, 0, 1] + [3] * 4 + [300] * 3
    indices = [5, 9, 0] + [7, 2, 7] * 4 + [*range(300)] * 3
    values = (np.arange(len(indices)) % 50 + 1).astype(dtype)
    return sp.csr_matrix((values, indices, np.cumsum([0, *lengths])), shape=(15, 300))


def uneven_loader(stored="float32", **arguments):
    loader = support.make_loader(batch_size=4, shuffle=False, **arguments)
    return loader.add_dataset(uneven_matrix(stored))


# The largest value of a batch, and the bytes in which each of its values can travel; None if that
# takes the stored type.
LIMITS = {255: 1, 256: 2, 32_767: 2, 65_535: 2, 65_536: None, 2**23: None, -1: None, -32_768: None}
FLOAT_LIMITS = dict.fromkeys([0.5, 255.5, 1e-45, 1e30, -0.0, np.inf, np.nan])
COUNT_TYPES = ["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
# Rows that fill a vector unevenly, and one that is longer than any block.
ROW_LENGTHS = [37, 0, 2500, 3]


def limit_matrix(dtype, layout):
    """Return a batch of four rows for each limit that the type holds, and the bytes of a value."""
    limits, dtype = list(LIMITS.items()), np.dtype(dtype)
    if dtype.kind == "f":
        limits += FLOAT_LIMITS.items()
    else:
        limits = [each for each in limits if np.iinfo(dtype).min <= each[0] <= np.iinfo(dtype).max]
    rng, count = np.random.default_rng(0), sum(ROW_LENGTHS)
    values = rng.integers(1, 200, (len(limits), count)).astype(dtype)
    for number, (limit, _) in enumerate(limits):
        values[number, [0, 36, 1500, count - 1][number % 4]] = limit
    lengths = ROW_LENGTHS * len(limits)
    indices = np.concatenate([np.sort(rng.choice(3000, each, replace=False)) for each in lengths])
    X = sp.csr_matrix((values.ravel(), indices, np.cumsum([0, *lengths])), (len(lengths), 3000))
    if layout == "dense":
        X, rows = np.zeros(X.shape, dtype), np.repeat(np.arange(len(lengths)), lengths)
        X[rows, indices] = values.ravel()
    return X, [size or dtype.itemsize for _, size in limits]


def assert_same_bits(batches, X):
    """The `on_host` results must hold the rows of X in order, with the signs of their zeros."""
    for number, matrix in enumerate(batch["X"] for batch in batches):
        expected = X[4 * number : 4 * number + 4]
        for part, reference in zip(parts_of(matrix), parts_of(expected), strict=True):
            assert part.tobytes() == reference.astype(part.dtype).tobytes(), number
    assert 4 * len(batches) == X.shape[0]


def matrices_of(batch):
    groups = (group for group in ("layers", "obsm", "raw", "codes") if group in batch)
    found = {f"{group}/{key}": batch[group][key] for group in groups for key in batch[group]}
    return {"X": batch["X"]} | {name: each for name, each in found.items() if name != "raw/var"}


def parts_of(matrix):
    """Return the values, with the indices and row pointers if there are any."""
    if hasattr(matrix, "indptr"):
        return matrix.data, matrix.indices, matrix.indptr
    if getattr(matrix, "is_sparse_csr", False):
        return matrix.values(), matrix.col_indices(), matrix.crow_indices()
    return (matrix,)


def to_host(matrix):
    """Copy a matrix of any library into NumPy or SciPy; bfloat16 becomes float32."""

    def copy(part):
        if "bfloat16" in str(part.dtype):
            part = part.float() if hasattr(part, "float") else np.asarray(part).astype("float32")
        if hasattr(part, "cpu"):
            return part.cpu().numpy().copy()
        return part.get() if hasattr(part, "get") else np.array(part)

    parts = tuple(map(copy, parts_of(matrix)))
    return parts[0] if len(parts) == 1 else sp.csr_matrix(parts, shape=tuple(matrix.shape))


def on_host(batch):
    return {name: to_host(matrix) for name, matrix in matrices_of(batch).items()}


def assert_same_batches(actual, expected, dtype_of=lambda matrix: matrix.dtype):
    """Compare lists of `on_host` results; `dtype_of` says what each expected type turns into."""
    assert len(actual) == len(expected) > 0
    for batch, reference in zip(actual, expected, strict=True):
        assert batch.keys() == reference.keys()
        for name, matrix in reference.items():
            assert sp.issparse(batch[name]) == sp.issparse(matrix), name
            assert batch[name].dtype == dtype_of(matrix), name
            support.assert_same_matrix(batch[name], matrix)


def wide_matrix():
    """Two rows, with an index that needs 64 bits."""
    return sp.csr_matrix((np.float32([1, 2]), [3, 2**31 + 5], [0, 1, 2]), shape=(2, 2**31 + 9))


def matrix_with_last_column(width):
    """Two rows, with indices on both sides of the signed 16-bit ones' end."""
    indices = [0, 2**15 - 1, 2**15, width - 1]
    return sp.csr_matrix((np.float32([1, 2, 3, 4]), indices, [0, 1, 4]), shape=(2, width))
