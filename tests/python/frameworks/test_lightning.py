"""The Lightning data module, under real trainers."""

import json
import pickle
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support
from annfeed.samplers import (
    ClassSampler,
    DistributedSampler,
    RandomSampler,
    SetSampler,
    WeightedClassSampler,
)
from sampling import OwnSampler, run_two_ranks, seeded

with support.quietly():
    pytest.importorskip("lightning", reason="needs lightning")
    import torch
    from lightning.pytorch.tuner import Tuner

    import lightning_runs
    from annfeed.lightning import DataModule
    from lightning_runs import Recorder, keep_all, make_data, make_trainer

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*isinstance.treespec, LeafSpec",
    "ignore:GPU available but not used",
    "ignore:Checkpoint directory .* exists and is not empty",
)

SIZES = {"d0": 17, "d1": 20, "d2": 9, "d3": 14}
DONORS = np.repeat(list(SIZES), list(SIZES.values()))
FIRST_DONOR = {"holdout": ["d0"], "holdout_by": "donor"}
HELD, TRAINED = list(range(17)), list(range(17, 60))
BATCHES = 6


@pytest.fixture(scope="module")
def adata():
    return support.make_adata(60, obs={"donor": pd.Categorical(DONORS), "number": np.arange(60)})


@pytest.fixture(scope="module")
def path(adata, tmp_path_factory):
    return support.write(adata, tmp_path_factory.mktemp("lightning"))


def flat(batches):
    return [row for batch in batches for row in batch]


def fit(data, *callbacks, checkpoint=None, **arguments):
    model = Recorder()
    trainer = make_trainer(*callbacks, **arguments)
    trainer.fit(model, data, ckpt_path=checkpoint, weights_only=True)
    return model


def test_each_epoch_has_every_training_row_once_in_a_new_order(path):
    model = fit(make_data(path, **FIRST_DONOR), max_epochs=3)
    epochs = [flat(model.trained[first:][:BATCHES]) for first in range(0, 3 * BATCHES, BATCHES)]
    assert [sorted(epoch) for epoch in epochs] == [TRAINED] * 3
    assert len(set(map(tuple, epochs))) == 3
    assert flat(model.validated) == HELD * 3
    assert fit(make_data(path, **FIRST_DONOR), max_epochs=3).trained == model.trained


def test_without_a_holdout_all_rows_are_trained_on(path):
    with support.quietly():  # Lightning remarks on a validation_step that gets no batches.
        model = fit(make_data(path), max_epochs=1, num_sanity_val_steps=2)
    assert sorted(flat(model.trained)) == list(range(60))
    assert model.validated == []


def test_batches_hold_their_rows_and_lightning_infers_their_size(path, adata):
    data = make_data(path, codes=iter(["donor"]), **FIRST_DONOR)
    for batch in data.train_dataloader():
        assert batch.keys() == {"X", "index", "codes"}
        assert batch["X"].layout == torch.sparse_csr
        rows = batch["index"].numpy()
        np.testing.assert_array_equal(batch["X"].to_dense(), adata.X[rows].toarray())
        assert list(data.categories["donor"][batch["codes"]["donor"].numpy()]) == list(DONORS[rows])
    # The batches have 8, 8 and 1 rows, so only the right weights give this mean.
    [metrics] = make_trainer().validate(Recorder(), data, verbose=False)
    assert metrics["row_epoch"] == pytest.approx(np.mean(HELD))


@pytest.mark.filterwarnings("ignore:Trying to infer the `batch_size`")
def test_obs_frames_reach_the_step(path):
    class Checker(Recorder):
        def validation_step(self, batch):
            assert batch["obs"]["number"].tolist() == batch["index"].tolist()
            super().validation_step(batch)

    data = make_data(path, obs=["number"], **FIRST_DONOR)
    [metrics] = make_trainer().validate(Checker(), data, verbose=False)
    assert metrics["row_epoch"] == pytest.approx(np.mean(HELD))


@pytest.mark.parametrize("by", ["donor", None])
@pytest.mark.parametrize("appended", [False, True])
def test_a_fraction_is_the_collections_split(path, adata, tmp_path, by, appended):
    collection = shuffled.shuffle([path], tmp_path / "cells.zarr")
    if appended:
        more = support.make_adata(60, obs=adata.obs.to_dict("list"), seed=1)
        more.obs["donor"] = pd.Categorical(np.char.add(DONORS, "b"))
        more.obs_names += "b"
        collection.add_adatas(more)
    train, val = collection.split(by, (0.7, 0.3), np.random.default_rng(5))
    for source in collection, tmp_path / "cells.zarr":
        data = make_data(source, holdout=0.3, holdout_by=by, holdout_seed=5)
        np.testing.assert_array_equal([data.train_mask, data.val_mask], [train, val])
    if appended:
        with pytest.raises(ValueError, match=r"cells\.zarr has been appended to"):
            make_data([path, collection], holdout=0.3, holdout_by=by)


def test_groups_stay_whole_across_files(path, tmp_path):
    other = support.make_adata(20, obs={"donor": ["d9", "d2"] * 10}, seed=1)
    paths = [path, support.write(other, tmp_path)]
    donors = np.concatenate([DONORS, other.obs["donor"]])
    named = make_data(paths, holdout="d2", holdout_by="donor")
    np.testing.assert_array_equal(named.val_mask, donors == "d2")
    for seed in range(4):
        data = make_data(paths, holdout=0.3, holdout_by="donor", holdout_seed=seed)
        assert set(donors[data.val_mask]).isdisjoint(donors[data.train_mask])
    assert make_data(paths, holdout=0.25).val_mask.sum() == 20


def test_a_given_sampler_draws_the_training_rows_within_its_mask(path):
    weights = np.where(DONORS == "d2", 0.0, 1.0)
    sampler = RandomSampler(5, 4, 8, mask=slice(10, 50), weights=weights, num_samples=400)
    data = make_data(path, batch_sampler=sampler, **FIRST_DONOR)
    assert set(support.order_of(data.train_dataloader())) == {*range(17, 37), *range(46, 50)}
    assert support.order_of(data.val_dataloader()) == list(range(10, 17))
    assert sampler.mask == slice(10, 50)


def test_a_samplers_series_go_by_name(path, adata):
    obs = adata.obs[::-1]
    weights = (obs["donor"] != "d2").astype(float)
    sampler = RandomSampler(5, 4, 8, mask=obs["number"] >= 10, weights=weights, num_samples=600)
    data = make_data(path, batch_sampler=sampler, **FIRST_DONOR)
    assert set(support.order_of(data.train_dataloader())) == {*range(17, 37), *range(46, 60)}
    assert support.order_of(data.val_dataloader()) == list(range(10, 17))


def test_printing_gives_the_sizes(path, adata):
    assert str(make_data(path, **FIRST_DONOR)) == (
        f"DataModule: 43 training and 17 validation rows of {adata.n_vars} genes, in batches of 8"
    )


def test_a_new_batch_size_holds_from_the_next_epoch(path):
    data, twin = make_data(path, **FIRST_DONOR), make_data(path, batch_size=10, **FIRST_DONOR)
    assert support.order_of(data.train_dataloader()) != support.order_of(twin.train_dataloader())
    data.batch_size = 10
    assert support.order_of(data.train_dataloader()) == support.order_of(twin.train_dataloader())
    assert [len(batch["index"]) for batch in data.val_dataloader()] == [10, 7]
    with pytest.raises(ValueError, match="batch_size must be at least 1"):
        data.batch_size = 0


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"holdout": 1.0}, "fraction between 0 and 1"),
        ({"holdout": 0.2, "holdout_seed": None}, "must be an integer"),
        ({"holdout_by": "donor"}, "needs holdout"),
        ({"holdout": ["d0"]}, "their column as holdout_by"),
        ({"holdout": ["d0", "d7"], "holdout_by": "donor"}, r"\['d7'\], which no row has"),
        ({"holdout": list(SIZES), "holdout_by": "donor"}, "no rows for training"),
        ({"holdout": 0.2, "holdout_by": "study"}, "study"),
        ({"batch_size": 61, "drop_last": True}, "do not fill a batch"),
        ({"holdout": 0.6, "test": 0.5}, r"holdout \+ test must be a fraction"),
        ({"test": ["d7"], "holdout_by": "donor"}, "test names"),
        ({"test": {"donor": "d0"}, "mask": slice(20, 60)}, "no rows for testing"),
        ({"evaluation": {"batch_size": 4}}, "cannot have"),
        ({"evaluation": {"log2p": True}}, "log2p"),
        ({"batch_sampler": OwnSampler(obeys_mask=False), **FIRST_DONOR}, "rows that are held out"),
        ({"to": None}, "takes tensors"),
        (
            {"batch_sampler": DistributedSampler(RandomSampler(5, 4, 8), dist_info=lambda: (0, 1))},
            "not a DistributedSampler",
        ),
    ],
)
def test_bad_arguments_are_refused_at_once(path, arguments, message):
    with pytest.raises((ValueError, TypeError, annfeed.AnnfeedError), match=message):
        make_data(path, **arguments)


EVERY_STEP = {"every_n_train_steps": 1}
AFTER_VALIDATION = {"save_on_train_epoch_end": False}


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        (EVERY_STEP, {"max_epochs": 3}),
        (EVERY_STEP, {"max_steps": 15}),
        (EVERY_STEP, {"max_epochs": 3, "limit_train_batches": 2, "limit_val_batches": 0}),
        (EVERY_STEP, {"max_epochs": 2, "reload_dataloaders_every_n_epochs": 1}),
        ({}, {"max_epochs": 3}),
        ({}, {"max_steps": 15}),
        ({}, {"max_steps": 7, "limit_train_batches": 2, "limit_val_batches": 0}),
        (AFTER_VALIDATION, {"max_epochs": 3, "val_check_interval": 3}),
    ],
    ids=str,
)
def test_a_run_resumed_within_or_after_an_epoch_sees_the_rest(path, tmp_path, when, arguments):
    whole = fit(make_data(path, **FIRST_DONOR), keep_all(tmp_path, **when), **arguments).trained
    steps = {2, 3, BATCHES, BATCHES + 1, 2 * BATCHES}
    checkpoints = [file for file in tmp_path.glob("*.ckpt") if int(file.stem) in steps]
    assert len(checkpoints) >= 2
    for checkpoint in checkpoints:
        data = make_data(path, rng=np.random.default_rng(1), **FIRST_DONOR)
        with support.quietly():  # about the callback that this trainer lacks
            rest = fit(data, checkpoint=checkpoint, **arguments).trained
        assert rest == whole[int(checkpoint.stem) :], checkpoint.name


@pytest.mark.parametrize("how", [{"batch_size": 2}, {"batch_sampler": OwnSampler(2)}], ids=min)
@pytest.mark.parametrize(("before", "step", "after"), [(1, 7, 2), (1, 13, 2), (2, 3, 1), (3, 2, 2)])
def test_on_another_number_of_ranks_the_epoch_is_finished(path, tmp_path, before, step, after, how):
    def fit_rank(rank, total, *callbacks, **arguments):
        data = make_data(path, **how, **FIRST_DONOR)
        data._ranks = lambda: (rank, total)
        with support.quietly():
            return fit(data, *callbacks, max_epochs=1, **arguments)

    keep = keep_all(tmp_path, every_n_train_steps=step)
    seen = [fit_rank(r, before, *[keep] * (r == 0)).trained[:step] for r in range(before)]
    resumed = [fit_rank(r, after, checkpoint=tmp_path / f"{step}.ckpt") for r in range(after)]
    rows = flat(flat(seen + [model.trained for model in resumed]))
    assert len(rows) == len(set(rows)) > len(TRAINED) - 2 * after
    assert flat(flat(model.validated for model in resumed)) == HELD


def test_a_run_extended_again_and_again_is_the_long_run(path, tmp_path):
    seen, checkpoint = [], None
    for steps in 2, 4, 6, 9, 20:
        model, trainer = Recorder(), make_trainer(max_steps=steps)
        trainer.fit(model, make_data(path, **FIRST_DONOR), ckpt_path=checkpoint)
        trainer.save_checkpoint(checkpoint := tmp_path / f"{steps}.ckpt")
        seen += model.trained
    assert seen == fit(make_data(path, **FIRST_DONOR), max_steps=20).trained


@pytest.mark.parametrize("step", [0, 3, BATCHES])
def test_the_batch_of_a_failed_step_comes_again(path, tmp_path, step):
    trainer = make_trainer(max_epochs=2)
    with pytest.raises(RuntimeError, match="the step failed"):
        trainer.fit(Recorder(fail_at=step), make_data(path, **FIRST_DONOR))
    trainer.save_checkpoint(tmp_path / "failed.ckpt")
    rest = fit(make_data(path, **FIRST_DONOR), checkpoint=tmp_path / "failed.ckpt", max_epochs=2)
    assert rest.trained == fit(make_data(path, **FIRST_DONOR), max_epochs=2).trained[step:]


def test_a_checkpoint_evaluates_on_other_rows_but_does_not_resume_on_them(path, tmp_path):
    trainer = make_trainer(max_epochs=1)
    trainer.fit(Recorder(), make_data(path, **FIRST_DONOR))
    trainer.save_checkpoint(checkpoint := tmp_path / "end.ckpt")
    other, model = make_data(path, holdout=["d3"], holdout_by="donor"), Recorder()
    make_trainer().validate(model, other, ckpt_path=checkpoint, verbose=False)
    assert flat(model.validated) == list(range(46, 60))
    with pytest.raises(ValueError, match="other sampler arguments: mask"):
        fit(other, checkpoint=checkpoint, max_epochs=2)


def test_a_pickled_data_module_gives_the_same_batches(path):
    data = make_data(path, **FIRST_DONOR)
    first = support.order_of(data.train_dataloader())
    copy = pickle.loads(pickle.dumps(data))
    second = support.order_of(copy.train_dataloader())
    assert first != second == support.order_of(data.train_dataloader())


@pytest.mark.parametrize("batch_size", [1, 2, 4, 8, 64])
@pytest.mark.parametrize("ranks", [2, 4, 17])
def test_ranks_validate_every_row_once_in_equally_many_batches(path, ranks, batch_size):
    data, shares = make_data(path, batch_size=batch_size, **FIRST_DONOR), []
    for rank in range(ranks):
        data._ranks = lambda rank=rank: (rank, ranks)
        shares.append([batch["index"].tolist() for batch in data.val_dataloader()])
    assert flat(flat(shares)) == HELD
    assert len(set(map(len, shares))) == 1


def test_validation_testing_and_prediction_each_have_their_rows(path, adata):
    data = make_data(path, test={"donor": "d3"}, mask=slice(2, 58), **FIRST_DONOR)
    model = fit(data, max_epochs=1)
    assert sorted(flat(model.trained)) == list(range(17, 46))
    make_trainer().test(model, data, verbose=False)
    assert flat(model.validated) == [*range(2, 17), *range(46, 58)]
    predicted = make_trainer().predict(model, DataModule(path, mask=slice(2, 58), batch_size=8))
    assert torch.cat([rows for rows, _ in predicted]).tolist() == list(range(2, 58))
    np.testing.assert_array_equal(torch.cat([X for _, X in predicted]), adata.X[2:58].toarray())


def test_a_test_set_is_given_like_a_holdout(path, adata, tmp_path):
    collection = shuffled.shuffle([path], tmp_path / "cells.zarr")
    data = make_data(collection, holdout=0.25, test=0.25, holdout_seed=5)
    parts = collection.split(None, (0.5, 0.25, 0.25), np.random.default_rng(5))
    np.testing.assert_array_equal([data.train_mask, data.val_mask, data.test_mask], parts)
    data = make_data(path, holdout=DONORS < "d2", test=(adata.obs["donor"] == "d1")[::-1])
    np.testing.assert_array_equal([data.val_mask, data.test_mask], [DONORS == "d0", DONORS == "d1"])
    assert str(data).startswith("DataModule: 23 training, 20 test and 17 validation rows")
    assert support.order_of(make_data(path, test=1.0).test_dataloader()) == list(range(60))
    with pytest.raises(ValueError, match="none for training"):
        make_data(path, test=1.0).train_dataloader()
    with pytest.raises(ValueError, match="give it test="):
        make_data(path).test_dataloader()


@pytest.mark.parametrize("sampling", [{}, {"batch_sampler": OwnSampler()}], ids=["built-in", "own"])
def test_options_reach_the_loader_and_their_draws_resume(path, adata, sampling):
    def data(**arguments):
        options = {"dense": True, "thin": 0.5, "transform": itemgetter("index", "X")}
        return make_data(path, **options, **sampling, **FIRST_DONOR, **arguments)

    def values(batches):
        return torch.cat([X for _, X in batches])

    first, second = data(), data(evaluation={"thin": None})
    next(batches := iter(first.train_dataloader()))
    second.load_state_dict(first.state_dict())
    assert torch.equal(values(batches), values(second.train_dataloader()))
    np.testing.assert_array_equal(values(second.val_dataloader()), adata.X[HELD].toarray())
    thinned = first.val_dataloader()
    assert torch.equal(values(thinned), values(thinned))
    assert 0 < values(thinned).sum() < 0.7 * adata.X[HELD].sum()
    genes = [adata.var_names[0], "absent"]
    assert list(data(var=genes, missing="zero").var.index) == genes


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


def test_two_real_ranks_share_the_rows_resume_and_notice_a_mismatch(path, tmp_path):
    run_two_ranks(lightning_runs.__file__, path, tmp_path)
    whole, resumed, own = (
        [json.loads((tmp_path / f"{run}-{rank}.json").read_text()) for rank in range(2)]
        for run in ("whole", "resumed", "own")
    )
    assert [len(rank["trained"]) for rank in whole] == [4, 4]
    epochs = [flat(flat(rank["trained"][part] for rank in whole)) for part in np.s_[:2, 2:]]
    assert epochs[0] != epochs[1]
    assert [len(set(epoch) & set(TRAINED)) for epoch in epochs] == [32, 32]
    assert sorted(flat(flat(rank["validated"] for rank in whole))) == sorted(HELD * 2)
    assert [rank["trained"] for rank in resumed] == [rank["trained"][3:] for rank in whole]
    assert len(set(flat(flat(rank["trained"][:4] for rank in own))) & set(TRAINED)) == len(TRAINED)
    assert "another holdout than rank 0" in (tmp_path / "error-1.txt").read_text()


def test_lightning_is_optional():
    printed = support.run_python("""
        sys.modules["lightning"] = None
        import annfeed
        annfeed.Loader
        try:
            import annfeed.lightning
        except ImportError as error:
            print(error)
    """)
    assert "pip install 'annfeed[lightning]'" in printed
