"""gene_order="frequency", against anndata's own selection of columns."""

import logging

import numpy as np
import pytest
import scipy.sparse as sp

import annfeed
import support
from program import run
from shuffled import (
    assert_same_rows,
    digest,
    read_collection,
    read_datasets,
    shuffle,
    shuffle_adatas,
    write_inputs,
)

LAYOUTS = {"csr": sp.csr_matrix, "csc": sp.csc_matrix, "dense": np.asarray}


def uneven(n_obs=200, genes=None, layout="csr", seed=0):
    """Counts in which some genes are far commoner than others."""
    genes = [f"gene{number}" for number in range(40)] if genes is None else list(genes)
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.uniform(0, 1.3, len(genes)) ** 4, (n_obs, len(genes)))
    return support.make_adata(X=LAYOUTS[layout](counts.astype("float32")), genes=genes, seed=seed)


def rows_with(adata):
    return np.count_nonzero(np.nan_to_num(support.dense(adata.X)), axis=0)


def commonest_first(adata):
    with support.quietly():
        return adata[:, np.argsort(-rows_with(adata), kind="stable")].copy()


@pytest.mark.parametrize("encoding", ["portable", "packed"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_var_and_layers_follow_x_and_raw_stays(tmp_path, layout, encoding):
    adata = uneven(layout=layout)
    adata.var["number"] = np.arange(adata.n_vars)
    adata.layers["other"] = uneven(seed=1).X
    adata.raw = uneven(seed=2)
    result = shuffle_adatas([adata], tmp_path, gene_order="frequency", encoding=encoding)
    expected = commonest_first(adata)
    assert_same_rows(result, expected)
    assert list(result.var["number"]) == list(expected.var["number"])
    assert layout == "dense" or result.X.has_canonical_format


@pytest.mark.parametrize("layouts", [("csr", "csc", "dense"), ("dense",) * 3])
def test_genes_are_counted_over_inputs_with_different_lists(tmp_path, layouts):
    lists = "hgfedcba", "cdefijk", "kalmc"
    adatas = [uneven(50 << i, lists[i], layouts[i], seed=i) for i in range(3)]
    result = shuffle_adatas(adatas, tmp_path, gene_order="frequency")
    shuffle(write_inputs(adatas, tmp_path, "again"), tmp_path / "plain")
    assert_same_rows(result, commonest_first(read_collection(tmp_path / "plain")))
    measured = annfeed.DatasetCollection(tmp_path / "out.zarr").measured()
    assert [set(measured.columns[row]) for row in measured.to_numpy()] == list(map(set, lists))


def test_repeated_names_stay_side_by_side(tmp_path):
    counts = np.array([[0, 1, 2, 3], [0, 4, 0, 5], [6, 7, 0, 0]], dtype="float32")
    adata = support.make_adata(X=sp.csr_matrix(counts), genes="abac")
    with support.quietly():
        result = shuffle_adatas([adata], tmp_path, gene_order="frequency")
        assert_same_rows(result, adata[:, [1, 3, 0, 2]])


@pytest.mark.filterwarnings("ignore:.*(not unique|left out):UserWarning")
@pytest.mark.parametrize("choice", [{"gene_order": "frequency"}, {"var_subset": list("acd")}])
def test_repeated_names_take_appends_of_their_original_list(tmp_path, choice):
    parts = [uneven(50, "abacdcae", seed=seed) for seed in range(4)]
    for number, part in enumerate(parts):
        part.var["column"] = np.arange(8)
        part.layers["twice"] = 2 * part.X
        part.obs_names = [f"{number}-{row}" for row in range(50)]
    parts[3] = parts[3][:, ::-1].copy()
    first, *later, turned = write_inputs(parts, tmp_path)
    path = tmp_path / "out.zarr"
    shuffle(first, path, merge="first", **choice)
    for appended in later:
        shuffle(appended, path)
    with pytest.raises(annfeed.errors.MismatchError, match="repeats gene names"):
        shuffle(turned, path)
    [result] = read_datasets(path)
    columns = result.var["column"].to_numpy()
    assert list(columns) != list(range(8))
    for part in parts[:3]:
        support.assert_same_matrix(result[part.obs_names].X, part.X[:, columns])
        support.assert_same_matrix(result[part.obs_names].layers["twice"], 2 * part.X[:, columns])


def test_an_embedding_keeps_its_columns(tmp_path):
    adata = uneven()
    adata.obsm["embedding"] = adata.X.toarray()
    result = shuffle_adatas([adata], tmp_path, x="obsm/embedding", gene_order="frequency")
    np.testing.assert_array_equal(result[adata.obs_names].X, adata.obsm["embedding"])


def test_chosen_genes_are_ordered_and_keep_the_totals_of_all(tmp_path):
    adata = uneven()
    chosen = list(adata.var_names[::3])
    with pytest.warns(UserWarning, match="absent") as warned:
        result = shuffle_adatas(
            [adata], tmp_path, gene_order="frequency", var_subset=[*chosen, "absent"]
        )
    assert len(warned) == 1
    assert_same_rows(result, commonest_first(adata[:, chosen]))
    totals = np.asarray(adata[result.obs_names].X.sum(axis=1))
    loader = support.make_loader(normalize_total=100).use_collection(tmp_path / "out.zarr")
    for batch in loader:
        rows = batch["index"]
        expected = 100 * result.X[rows].toarray() / totals[rows]
        np.testing.assert_allclose(support.dense(batch["X"]), expected, rtol=1e-5)


def test_an_append_keeps_the_order(tmp_path, caplog):
    first, second = uneven(), uneven(900, seed=1)
    paths = write_inputs([first, second], tmp_path)
    shuffle(paths[:1], tmp_path / "out", gene_order="frequency")
    with caplog.at_level(logging.INFO, "annfeed"):
        shuffle(paths[1:], tmp_path / "out", gene_order="frequency")
    expected = support.concat([first, second])[:, commonest_first(first).var_names]
    assert_same_rows(read_collection(tmp_path / "out"), expected)
    assert "not put in a new order" in caplog.text


def test_the_sample_spans_a_large_input(tmp_path):
    """Its first rows have genes that the others lack, as in a file sorted by tissue."""
    counts = np.zeros((40_000, 1000), dtype="uint8")
    counts[:15_000, :500] = counts[15_000:, 500:] = 1
    path = support.write(support.make_adata(X=sp.csr_matrix(counts)), tmp_path)
    shuffle([path], tmp_path / "out", gene_order="frequency", encoding="packed")
    names = read_collection(tmp_path / "out").var_names
    assert set(names[:500]) == {f"gene{number}" for number in range(500, 1000)}


def test_the_program_gives_the_same_order_with_any_threads(tmp_path):
    adata = uneven()
    path = support.write(adata, tmp_path)
    for threads in "12":
        options = "--gene-order", "frequency", "--seed", "1", "--threads", threads
        run("shuffle", path, "-o", tmp_path / threads, *options)
    assert digest(tmp_path / "1") == digest(tmp_path / "2")
    assert_same_rows(read_collection(tmp_path / "1"), commonest_first(adata))


def test_another_order_is_refused(tmp_path):
    path = support.write(uneven(), tmp_path)
    with pytest.raises(ValueError, match=r"gene_order.*frequency"):
        shuffle([path], tmp_path / "out", gene_order="name")
    refused = run("shuffle", path, "-o", tmp_path / "out", "--gene-order", "name", status=2)
    assert "--gene-order takes frequency" in refused.stderr
    assert not (tmp_path / "out").exists()


def test_a_bad_index_names_the_file(tmp_path):
    adata = uneven()
    path = support.write(adata, tmp_path)
    indices = adata.X.indices.copy()
    indices[[5, 50]] = 40, -1
    support.replace_array(path, "X/indices", indices)
    with pytest.raises(annfeed.CorruptDataError, match=r"data\.h5ad: X"):
        shuffle([path], tmp_path / "out", gene_order="frequency")


def test_real_counts_take_a_quarter_fewer_bytes(real_data, tmp_path):
    path = real_data / "counts" / "pbmc4k_half.h5ad"
    sizes = {}
    for order in None, "frequency":
        shuffle([path], tmp_path / str(order), gene_order=order, encoding="packed")
        files = (tmp_path / str(order)).glob("dataset_*/X/**/*")
        sizes[order] = sum(file.stat().st_size for file in files if file.is_file())
    assert sizes["frequency"] < 0.75 * sizes[None]
