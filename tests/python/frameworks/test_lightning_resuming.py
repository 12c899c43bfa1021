"""Lightning runs that are resumed, and runs on two real ranks."""

import json

import numpy as np
import pytest

import annfeed
import lightning_runs
import support
from lightning_runs import (
    BATCHES,
    EVERY_STEP,
    FIRST_DONOR,
    HELD,
    TRAINED,
    Recorder,
    fit,
    flat,
    keep_all,
    make_data,
    make_trainer,
)
from sampling import OwnSampler, run_two_ranks

pytestmark = lightning_runs.EXPECTED_WARNINGS
adata, path = lightning_runs.adata, lightning_runs.path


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


@pytest.mark.parametrize("last", [{"max_steps": 20}, {"max_epochs": 2}], ids=min)
def test_a_run_extended_again_and_again_is_the_long_run(path, tmp_path, last):
    seen, checkpoint = [], None
    for limit in *({"max_steps": steps} for steps in (2, 4, 6, 9)), last:
        model, trainer = Recorder(), make_trainer(**limit)
        trainer.fit(model, make_data(path, **FIRST_DONOR), ckpt_path=checkpoint)
        trainer.save_checkpoint(checkpoint := tmp_path / f"{len(seen)}.ckpt")
        seen += model.trained
    assert seen == fit(make_data(path, **FIRST_DONOR), **last).trained


@pytest.mark.parametrize("rest", [{"max_epochs": 1}, {"max_epochs": 2, "max_steps": 99}], ids=str)
def test_the_checkpoint_of_an_epoch_that_max_steps_cut_short_finishes_it(path, tmp_path, rest):
    def run(**arguments):
        return fit(make_data(path, **FIRST_DONOR), keep_all(tmp_path), **arguments).trained

    assert run(max_steps=3) + run(checkpoint=tmp_path / "3.ckpt", **rest) == run(**rest)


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


@pytest.fixture(scope="module")
def reports(path, tmp_path_factory):
    run_two_ranks(lightning_runs.__file__, path, folder := tmp_path_factory.mktemp("ranks"))
    return folder


@pytest.mark.parametrize(("kind", "rows"), [("rows", range(19)), ("sets", range(4, 19))])
def test_two_real_ranks_test_and_predict_each_row_once(reports, adata, kind, rows):
    [whole] = annfeed.Loader(tokens=lightning_runs.ranked(adata), batch_size=60).add_adata(adata)
    ranks = [json.loads((reports / f"tokens-{rank}.json").read_text())[kind] for rank in range(2)]
    assert [total for total, _ in ranks] == [sum(rows)] * 2
    batches = flat(predicted for _, predicted in ranks)
    assert sorted(flat(index for (index, _), _ in batches)) == list(rows)
    for index, ids in flat(batches):
        assert ids == whole["tokens"]["ids"][index].tolist()


def test_two_real_ranks_share_the_rows_resume_and_notice_a_mismatch(reports):
    whole, resumed, own = (
        [json.loads((reports / f"{run}-{rank}.json").read_text()) for rank in range(2)]
        for run in ("whole", "resumed", "own")
    )
    assert [len(rank["trained"]) for rank in whole] == [4, 4]
    epochs = [flat(flat(rank["trained"][part] for rank in whole)) for part in np.s_[:2, 2:]]
    assert epochs[0] != epochs[1]
    assert [len(set(epoch) & set(TRAINED)) for epoch in epochs] == [32, 32]
    assert sorted(flat(flat(rank["validated"] for rank in whole))) == sorted(HELD * 2)
    assert [rank["trained"] for rank in resumed] == [rank["trained"][3:] for rank in whole]
    assert len(set(flat(flat(rank["trained"][:4] for rank in own))) & set(TRAINED)) == len(TRAINED)
    assert "another holdout than rank 0" in (reports / "error-1.txt").read_text()
