"""Sets and their controls, against pandas. All draws are seeded."""

import copy
import json
import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import annfeed
import shuffled
import support
from annfeed.samplers import SetSampler
from sampling import numbered_loader, rank_loaders, seeded
from screens import BY, DMSO, screen

OBS = screen()
IS_CONTROL = (OBS["drug"] == "DMSO").to_numpy()


def sets(obs=OBS, **given):
    usual = {"by": BY, "set_size": 8, "sets_per_batch": 3, "control": DMSO, "match": ["line"]}
    return SetSampler(obs, **usual | {"rng": seeded()} | given)


def pairs_of(batches):
    """For numbered rows: each batch's cells and controls."""
    return [[side["X"][:, 0].tolist() for side in (b, b["control"])] for b in batches]


def epoch_of(loader):
    return np.hstack(pairs_of(loader))


def keys(obs, columns, rows):
    return obs[columns].astype(str).fillna("").to_numpy()[rows]


@pytest.mark.parametrize("trial", range(30))
def test_an_epoch_is_sets_of_one_group_with_matching_controls(trial):
    rng = seeded(trial)
    size, per_batch = int(rng.choice([1, 2, 7, 32, 100])), int(rng.integers(1, 6))
    match = [[], ["line"], ["line", "plate"]][trial % 3]
    mask = rng.random(len(OBS)) < [1, 0.7][trial % 2]
    sampler = sets(
        set_size=size,
        sets_per_batch=per_batch,
        match=match,
        mask=mask,
        chunk_size=[None, 1, 3, 16, 1000][trial % 5],
        preload_nchunks=int(rng.integers(1, 60)),
        rng=rng,
    )
    loader = numbered_loader(sampler, len(OBS), parts=3)
    batches = pairs_of(loader)
    assert len(batches) == len(loader)
    assert {len(cells) for cells, _ in batches[:-1]} <= {size * per_batch}
    cells, controls = np.hstack(batches)
    assert set(cells) == set(np.flatnonzero(mask & ~IS_CONTROL))
    assert (mask & IS_CONTROL)[controls].all()
    assert (keys(OBS, match, cells) == keys(OBS, match, controls)).all()
    groups = OBS.groupby(BY, dropna=False, observed=True).ngroup().to_numpy()
    sizes = np.bincount(groups[mask & ~IS_CONTROL])
    assert len(cells) == (-(-sizes // size) * size).sum()
    for members in cells.reshape(-1, size):
        [group] = set(groups[members])
        assert len(set(members)) == min(size, sizes[group])
    assert loader.stats()["rows"] == 2 * len(cells)


def test_tens_of_thousands_of_groups_of_one_cell():
    obs = pd.DataFrame({"drug": np.maximum(np.arange(30_010) - 9, 0)})
    sampler = sets(obs, by="drug", set_size=2, sets_per_batch=4096, control={"drug": 0}, match=None)
    cells, controls = epoch_of(numbered_loader(sampler, len(obs)))
    np.testing.assert_array_equal(cells[::2], cells[1::2])
    assert (sorted(cells[::2]), set(controls)) == ([*range(10, 30_010)], {*range(10)})


def test_without_control_every_row_is_in_a_set_and_a_short_batch_can_be_dropped():
    batches = list(numbered_loader(sets(control=None, match=None, sets_per_batch=50), len(OBS)))
    assert not any("control" in batch for batch in batches)
    assert len(set(np.vstack([batch["X"] for batch in batches]).flat)) == len(OBS)
    dropping = numbered_loader(sets(sets_per_batch=50, drop_last=True), len(OBS))
    assert [np.shape(batch) for batch in pairs_of(dropping)] == [(2, 400)]


@pytest.mark.parametrize("fallback", [["line"], []], ids=str)
def test_only_cells_without_a_match_fall_back_and_then_to_all_that_agree(fallback):
    orphans = ((OBS["line"] == "x") & (OBS["plate"] == 1)).to_numpy()
    mask = ~(orphans & IS_CONTROL)
    sampler = sets(match=["plate", "line"], fallback=fallback, mask=mask)
    loader = numbered_loader(sampler, len(OBS))
    cells, controls = np.hstack([epoch_of(loader) for _ in range(30)])
    agree = (keys(OBS, ["plate", "line"], cells) == keys(OBS, ["plate", "line"], controls)).all(1)
    np.testing.assert_array_equal(agree, ~orphans[cells])
    allowed = mask & IS_CONTROL & ((OBS["line"] == "x") | (not fallback))
    assert set(controls[~agree]) == set(np.flatnonzero(allowed))


def are_equally_likely(draws, items):
    """`draws` has a row for each epoch. Only epochs are independent, so they measure the noise."""
    parts = np.reshape(draws, (40, -1))
    shares = (parts[:, :, None] == np.asarray(items)).mean(axis=1)
    return bool(stats.ttest_1samp(shares, 1 / len(items)).pvalue.min() > 1e-3 / len(items))


# One group of 21 cells, and 13 controls of its line among 7 of another.
SMALL = pd.DataFrame({"line": [*"x" * 21, *"xxy" * 6, *"xy"], "drug": ["a"] * 21 + ["DMSO"] * 20})
SMALL_CONTROLS = np.flatnonzero((SMALL["line"] == "x") & (SMALL["drug"] == "DMSO"))


def many_epochs(epochs=1200, **given):
    sampler = sets(SMALL, sets_per_batch=3, **given)
    plans = (sampler._plan(len(SMALL), 7, epoch, 1) for epoch in range(epochs))
    rows = np.array([np.frombuffer(plan.window_rows(0), np.int64) for plan in plans])
    return np.split(rows, 2, axis=1)


@pytest.mark.parametrize("chunk_size", [1, 3, 8])
def test_every_control_is_as_likely_for_each_cell_and_each_place(chunk_size):
    cells, controls = many_epochs(chunk_size=chunk_size)
    assert are_equally_likely(controls, SMALL_CONTROLS)
    assert are_equally_likely(controls[:, 0], SMALL_CONTROLS)
    for cell in 0, 10, 20:
        own = np.take_along_axis(controls, (cells == cell).argmax(axis=1)[:, None], axis=1)
        assert are_equally_likely(own, SMALL_CONTROLS)


@pytest.mark.parametrize(("set_size", "chunk_size"), [(8, 1), (8, 3), (32, 4)])
def test_every_cell_is_as_likely_to_fill_up_a_set_and_to_come_first(set_size, chunk_size):
    cells, _ = many_epochs(set_size=set_size, chunk_size=chunk_size)
    repeats = [sorted((Counter(epoch) - Counter(range(21))).elements()) for epoch in cells.tolist()]
    assert are_equally_likely(repeats, range(21))
    assert are_equally_likely(cells[:, 0], range(21))


def mates_of_the_first_cell(cells):
    each = np.reshape(cells, (-1, 7))
    return [sorted(members)[1:] for members in each.tolist() if 0 in members]


def test_single_cells_share_a_set_with_any_other_alike():
    cells, _ = many_epochs(set_size=7, chunk_size=1)
    assert are_equally_likely(mates_of_the_first_cell(cells), range(1, 21))


def test_the_check_fails_on_biased_draws():
    rng = seeded()
    unwrapped = rng.integers(13 - 2, size=(1200, 8, 1)) + np.arange(3)
    assert not are_equally_likely(unwrapped, range(13))
    assert are_equally_likely((rng.integers(13, size=(1200, 8, 1)) + np.arange(3)) % 13, range(13))
    assert not are_equally_likely(rng.integers(64, size=(1200, 24)) % 13, range(13))
    filled_from_the_start = rng.integers(18, size=(1200, 1)) + np.arange(3)
    assert not are_equally_likely(filled_from_the_start, range(21))
    only_rotated = (rng.integers(21, size=(1200, 1)) + np.arange(21)) % 21
    assert not are_equally_likely(mates_of_the_first_cell(only_rotated), range(1, 21))


def test_ranks_share_out_an_epoch_and_another_number_of_them_resumes_it():
    whole = pairs_of(numbered_loader(sets(preload_nchunks=100), len(OBS)))
    ranks = rank_loaders(sets(preload_nchunks=100), len(OBS), 3, enforce_equal_batches=False)
    passes = [iter(rank) for rank in ranks]
    taken = [batch for each in passes for batch in pairs_of(islice(each, 3))]
    state = json.loads(json.dumps(ranks[0].state_dict()))
    other = sets(preload_nchunks=100, rng=seeded(5))
    for rank in rank_loaders(other, len(OBS), 2, enforce_equal_batches=False):
        rank.load_state_dict(state)
        taken += pairs_of(rank)
    assert sorted(taken) == sorted(whole)
    equal = [np.shape(pairs_of(rank)) for rank in rank_loaders(sets(), len(OBS), 4)]
    assert equal == [(len(whole) // 4, 2, 24)] * 4


@pytest.mark.parametrize(
    "change",
    [{"set_size": 4, "sets_per_batch": 6}, {"match": ["plate"]}, {"by": "line"}],
    ids=str,
)
def test_a_state_is_refused_for_other_sets(change):
    state = numbered_loader(sets(), len(OBS)).state_dict()
    with pytest.raises(ValueError, match="other sampler arguments"):
        numbered_loader(sets(**change), len(OBS)).load_state_dict(state)


def test_copies_and_load_requests_give_the_same_epoch_and_the_next_differs():
    loader = numbered_loader(sets(preload_nchunks=100), len(OBS))
    pickled, sampler = pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader.batch_sampler)
    first, requested = pairs_of(loader), []
    for request in sampler.sample(len(OBS)):
        rows = np.r_[*request["requests"]]
        sides = zip(request["splits"], request["controls"], strict=True)
        requested += [[rows[cells].tolist(), rows[controls].tolist()] for cells, controls in sides]
    assert first == pairs_of(pickled) == requested != pairs_of(loader)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_share_out_an_epoch(torch):
    loader = numbered_loader(sets(), len(OBS))
    loader.set_epoch(3)
    workers = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=2, multiprocessing_context="fork"
    )
    assert sorted(pairs_of(workers)) == sorted(pairs_of(loader))


@pytest.fixture(scope="module")
def adata():
    cells = support.make_adata(len(OBS), 40, obs={name: OBS[name].array for name in OBS})
    cells.layers["twice"] = cells.X * 2
    cells.obsm["place"] = seeded().random((len(OBS), 3))
    return cells


@pytest.fixture(scope="module")
def collection(adata, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    file = support.write(adata, folder)
    return shuffled.shuffle([file], folder / "out.zarr", groupby=BY, encoding="packed")


@pytest.mark.parametrize("threads", [1, 3])
def test_controls_have_the_same_arrays_obs_and_transforms(adata, collection, threads):
    sampler = sets(collection.obs().sort_index(), sets_per_batch=20)
    loader = annfeed.Loader(
        batch_sampler=sampler,
        arrays=["layers/twice", "obsm/place"],
        codes=["line"],
        dense=True,
        log1p=True,
        return_index=True,
        threads=threads,
    ).use_collection(collection)
    names = collection.obs(["line"]).index
    for batch in list(loader):
        control = batch.pop("control")
        assert control.keys() == batch.keys()
        assert (control["obs"]["drug"] == "DMSO").all()
        np.testing.assert_array_equal(batch["codes"]["line"], control["codes"]["line"])
        for side in batch, control:
            assert names[side["index"]].tolist() == side["obs"].index.tolist()
            rows = adata.obs_names.get_indexer(side["obs"].index)
            np.testing.assert_allclose(side["X"], np.log1p(adata.X[rows].toarray()), rtol=1e-6)
            assert (side["layers"]["twice"] != adata.layers["twice"][rows]).nnz == 0
            np.testing.assert_array_equal(side["obsm"]["place"], adata.obsm["place"][rows])


def test_each_use_of_a_row_is_thinned_anew_and_a_resumed_run_repeats_it():
    obs = pd.DataFrame({"line": "x", "drug": ["DMSO", *"abcdefghi"]})

    def thinned(threads):
        sampler = sets(obs, set_size=2, sets_per_batch=2, preload_nchunks=16)
        return annfeed.Loader(
            batch_sampler=sampler,
            thin=0.5,
            threads=threads,
            transform=lambda batch: np.vstack([batch["X"], batch["control"]["X"]]).tolist(),
        ).add_dataset(np.full((len(obs), 20), 1000, np.float32))

    whole, stopped, resumed = list(thinned(1)), thinned(2), thinned(3)
    assert len({tuple(row) for batch in whole for row in batch}) == 2 * 2 * 9
    first = list(islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    assert first + list(resumed) == whole


def test_controls_get_tokens(adata):
    vocabulary = {gene: number + 1 for number, gene in enumerate(adata.var_names)}

    def loader(**given):
        tokens = annfeed.tokens.Ranked(vocabulary, length=6)
        made = annfeed.Loader(tokens=tokens, return_index=True, **given)
        return made.add_adata(adata)

    [whole] = loader(batch_size=len(OBS))
    for batch in loader(batch_sampler=sets(sets_per_batch=20)):
        control, rows = batch["control"], batch["control"]["index"]
        np.testing.assert_array_equal(control["tokens"]["ids"], whole["tokens"]["ids"][rows])


@pytest.mark.parametrize("to", [None, "jax"])
def test_controls_say_which_genes_they_measured(adata, to, request):
    if to:
        request.getfixturevalue(to)
    loader = annfeed.Loader(
        batch_sampler=sets(sets_per_batch=20), dense=True, measured=True, return_index=True, to=to
    ).add_adatas([adata[:300].copy(), adata[300:, :25].copy()], var=list(adata.var_names))
    measured = (np.arange(len(OBS))[:, None] < 300) | (np.arange(40) < 25)
    for batch in loader:
        control, rows = batch["control"], np.asarray(batch["control"]["index"])
        assert type(control["X"]) is type(batch["X"]) is type(control["measured"])
        np.testing.assert_array_equal(control["measured"], measured[rows])
        np.testing.assert_array_equal(control["X"], adata.X[rows].toarray() * measured[rows])


def test_controls_go_to_the_gpu_with_their_cells(adata, gpu):
    gpu.hand_over = lambda ready, tensors: ready.synchronize()
    loader = annfeed.Loader(
        batch_sampler=sets(sets_per_batch=20), to="torch", dense=True, preload_to_gpu=True
    )
    for batch in loader.add_adata(adata):
        for side in batch, batch["control"]:
            rows = adata.obs_names.get_indexer(side["obs"].index)
            np.testing.assert_array_equal(side["X"], adata.X[rows].toarray())


def test_a_group_without_a_control_is_named_before_the_first_batch():
    mask = ~(IS_CONTROL & (OBS["line"] == "y")) & OBS["drug"].isin(["DMSO", "b"])
    loader = numbered_loader(sets(mask=mask), len(OBS))
    with pytest.raises(ValueError, match=r"1 group.* agrees on line: \(line='y', drug='b'\)\."):
        iter(loader)
    loader.batch_sampler.mask = ~IS_CONTROL
    with pytest.raises(ValueError, match=r"12 group.*, \.\.\.\. Keep their controls in the mask"):
        len(loader)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"by": ["line", "dose"]}, "by names the column 'dose'"),
        ({"match": "dose"}, "match names the column 'dose'"),
        ({"control": {"dose": 0}}, "control names the column 'dose'"),
        ({"control": {"drug": "dmso"}}, "dmso"),
        ({"control": {"plate": slice(5, None)}}, "no row of obs is a control"),
        ({"control": {}}, "control is empty"),
        ({"control": "DMSO"}, "control must be a dict"),
        ({"control": OBS["drug"] == "DMSO"}, "control must be a dict"),
        ({"control": None}, "give control too"),
        ({"fallback": "plate"}, "fallback must be some but not all"),
        ({"set_size": 0}, "set_size must be at least 1"),
        ({"sets_per_batch": 1.5}, "sets_per_batch must be an integer"),
        ({"mask": IS_CONTROL}, "all that take part are controls"),
        ({"obs": OBS[:500]}, "obs has 500 entries, but the data has 600.*choose some with mask="),
        ({"obs": OBS[:0]}, "obs has no rows"),
        ({"obs": OBS["drug"]}, "obs must be a data frame"),
        ({"obs": OBS.rename(index=str)}, r"obs\.reset_index\(drop=True\)"),
    ],
)
def test_bad_arguments_say_which(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        iter(numbered_loader(sets(**given), len(OBS)))


def test_a_subclass_cannot_lose_its_controls():
    class Mine(SetSampler):
        def _sample(self, n_obs):
            yield from super()._sample(n_obs)

    mine = Mine(OBS, by=BY, set_size=4, sets_per_batch=2, control=DMSO)
    with pytest.raises(TypeError, match="controls only from SetSampler itself"):
        next(iter(numbered_loader(mine, len(OBS))))
