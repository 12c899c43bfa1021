"""Tokens, against their rules in NumPy."""

import pickle
from itertools import islice

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal

import annfeed
import support
import token_rules as rules
from annfeed.tokens import Binned, Expressed, Ranked, Sampled
from token_rules import BOTH, SPECIALS, cells, joined, laid_out, loader_of, tokens_of

PUBLISHED = [support.REAL_DATA / f"counts/{name}.h5ad" for name in ("pbmc3k", "pbmc4k_half")]
SMALL = rules.generated()
VOCABULARY, DIVISORS = rules.vocabulary_for(SMALL)
EVERY_RULE = rules.every_rule(SMALL, 99)


@pytest.fixture(scope="module", params=[None, *PUBLISHED], ids=lambda path: path and path.stem)
def adata(request):
    if request.param is None:
        return SMALL
    request.getfixturevalue("real_data")
    return rules.published(request.param)


def assert_tokens(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, name, strict=True)


def transformed(adata, **steps):
    loader = support.make_loader(batch_size=adata.n_obs, shuffle=False, **steps)
    return next(iter(loader.add_adata(adata)))["X"]


def own_ids(adata):
    """A vocabulary in which nothing is summed, and the data with names that allow it."""
    named = support.make_adata(*adata.shape, X=adata.X)
    return named, dict(zip(named.var_names, range(adata.n_vars + 9, 9, -1), strict=True))


# The longest makes batches that bypass the cache, with rows that end within its lines.
@pytest.mark.parametrize("length", [4, 301, 15_007])
def test_ranked_tokens_follow_their_rule(adata, length):
    vocabulary, divisors = rules.vocabulary_for(adata)
    by_id = np.full(max(vocabulary.values()) + 1, np.nan)
    by_id[[*vocabulary.values()]] = divisors.reindex(vocabulary)
    expressed = [*cells(adata, vocabulary)]
    for given, table in (None, None), (divisors, by_id):
        rule = Ranked(vocabulary, length, divide_by=given, **SPECIALS)
        expected = laid_out((rules.ranked(*cell, table) for cell in expressed), rule)
        assert_tokens(tokens_of(adata, rule, batch_size=60), expected)
    assert_equal(tokens_of(adata, rule, normalize_total=1e4)["ids"], expected["ids"])


@pytest.mark.parametrize("steps", [BOTH, {"clip": 3}], ids=str)
def test_genes_are_ranked_by_their_transformed_values(steps):
    adata, vocabulary = own_ids(SMALL)
    divisors = np.random.default_rng(0).lognormal(size=adata.n_vars + 10)
    rule = Ranked(vocabulary, 200, divide_by=divisors[[*vocabulary.values()]])
    expressed = cells(adata, vocabulary, transformed(adata, **steps))
    expected = laid_out((rules.ranked(*cell, divisors) for cell in expressed), rule)
    assert_tokens(tokens_of(adata, rule, **steps), expected)


@pytest.mark.parametrize("width", [33, 3000, 70_000])
def test_ranks_tell_apart_the_last_bit_in_rows_of_any_length(width):
    rng = np.random.default_rng(0)

    X = 1 + rng.integers(0, [[3], [2**20], [2**45]], (3, width)) * 2.0**-52
    X[:, 0] = 1e30, 1e-30, 1
    ids = rng.permutation(width) * 30_000
    rule = Ranked(ids, width)
    expected = laid_out((rules.ranked(ids, row) for row in X), rule)
    loader = support.make_loader(batch_size=3, shuffle=False, tokens=rule).add_dataset(X)
    assert_tokens(joined(loader), expected)


@pytest.mark.parametrize("width", [1, 64, 3000, 70_000])
@pytest.mark.parametrize("choices", [[1], [1, 2, 3, 600], [1e-9, 1, 1e9], [1e-290, 1e307]], ids=str)
def test_low_and_high_counts_rank_together_under_any_divisors(width, choices):
    rng = np.random.default_rng(0)
    X = rng.integers(1, [[2], [5], [90], [2**31], [2**40]], (5, width)).astype("float64")
    ids, divisors = rng.permutation(width), rng.choice(choices, width)
    rule = Ranked(ids, width, divide_by=divisors[ids])
    expected = laid_out((rules.ranked(ids, row, divisors) for row in X), rule)
    loader = support.make_loader(batch_size=5, shuffle=False, tokens=rule).add_dataset(X)
    assert_tokens(joined(loader), expected)


def test_ranking_goes_on_into_unexpressed_genes():
    everyone = np.unique([*VOCABULARY.values()])
    for length in 300, 800:
        rule = Ranked(VOCABULARY, length, fill=True, **SPECIALS)
        sequences = (
            rules.ranked(np.r_[ids, rest := np.setdiff1d(everyone, ids)], np.r_[values, 0 * rest])
            for ids, values in cells(SMALL, VOCABULARY)
        )
        expected = laid_out(sequences, rule)
        assert_tokens(tokens_of(SMALL, rule), expected)
        shuffled = tokens_of(
            SMALL, Ranked(VOCABULARY, length, fill=True, ties="random", **SPECIALS)
        )
        assert_equal(shuffled["values"], expected["values"])
        assert_each_token_is_its_cells(shuffled, cells(SMALL, VOCABULARY), repeats=False)


def assert_each_token_is_its_cells(tokens, expressed, *, repeats):
    for ids, values, (own, amounts) in zip(tokens["ids"], tokens["values"], expressed, strict=True):
        table = np.zeros(max(ids.max(), own.max(initial=0)) + 1, np.float32)
        table[own] = amounts
        is_gene = values != SPECIALS["pad_value"]
        assert_equal(values[is_gene], table[ids[is_gene]])
        assert repeats or len(set(ids[is_gene])) == is_gene.sum()


@pytest.mark.parametrize(("bins", "steps"), [(51, {}), (51, BOTH), (2, {}), (8, {"clip": 5})])
def test_bins_follow_their_rule(adata, bins, steps):
    vocabulary = rules.vocabulary_for(adata)[0]
    if steps:
        adata, vocabulary = own_ids(adata)
    expressed = cells(adata, vocabulary, transformed(adata, **steps))
    edges = [(ids, *rules.edges_around(values, bins)) for ids, values in expressed]
    rule = Binned(vocabulary, 1200, bins=bins, ties="left", keep="first", **SPECIALS)
    left = laid_out([(ids, below + 1) for ids, below, _ in edges], rule)
    assert_tokens(tokens_of(adata, rule, **steps), left)
    highest = laid_out([(ids, up_to) for ids, _, up_to in edges], rule)["values"]
    drawn = tokens_of(adata, Binned(vocabulary, 1200, bins=bins, keep="first", **SPECIALS), **steps)
    assert_equal(drawn["ids"], left["ids"])
    assert_equal(drawn["values"], drawn["values"].clip(left["values"], highest))


def test_ranked_genes_may_have_bins_as_the_c_library_allows():
    class RankedBins(Binned):
        def _rule(self):
            return super()._rule() | {"choice": "ranked"}

    adata, vocabulary = own_ids(SMALL)
    ordered = (rules.ranked(*cell) for cell in cells(adata, vocabulary))
    binned = ((ids, rules.edges_around(values, 51)[0] + 1) for ids, values in ordered)
    rule = RankedBins(vocabulary, 200, ties="left")
    assert_tokens(tokens_of(adata, rule), laid_out(binned, rule))


def test_a_cell_that_is_too_long_is_binned_whole_and_then_sampled(adata):
    vocabulary = rules.vocabulary_for(adata)[0]
    binned = [(ids, rules.edges_around(x, 51)[0] + 1) for ids, x in cells(adata, vocabulary)]
    rule = Binned(vocabulary, 600 if adata is not SMALL else 54, ties="left", **SPECIALS)
    tokens, in_order = tokens_of(adata, rule), laid_out(binned, rule)
    assert_equal(tokens["mask"], in_order["mask"])
    fits = [len(ids) <= rule.length - 3 for ids, _ in binned]
    assert_equal((tokens["ids"] == in_order["ids"]).all(axis=1), fits)
    assert_each_token_is_its_cells(tokens, binned, repeats=False)


def test_expressed_genes_come_in_the_order_of_the_columns(adata):
    vocabulary = rules.vocabulary_for(adata)[0]
    rule = Expressed(vocabulary, 500, keep="first", **SPECIALS)
    clipped = ((ids, values.clip(max=30)) for ids, values in cells(adata, vocabulary))
    assert_tokens(tokens_of(adata, rule, clip=30), laid_out(clipped, rule))


def test_drawn_and_filled_tokens_are_their_cells_own(adata):
    vocabulary = rules.vocabulary_for(adata)[0]
    expressed = [*cells(adata, vocabulary)]
    counts = np.array([len(ids) for ids, _ in expressed])
    drawn = tokens_of(adata, Sampled(vocabulary, 503, **SPECIALS))
    assert_each_token_is_its_cells(drawn, expressed, repeats=True)
    assert_equal((drawn["values"] > 0).sum(axis=1), 500 * (counts > 0))
    assert_equal(drawn["mask"].sum(axis=1), 3 + 500 * (counts > 0))
    filled = tokens_of(adata, Expressed(vocabulary, 503, fill=True, **SPECIALS))
    assert_each_token_is_its_cells(filled, expressed, repeats=False)
    assert_equal((filled["values"] > 0).sum(axis=1), counts.clip(max=500))
    assert filled["mask"].all()
    assert np.isin(filled["ids"][:, 2:-1], [*vocabulary.values()]).all()


def test_the_portable_kernels_give_the_same_bits():
    paths = [path for path in PUBLISHED[1:] if path.exists()]
    code = """
        import sys
        sys.modules["torch"] = None  # which takes seconds to import
        import annfeed, token_rules
        print(annfeed._core.KERNELS, token_rules.checksum(sys.argv[1:]))
    """
    output = support.run_python(code, *paths, ANNFEED_KERNELS="portable")
    assert output == f"portable {rules.checksum(paths)}"


def in_falling_order(X):
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    order = np.lexsort((-X.indices, rows))
    return sp.csr_matrix((X.data[order], X.indices[order], X.indptr), X.shape)


def with_repeats_and_zeros(X):
    values = np.stack([X.data - 1, 0 * X.data, 1 + 0 * X.data], axis=1).ravel()
    columns = np.stack([X.indices, 0 * X.indices, X.indices], axis=1).ravel()
    return sp.csr_matrix((values, columns, 3 * X.indptr), X.shape)


FORMS = [sp.csr_matrix.toarray, sp.csc_matrix, in_falling_order, with_repeats_and_zeros]


def test_tokens_do_not_depend_on_how_the_counts_are_stored(tmp_path):
    X = SMALL.X.ceil().minimum(200)
    plain = ad.AnnData(X, var=SMALL.var)
    forms = [form(X) for form in FORMS] + [X.toarray().astype(t) for t in ("f2", "f8", "u1")]
    forms += [X.astype(dtype) for dtype in ("u2", "i4", "i8", "f8")]
    annfeed.DatasetCollection(path := tmp_path / "packed.zarr").add_adatas(
        [plain], shuffle=False, encoding="packed"
    )
    for rule in Ranked(np.arange(700)[::-1], 99), *EVERY_RULE:
        expected = tokens_of(plain, rule)
        for form in forms:
            assert_tokens(tokens_of(ad.AnnData(form, var=SMALL.var), rule), expected)
        loader = support.make_loader(batch_size=50, shuffle=False, tokens=rule)
        assert_tokens(joined(loader.add_paths(path)), expected)


@pytest.mark.parametrize("rule", EVERY_RULE[1:], ids=repr)
def test_draws_depend_on_the_seed_and_epoch_alone(rule):
    def make(seed=0, threads=1):
        sizes = {"batch_size": 8, "chunk_size": 4, "preload_nchunks": 4}
        return loader_of(SMALL, rule, seed=seed, threads=threads, shuffle=True, **sizes)

    def by_row(loader):
        batches = [*loader]
        order = np.argsort(support.order_of(batches))
        return {name: array[order] for name, array in joined(batches).items()}

    whole, begun, resumed = [*make()], make(threads=3), make(seed=5)
    batches = iter(begun)
    assert_tokens(joined(islice(batches, 3)), joined(whole[:3]))
    resumed.load_state_dict(begun.state_dict())
    assert_tokens(joined(pickle.loads(pickle.dumps(resumed))), joined(whole[3:]))
    loader = make()
    first = by_row(loader)["ids"]
    assert (by_row(loader)["ids"] != first).any()
    assert (by_row(make(seed=1))["ids"] != first).any()


def test_tokens_take_the_place_of_x_and_are_made_from_thinned_counts():
    X = SMALL.X.ceil()
    adata, vocabulary = own_ids(ad.AnnData(X))
    rule = Ranked(vocabulary, 99)
    (batch,) = loader_of(adata, rule, batch_size=60, arrays=["X"], thin=0.5)
    assert batch["X"] is None
    support.assert_same_matrix(batch["counts"], X)
    thinned = cells(adata, vocabulary, transformed(adata, thin=0.5))
    assert_tokens(batch["tokens"], laid_out((rules.ranked(*cell) for cell in thinned), rule))


def test_controls_have_tokens_too():
    obs = pd.DataFrame({"drug": ["none", "a", "b"] * 20})
    sampler = annfeed.samplers.SetSampler(
        obs, by=["drug"], set_size=5, sets_per_batch=2, control={"drug": "none"}
    )
    loader = annfeed.Loader(batch_sampler=sampler, tokens=EVERY_RULE[0], return_index=True)
    everyone = tokens_of(SMALL, EVERY_RULE[0])
    for batch in loader.add_adata(SMALL):
        for part in batch, batch["control"]:
            assert_tokens(part["tokens"], {k: v[part["index"]] for k, v in everyone.items()})


@pytest.mark.parametrize("to", ["torch", "jax"])
def test_other_libraries_get_the_same_tokens(request, to):
    request.getfixturevalue(to)
    assert_equal(tokens_of(SMALL, EVERY_RULE[2], to=to), tokens_of(SMALL, EVERY_RULE[2]))


def test_tokens_go_to_a_gpu(gpu):
    gpu.hand_over = lambda ready, tensors: ready.synchronize()
    on_gpu = tokens_of(SMALL, EVERY_RULE[0], to="torch", preload_to_gpu=True)
    assert_tokens(on_gpu, tokens_of(SMALL, EVERY_RULE[0]))


def test_a_vocabulary_may_be_a_table_in_which_ids_are_missing():
    table = pd.Series(VOCABULARY).reindex(SMALL.var_names).to_frame("id")
    assert table["id"].hasnans
    ours, expected = (next(iter(loader_of(SMALL, Ranked(v, 99)))) for v in (table, VOCABULARY))
    np.testing.assert_array_equal(ours["tokens"]["ids"], expected["tokens"]["ids"])


def test_an_alias_has_the_divisor_of_its_id():
    adata = support.make_adata(1, 3, genes=["old", "b", "c"], X=np.float32([[6, 2, 9]]))
    rule = Ranked({"old": 5, "new": 5, "b": 6, "c": 7}, 3, divide_by={"new": 4, "b": 1})
    assert tokens_of(adata, rule)["ids"].tolist() == [[6, 5, 0]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ranked({"ENSG1": 4}, 9), "vocabulary shares no gene.*'gene0'.*'ENSG1'"),
        (lambda: Sampled({}, 9), "vocabulary shares no gene"),
        (lambda: Binned(np.full(700, -1), 9), "no gene of the data has an id"),
        (lambda: Ranked(VOCABULARY, 9, divide_by={"ENSG1": 2}), "divide_by shares no gene"),
        (lambda: Ranked({"gene1": 4}, 9, divide_by={"gene2": 2}), "and a number in divide_by"),
        (lambda: Ranked(VOCABULARY, 3, **SPECIALS), "length of 3 .* 3 special .* at least 4"),
        (lambda: Sampled(VOCABULARY, 0), "length must be at least 1"),
        (lambda: Sampled(np.arange(699), 9), "vocabulary has 699 numbers.* 700 genes"),
        (lambda: Ranked(VOCABULARY, 9, divide_by=[1, 2]), "divide_by has 2 numbers.* 700 genes"),
        (lambda: Ranked(VOCABULARY, 9, divide_by=[]), "divide_by has 0 numbers"),
        (lambda: Ranked({"gene1": 4}, 9, divide_by={"gene1": 0}), "has 0 for the id 4"),
        (lambda: Ranked({"gene1": 4}, 9, divide_by={"gene1": np.inf}), "has inf for the id 4"),
        (lambda: Ranked(np.full(700, 4), 9, divide_by=np.arange(1, 701)), "both 1 and 2"),
        (lambda: Ranked({"gene1": -5}, 9), "has the id -5"),
        (lambda: Ranked({"gene1": 2**31}, 9), "has the id 2147483648"),
        (lambda: Ranked(pd.Series([1, 2], ["a", "a"]), 9), "different numbers for 'a'"),
        (lambda: Ranked(["gene1"], 9), "vocabulary must map gene names to integers"),
        (lambda: Ranked({"gene1": 1.5}, 9), "vocabulary must map gene names to integers"),
        (lambda: Ranked({4: "gene1"}, 9), "entries such as {4: 'gene1'}"),
        (lambda: Ranked("vocab.json", 9), "read the file first"),
        (lambda: Ranked(pd.DataFrame({"gene": ["a"], "id": [4]}), 9), "one of its columns"),
        (lambda: Ranked(VOCABULARY, 9, first=["<cls>"]), "first takes ids"),
        (lambda: Ranked(VOCABULARY, 9, ties="left"), "ties must be 'id' or 'random'"),
        (lambda: Binned(VOCABULARY, 9, bins=1), "bins must be between 2 and"),
        (lambda: VOCABULARY, "tokens must be one of"),
    ],
)
def test_a_bad_rule_is_refused_before_the_first_batch(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        iter(loader_of(SMALL, make()))


def test_data_and_transforms_that_do_not_suit_tokens_are_refused():
    for steps in {"dense": True}, {"dtype": "float16"}, {"scale": (np.ones(700),) * 2}:
        with pytest.raises(ValueError, match="leave out dense, scale and dtype"):
            iter(loader_of(SMALL, EVERY_RULE[0], **steps))
    with pytest.raises(ValueError, match="goes by gene names, but the data has none"):
        iter(annfeed.Loader(tokens=EVERY_RULE[0]).add_dataset(SMALL.X))
    for X in np.ones((2, 2, 2)), np.ones((2, 2), complex):
        with pytest.raises(ValueError, match="not a matrix of real numbers"):
            iter(annfeed.Loader(tokens=Ranked([1, 2], 2)).add_dataset(X))
    with pytest.warns(UserWarning, match="only 1 of the data's genes"):
        iter(loader_of(SMALL, Ranked({f"ENSG{i}": i for i in range(50)} | {"gene1": 4}, 9)))


@pytest.mark.parametrize("kind", [Ranked, Binned, Expressed, Sampled])
@pytest.mark.parametrize("value", [-1, -1e-300, np.nan, np.inf, -np.inf, 1e300])
def test_a_value_that_is_no_amount_is_an_error(kind, value):
    def run(ids, **steps):
        loader = annfeed.Loader(batch_size=2, tokens=kind(ids, 4), **steps)
        return joined(loader.add_dataset(np.array([[1, 1, -0.0], [0.5, value, 0]])))

    for ids in [5, 6, 7], [5, 5, 7]:
        with pytest.raises(ValueError, match=r"row 1 has the value \S+ in column 1"):
            run(ids)
    assert np.isin(run([5, -1, 7])["ids"], [5, 0]).all()
    if not -0.5 < value < np.inf:
        with pytest.raises(ValueError, match="row 1 cannot be normalised"):
            run([5, -1, 7], normalize_total=10)
