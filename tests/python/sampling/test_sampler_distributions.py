"""How likely each sampler makes each row. All draws are seeded."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import annfeed
import support
from annfeed.samplers import ClassSampler, RandomSampler, SequentialSampler, WeightedClassSampler
from sampling import batches_of, numbered_loader, rows_of, seeded

# Class "a" has a short and a long run.
CLASSES = pd.Categorical(np.repeat(list("abacd"), [4, 12, 20, 8, 2]))
N_OBS = len(CLASSES)
WEIGHTS = [1, 3, 2, 0]


def assert_drawn_as(expected, sampler, epochs=1):
    """Rows of one chunk are not independent, so the noise is measured between batches' windows."""
    loader = numbered_loader(sampler, len(expected))
    rows = np.concatenate([rows_of(loader) for _ in range(epochs)])
    shares = np.array(
        [np.bincount(part, minlength=len(expected)) / len(part) for part in np.split(rows, 50)]
    )
    expected = np.asarray(expected) / np.sum(expected)
    assert not shares[:, expected == 0].any()
    p_values = stats.ttest_1samp(shares[:, expected > 0], expected[expected > 0]).pvalue
    assert p_values.min() > 1e-3 / len(expected)
    assert np.abs(shares.mean(axis=0) - expected).max() < 0.2 * expected.max()


def class_shares(members):
    sizes = np.bincount(CLASSES.codes[members], minlength=4)
    return members * (np.array(WEIGHTS) / np.maximum(sizes, 1))[CLASSES.codes]


@pytest.mark.parametrize("kind", [ClassSampler, WeightedClassSampler])
@pytest.mark.parametrize(
    "members", [np.ones(N_OBS, bool), np.arange(N_OBS) % 3 > 0], ids=["all", "masked"]
)
def test_classes_follow_their_weights_and_their_rows_are_alike(kind, members):
    sampler = kind(
        4,
        5,
        10,
        classes=CLASSES,
        class_weights=WEIGHTS,
        num_samples=100_000,
        mask=members,
        rng=seeded(),
    )
    assert_drawn_as(class_shares(members), sampler)


def test_the_check_notices_when_the_ends_of_runs_are_drawn_less():
    ends_halved = class_shares(np.ones(N_OBS, bool))
    ends_halved[[4, 15]] /= 2
    sampler = ClassSampler(
        4, 5, 10, classes=CLASSES, class_weights=WEIGHTS, num_samples=100_000, rng=seeded()
    )
    with pytest.raises(AssertionError):
        assert_drawn_as(ends_halved, sampler)


@pytest.mark.parametrize("heaviest", [2, 500])
def test_rows_are_drawn_in_proportion_to_their_weights(heaviest):
    weights = np.r_[seeded().integers(0, 4, 59), heaviest]
    mask = np.arange(60) != 5
    sampler = RandomSampler(7, 3, 20, weights=weights, mask=mask, num_samples=200_000, rng=seeded())
    assert_drawn_as(weights * mask, sampler)


def test_replacement_and_partial_epochs_treat_all_rows_alike():
    assert_drawn_as(
        np.ones(30), RandomSampler(8, 2, 16, replacement=True, num_samples=80_000, rng=seeded())
    )
    assert_drawn_as(np.ones(30), RandomSampler(8, 2, 16, num_samples=10, rng=seeded()), 1000)


def test_drop_last_drops_every_row_about_equally_often():
    loader = numbered_loader(RandomSampler(8, 2, 10, drop_last=True, rng=seeded()), 31)
    dropped = [sum(range(31)) - sum(rows_of(loader)) for _ in range(620)]
    assert stats.chisquare(np.bincount(dropped, minlength=31)).pvalue > 1e-3


@pytest.mark.parametrize(("chunk_size", "batch_size"), [(4, 2), (4, 3), (4, 4), (3, 10)])
def test_a_class_batch_has_one_class_over_several_datasets(chunk_size, batch_size):
    arguments = {"classes": CLASSES, "class_weights": WEIGHTS, "num_samples": 601, "rng": seeded()}
    pure = numbered_loader(ClassSampler(chunk_size, 7, batch_size, **arguments), N_OBS, parts=3)
    batches = batches_of(pure)
    assert [len(batch) for batch in batches] == [batch_size] * (len(pure) - 1) + [1]
    assert {len(set(CLASSES[batch])) for batch in batches} == {1}
    mixed = numbered_loader(WeightedClassSampler(chunk_size, 7, batch_size, **arguments), N_OBS)
    assert max(len(set(CLASSES[batch])) for batch in batches_of(mixed)) > 1


def test_short_runs_are_named_with_the_chunk_size_that_works():
    with pytest.raises(
        ValueError, match=r"runs: 'a', 'd'\. The largest chunk_size that works is 2"
    ):
        ClassSampler(5, 2, 5, classes=CLASSES, num_samples=10)
    by_name = pd.Series({"d": 0, "c": 1, "b": 0, "a": 0})
    sampler = ClassSampler(5, 2, 5, classes=CLASSES, num_samples=10, class_weights=by_name)
    assert set(CLASSES[rows_of(numbered_loader(sampler, N_OBS))]) == {"c"}


@pytest.mark.parametrize("kind", [RandomSampler, SequentialSampler])
@pytest.mark.parametrize(
    "mask", [slice(1, 90, 3), np.arange(100) % 7 > 2, [99, 3, 50, *range(10, 30)]], ids=type
)
def test_every_kind_of_mask_gives_its_rows_once_in_full_batches(kind, mask):
    batches = batches_of(numbered_loader(kind(5, 3, 4, mask=mask), 100))
    assert sorted(row for batch in batches for row in batch) == sorted(np.arange(100)[mask])
    assert {len(batch) for batch in batches[:-1]} == {4}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask": np.ones(9, bool)}, "9 entries.*10 rows.*append"),
        ({"mask": [10]}, "row 10"),
        ({"mask": [-1]}, "negative"),
        ({"mask": [0, 1, 1, 0]}, "repeats"),
        ({"mask": np.zeros(10, bool)}, "no rows"),
        ({"weights": np.ones(9)}, "9 entries"),
        ({"weights": [np.nan] * 10}, "finite"),
        ({"weights": [1] + [0] * 9, "mask": slice(1, None)}, "add up to 0"),
    ],
)
def test_masks_and_weights_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        RandomSampler(2, 2, 2, **arguments).validate(10)


def test_chunks_without_a_selected_row_are_not_read(tmp_path):
    X = support.make_matrix(4000, 200, layout="dense")
    path = support.write(support.make_adata(X=X), tmp_path)
    support.replace_array(path, "X", X, chunks=(100, 200), compression="gzip")

    def bytes_read(mask):
        loader = annfeed.Loader(
            batch_sampler=RandomSampler(100, 40, 50, mask=mask), return_index=True
        )
        support.assert_batches_hold(loader.add_paths(path, obs=[]), X)
        return loader.stats()["bytes_read"]

    assert bytes_read(np.arange(4000) // 100 % 10 == 0) < 0.12 * bytes_read(None)
