"""The Lightning data module with each kind of sampler, and under the tuner."""

import numpy as np
import pandas as pd
import pytest

import lightning_runs
import support
from annfeed.samplers import (
    ClassSampler,
    RandomSampler,
    SetSampler,
    WeightedClassSampler,
)
from lightning_runs import (
    DONORS,
    EVERY_STEP,
    FIRST_DONOR,
    SIZES,
    Recorder,
    fit,
    flat,
    keep_all,
    make_data,
    make_trainer,
)
from sampling import OwnSampler, seeded

pytestmark = lightning_runs.EXPECTED_WARNINGS
adata, path = lightning_runs.adata, lightning_runs.path
Tuner = lightning_runs.lightning.pytorch.tuner.Tuner


@pytest.fixture
def quick_tuner(monkeypatch):
    """It collects garbage at each size, which takes most of its time."""
    monkeypatch.setattr("gc.collect", lambda: 0)


@pytest.mark.usefixtures("quick_tuner")
@pytest.mark.parametrize(("room", "drop_last", "found"), [(20, False, 16), (99, True, 43)])
def test_the_tuner_finds_the_batch_size_that_training_then_has(
    path, tmp_path, room, drop_last, found
):
    model, data = Recorder(room=room), make_data(path, drop_last=drop_last, **FIRST_DONOR)
    trainer = make_trainer(max_epochs=1, default_root_dir=tmp_path)
    with support.quietly():
        assert Tuner(trainer).scale_batch_size(model, datamodule=data) == data.batch_size == found
        model.trained.clear()
        trainer.fit(model, data)
    untuned = make_data(path, batch_size=found, drop_last=drop_last, **FIRST_DONOR)
    assert model.trained == fit(untuned, max_epochs=1).trained


def sets_of(adata):
    by = {"by": "donor", "control": {"number": slice(None, 4)}}
    return SetSampler(adata.obs, **by, set_size=3, sets_per_batch=2, rng=np.random.default_rng(0))


def classes(kind):
    return lambda adata: kind(2, 4, 6, classes=adata.obs["donor"], num_samples=36, rng=seeded())


SAMPLERS = {
    "classes": classes(ClassSampler),
    "weighted classes": classes(WeightedClassSampler),
    "weights": lambda adata: RandomSampler(2, 4, 6, weights=adata.obs["number"], rng=seeded()),
    "sets": sets_of,
    "own": lambda adata: OwnSampler(),
}


@pytest.mark.parametrize("kind", SAMPLERS)
def test_any_sampler_keeps_to_the_split_on_two_ranks_and_resumes(path, adata, tmp_path, kind):
    def fit_rank(rank, *callbacks, **arguments):
        data = make_data(path, batch_sampler=SAMPLERS[kind](adata), holdout=0.3)
        data._ranks = lambda: (rank, 2)
        with support.quietly():
            return data, fit(data, *callbacks, max_epochs=2, **arguments)

    data, first = fit_rank(0, keep_all(tmp_path, **EVERY_STEP))
    second = fit_rank(1)[1]
    steps = len(first.trained)
    assert first.trained != second.trained
    assert first.trained[: steps // 2] != first.trained[steps // 2 :]
    assert (steps, len(first.validated)) == (len(second.trained), len(second.validated))
    assert not data.val_mask[flat(first.trained + second.trained)].any()
    assert set(flat(first.validated + second.validated)) == {
        row for row in np.flatnonzero(data.val_mask) if kind != "sets" or row >= 4
    }
    for step in 1, steps // 2 + 1:
        assert fit_rank(1, checkpoint=tmp_path / f"{step}.ckpt")[1].trained == second.trained[step:]


def test_every_part_has_sets_with_controls(path, adata):
    data = make_data(
        path, batch_sampler=sets_of(adata), holdout={"donor": "d0"}, test=DONORS > "d2"
    )
    for batches, cells in [
        (data.train_dataloader(), range(17, 46)),
        (data.val_dataloader(), range(4, 17)),
        (data.test_dataloader(), range(46, 60)),
        (data.predict_dataloader(), range(4, 60)),
    ]:
        assert set(support.order_of(batches)) == set(cells)
        for batch in batches:
            assert batch["control"].keys() == {"X", "index"}
            assert batch["control"]["index"].lt(4).all()
            assert all(len(set(DONORS[rows])) == 1 for rows in batch["index"].view(-1, 3).numpy())
    assert support.order_of(data.val_dataloader()) == support.order_of(data.val_dataloader())


@pytest.mark.parametrize(
    ("matching", "held", "trained", "validated"),
    [
        ({}, {"line": "z"}, "xy", "z"),
        ({"match": "line", "fallback": []}, {"line": "z"}, "xy", "z"),
        ({"match": "line"}, {("line", "drug"): [("x", "a")]}, "xyz", "x"),
        ({"match": "line"}, {("line", "drug"): [("x", "a"), ("y", "DMSO")]}, "xyz", "xy"),
        ({"match": "line", "fallback": []}, {"drug": ["a", "DMSO"]}, "xyz", "xyz"),
        ({"match": "line", "fallback": []}, {"line": "w"}, "xyz", "xyz"),
    ],
    ids=str,
)
def test_controls_cross_the_split_only_where_cells_lack_any(
    tmp_path, matching, held, trained, validated
):
    labels = {"line": [*"xyz" * 6, *"ww"], "drug": ["DMSO"] * 6 + ["a"] * 6 + ["b"] * 8}
    cells = support.make_adata(20, obs={k: pd.Categorical(v) for k, v in labels.items()})
    arguments = {"by": ["line", "drug"], "control": {"drug": "DMSO"}, **matching}
    # The line "w" has no controls.
    mask = None if "fallback" in matching else slice(18)
    sampler = SetSampler(cells.obs, set_size=2, sets_per_batch=1, mask=mask, **arguments)
    data = make_data(support.write(cells, tmp_path), batch_sampler=sampler, holdout=held)
    for rows, lines in (data.train_mask, trained), (data.val_mask, validated):
        assert set(cells.obs["line"][rows & (cells.obs["drug"] == "DMSO")]) == set(lines)


@pytest.mark.parametrize("ranks", [1, 2, 3, 6, 20])
def test_ranks_evaluate_every_set_once_in_equally_many_batches(path, adata, ranks):
    data, shares = make_data(path, batch_sampler=sets_of(adata)), []
    for rank in range(ranks):
        data._ranks = lambda rank=rank: (rank, ranks)
        shares.append([batch["index"].view(-1, 3).tolist() for batch in data.predict_dataloader()])
    assert len(set(map(len, shares))) == 1
    sets = flat(flat(shares))
    assert sorted(DONORS[rows[0]] for rows in sets) == list(np.repeat(list(SIZES), [5, 7, 3, 5]))
    assert all(len(set(rows)) == 3 for rows in sets)
    assert set(flat(sets)) == set(range(4, 60))
    data._ranks = lambda: (0, 21)
    with pytest.raises(ValueError, match=r"20 set\(s\) to evaluate are too few for 21 ranks"):
        data.predict_dataloader()


@pytest.mark.usefixtures("quick_tuner")
@pytest.mark.parametrize(("kind", "found"), [("sets", 12), ("own", 16)])
def test_the_tuner_resizes_other_samplers(path, adata, tmp_path, kind, found):
    data = make_data(path, batch_sampler=SAMPLERS[kind](adata))
    model, trainer = Recorder(room=20), make_trainer(max_epochs=1, default_root_dir=tmp_path)
    with support.quietly():
        Tuner(trainer).scale_batch_size(model, datamodule=data)
        model.trained.clear()
        trainer.fit(model, data)
    assert data.batch_size == len(model.trained[0]) == found


def test_an_own_sampler_that_cannot_be_repeated_is_refused(path, tmp_path):
    def data():
        return make_data(path, batch_sampler=OwnSampler(uses_rng=False), **FIRST_DONOR)

    fit(data(), keep_all(tmp_path, **EVERY_STEP), max_steps=2)
    with pytest.raises(ValueError, match=r"let it draw from self\.rng"), support.quietly():
        fit(data(), checkpoint=tmp_path / "2.ckpt", max_epochs=1)
    (divided := data())._ranks = lambda: (0, 2)
    with pytest.raises(ValueError, match="another order each time"):
        fit(divided, max_epochs=1)


def test_an_own_sampler_must_count_its_batches(path):
    class Miscounting(OwnSampler):
        def n_batches(self, n_obs):
            return super().n_batches(n_obs) - 1

    with pytest.raises(ValueError, match="gave 10 batches, but its n_batches is 9"):
        list(make_data(path, batch_sampler=Miscounting()).train_dataloader())
