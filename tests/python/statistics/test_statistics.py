"""Statistics of genes and cells against NumPy's."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import servers
import support
from annfeed._preshuffle.reporter import Reporter


def counts(rows, genes, seed=0, dtype="float32"):
    rng = np.random.default_rng(seed)
    values = rng.negative_binomial(1, 1 / (1 + rng.lognormal(-1, 2, genes)), (rows, genes))
    return values.astype(dtype)


def written(folder, values, genes=None, name="data", sparse=True):
    rows = len(values)
    rng = np.random.default_rng(rows)
    obs = pd.DataFrame(
        {"donor": pd.Categorical(rng.choice(["b", "a", None], rows)), "day": rng.choice(3, rows)},
        [f"{name}{row}" for row in range(rows)],
    )
    var = pd.DataFrame(index=genes or [f"g{gene}" for gene in range(values.shape[1])])
    adata = anndata.AnnData(sp.csr_matrix(values) if sparse else values, obs, var)
    return support.write(adata, folder, name=name), adata


def assert_numpy(frame, values, tolerance=1e-12):
    """NaN stands for a gene that was not measured."""
    values = pd.DataFrame(np.asarray(values, np.float64))
    np.testing.assert_array_equal(frame["n_measured"], values.count())
    np.testing.assert_array_equal(frame["n_nonzero"], (values.fillna(0) != 0).sum())
    for name in "sum", "mean", "var":
        np.testing.assert_allclose(frame[name], getattr(values, name)(), rtol=tolerance)
    if "median_nonzero" in frame:
        medians = values.where(values != 0).median()
        np.testing.assert_allclose(frame["median_nonzero"], medians, rtol=0.01)


@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
def test_gene_stats_equal_numpy(tmp_path, sparse, dtype):
    values = counts(500, 60, dtype=dtype)
    path, adata = written(tmp_path, values, sparse=sparse)
    frame = annfeed.gene_stats(path, threads=3)
    assert frame.index.equals(adata.var_names)
    assert_numpy(frame, values)
    assert_numpy(annfeed.gene_stats(path, median_nonzero=True), values)


@pytest.mark.parametrize("encoding", ["portable", "packed"])
def test_sums_of_counts_are_exact_at_every_size(tmp_path, encoding):
    """One thread adds more rows than a field holds, at the highest genes, with stored zeros."""
    rows, width = 70_000, 65_536
    sizes = [0, 1, 2, 3, 181, 182, 183, 184, 256, 257, 32_769, 65_535]
    values = np.c_[
        counts(rows, 20),
        np.tile(sizes[:4], (rows, 1)),
        np.random.default_rng(0).choice(sizes, (rows, 3)),
        np.ones((rows, 10)),
    ].astype("float32")
    genes = np.r_[0, width - values.shape[1] + 1 : width]
    pointers = np.arange(rows + 1) * len(genes)
    matrix = sp.csr_matrix((values.ravel(), np.tile(genes, rows), pointers), (rows, width))
    collection = annfeed.DatasetCollection(tmp_path / "counts.zarr")
    with support.quietly():
        collection.add_adatas([anndata.AnnData(matrix)], shuffle=False, encoding=encoding)
    frame = annfeed.gene_stats(collection, threads=1)
    assert_numpy(frame.iloc[genes], values, 1e-10)
    assert frame["sum"].sum() == values.sum(dtype=np.float64)


def test_real_counts_scaled_and_logged(real_data):
    path = real_data / "counts" / "pbmc3k.h5ad"
    adata = support.read(path)
    genes = adata.var_names[::100]
    values = adata[:, genes].X.toarray().astype(np.float64)
    assert_numpy(annfeed.gene_stats(path).loc[genes], values)
    scaled = np.log1p(values * 1e4 / np.asarray(adata.X.sum(1, np.float64)))
    frame = annfeed.gene_stats(path, None, 1e4, True, median_nonzero=True, var=genes)
    assert_numpy(frame, scaled, 1e-5)


def test_variance_beside_a_huge_mean_and_medians_of_any_size(tmp_path):
    rng = np.random.default_rng(0)
    wide = rng.lognormal(0, 30, 301)
    values = np.c_[1e9 + rng.normal(size=301), np.full(301, 0.1), wide, -wide, rng.normal(size=301)]
    frame = annfeed.gene_stats(written(tmp_path, values)[0], median_nonzero=True)
    assert frame["var"].iloc[1] == 0
    assert_numpy(frame.drop("g1"), np.delete(values, 1, 1), 1e-9)


def test_groups_and_masks(tmp_path):
    values = counts(900, 40)
    path, adata = written(tmp_path, values)
    mask = pd.Series(np.arange(900) % 4 > 0, adata.obs_names)
    frame = annfeed.gene_stats(path, ["donor", "day"], mask=mask[::-1])
    groups = adata.obs[mask].dropna().groupby(["donor", "day"], observed=True).groups
    assert frame.index.names == ["donor", "day", "gene"]
    assert list(frame.index.droplevel("gene").unique()) == list(groups)
    for (donor, day), names in groups.items():
        assert_numpy(frame.xs((donor, day)), adata[names].X.toarray())
    assert_numpy(annfeed.gene_stats(path, mask=slice(100, 300)), values[100:300])
    assert_numpy(annfeed.gene_stats(path, mask=[7, 3]), values[[3, 7]])
    with pytest.raises(ValueError, match="no row is left"):
        annfeed.gene_stats(path, "donor", mask=adata.obs["donor"].isna())
    with pytest.raises(annfeed.AnnfeedError, match="tissue"):
        annfeed.gene_stats(path, "tissue")


@pytest.mark.parametrize("layouts", [(True, True), (False, False), (True, False)])
def test_unmeasured_genes_are_no_zeros(tmp_path, layouts):
    inputs = [
        written(tmp_path, counts(rows, 4, rows) + 1, list(genes), genes, sparse)
        for rows, genes, sparse in zip((50, 70), ("abcd", "fdec"), layouts, strict=True)
    ]
    paths, expected = [path for path, _ in inputs], pd.concat(adata.to_df() for _, adata in inputs)
    collection = annfeed.DatasetCollection(tmp_path / "atlas.zarr")
    with support.quietly():
        collection.add_adatas(paths, dataset_size=40)
    for data, genes in (paths, "union"), (collection, None), (collection, ["f", "a", "c"]):
        frame = annfeed.gene_stats(data, var=genes, median_nonzero=True)
        assert_numpy(frame, expected[frame.index])
        cells = annfeed.cell_stats(data, {"own": ["a"]}, var=genes).loc[expected.index]
        totals = expected[frame.index].sum(axis=1)
        np.testing.assert_array_equal(cells["total_counts"], totals)
        np.testing.assert_allclose(cells["pct_own"], 100 * expected["a"] / totals, rtol=1e-6)


def test_a_collection_as_of_0_2_0_goes_by_each_rows_input(tmp_path):
    paths = [
        written(tmp_path, counts(len(genes), 2), list(genes[:2]), genes)[0]
        for genes in ("ab", "bcd")
    ]
    with support.quietly():
        annfeed.DatasetCollection(tmp_path / "old.zarr").add_adatas(paths)
    dataset = zarr.open_group(tmp_path / "old.zarr/dataset_0", use_consolidated=False)
    for group in dataset, dataset["uns/annfeed"]:
        del group.attrs["annfeed"]
    del dataset["uns/annfeed/gene_set"]
    assert annfeed.gene_stats(tmp_path / "old.zarr")["n_measured"].tolist() == [2, 5, 3]


def test_cell_stats(tmp_path):
    values = counts(300, 30)
    values[5] = 0
    path, adata = written(tmp_path, values)
    sets = {"mito": ["g1", "g7", "absent"], "first": adata.var_names < "g1"}
    with pytest.warns(UserWarning, match="lacks 1 genes of the set 'mito'"):
        frame = annfeed.cell_stats(path, sets, mask=slice(3, None), threads=3)
    table = adata.to_df()[3:].astype(np.float64)
    totals = table.sum(axis=1)
    expected = {
        "n_genes": (table != 0).sum(axis=1),
        "total_counts": totals,
        "pct_mito": 100 * (table["g1"] + table["g7"]) / totals,
        "pct_first": 100 * table["g0"] / totals,
    }
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected))
    with pytest.raises(ValueError, match="none of the data's genes"):
        annfeed.cell_stats(path, {"mito": ["MT-CO1"]})


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """It has three sections of rows, and fractions in a few rows."""
    values = counts(70_000, 12)
    values[::701] *= 0.37
    values[1::2, 0], values[::2, 0], values[::50, 1] = 255, 254, 60_000
    return written(tmp_path_factory.mktemp("long"), values)


@pytest.mark.filterwarnings("ignore:.*not whole numbers")  # those are the sums that could differ
def test_results_do_not_depend_on_threads_or_workers(long, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs Dask")
    path, adata = long
    mask = (np.arange(70_000) // 2**15 != 1) & (np.arange(70_000) % 7 > 0)

    def results(**reading):
        return [
            annfeed.gene_stats(path, "day", median_nonzero=True, mask=mask, **reading),
            annfeed.gene_stats(path, **reading),
            annfeed.cell_stats(path, {"a": "g1"}, mask=mask, **reading),
            annfeed.highly_variable_genes(path, 3, "cell_ranger", "day", **reading),
        ]

    alone = results(threads=1)
    assert_numpy(alone[0].loc[2], adata[mask & (adata.obs["day"] == 2)].X.toarray(), 1e-10)
    assert_numpy(alone[1], adata.X.toarray(), 1e-9)
    with (
        servers.dask_cluster(tmp_path, processes=False, protocol="tcp://") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        others = results(threads=5) + results(client=client)
    for other, expected in zip(others, alone * 2, strict=True):
        pd.testing.assert_frame_equal(other, expected, check_exact=True)


def test_a_pass_reports_and_can_be_interrupted(long, monkeypatch):
    def interrupt(_, phase, done, total, fraction):
        assert (done, total, fraction) == (0, 70_000, 0)
        raise KeyboardInterrupt

    monkeypatch.setattr(Reporter, "progress", interrupt)
    with pytest.raises(KeyboardInterrupt):
        annfeed.gene_stats(long[0])


def test_mistaken_arguments_are_told_what_to_do(tmp_path):
    path, adata = written(tmp_path, counts(10, 3))
    for data in adata, annfeed.Pieces([adata]):
        with pytest.raises(TypeError, match="preshuffle it"):
            annfeed.gene_stats(data)
    with pytest.raises(TypeError, match=r"no argument 'layer'.*x="):
        annfeed.highly_variable_genes(path, layer="counts")
    with pytest.raises(TypeError, match="gene_sets must be a dict"):
        annfeed.cell_stats(path, ["g0"])
