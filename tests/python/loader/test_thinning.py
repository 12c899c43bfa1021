"""thin: the distribution of its draws, and what they depend on."""

import json
import pickle
from itertools import islice

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

import annfeed
from annfeed.abc import Sampler
from annfeed.samplers import DistributedSampler, RandomSampler, SequentialSampler
from sampling import seeded
from support import dense, make_adata, write

ROWS = 4000
# Either side of each change of method.
COUNTS = [0, 1, 2, 7, 8, 30, 63, 64, 200, 1008, 1009, 60_000, 3_000_000]
UNLIKELY = 1e-5


def whole(X, seed=0, **arguments):
    loader = annfeed.Loader(batch_size=X.shape[0], rng=seeded(seed), **arguments)
    return dense(next(iter(loader.add_dataset(X)))["X"])


def chance_of_misfit(draws, count, p):
    """Return the p-value of a chi-squared test on up to 20 bins of about equal chance."""
    binomial = stats.binom(count, p)
    edges = np.unique(binomial.ppf(np.linspace(0.01, 0.99, 19)))
    edges = edges[edges < count]
    chances = np.diff([0, *binomial.cdf(edges), 1])
    seen = np.bincount(np.searchsorted(edges, draws), minlength=len(chances))
    return stats.chisquare(seen, chances * len(draws)).pvalue if len(edges) else 1


@pytest.mark.parametrize("p", [0.003, 0.3, 0.5, 0.97])
def test_each_count_becomes_a_binomial_draw(p):
    counts = [*COUNTS, 2**40]
    thinned = whole(np.tile(np.array(counts, np.int64), (5 * ROWS, 1)), thin=p)
    assert thinned.dtype == np.int64
    for draws, count in zip(thinned.T, counts, strict=True):
        assert 0 <= draws.min() <= draws.max() <= count
        assert chance_of_misfit(draws, count, p) > UNLIKELY


@pytest.mark.parametrize("count", [1, 30, 60_000])
def test_the_check_notices_biased_draws(count):
    assert chance_of_misfit(seeded().binomial(count, 0.3, 5 * ROWS), count, 0.3) > UNLIKELY
    assert chance_of_misfit(seeded().binomial(count, 0.33, 5 * ROWS), count, 0.3) < UNLIKELY


def test_genes_and_rows_draw_independently():
    thinned = whole(np.ones((ROWS, 300), np.float32), thin=0.5)
    assert chance_of_misfit(thinned.sum(axis=1), 300, 0.5) > UNLIKELY
    assert chance_of_misfit(thinned.sum(axis=0), ROWS, 0.5) > UNLIKELY
    assert np.abs(np.corrcoef(thinned.T) - np.eye(300)).max() < 5.5 / ROWS**0.5


def test_each_row_draws_one_chance_from_a_range():
    X = np.tile(np.array([10**7, *[5] * 200], np.float32), (ROWS, 1))
    thinned = whole(X, thin=(0.2, 0.6))
    chances = thinned[:, 0] / 10**7
    assert stats.kstest(chances, stats.uniform(0.2, 0.4).cdf).pvalue > UNLIKELY
    scores = (thinned[:, 1:].sum(axis=1) - 1000 * chances) / np.sqrt(1000 * chances * (1 - chances))
    assert stats.kstest(scores, "norm").pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint64", "float16", "float64"])
def test_the_draws_are_the_same_in_any_layout_and_type_and_with_any_threads(dtype):
    X = seeded().geometric(0.1, (50, 2500)).clip(max=200) * (seeded(1).random((50, 2500)) < 0.6)
    expected = whole(sp.csr_matrix(X.astype(np.float32)), thin=0.4, threads=1)
    np.testing.assert_array_equal(whole(X.astype(dtype), thin=0.4, threads=3), expected)
    np.testing.assert_array_equal(whole(X.astype(dtype), thin=1), X)
    assert not np.array_equal(whole(X.astype(dtype), seed=1, thin=0.4), expected)


def test_later_steps_see_thinned_rows_and_counts_stay_whole():
    X = sp.csr_matrix(seeded().poisson(1, (200, 40)).astype(np.float32))
    stored = X.copy()
    thinned = whole(X, thin=0.5)
    steps = {"thin": 0.5, "normalize_total": 100, "log1p": True, "arrays": ["X"]}
    batch = next(iter(annfeed.Loader(batch_size=200, rng=seeded(), **steps).add_dataset(X)))
    expected = np.log1p(100 * thinned / thinned.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(dense(batch["X"]), expected, rtol=1e-6)
    assert (batch["counts"] != stored).nnz == (stored != X).nnz == 0


@pytest.mark.parametrize("layout", [sp.csr_matrix, np.asarray])
def test_the_total_has_the_thinned_counts_of_genes_that_are_left_out(layout):
    adata = make_adata(ROWS, 4, X=layout(np.tile(np.float32([1000, 40, 30, 30]), (ROWS, 1))))

    def first_gene(**steps):
        loader = annfeed.Loader(batch_size=ROWS, thin=0.3, **steps).add_adata(adata, var=["gene0"])
        return dense(next(iter(loader))["X"])[:, 0]

    kept = first_gene()
    left_out = np.rint(kept / first_gene(normalize_total=1) - kept)
    assert chance_of_misfit(left_out, 100, 0.3) > UNLIKELY


class SameRows(Sampler):
    """Each epoch is four requests for the first rows."""

    batch_size, shuffle, done = 4, False, 0

    def n_batches(self, n_obs):
        return 8

    def validate(self, n_obs):
        pass

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]

    def _sample(self, n_obs):
        while self.done < 4:
            self.done += 1
            yield {"requests": np.zeros(8, np.int64)}
        self.done = 0


SAMPLERS = {
    "shuffled": lambda: RandomSampler(4, 3, 4, rng=seeded()),
    "with replacement": lambda: RandomSampler(4, 3, 4, replacement=True, rng=seeded()),
    "in order": lambda: SequentialSampler(4, 3, 4),
    "the user's": SameRows,
}


def equal_rows(sampler):
    return annfeed.Loader(batch_sampler=sampler, thin=0.5).add_dataset(np.full((32, 30), 20))


def rows_from(batches):
    return [tuple(row.tolist()) for batch in batches for row in batch["X"]]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("taken", [0, 3, 4])
def test_every_place_has_its_own_draws_and_a_resumed_run_repeats_them(sampler, taken):
    loader = equal_rows(SAMPLERS[sampler]())
    expected = rows_from(batch for _ in range(3) for batch in loader)
    assert len(set(expected)) == len(expected) == 96
    loader = pickle.loads(pickle.dumps(equal_rows(SAMPLERS[sampler]())))
    found, batches = rows_from(loader), iter(loader)
    found += rows_from(islice(batches, taken))
    resumed = equal_rows(SAMPLERS[sampler]())
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert [*found, *rows_from(resumed), *rows_from(resumed)] == expected


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_ranks_draw_apart(sampler):
    shares = [DistributedSampler(SAMPLERS[sampler](), dist_info=lambda r=r: (r, 2)) for r in (0, 1)]
    rows = [row for share in shares for row in rows_from(equal_rows(share))]
    assert len(set(rows)) == len(rows) >= 32


def test_workers_give_the_draws_of_one_process():
    data = pytest.importorskip("torch.utils.data")
    alone = equal_rows(SAMPLERS["in order"]())
    workers = data.DataLoader(equal_rows(SAMPLERS["in order"]()), batch_size=None, num_workers=2)
    for _ in range(2):
        assert sorted(rows_from(workers)) == sorted(rows_from(alone))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("value", [0.5, 70.25, -1, np.nan, np.inf])
def test_a_value_that_is_no_count_is_refused_wherever_it_is(value, dtype):
    X = np.ones((1000, 20), dtype)
    X[777, 3] = value
    for thin in 0.5, 1:
        with pytest.raises(ValueError, match=f"row 777 has the value {value}, but thin needs"):
            list(annfeed.Loader(batch_size=100, thin=thin).add_dataset(sp.csr_matrix(X)))


def test_a_normalised_file_is_refused_before_the_first_batch(tmp_path):
    logs = make_adata(10)
    logs.X = logs.X.log1p()
    paths = [write(make_adata(500), tmp_path), write(logs, tmp_path, name="logs")]
    with pytest.raises(ValueError, match=r"logs\.h5ad.*thin needs counts"):
        iter(annfeed.Loader(thin=0.5).add_paths(paths))


def test_only_the_chosen_rows_must_be_counts_and_every_dataset_is_looked_at():
    datasets = [np.ones((50, 3))] * 101
    datasets[98] = np.full((50, 3), 0.5)
    rows = np.arange(5050)
    with pytest.raises(ValueError, match=r"dataset 98: row 1 has the value 0\.5.*with a mask"):
        iter(annfeed.Loader(thin=0.5, mask=rows % 2 == 1).add_datasets(datasets))
    datasets[0], is_count = datasets[98], ~np.isin(rows // 50, [0, 98])
    for sampler in (
        SequentialSampler(512, 4, 512, mask=is_count),
        RandomSampler(512, 4, 512, weights=is_count * 1.0, replacement=True, num_samples=5000),
    ):
        assert (
            len(list(annfeed.Loader(batch_sampler=sampler, thin=0.5).add_datasets(datasets))) == 10
        )


def test_a_gene_that_a_dense_input_lacks_stays_nan():
    adatas = [ad.AnnData(np.full((2, width), 9, np.float32)) for width in (3, 2)]
    loader = annfeed.Loader(batch_size=4, thin=0.5).add_adatas(adatas, var="union")
    assert np.isnan(next(iter(loader))["X"]).sum(axis=1).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("thin", [0, -0.1, 1.5, np.nan, (0.6, 0.4), (0.1, 2), "half", True, [0.5]])
def test_a_chance_that_is_none_is_refused(thin):
    with pytest.raises((TypeError, ValueError), match="thin must be"):
        annfeed.Loader(thin=thin)
