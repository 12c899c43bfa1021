"""Hugging Face's Trainer, fed by loaders."""

import json
import random
import sys
from importlib import import_module

import anndata
import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from annfeed.samplers import DistributedSampler, RandomSampler, SetSampler
from sampling import OwnSampler, run_two_ranks

with support.quietly():
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    import torch

    import transformers_runs
    from transformers_runs import make_loader, make_trainer

EVERY_STEP = {"save_strategy": "steps", "save_steps": 1}


@pytest.fixture(scope="module")
def adata():
    donors = pd.Categorical(["d0", "d1", None, "d2"] * 15)
    return support.make_adata(60, obs={"donor": donors})


@pytest.fixture(scope="module")
def path(adata, tmp_path_factory):
    return support.write(adata, tmp_path_factory.mktemp("transformers"))


@pytest.fixture(autouse=True)
def quick_start(monkeypatch):
    """Accelerate collects garbage before each run, which takes most of its time."""
    monkeypatch.setattr("gc.collect", lambda: 0)


def flat(batches):
    return [row for batch in batches for row in batch]


def train(loader, folder, checkpoint=None, **arguments):
    trainer = make_trainer(loader, folder, **arguments)
    trainer.train(checkpoint if checkpoint in (None, True) else f"{folder}/checkpoint-{checkpoint}")
    return trainer


def test_each_epoch_has_every_row_once_in_an_order_that_the_seed_decides(path, tmp_path):
    seen = train(make_loader(path, mask=slice(3, None)), tmp_path).model.seen
    assert [sorted(flat(epoch)) for epoch in (seen[:10], seen[10:])] == [list(range(3, 60))] * 2
    assert seen[:10] != seen[10:]
    assert train(make_loader(path, mask=slice(3, None)), tmp_path).model.seen == seen
    assert train(make_loader(path, mask=slice(3, None)), tmp_path, data_seed=1).model.seen != seen
    full = train(make_loader(path, mask=slice(3, None)), tmp_path, dataloader_drop_last=True)
    assert [len(batch) for batch in full.model.seen] == [6] * 18


@pytest.mark.parametrize("kind", ["random", "sets", "own"])
def test_a_checkpoint_resumes_exactly_and_reads_nothing_twice(path, adata, tmp_path, kind):
    def loader():
        sets = SetSampler(adata.obs, by="donor", set_size=3, sets_per_batch=2)
        samplers = {"random": RandomSampler(2, 3, 6), "sets": sets, "own": OwnSampler()}
        return make_loader(path, batch_sampler=samplers[kind])

    whole = train(loader(), tmp_path, gradient_accumulation_steps=3, **EVERY_STEP).model
    for step, batches in (2, 6), (4, 10), (7, 19):  # The last step of an epoch has one batch.
        resumed = train(loader(), tmp_path, step, gradient_accumulation_steps=3)
        assert resumed.model.seen == whole.seen[batches:]
        assert torch.equal(resumed.model.visits, whole.visits)
        assert resumed.callback_handler.train_dataloader.share.stats()["batches"] == 20 - batches


def test_a_checkpoint_of_another_run_is_refused_unless_the_epoch_may_begin_anew(path, tmp_path):
    train(make_loader(path), tmp_path, max_steps=3, **EVERY_STEP)
    fewer = make_loader(path, mask=slice(6, None))
    with pytest.raises(ValueError, match=r"other sampler arguments: mask.*ignore_data_skip"):
        train(fewer, tmp_path, True)
    with pytest.raises(ValueError, match=r"'gradient_accumulation_steps': 1.*ignore_data_skip"):
        train(make_loader(path), tmp_path, 3, gradient_accumulation_steps=2)
    (tmp_path / "checkpoint-3" / "annfeed_position.json").unlink()
    with pytest.raises(ValueError, match="has no position of a loader"):
        train(make_loader(path), tmp_path, 3)
    anew = train(fewer, tmp_path, 3, ignore_data_skip=True, **EVERY_STEP).model.seen
    assert sorted(flat(anew[:9])) == list(range(6, 60))
    assert train(fewer, tmp_path, 5).model.seen == anew[2:]


def test_evaluation_takes_the_rows_of_a_mask_in_stored_order(path, adata, tmp_path):
    def metrics(results, compute_result):
        ends.append(compute_result)
        return {}

    loader, ends = make_loader(path, mask=slice(10, 40)), []
    given = {"eval_dataset": {"some": loader}, "compute_metrics": metrics}
    trainer = make_trainer(loader, tmp_path, given=given, batch_eval_metrics=True)
    assert trainer.evaluate()["eval_some_loss"] == pytest.approx(np.mean(range(10, 40)))
    assert ends == [False] * 4 + [True]
    predicted = trainer.predict(loader)
    np.testing.assert_array_equal(predicted.predictions, adata.X[10:40].toarray())
    codes = adata.obs["donor"].cat.codes[10:40]
    np.testing.assert_array_equal(predicted.label_ids, codes.where(codes >= 0, -100))


def test_prediction_takes_every_set_and_no_control(path, adata, tmp_path):
    sets = SetSampler(adata.obs, by="donor", control={"donor": "d0"}, set_size=5, sets_per_batch=2)
    loader = make_loader(path, batch_sampler=sets)
    predicted = make_trainer(loader, tmp_path).predict(loader)
    treated = adata.X[(adata.obs["donor"] != "d0").to_numpy()].toarray()
    assert sorted(predicted.predictions.tolist()) == sorted(treated.tolist())
    assert all(len(set(labels)) == 1 for labels in predicted.label_ids.reshape(-1, 5))


def test_a_collators_draws_differ_by_step_and_resume(path, tmp_path):
    def draws(checkpoint, **arguments):
        def collate(rows):
            made.append((random.random(), np.random.random(), torch.rand(()).item()))  # noqa: NPY002
            return transformers.default_data_collator(rows)

        made = []
        train(
            make_loader(path), tmp_path, checkpoint, given={"data_collator": collate}, **arguments
        )
        return made

    whole = draws(None, save_strategy="steps", save_steps=7)
    assert len(set(flat(whole))) == 3 * 20
    assert draws(7) == whole[7:]


def test_a_collator_gets_rows_and_other_datasets_work_as_ever(path, adata, tmp_path):
    def collate(rows):
        kept.extend(rows)
        return transformers.default_data_collator(rows)

    kept = []
    train(make_loader(path), tmp_path, given={"data_collator": collate}, max_steps=2)
    assert [row.keys() for row in kept] == [{"X", "index", "labels"}] * 12
    rows = [int(row["index"]) for row in kept]
    trainer = make_trainer(make_loader(path), tmp_path)
    np.testing.assert_array_equal(trainer.predict(kept).predictions, adata.X[rows].toarray())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_size": 4}, "per_device_train_batch_size is 6"),
        ({"to": None}, "to='torch'"),
        ({"mask": slice(0, 5), "drop_last": True}, "do not fill a batch"),
        (
            {"batch_sampler": DistributedSampler(RandomSampler(5, 4, 6), dist_info=lambda: (0, 1))},
            "not a DistributedSampler",
        ),
    ],
)
def test_a_loader_that_does_not_fit_is_refused(path, tmp_path, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train(make_loader(path, **arguments), tmp_path)


def test_a_transform_names_the_models_arguments(path, tmp_path):
    def shifted(batch):
        return {"X": batch["X"], "index": 59 - batch["index"]}

    trainer = train(make_loader(path, mask=slice(0, 12), transform=shifted), tmp_path)
    assert trainer.model.visits.tolist() == [0] * 48 + [2] * 12
    with pytest.raises(TypeError, match="must return a dict of the model's arguments"):
        train(make_loader(path, transform=lambda batch: batch["X"]), tmp_path)


def test_a_model_that_takes_nothing_of_a_batch_is_refused(path, tmp_path):
    trainer = make_trainer(make_loader(path), tmp_path)
    trainer.model.forward = lambda input_ids, labels: None
    with pytest.raises(ValueError, match=r"takes \['input_ids'.*give the loader tokens="):
        trainer.train()


@pytest.mark.parametrize("workers", [0, 1])
def test_the_stock_trainer_says_which_to_use(path, tmp_path, workers):
    loader = make_loader(path)
    stock = make_trainer(
        loader, tmp_path, kind=transformers.Trainer, dataloader_num_workers=workers
    )
    for misuse in stock.train, lambda: stock.evaluate(loader), lambda: stock.predict(loader):
        with pytest.raises(ValueError, match=r"use annfeed\.transformers\.Trainer"):
            misuse()


def test_transformers_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "annfeed.transformers")
    with pytest.raises(ImportError, match=r"pip install 'annfeed\[transformers\]'"):
        import_module("annfeed.transformers")


def check_steps(ranks, rows, adata):
    [whole, resumed] = ranks[0]["visits"]
    # Two epochs, and the ranks' gradients are averaged.
    assert whole == resumed == [float(row in rows) for row in range(60)]
    for rank in ranks:
        assert rank["seen"][1] == rank["seen"][0][4:]
        assert rank["loss"] == pytest.approx(np.mean(rows))
        assert sorted(rank["predictions"]) == sorted(adata.X[rows].toarray().tolist())


def check_geneformer(ranks, cells):
    train, _ = cells.split(fractions=(0.9, 0.1), rng=np.random.default_rng(0))
    epochs = [[rank["whole"]["cells"][part] for rank in ranks] for part in np.s_[:9, 9:]]
    first, second = (list(map(tuple, flat(flat(epoch)))) for epoch in epochs)
    assert len(first) == len(set(first)) == train.sum()
    assert first != second
    assert sorted(first) == sorted(second)
    for rank in ranks:
        assert rank["resumed"]["cells"] == rank["whole"]["cells"][6:]
        assert (
            rank["resumed"]["weights"] == rank["whole"]["weights"] == ranks[0]["whole"]["weights"]
        )
        assert rank["whole"]["loss"] < 0.95 * np.log(cells.var.shape[0])


def test_two_ranks_train_on_each_row_once_and_resume_to_the_same_weights(path, adata, tmp_path):
    counts = np.random.default_rng(0).poisson(np.geomspace(0.001, 30, 300), (630, 300))
    data = anndata.AnnData(counts.astype("float32"))
    cells = annfeed.DatasetCollection(tmp_path / "cells.zarr").add_adatas([data])
    run_two_ranks(
        transformers_runs.__file__, path, tmp_path / "cells.zarr", tmp_path, WORLD_SIZE="2"
    )
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for name, first in ("even", 3), ("odd", 8), ("own", 0):
        check_steps([rank[name] for rank in ranks], list(range(first, 60)), adata)
    assert (tmp_path / "main" / "checkpoint-5" / "annfeed_position.json").is_file()
    assert ranks[1]["odd"]["predictions"] == adata.X[8:].toarray().tolist()
    visits, predictions = ranks[1]["sets"]
    assert (visits[:54], sum(visits), len(predictions)) == ([1] * 54, 63, 63)
    assert set(map(tuple, predictions)) == set(map(tuple, adata.X.toarray().tolist()))
    check_geneformer([rank["geneformer"] for rank in ranks], cells)
