"""Making AnnData files, and comparing what annfeed streams with what anndata reads."""

import os
import subprocess
import sys
import textwrap
import warnings
from contextlib import nullcontext
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr

import annfeed

REAL_DATA = Path(__file__).resolve().parents[4] / "shared" / "data"
FIXTURES = Path(__file__).parents[2] / "fixtures"
IS_OLD_ZARR = zarr.__version__.startswith(("3.0.", "3.1."))  # as on Python 3.11
BUILD = Path(__file__).parents[3] / os.environ.get("ANNFEED_BUILD", "build/dev")
FORMATS = ["h5ad", "zarr2", "zarr3"]


def quietly():
    """Ignore warnings, around calls into the libraries that the tests compare with."""
    return warnings.catch_warnings(action="ignore")


def make_matrix(n_obs, n_var, *, layout="csr", dtype="float32", density=0.3, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 100, (n_obs, n_var)) * (rng.random((n_obs, n_var)) < density)
    if layout == "dense":
        return values.astype(dtype)
    matrix = sp.csr_matrix(values).asformat(layout)
    matrix.data = matrix.data.astype(dtype)
    return matrix


def make_adata(n_obs=100, n_var=20, *, genes=None, obs=None, seed=0, X=None, **matrix):
    """Return an AnnData whose row names depend on `seed`; `obs` is a dict of columns."""
    if X is not None:
        n_obs, n_var = X.shape
    genes = [f"gene{number}" for number in range(n_var)] if genes is None else list(genes)
    if obs is None:
        labels = np.random.default_rng(seed).choice(["B", "NK", "T"], n_obs)
        obs = {"label": pd.Categorical(labels), "number": np.arange(n_obs)}
    names = pd.Index([f"cell{seed}-{row}" for row in range(n_obs)], dtype=pd.Index([""]).dtype)
    with quietly():
        return ad.AnnData(
            make_matrix(n_obs, len(genes), seed=seed, **matrix) if X is None else X,
            obs=pd.DataFrame(obs, index=pd.RangeIndex(n_obs)).set_axis(names),
            var=pd.DataFrame(index=genes),
        )


def open_for_writing(path):
    """Return the root group of a file, as a context manager."""
    if path.suffix == ".h5ad":
        return h5py.File(path, "r+")
    return nullcontext(zarr.open_group(path, mode="r+"))


def write(adata, folder, file_format="h5ad", name="data"):
    """Write with anndata's default storage, keeping strings as they are; return the path."""
    path = Path(folder) / f"{name}.{file_format}"
    with quietly(), ad.settings.override(allow_write_nullable_strings=True):
        if file_format == "h5ad":
            adata.write_h5ad(path, convert_strings_to_categoricals=False)
        else:
            root = zarr.open_group(path, mode="w", zarr_format=int(file_format[-1]))
            ad.io.write_elem(root, "/", adata)
    return path


def replace_array(path, name, values, **storage):
    """Store other values, or the same ones in another way, keeping the attributes."""
    with quietly(), open_for_writing(path) as root:
        attributes = dict(root[name].attrs)
        del root[name]
        create = root.create_dataset if isinstance(root, h5py.File) else root.create_array
        create(name, data=np.asarray(values), **storage).attrs.update(attributes)


def read(path):
    with quietly():
        return ad.read_h5ad(path) if Path(path).suffix == ".h5ad" else ad.read_zarr(path)


def write_collection(adatas, path):
    """Write annbatch's layout without needing annbatch; return the path."""
    root = zarr.open_group(path, mode="w", zarr_format=3)
    with quietly(), ad.settings.override(allow_write_nullable_strings=True):
        for number, adata in enumerate(adatas):
            ad.io.write_elem(root, f"dataset_{number}", adata)
    root.attrs.update({"encoding-type": "annbatch-preshuffled", "encoding-version": "0.1.0"})
    return path


def unpack(name, folder):
    """Return the path of a copy of a collection in tests/fixtures, such as "0.1.0/portable"."""
    subprocess.run(["tar", "-xzf", FIXTURES / f"{name}.tar.gz"], cwd=folder, check=True)
    return folder / f"{Path(name).name}.zarr"


def concat(adatas, **arguments):
    with quietly():
        return ad.concat(adatas, **arguments)


def make_loader(seed=0, **arguments):
    """Return a shuffling loader with windows so small that tiny data fills several."""
    defaults = {"batch_size": 8, "chunk_size": 5, "preload_nchunks": 4, "shuffle": True}
    return annfeed.Loader(
        **defaults | arguments, return_index=True, rng=np.random.default_rng(seed)
    )


def order_of(batches):
    return [row for batch in batches for row in batch["index"].tolist()]


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def assert_same_matrix(actual, expected):
    assert actual.shape == expected.shape
    if sp.issparse(actual):
        actual.check_format(full_check=True)
    if sp.issparse(actual) and sp.issparse(expected) and actual.shape[1] > 1000:
        assert (actual != expected).nnz == 0
    else:
        np.testing.assert_array_equal(dense(actual), dense(expected))


def assert_batches_hold(batches, X, obs=None):
    """Check batches against the rows that they claim to be, and return those rows."""
    order = []
    for batch in batches:
        rows = batch["index"]
        assert_same_matrix(batch["X"], X[rows])
        assert batch["X"].dtype == X.dtype
        if obs is not None:
            pd.testing.assert_frame_equal(batch["obs"], obs.iloc[rows], check_column_type=False)
        order += rows.tolist()
    return order


def assert_streams(loader, X, obs=None):
    """Check that an epoch holds each row of X, and of obs, once."""
    assert sorted(assert_batches_hold(loader, X, obs)) == list(range(X.shape[0]))


def run_python(code, *arguments, **environment):
    """Run code in a fresh interpreter that can import this module; return what it prints."""
    if "torch" not in code:  # Importing it takes seconds.
        code = f"import sys; sys.modules['torch'] = None\n{textwrap.dedent(code)}"
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
