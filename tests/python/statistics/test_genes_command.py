"""annfeed genes."""

import csv
import io
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import support
from program import run

AWKWARD = ["=A1", "+x", "-1", "@b", "'=c", "'d", " e", "f ", 'g,"h"', "i;j", "gene", "7", "k\nl"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    genes = AWKWARD + [f"g{number}" for number in range(100)]
    values = rng.poisson(rng.lognormal(1, 1, len(genes)) * rng.gamma(2, 1, (200, len(genes))))
    obs = {"donor": pd.Categorical(rng.choice(["=a", "b", "c"], 200)), "day": rng.choice(2, 200)}
    adata = support.make_adata(200, len(genes), genes=genes, obs=obs, X=sp.csr_matrix(values))
    return support.write(adata, tmp_path_factory.mktemp("genes")), adata


def test_the_table_is_that_of_gene_stats(data):
    path, adata = data
    options = "--by donor --by day --exclude donor=c --normalize-total 1e4 --log1p --median-nonzero"
    text = run("genes", path, *options.split()).stdout
    mask = adata.obs["donor"] != "c"
    expected = annfeed.gene_stats(path, ["donor", "day"], 1e4, True, median_nonzero=True, mask=mask)
    table = pd.read_csv(io.StringIO(text), index_col=[0, 1, 2])
    assert list(table.index.droplevel(2).unique()) == [("'=a", 0), ("'=a", 1), ("b", 0), ("b", 1)]
    np.testing.assert_allclose(table, expected, 1e-12)
    fields = [field for line in csv.reader(io.StringIO(text)) for field in line]
    assert not [field for field in fields if field.startswith(tuple("=+-@"))]


def test_a_missing_value_is_left_out(data):
    path, adata = data
    table = pd.read_csv(io.StringIO(run("genes", path, "--missing-value", "3").stdout))
    X = np.ma.masked_equal(adata.X.toarray(), 3)
    np.testing.assert_array_equal(table["n_measured"], X.count(axis=0))
    np.testing.assert_allclose(table["mean"], X.mean(axis=0))


@pytest.mark.parametrize("options", ["", "--variable 500 --flavor seurat --list"])
def test_genes_reads_every_name_back(data, tmp_path, options):
    path, adata = data
    run("genes", path, *options.split(), "-o", tmp_path / "genes.csv")
    run("shuffle", path, "--genes", tmp_path / "genes.csv", "-o", tmp_path / "out.zarr")
    assert sorted(annfeed.gene_stats(tmp_path / "out.zarr").index) == sorted(adata.var_names)


def test_the_package_gives_it_loess(data):
    pytest.importorskip("skmisc", reason="needs scikit-misc")
    command = "genes", data[0], "--variable", "20", "--by", "day"
    text = run("-m", "annfeed_program", *command, program=sys.executable).stdout
    table = pd.read_csv(io.StringIO(text), index_col=0)
    expected = annfeed.highly_variable_genes(data[0], 20, batch_key="day")
    np.testing.assert_allclose(table.astype(float), expected.astype(float), 1e-12)


def test_wrong_usage(data):
    path = data[0]
    assert "is an input" in run("genes", path, "-o", path, status=2).stderr
    assert "add --variable" in run("genes", path, "--list", status=2).stderr
    assert "tissue" in run("genes", path, "--where", "tissue=lung", status=2).stderr
    assert "no row is left" in run("genes", path, "--where", "day>=5", status=2).stderr
