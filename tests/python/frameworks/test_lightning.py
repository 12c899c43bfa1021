"""The Lightning data module, under real trainers."""

import pickle
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest

import annfeed
import lightning_runs
import shuffled
import support
from annfeed.samplers import (
    DistributedSampler,
    RandomSampler,
)
from lightning_runs import (
    BATCHES,
    DONORS,
    FIRST_DONOR,
    HELD,
    SIZES,
    TRAINED,
    DataModule,
    Recorder,
    fit,
    flat,
    make_data,
    make_trainer,
    torch,
)
from sampling import OwnSampler

pytestmark = lightning_runs.EXPECTED_WARNINGS
adata, path = lightning_runs.adata, lightning_runs.path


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
        ({"num_workers": 4}, "leave out num_workers: .* threads="),
        (
            {"batch_sampler": DistributedSampler(RandomSampler(5, 4, 8), dist_info=lambda: (0, 1))},
            "not a DistributedSampler",
        ),
    ],
)
def test_bad_arguments_are_refused_at_once(path, arguments, message):
    with pytest.raises((ValueError, TypeError, annfeed.AnnfeedError), match=message):
        make_data(path, **arguments)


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
