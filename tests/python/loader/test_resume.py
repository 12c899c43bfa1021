"""Ranks, epochs and saved positions."""

import json
import pickle
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from annfeed.abc import Sampler
from annfeed.samplers import (
    ClassSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    WeightedClassSampler,
)
from sampling import batches_of, numbered_loader, rank_loaders, rows_of, seeded

N_OBS = 103
CLASSES = pd.Categorical(np.arange(N_OBS) // 35)


class Counting(Sampler):
    """Two batches a request, from rows that depend on the epoch."""

    batch_size, shuffle = 5, False

    def __init__(self, rng=None):
        self.position, self.rng = {"epoch": 0, "request": 0}, rng

    def n_batches(self, n_obs):
        return 8

    def validate(self, n_obs):
        assert n_obs >= 50

    def _sample(self, n_obs):
        while self.position["request"] < 4:
            start = self.mask.start + 10 * self.position["request"] + self.position["epoch"]
            self.position["request"] += 1
            yield {"requests": [slice(start, start + 10)]}
        self.position = {"epoch": self.position["epoch"] + 1, "request": 0}

    def state_dict(self):
        return self.position

    def load_state_dict(self, state):
        self.position = dict(state)


class Shuffling(Counting):
    """Every row of its mask once, ten in a request."""

    shuffle = True

    def set_epoch(self, epoch):
        if epoch != self.position["epoch"]:
            self.position = {"epoch": epoch, "request": 0}

    def _sample(self, n_obs):
        rows = seeded(self.position["epoch"]).permutation(np.arange(n_obs)[self.mask])
        while (start := 10 * self.position["request"]) < len(rows):
            self.position["request"] += 1
            part = rows[start : start + 10]
            yield {"requests": part, "splits": np.split(np.arange(len(part)), [5])}
        self.set_epoch(self.position["epoch"] + 1)


SAMPLERS = {
    "sequential": lambda rng: SequentialSampler(7, 3, 10),
    "masked": lambda rng: RandomSampler(7, 3, 10, mask=np.arange(N_OBS) % 5 > 0, rng=rng),
    "weights": lambda rng: RandomSampler(7, 3, 10, weights=np.arange(N_OBS), rng=rng),
    "class": lambda rng: ClassSampler(7, 3, 10, classes=CLASSES, num_samples=85, rng=rng),
    "weighted class": lambda rng: WeightedClassSampler(
        7, 3, 10, classes=CLASSES, num_samples=85, rng=rng
    ),
    "distributed": lambda rng: DistributedSampler(
        RandomSampler(7, 3, 5, rng=rng), dist_info=lambda: (1, 2)
    ),
    "custom": lambda rng: Counting(),
    "custom distributed": lambda rng: DistributedSampler(Counting(), dist_info=lambda: (1, 2)),
    "custom shuffled": lambda rng: DistributedSampler(Shuffling(rng), dist_info=lambda: (1, 2)),
}


def through_json(loader):
    text = json.dumps(loader.state_dict())
    assert len(text) < 600
    return json.loads(text)


@pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)
def test_a_run_resumes_exactly_from_every_batch(make):
    loader = numbered_loader(make(seeded(1)), N_OBS)
    epochs, states = [], []
    for epoch in range(3):
        epochs.append([])
        states.append((epoch, 0, through_json(loader)))
        for batch in loader:
            epochs[-1] += batches_of([batch])
            states.append((epoch, len(epochs[-1]), through_json(loader)))
    for epoch, done, state in (entry for entry in states if entry[0] < 2):
        resumed = numbered_loader(make(seeded(2)), N_OBS)
        resumed.load_state_dict(state)
        assert batches_of(resumed) == epochs[epoch][done:]
        assert batches_of(resumed) == epochs[epoch + 1]


def test_set_epoch_repeats_an_epoch_and_keeps_a_position_loaded_for_it():
    counted, pinned, resumed = (
        numbered_loader(SAMPLERS["masked"](seeded()), N_OBS) for _ in range(3)
    )
    epochs = [batches_of(counted) for _ in range(3)]
    pinned.set_epoch(1)
    assert batches_of(pinned) == batches_of(pinned) == epochs[1] != epochs[0]
    assert batches_of(islice(pinned, 3)) == epochs[1][:3]
    for epoch, expected in (1, epochs[1][3:]), (2, epochs[2]):
        resumed.load_state_dict(pinned.state_dict())
        resumed.set_epoch(epoch)
        assert batches_of(resumed) == expected
        assert batches_of(resumed) == epochs[epoch]


def test_resuming_reads_no_skipped_window(tmp_path):
    path = support.write(support.make_adata(X=np.ones((2000, 2000), "float32")), tmp_path)
    first, second = (
        support.make_loader(batch_size=100, chunk_size=100, preload_nchunks=2).add_paths(
            path, obs=[]
        )
        for _ in range(2)
    )
    assert len(list(islice(first, 17))) == 17
    second.load_state_dict(first.state_dict())
    assert len(list(second)) == 3
    assert second.stats()["bytes_read"] < 4 * 100 * 8000


@pytest.mark.parametrize(
    ("sampler", "rows", "message"),
    [
        (RandomSampler(7, 3, 10), np.arange(N_OBS + 1), r"other data, of shape \(103, 1\)"),
        (RandomSampler(7, 3, 10), np.arange(N_OBS)[::-1], "other rows or another order"),
        (RandomSampler(7, 3, 11), np.arange(N_OBS), "batch_size was 10 and is now 11"),
        (RandomSampler(7, 3, 10, mask=[1, 2]), np.arange(N_OBS), "mask"),
        (SequentialSampler(7, 3, 10), np.arange(N_OBS), "shuffle was True"),
        (Counting(), np.arange(N_OBS), "another kind of sampler"),
    ],
)
def test_a_state_is_refused_for_other_data_or_arguments(sampler, rows, message):
    state = numbered_loader(RandomSampler(7, 3, 10), N_OBS).state_dict()
    with pytest.raises(ValueError, match=message):
        annfeed.Loader(batch_sampler=sampler).add_dataset(rows[:, None]).load_state_dict(state)


def interrupted():
    """Return a loader's state after three batches, as JSON, and the rows that follow."""
    loader = numbered_loader(RandomSampler(7, 3, 10, rng=seeded()), N_OBS)
    batches = iter(loader)
    rows_of(islice(batches, 3))
    return json.dumps(loader.state_dict()), rows_of(batches)


@pytest.mark.parametrize("number", [float, lambda text: int(float(text))], ids=["R", "jq"])
def test_a_state_survives_tools_that_hold_numbers_in_doubles(number):
    text, rest = interrupted()
    loader = numbered_loader(RandomSampler(7, 3, 10), N_OBS)
    loader.load_state_dict(json.loads(text, parse_int=number))
    assert rows_of(loader) == rest


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", 9.4e18),
        ("batches", 2.5),
        ("batches", -1),
        ("epoch", None),
        ("runs", [[1, "no", 0]]),
    ],
)
def test_a_position_that_is_not_exact_is_refused(key, value):
    state = json.loads(interrupted()[0])
    state["position"][key] = value
    with pytest.raises(ValueError, match="no exact count"):
        numbered_loader(RandomSampler(7, 3, 10), N_OBS).load_state_dict(state)


def test_a_custom_sampler_is_not_read_into_the_next_epoch():
    sampler = Counting()
    assert len(list(numbered_loader(sampler, N_OBS))) == 8
    assert sampler.position == {"epoch": 1, "request": 0}


@pytest.mark.parametrize("rng", [None, seeded()], ids=["unseeded", "seeded"])
def test_ranks_share_a_masked_epoch_and_get_other_rows_in_the_next(rng):
    mask = np.arange(400) % 4 > 0
    sampler = RandomSampler(7, 3, 10, mask=mask, rng=rng)
    loaders = rank_loaders(sampler, 400, 3)
    if rng is None:
        loaders[2] = rank_loaders(RandomSampler(7, 3, 10, mask=mask), 400, 3)[2]
    first, second = ([rows_of(loader) for loader in loaders] for _ in range(2))
    for epoch in first, second:
        assert sorted(np.concatenate(epoch)) == list(np.flatnonzero(mask))
    assert len(set(first[0]) & set(second[0])) < 70


@pytest.mark.parametrize("resumed", [False, True])
def test_a_look_at_one_batch_leaves_a_rank_its_epoch_and_a_second_batch_takes_it(resumed):
    loader, twin = (rank_loaders(RandomSampler(7, 3, 10), 400, 2)[1] for _ in range(2))
    if resumed:
        rows_of(islice(twin, 3))
        for each in loader, twin:
            each.load_state_dict(twin.state_dict())
    epochs = [batches_of(twin) for _ in range(3)]
    iter(loader)
    assert [batches_of(islice(loader, 1)) for _ in range(2)] == [epochs[0][:1]] * 2
    assert batches_of(loader) == epochs[0]
    assert batches_of(islice(loader, 2)) == epochs[1][:2]
    assert batches_of(loader) == epochs[2]


def test_ranks_with_one_batch_or_none_go_on_to_new_epochs():
    loaders = rank_loaders(RandomSampler(2, 1, 10), 20, 3, enforce_equal_batches=False)
    epochs = [[row for loader in loaders for row in rows_of(loader)] for _ in range(2)]
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(20))
    assert [loader.state_dict()["position"]["epoch"] for loader in loaders] == [2] * 3


def test_ranks_that_cannot_agree_on_a_seed_are_told_to_give_one():
    with pytest.raises(ValueError, match=r"default_rng\(seed\)"):
        rank_loaders(RandomSampler(7, 3, 10, rng=np.random.default_rng()), N_OBS, 2)


@pytest.mark.parametrize("equal", [True, False])
def test_one_row_over_does_not_unbalance_the_ranks(equal):
    loaders = rank_loaders(RandomSampler(7, 3, 10), 3 * 10 * 4 + 1, 3, enforce_equal_batches=equal)
    epoch = [batches_of(loader) for loader in loaders]
    assert [len(batches) for batches in epoch] == [len(loader) for loader in loaders]
    assert [len(batches) for batches in epoch] == ([4, 4, 4] if equal else [5, 4, 4])
    assert len({row for batches in epoch for batch in batches for row in batch}) == 121 - equal


def test_a_run_saved_on_two_ranks_resumes_on_three_and_then_on_two_again():
    seen, state = [], None
    for seed, (total, steps) in enumerate([(2, 7), (3, 4), (2, None)]):
        loaders = rank_loaders(RandomSampler(7, 3, 10, rng=seeded(seed)), 1005, total)
        for loader in loaders if state else []:
            loader.load_state_dict(state)
        taken = [rows_of(islice(loader, steps)) for loader in loaders]
        assert len({len(rows) for rows in taken}) == 1
        seen += [row for rows in taken for row in rows]
        state = through_json(loaders[-1])
    assert len(seen) == len(set(seen)) == 1000


def test_a_pickled_loader_goes_on_alone_and_notices_other_files(tmp_path, file_format, monkeypatch):
    adata = support.make_adata()
    path = support.write(adata, tmp_path, file_format)
    monkeypatch.chdir(tmp_path)
    loader = support.make_loader().add_paths(path.name).add_adata(support.make_adata(seed=1))
    first = support.order_of(loader)
    pickled = pickle.dumps(loader)
    monkeypatch.chdir("/")
    assert support.order_of(pickle.loads(pickled)) == support.order_of(loader) != first
    support.write(adata[::-1].copy(), tmp_path, file_format)
    with pytest.raises(annfeed.CorruptDataError, match="changed since it was pickled"):
        pickle.loads(pickled)


def test_a_loaded_position_is_for_one_pass_and_leaves_a_set_epoch():
    first, resumed = (numbered_loader(SAMPLERS["masked"](seeded()), N_OBS) for _ in range(2))
    epochs = [batches_of(resumed) for _ in range(3)]
    assert batches_of(islice(first, 3)) == epochs[0][:3]
    resumed.set_epoch(2)
    resumed.load_state_dict(first.state_dict())
    assert [batches_of(resumed), batches_of(resumed)] == [epochs[0][3:], epochs[2]]


@pytest.mark.parametrize("before_saving", [True, False])
def test_a_position_is_not_applied_to_another_mask(before_saving):
    loader = numbered_loader(SequentialSampler(7, 3, 10, mask=slice(0, 50)), N_OBS)
    assert rows_of(islice(loader, 2)) == list(range(20))
    if before_saving:
        loader.batch_sampler.mask = slice(50, 100)
    loader.load_state_dict(loader.state_dict())
    loader.batch_sampler.mask = slice(50, 100)
    with pytest.raises(ValueError, match="another mask"):
        iter(loader)
    loader.batch_sampler.mask = slice(0, 50)
    assert rows_of(loader) == list(range(20, 50))


def test_a_request_that_the_base_class_mixes_resumes_with_its_other_rows():
    class Mixed(Counting):
        shuffle = True

    first, resumed = numbered_loader(Mixed(), N_OBS), numbered_loader(Mixed(), N_OBS)
    seen = rows_of(islice(first, 3))
    state = through_json(first)
    for _ in range(3):
        resumed.load_state_dict(state)
        assert sorted(seen + rows_of(resumed)) == list(range(40))


@pytest.mark.parametrize(("epoch", "expected"), [(0, range(15, 40)), (1, range(1, 41))])
def test_a_custom_sampler_skips_nothing_of_another_epoch(epoch, expected):
    class Settable(Counting):
        def set_epoch(self, epoch):
            if epoch != self.position["epoch"]:
                self.position = {"epoch": epoch, "request": 0}

    loader = numbered_loader(Settable(), N_OBS)
    assert rows_of(islice(loader, 3)) == list(range(15))
    loader.load_state_dict(through_json(loader))
    loader.set_epoch(epoch)
    assert rows_of(loader) == list(expected)


def test_a_subclass_with_its_own_requests_has_a_length_on_each_rank():
    class Logged(ClassSampler):
        def _sample(self, n_obs):
            yield from super()._sample(n_obs)

    for loader in rank_loaders(Logged(7, 3, 10, classes=CLASSES, num_samples=30), N_OBS, 2):
        assert len(loader) == len(batches_of(loader)) == 3


def test_a_sampler_is_not_distributed_twice():
    with pytest.raises(TypeError, match="distributed already"):
        rank_loaders(SAMPLERS["distributed"](seeded()), N_OBS, 2)


@pytest.mark.parametrize("total", [1, 2, 13])
def test_ranks_with_a_custom_sampler_leave_out_other_rows_and_never_overlap(total):
    loaders = rank_loaders(Shuffling(), N_OBS, total)
    epochs = [[rows_of(loader) for loader in loaders] for _ in range(9)]
    assert len({len(rows) for epoch in epochs for rows in epoch}) == 1
    used = [set(np.concatenate(epoch)) for epoch in epochs]
    assert all(before != after for before, after in pairwise(used))
    by_rank = [set(np.concatenate(rows)) for rows in zip(*epochs, strict=True)]
    assert sorted(row for rows in by_rank for row in rows) == list(range(N_OBS))


def test_a_custom_samplers_range_follows_set_epoch_and_not_a_look():
    loader = rank_loaders(Shuffling(), N_OBS, 2)[1]
    next(iter(loader))
    rows_of(loader)
    assert loader.batch_sampler._sampler.mask == slice(50, 100)
    for epoch, start in (3, 53), (3, 53), (4, 50):
        loader.set_epoch(epoch)
        assert sorted(rows_of(loader)) == list(range(start, start + 50))


def test_a_custom_samplers_state_of_0_2_0_resumes_in_the_range_that_it_had():
    loader = rank_loaders(Shuffling(), N_OBS, 2)[1]
    position = {"sampler": {"epoch": 1, "request": 1}, "mixing_seed": 0, "batches": 1}
    loader.load_state_dict(loader.state_dict() | {"position": position})
    loader.set_epoch(1)
    assert rows_of(loader) == list(seeded(1).permutation(np.arange(50, 100))[15:])


@pytest.mark.parametrize("make", [lambda: RandomSampler(7, 3, 10), Shuffling])
def test_a_first_look_leaves_a_loaded_position_as_it_is(make):
    first, loader = (numbered_loader(make(), 100) for _ in range(2))
    batches = iter(first)
    rows_of(islice(batches, 4))
    state, rest = first.state_dict(), rows_of(batches)
    loader.load_state_dict(state)
    next(iter(loader))
    assert rows_of(loader) == rest
    loader.load_state_dict(state)
    assert len({tuple(rows_of(islice(loader, 1))) for _ in range(4)}) == 3


def test_a_ranks_state_does_not_count_a_look():
    loader, resumed = (rank_loaders(RandomSampler(7, 3, 10), 100, 2)[0] for _ in range(2))
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert rows_of(resumed) == rows_of(loader)
