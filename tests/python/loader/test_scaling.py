"""scale, clip and missing_value, and the transforms of further arrays."""

import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
from annfeed.tokens import Ranked
from sampling import seeded
from support import dense, make_adata, quietly, write

BOTH = {"normalize_total": 1e4, "log1p": True}
GENES = 1100  # more than the kernels take at a time


def whole(adata, var=None, **arguments):
    loader = annfeed.Loader(batch_size=adata.n_obs, **arguments).add_adata(adata, var=var)
    return next(iter(pickle.loads(pickle.dumps(loader))))


@pytest.mark.parametrize("layout", [sp.csr_matrix, np.asarray])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_scale_and_clip_equal_scanpys(tmp_path, layout, dtype, tolerance):
    X = seeded().poisson(seeded(1).random(GENES) ** 4, (150, GENES)).astype(dtype)
    X[:, 3] = 0
    adata = make_adata(*X.shape, X=layout(X))
    stats = annfeed.gene_stats(write(adata, tmp_path), **BOTH)
    expected = ad.AnnData(X.astype(np.float64), var=adata.var)
    with quietly():
        scanpy = pytest.importorskip("scanpy", reason="needs scanpy")
        scanpy.pp.normalize_total(expected, target_sum=1e4)
        scanpy.pp.log1p(expected)
        scanpy.pp.scale(expected, max_value=1.1)
    assert (expected.X.min(), expected.X.max()) == (-1.1, 1.1)
    by_name = stats["mean"][::-1].to_dict(), stats["var"] ** 0.5
    in_order = stats["mean"].to_numpy(), list(by_name[1])
    for scale, genes in (by_name, None), (in_order, None), (by_name, ["gene900", "gene3", "gene7"]):
        found = whole(adata, genes, dense=True, scale=scale, clip=1.1, **BOTH)["X"]
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected[:, genes or slice(None)].X, atol=tolerance)


@pytest.mark.parametrize("densifies", [False, True])
def test_clip_alone_keeps_the_layout(densifies):
    X = seeded().integers(-9, 9, (30, 20), np.int16)
    found = whole(make_adata(30, X=sp.csr_matrix(X)), clip=4.5, dense=densifies)["X"]
    assert sp.issparse(found) != densifies
    np.testing.assert_array_equal(dense(found), X.clip(-4.5, 4.5))


def test_a_std_of_0_or_nan_counts_as_1_and_a_mean_of_nan_as_0():
    adata = make_adata(1, 4, X=np.float32([[5, 5, 5, np.nan]]))
    found = whole(adata, scale=([1, 1, np.nan, 1], [0, np.nan, 2, 1]), clip=10)["X"]
    np.testing.assert_array_equal(found, [[4, 4, 2.5, np.nan]])


def calls(missing=0.015):
    """Mostly rare alleles, as in a sequenced population."""
    X = seeded().binomial(2, seeded(1).random(GENES) ** 12, (200, GENES)).astype(np.int8)
    return np.where(seeded(2).random(X.shape) < missing, -1, X)


@pytest.mark.parametrize("layout", [sp.csr_matrix, np.asarray])
@pytest.mark.parametrize(
    ("dtype", "mark"), [("int8", -1), ("uint8", 3), ("float32", np.nan), ("float32", -9.9)]
)
def test_missing_calls_are_not_counted_and_become_the_mean(tmp_path, layout, dtype, mark):
    X = np.ma.masked_equal(calls(), -1).astype(np.float64)
    X[:, 5] = np.ma.masked
    adata = make_adata(*X.shape, X=layout(X.filled(mark).astype(dtype)))
    stats = annfeed.gene_stats(write(adata, tmp_path), missing_value=mark, median_nonzero=True)
    np.testing.assert_array_equal(stats["n_measured"], X.count(axis=0))
    np.testing.assert_allclose(stats["mean"], X.mean(axis=0).filled(np.nan))
    medians = np.ma.median(np.ma.masked_equal(X, 0), axis=0)
    np.testing.assert_allclose(stats["median_nonzero"], medians.filled(np.nan))
    scale, std = (stats["mean"], stats["var"] ** 0.5), X.std(axis=0, ddof=1).filled(0)
    expected = ((X - X.mean(axis=0)) / np.where(std == 0, 1, std)).filled(0)
    found = whole(adata, dense=True, scale=scale, missing_value=mark)["X"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("dtypes", "mark", "message"),
    [
        (["uint8"], -1, "uint8, cannot hold the missing value -1"),
        (["int8", "int16"], 0.5, "cannot hold"),
        (["int8"], 255, "cannot hold"),
        (["int32"], np.nan, "cannot hold"),
        (["float32"], 1e300, "cannot hold"),
        (["float32", "float64"], -9.9, "store them all in one type"),
    ],
)
def test_a_missing_value_that_would_not_match_is_refused(tmp_path, dtypes, mark, message):
    X = calls(missing=0)
    paths = [write(make_adata(*X.shape, X=X.astype(each)), tmp_path, name=each) for each in dtypes]
    with pytest.raises(ValueError, match=message):
        annfeed.gene_stats(paths, missing_value=mark)
    with pytest.raises(ValueError, match=message):
        iter(annfeed.Loader(scale=(0, 1), missing_value=mark).add_paths(paths))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_missing_call_is_packed_in_about_a_byte(tmp_path, dtype):
    sizes = []
    for X in calls(missing=0), calls():
        path = tmp_path / f"{len(sizes)}.zarr"
        adata = make_adata(*X.shape, X=X.astype(dtype))
        annfeed.DatasetCollection(path).add_adatas([adata], encoding="packed", shuffle=False)
        sizes.append(sum(f.stat().st_size for f in path.glob("*/X/**/*") if f.is_file()))
        batch = next(iter(annfeed.Loader(batch_size=len(X)).add_paths(path)))
        np.testing.assert_array_equal(batch["X"], adata.X, strict=True)
    assert sizes[0] < sizes[1] < sizes[0] + 1.3 * (X == -1).sum()


def test_each_array_has_its_own_transforms():
    adata = make_adata(30)
    adata.layers["spliced"], adata.obsm["protein"] = adata.X * 2, dense(adata.X)[:, :5]
    arrays = {
        "X": {"dense": True},
        "layers/spliced": {"log1p": True},
        "obsm/protein": {"scale": (1, 2), "dtype": "float64"},
    }
    batch = whole(adata, clip=1, arrays=arrays)
    X = dense(adata.X)
    np.testing.assert_array_equal(dense(batch["X"]), X.clip(-1, 1))
    np.testing.assert_array_equal(batch["counts"], X, strict=True)
    np.testing.assert_allclose(dense(batch["layers"]["spliced"]), np.log1p(2 * X), rtol=1e-6)
    np.testing.assert_array_equal(batch["obsm"]["protein"], (X[:, :5] - np.float64(1)) / 2)


NAMES = [f"gene{number}" for number in range(20)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scale": (0, 1), "dense": False}, "needs dense=True"),
        ({"scale": np.ones(20)}, "must be a pair"),
        ({"scale": (np.ones(19), 1)}, r"mean of scale has the shape \(19,\), but batches have 20"),
        ({"scale": (0, "wide")}, "std of scale must be an array"),
        ({"scale": (0, -1)}, "the std not negative"),
        ({"scale": (np.inf, 1)}, "must be finite"),
        ({"scale": (0, 1e-45)}, "would overflow"),
        ({"scale": (1e39, 1)}, "would overflow"),
        ({"normalize_total": 1e300, "dense": False, "tokens": Ranked(range(20), 4)}, "to 1e30"),
        (
            {"scale": (0, pd.Series(1.0, NAMES[1:]))},
            "lacks 1 of the data's 20 genes, such as 'gene0'",
        ),
        ({"scale": (0, pd.Series(1.0, [*NAMES, "gene4"]))}, "'gene4' more than once"),
        ({"clip": 0}, "clip must be a finite number above 0"),
        ({"missing_value": -1}, "needs scale="),
        ({"missing_value": 0, "scale": (0, 1)}, "cannot be 0"),
        ({"missing_value": -1, "scale": (0, 1), "log1p": True}, "leave out thin"),
        ({"arrays": {"X": {"logs": True}}}, r"arrays\['X'\] must be a dict with any of"),
    ],
)
def test_bad_arguments_are_refused_before_the_first_batch(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        iter(annfeed.Loader(**{"dense": True} | arguments).add_adata(make_adata()))
