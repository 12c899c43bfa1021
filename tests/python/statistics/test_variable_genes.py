"""Variable genes against scanpy's."""

import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import support

FLAVORS = "seurat_v3", "seurat_v3_paper", "seurat", "cell_ranger"
TOP = 100


@pytest.fixture(scope="module")
def scanpy():
    pytest.importorskip("skmisc", reason="needs scikit-misc")
    with support.quietly():
        return pytest.importorskip("scanpy", reason="needs scanpy")


def generated():
    rng = np.random.default_rng(0)
    means = rng.lognormal(0, 1.5, 500) * rng.gamma(1, 1, (600, 500)) ** rng.uniform(0, 2, 500)
    values = rng.poisson(means).astype(np.float32)
    values[:, 3] = values[:200, 4] = 0
    values[9, 5] = 3000
    obs = {"batch": pd.Categorical(np.arange(600) // 200)}
    return support.make_adata(600, 500, X=sp.csr_matrix(values), obs=obs)


@pytest.fixture(scope="module", params=["generated", "real"])
def counts(request, tmp_path_factory):
    adata = generated()
    if request.param == "real":
        real = support.read(request.getfixturevalue("real_data") / "counts" / "pbmc3k.h5ad")
        real = real[:, np.asarray((real.X > 0).sum(0)).ravel() > 30][:, ::4]
        obs = pd.DataFrame({"batch": pd.Categorical(np.arange(len(real)) % 3)}, real.obs_names)
        adata = anndata.AnnData(real.X.astype(np.float32), obs, real.var[[]])
    return support.write(adata, tmp_path_factory.mktemp("counts")), adata


def by_scanpy(scanpy, adata, flavor, batch_key=None):
    values = adata.X.toarray().astype(np.float64)
    if "v3" not in flavor:
        values = np.log1p(values * 1e4 / values.sum(1, keepdims=True))
    adata = anndata.AnnData(values, adata.obs, adata.var.copy())
    with support.quietly():
        scanpy.pp.highly_variable_genes(adata, n_top_genes=TOP, flavor=flavor, batch_key=batch_key)
    return adata.var


def use_exact_batch_means(scanpy, monkeypatch):
    """scanpy's running mean of a batch is rounded by the order of the rows. That parts genes with
    equal sums, and so moves the loess fit. Here only those last bits are put right."""

    def aggregate(adata, by, func):
        found = scanpy.get.aggregate(adata, by, [*func, "sum"])
        exact = found.layers["sum"] / found.obs[["n_obs_aggregated"]].to_numpy()
        np.testing.assert_allclose(found.layers["mean"], exact, 1e-13)
        found.layers["mean"] = exact
        return found

    module = sys.modules["scanpy.preprocessing._highly_variable_genes"]
    monkeypatch.setattr(module, "aggregate", aggregate, raising=False)


@pytest.mark.parametrize("batch_key", [None, "batch"])
@pytest.mark.parametrize("flavor", FLAVORS)
def test_they_are_scanpys(scanpy, counts, flavor, batch_key, monkeypatch):
    path, adata = counts
    use_exact_batch_means(scanpy, monkeypatch)
    mask = np.arange(len(adata)) % 10 > 0
    frame = annfeed.highly_variable_genes(path, TOP, flavor, batch_key, mask=mask)
    expected = by_scanpy(scanpy, adata[mask], flavor, batch_key)
    tolerance = 1e-9 if "v3" in flavor else 1e-4  # Rows are scaled in float32.
    pd.testing.assert_frame_equal(frame, expected, False, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("flavor", ["seurat_v3", "seurat"])
def test_a_batch_that_lacks_a_gene_has_no_say_on_it(scanpy, tmp_path, flavor):
    whole = generated()
    parts = whole[200:400].copy(), whole[400:, 100:].copy()
    paths = [support.write(part, tmp_path, name=str(part.n_vars)) for part in parts]
    frame = annfeed.highly_variable_genes(paths, TOP, flavor, "batch", var="union")
    column = "variances_norm" if "v3" in flavor else "dispersions_norm"
    key, tolerance = (None, 1e-9) if "v3" in flavor else ("batch", 1e-4)
    scores = pd.concat([by_scanpy(scanpy, part, flavor, key)[column] for part in parts], axis=1)
    expected = scores.mean(axis=1)[5:]
    np.testing.assert_allclose(frame.loc[expected.index, column], expected, tolerance, tolerance)


@pytest.mark.parametrize(
    ("trend", "largest_mean", "fraction", "is_one_pass"),
    [(1, 400, 0, True), (1e-3, 400, 0, False), (1e-9, 0.2, 0, True), (1, 400, 0.5, False)],
)
def test_counts_are_clipped_exactly_and_if_possible_in_one_pass(
    tmp_path, monkeypatch, trend, largest_mean, fraction, is_one_pass
):
    """The trend is so many times the mean. A low one cuts down counts that are no outliers."""
    pytest.importorskip("skmisc", reason="needs scikit-misc")
    rng = np.random.default_rng(0)
    values = rng.poisson(np.geomspace(0.002, largest_mean, 30), (9000, 30)) * 1.0
    values[::97, ::3] *= rng.integers(1, 120, values[::97, ::3].shape)
    values[5, 7] += fraction
    adata = support.make_adata(*values.shape, X=sp.csr_matrix(values))
    path = tmp_path / "counts.zarr"
    with support.quietly():
        annfeed.DatasetCollection(path).add_adatas([adata], shuffle=False)

    def fit(means, variances, span):
        if is_one_pass:
            for shard in path.glob("dataset_0/X/data/c/*"):
                shard.write_bytes(b"")
        return (np.frombuffer(means) + np.log10(trend)).tobytes()

    monkeypatch.setattr("annfeed._stats.loess.fit", fit)
    with support.quietly():
        frame = annfeed.highly_variable_genes(path, 5, threads=3)
    means = values.mean(0)
    scaled = np.minimum((values - means) / np.sqrt(trend * means), np.sqrt(len(values)))
    np.testing.assert_allclose(
        frame["variances_norm"], (scaled**2).sum(0) / (len(values) - 1), 1e-9
    )


def test_bad_input(scanpy, tmp_path, monkeypatch):
    adata = generated()
    adata.layers["scaled"], adata.layers["halved"] = -adata.X, adata.X / 2
    path = support.write(adata, tmp_path)
    with pytest.raises(ValueError, match="negative"):
        annfeed.highly_variable_genes(path, x="layers/scaled")
    for flavor in "seurat_v3", "seurat", "cell_ranger":
        with pytest.warns(UserWarning, match="not whole numbers"):
            annfeed.highly_variable_genes(path, x="layers/halved", flavor=flavor)
    with pytest.raises(ValueError, match="not 'pearson'"):
        annfeed.highly_variable_genes(path, flavor="pearson")
    with pytest.raises(ValueError, match="larger span"):
        annfeed.highly_variable_genes(path, var=adata.var_names[:3])
    monkeypatch.delitem(sys.modules, "annfeed._stats.loess")
    monkeypatch.setitem(sys.modules, "skmisc.loess", None)
    with pytest.raises(ImportError, match=r"annfeed\[loess\]"):
        annfeed.highly_variable_genes(path)
