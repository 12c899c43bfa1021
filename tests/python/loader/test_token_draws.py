"""The random parts of tokens have the right chances. Each check is also shown to notice a bias."""

from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

import support
import token_rules
from annfeed.tokens import Binned, Expressed, Ranked, Sampled

ROWS = 24_000


def drawn(cell, kind, length, steps=None, **options):
    """Return the tokens of many copies of a cell, whose ids are its columns."""
    rule = kind(np.arange(len(cell)), length, **options)
    loader = support.make_loader(batch_size=4096, tokens=rule, **steps or {})
    return token_rules.joined(loader.add_dataset(np.tile(np.float32(cell), (ROWS, 1))))


def fits(outcomes, chances):
    return stats.chisquare(np.bincount(outcomes), chances * len(outcomes)).pvalue > 1e-4


def assert_chances(outcomes, chances):
    """The chances of the outcomes 0, 1 and so on; also for each pair of neighbouring rows."""
    chances = np.ravel(chances) / np.sum(chances)
    assert fits(outcomes, chances)
    assert not fits(np.where(np.arange(len(outcomes)) % 25, outcomes, 0), chances)
    is_low, low = outcomes < len(chances) // 2, chances[: len(chances) // 2].sum()
    pairs = np.outer([1 - low, low], [1 - low, low]).ravel()
    assert fits(2 * is_low[::2] + is_low[1::2], pairs)
    assert not fits(3 * is_low[::2], pairs)


def assert_every_order_is_as_likely(ids, genes):
    orders = {order: i for i, order in enumerate(permutations(genes, ids.shape[1]))}
    assert_chances(np.array([orders[tuple(row)] for row in ids.tolist()]), np.ones(len(orders)))


def test_ties_of_ranks_come_in_any_order():
    ids = drawn([2, 1, 2, 9, 2, 2, 0, 0, 0], Ranked, 9, ties="random", fill=True)["ids"]
    assert (ids[:, [0, 5]] == [3, 1]).all()
    assert_every_order_is_as_likely(ids[:, 1:5], [0, 2, 4, 5])
    assert_every_order_is_as_likely(ids[:, 6:], [6, 7, 8])


def test_any_of_many_tied_genes_may_be_the_ones_that_fit():
    ids = drawn([1] * 14 + [5], Ranked, 3, ties="random")["ids"]
    assert_every_order_is_as_likely(ids[:, 1:], range(14))


@pytest.mark.parametrize("kind", [Binned, Expressed])
def test_a_cell_that_is_too_long_gives_any_sample_in_any_order(kind):
    assert_every_order_is_as_likely(drawn([1, 0, 50, 2, 1, 7], kind, 3)["ids"], [0, 2, 3, 4, 5])


@pytest.mark.parametrize("unexpressed", [3, 12])
def test_any_unexpressed_genes_fill_a_cell_up(unexpressed):
    ids = drawn([0, 4] + [0] * (unexpressed - 1) + [1], Expressed, 4, fill=True)["ids"]
    assert_every_order_is_as_likely(ids[:, 2:], [0, *range(2, unexpressed + 1)])


@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("lacking", ["z", "qrstuvwxyz"])
def test_genes_that_a_study_did_not_measure_are_no_tokens(layout, lacking):
    measured = "abcdefghi"
    X = np.tile(np.float32([3] + [0] * 8), (ROWS, 1))
    adatas = [
        support.make_adata(ROWS, genes=measured, X=X if layout == "dense" else sp.csr_matrix(X)),
        support.make_adata(1, genes="a" + lacking, layout=layout),
    ]
    vocabulary = {gene: number for number, gene in enumerate(measured + lacking)} | {"z": 8}

    def ids_of(rule, **steps):
        loader = support.make_loader(batch_size=4096, mask=slice(ROWS), tokens=rule, **steps)
        return token_rules.joined(loader.add_adatas(adatas, var="union"))["ids"]

    assert (ids_of(Ranked(vocabulary, 2, pad=-1), normalize_total=1) == [0, -1]).all()
    assert (ids_of(Ranked(vocabulary, 10, pad=-1, fill=True)) == [*range(9), -1]).all()
    assert_every_order_is_as_likely(ids_of(Expressed(vocabulary, 3, fill=True))[:, 1:], range(1, 9))


def test_a_value_on_several_edges_gets_any_of_their_bins():
    cell = np.array([1, 1, 1, 1, 1, 2, 2, 2, 2, 7])
    below, up_to = token_rules.edges_around(cell, 12)
    offsets = drawn(cell, Binned, 10, bins=12)["values"].astype(int) - below - 1
    spans = up_to - below
    for one, other in (0, 1), (3, 6), (5, 8):
        both = offsets[:, one] * spans[other] + offsets[:, other]
        assert_chances(both, np.ones(spans[one] * spans[other]))


@pytest.mark.parametrize("steps", [{}, {"log1p": True}, {"normalize_total": 30}], ids=str)
def test_genes_are_drawn_by_their_logarithms_and_independently(steps):
    cell = np.array([1, 300, 2, 1, 20, 0])
    weights = np.log1p(cell[:5] * steps.get("normalize_total", cell.sum()) / cell.sum())
    ids = drawn(cell, Sampled, 5, steps)["ids"]
    assert_chances(ids.ravel(), weights)
    assert_chances(5 * ids[:, 0] + ids[:, 1], np.outer(weights, weights))
    for biased in cell[:5], np.sqrt(cell[:5]), np.ones(5):
        assert not fits(ids.ravel(), biased / biased.sum())
