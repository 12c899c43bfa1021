"""The built-in samplers, and samplers written in Python."""

import pickle

import numpy as np
import pytest

import annfeed
from annfeed.samplers import RandomSampler, SequentialSampler
from sampling import Scripted
from support import assert_batches_hold, concat, make_adata, order_of


def rng(seed=0):
    return np.random.default_rng(seed)


def load(sampler, n_obs=100):
    rows = np.arange(n_obs).reshape(-1, 1)
    return annfeed.Loader(batch_sampler=sampler, return_index=True).add_dataset(rows)


def batches_of(sampler, n_obs=100):
    batches = list(load(sampler, n_obs))
    assert [batch["X"][:, 0].tolist() for batch in batches] == [order_of([b]) for b in batches]
    return [order_of([batch]) for batch in batches]


def test_each_iteration_takes_the_next_epoch_and_a_seed_repeats_them():
    first, second, other = (load(RandomSampler(5, 4, 10, rng=rng(seed))) for seed in (0, 0, 1))
    epochs = [order_of(first) for _ in range(3)]
    assert len({tuple(epoch) for epoch in epochs}) == 3
    iterators = [iter(second) for _ in range(3)]
    assert [order_of(batches) for batches in reversed(iterators)] == epochs[::-1]
    assert order_of(other) != epochs[0]


def test_the_seed_is_drawn_once_when_rng_is_given():
    generator = rng()
    sampler = RandomSampler(5, 4, 10, rng=generator)
    generator.random(5)
    state = generator.bit_generator.state
    expected = batches_of(RandomSampler(5, 4, 10, rng=rng()))
    assert batches_of(sampler) == expected
    assert sampler.rng is generator
    assert generator.bit_generator.state == state
    sampler.rng = rng()
    assert batches_of(pickle.loads(pickle.dumps(sampler))) == expected


def test_a_bare_seed_is_that_of_a_generator():
    sampler = RandomSampler(5, 4, 10, rng=3)
    assert batches_of(sampler) == batches_of(RandomSampler(5, 4, 10, rng=rng(3)))


def test_a_mask_limits_the_rows():
    sampler = SequentialSampler(5, 2, 4, mask=slice(7, 17))
    assert batches_of(sampler) == [[7, 8, 9, 10], [11, 12, 13, 14], [15, 16]]
    sampler.mask = slice(97, None)
    assert batches_of(sampler) == [[97, 98, 99]]
    assert sorted(order_of(load(RandomSampler(5, 2, 4, mask=slice(30))))) == list(range(30))


@pytest.mark.parametrize("replacement", [False, True])
def test_num_samples_sets_the_rows_in_an_epoch(replacement):
    sampler = RandomSampler(16, 8, 64, num_samples=100, replacement=replacement, rng=rng())
    batches = batches_of(sampler, 1000)
    assert [len(batch) for batch in batches] == [64, 36]
    assert sampler.n_batches(1000) == 2
    assert replacement or len({*batches[0], *batches[1]}) == 100


def test_replacement_can_draw_more_rows_than_there_are():
    sampler = RandomSampler(4, 4, 8, replacement=True, num_samples=2000, mask=slice(10, 40))
    rows = order_of(load(sampler))
    assert len(rows) == 2000
    assert set(rows) == set(range(10, 40))


@pytest.mark.parametrize(
    "make",
    [
        lambda: SequentialSampler(7, 3, 5, drop_last=True, mask=slice(3, 91)),
        lambda: RandomSampler(7, 3, 5, rng=rng()),
        lambda: RandomSampler(7, 9, 5, replacement=True, num_samples=333, rng=rng()),
    ],
)
def test_load_requests_describe_the_batches_that_the_loader_gives(make):
    described = []
    for request in make().sample(100):
        assert all(0 < part.stop - part.start <= 7 for part in request["requests"])
        rows = np.r_[tuple(request["requests"])]
        described += [rows[split].tolist() for split in request["splits"]]
    assert described == batches_of(make())


@pytest.mark.parametrize("method", ["sample", "_sample"])
def test_a_subclass_that_overrides_sampling_is_obeyed(method):
    def backwards(self, n_obs):
        return reversed(list(getattr(SequentialSampler, method)(self, n_obs)))

    subclass = type("Backwards", (SequentialSampler,), {method: backwards})
    assert batches_of(subclass(2, 1, 2), 5) == [[4], [2, 3], [0, 1]]


def test_splits_index_the_requested_rows_in_their_order():
    adatas = [make_adata(10, seed=seed) for seed in range(3)]
    sampler = Scripted(
        {
            "requests": [slice(20, 22), slice(0, 2), slice(10, 12)],
            "splits": [np.array([0, 3]), np.array([5, 4, 1, 1])],
        },
        {"requests": [], "splits": []},
        {"requests": np.array([29, 3, 3, 15, 0], "uint8")},
    )
    batches = list(annfeed.Loader(batch_sampler=sampler, return_index=True).add_adatas(adatas))
    assert [order_of([b]) for b in batches] == [[20, 1], [11, 10, 21, 21], [29, 3, 3, 15], [0]]
    expected = concat(adatas)
    assert_batches_hold(batches, expected.X, expected.obs)


def test_requests_without_splits_are_shuffled_with_the_samplers_rng():
    def shuffled(seed):
        sampler = Scripted({"requests": [slice(0, 30)]})
        sampler.shuffle, sampler.rng = True, rng(seed)
        return order_of(load(sampler))

    assert shuffled(0) == shuffled(0) != shuffled(1)
    assert sorted(shuffled(0)) == list(range(30))


def test_a_python_sampler_is_read_one_window_ahead_and_closed_with_the_iterator():
    sampler = Scripted(*({"requests": [slice(start, start + 8)]} for start in range(0, 80, 8)))
    batches = iter(load(sampler))
    next(batches)
    assert (sampler.asked, sampler.closed) == (2, False)
    del batches
    assert sampler.closed


@pytest.mark.parametrize(
    ("request_", "error"),
    [
        ({"requests": [slice(98, 102)]}, ValueError),
        ({"requests": np.array([-1])}, ValueError),
        ({"requests": np.array([0.5])}, TypeError),
        ({"requests": [slice(0, 2)], "splits": [np.array([2])]}, IndexError),
        ({"splits": [np.array([0])]}, KeyError),
    ],
)
def test_a_bad_request_is_an_error(request_, error):
    with pytest.raises(error):
        batches_of(Scripted(request_))


def test_a_python_sampler_is_validated():
    with pytest.raises(ValueError, match="too few rows"):
        batches_of(Scripted(), 5)
