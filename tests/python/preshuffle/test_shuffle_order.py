"""Where the preshuffler puts rows: seeded statistics, each shown to fail on a block shuffle."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats

import annfeed
import support
from shuffled import assert_same_rows, digest, read_collection, shuffle, write_inputs

ROWS = 60_000
BINS = 20
SIGNIFICANCE = 1e-3


def numbered(first, end):
    """Rows that carry their number, and are in one of five classes of unequal size."""
    numbers = np.arange(first, end)
    obs = {"number": numbers, "label": pd.Categorical(np.sqrt(numbers % 25).astype(int))}
    return support.make_adata(X=numbers[:, None], obs=obs, seed=first)


def stored_order(path):
    return annfeed.DatasetCollection(path).obs(["number"])["number"].to_numpy()


def independence(first, second, size):
    """The p-value of two arrays of numbers below `size` being independent."""
    table = np.histogram2d(first, second, BINS, [(0, size)] * 2)[0]
    return stats.chi2_contingency(table).pvalue


def distances(positions):
    """The p-value of the gaps between successive entries, small ones above all, being uniform."""
    size = len(positions)
    edges = np.unique(np.geomspace(16, size / 2, 10).astype(int))
    gaps = np.abs(np.diff(positions))
    counts = np.histogram(np.minimum(gaps, size - gaps), [1, *edges[:-1], size])[0]
    widths = np.diff([1, *edges[:-1], size / 2])
    return stats.chisquare(counts, widths / widths.sum() * counts.sum()).pvalue


def p_values(order):
    size = len(order)
    return {
        "places": independence(np.arange(size), order, size),
        "neighbours": independence(order[:-1], order[1:], size),
        "stored neighbours' distance": distances(order),
        "input neighbours' distance": distances(np.argsort(order)),
    }


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    adatas = [numbered(0, ROWS // 3), numbered(ROWS // 3, ROWS)]
    return write_inputs(adatas, tmp_path_factory.mktemp("halves"))


@pytest.mark.parametrize("appending", [False, True])
def test_places_are_uniform_and_neighbours_independent(halves, tmp_path, appending):
    for paths in [halves[:1], halves[1:]] if appending else [halves]:
        shuffle(paths, tmp_path / "out.zarr", memory="2MB", dataset_size=25_000)
    order = stored_order(tmp_path / "out.zarr")
    assert np.array_equal(np.sort(order), np.arange(ROWS))
    assert min(p_values(order).values()) > SIGNIFICANCE


def test_the_same_statistics_reject_a_block_shuffle():
    """Blocks of 1,000 rows are dealt to datasets, each of which is then shuffled in full."""
    rng = np.random.default_rng(0)
    datasets = rng.permutation(np.arange(ROWS).reshape(-1, 1000)).reshape(3, -1)
    assert max(p_values(rng.permuted(datasets, axis=1).ravel()).values()) < SIGNIFICANCE


def test_each_row_is_equally_likely_at_each_place_over_seeds(tmp_path):
    paths = write_inputs([numbered(0, 4)], tmp_path)
    counts = np.zeros((4, 4))
    for seed in range(60):
        shuffle(paths, tmp_path / f"{seed}.zarr", seed, obs=["number"])
        counts[np.arange(4), stored_order(tmp_path / f"{seed}.zarr")] += 1
    # The cells of a permutation matrix vary together, which inflates the statistic by 4 / 3.
    assert stats.chi2.sf(stats.chisquare(counts, axis=None).statistic * 3 / 4, 9) > SIGNIFICANCE


def test_groupby_makes_runs_that_are_shuffled_within(halves, tmp_path):
    shuffle(halves, tmp_path / "out.zarr", groupby="label", memory="2MB", dataset_size=ROWS // 2)
    obs = annfeed.DatasetCollection(tmp_path / "out.zarr").obs()
    assert np.array_equal(np.sort(obs["number"]), np.arange(ROWS))
    for dataset in obs[: ROWS // 2], obs[ROWS // 2 :]:
        assert dataset["label"].is_monotonic_increasing
        assert dataset["label"].nunique() == 5
    largest = stats.rankdata(obs["number"][obs["label"] == 4]).astype(int) - 1
    assert min(p_values(largest).values()) > SIGNIFICANCE


def uneven_rows():
    """Long rows all together, in one class, so that every estimate of a load's size is wrong."""
    X = sp.vstack(
        [support.make_matrix(n, 400, density=share) for n, share in [(1500, 0.005), (150, 0.9)]]
    )
    return support.make_adata(X=X, obs={"label": pd.Categorical([0] * 1500 + [1] * 150)})


@pytest.mark.parametrize("arguments", [{}, {"groupby": "label"}, {"shuffle": False}], ids=str)
def test_the_bytes_depend_on_the_seed_and_not_on_memory_or_threads(tmp_path, arguments):
    adata = uneven_rows()
    paths = write_inputs([adata], tmp_path)
    digests = []
    for seed, memory, threads in [(1, "1GB", 1), (1, "64KB", 4), (1, "300KB", 3), (2, "1GB", 1)]:
        output = tmp_path / f"{len(digests)}.zarr"
        shuffle(paths, output, seed, memory=memory, threads=threads, **arguments)
        digests.append({name: sha for name, sha in digest(output).items() if name != "zarr.json"})
    assert digests[0] == digests[1] == digests[2]
    assert (digests[0] == digests[3]) == ("shuffle" in arguments)
    result = read_collection(tmp_path / "1.zarr")
    assert_same_rows(result, adata)
    assert (list(result.obs_names) == list(adata.obs_names)) == ("shuffle" in arguments)
