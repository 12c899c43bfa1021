"""Lightning runs that record their rows. On two ranks: lightning_runs.py FILE FOLDER."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import annfeed
import support
from annfeed.samplers import SetSampler
from sampling import OwnSampler, fork_two_ranks

with support.quietly():  # This skips every test file that imports this one.
    lightning = pytest.importorskip("lightning", reason="needs lightning")
    import torch
    from lightning.pytorch.callbacks import ModelCheckpoint

    from annfeed.lightning import DataModule

EXPECTED_WARNINGS = pytest.mark.filterwarnings(
    "ignore:.*isinstance.treespec, LeafSpec",
    "ignore:GPU available but not used",
    "ignore:Checkpoint directory .* exists and is not empty",
)
SIZES = {"d0": 17, "d1": 20, "d2": 9, "d3": 14}
DONORS = np.repeat(list(SIZES), list(SIZES.values()))
FIRST_DONOR = {"holdout": ["d0"], "holdout_by": "donor"}
HELD, TRAINED = list(range(17)), list(range(17, 60))
BATCHES = 6
EVERY_STEP = {"every_n_train_steps": 1}


@pytest.fixture(scope="module")
def adata():
    return support.make_adata(60, obs={"donor": pd.Categorical(DONORS), "number": np.arange(60)})


@pytest.fixture(scope="module")
def path(adata, tmp_path_factory):
    return support.write(adata, tmp_path_factory.mktemp("lightning"))


class Recorder(lightning.LightningModule):
    def __init__(self, fail_at=None, room=np.inf):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.fail_at, self.room = fail_at, room
        self.trained, self.validated = [], []

    def training_step(self, batch):
        if self.global_step == self.fail_at:
            raise RuntimeError("the step failed")
        if len(batch["index"]) > self.room:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        self.trained.append(batch["index"].tolist())
        return (self.weight * batch["X"].to_dense()).square().mean()

    def validation_step(self, batch):
        self.validated.append(batch["index"].tolist())
        # Ranks wait for each other at every step here, so unequal counts would hang.
        self.log("row", batch["index"].float().mean(), on_step=True, on_epoch=True, sync_dist=True)

    test_step = validation_step

    def predict_step(self, batch):
        return batch["index"], batch["X"].to_dense()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-5)


def make_data(data, **arguments):
    defaults = {"batch_size": 8, "chunk_size": 5, "preload_nchunks": 4}
    defaults = {} if "batch_sampler" in arguments else defaults
    return DataModule(data, return_index=True, **defaults | arguments)


def make_trainer(*callbacks, **arguments):
    return lightning.Trainer(
        **{"accelerator": "cpu", "num_sanity_val_steps": 0} | arguments,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=any(isinstance(entry, ModelCheckpoint) for entry in callbacks),
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def flat(batches):
    return [row for batch in batches for row in batch]


def fit(data, *callbacks, checkpoint=None, **arguments):
    model = Recorder()
    trainer = make_trainer(*callbacks, **arguments)
    trainer.fit(model, data, ckpt_path=checkpoint, weights_only=True)
    return model


def keep_all(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, **when)


class Report(lightning.Callback):
    def __init__(self, prefix):
        self.prefix = prefix

    def on_train_end(self, trainer, model):
        seen = {"trained": model.trained, "validated": model.validated}
        Path(f"{self.prefix}-{trainer.global_rank}.json").write_text(json.dumps(seen))


class TokenReader(Recorder):
    def test_step(self, batch):
        total = batch["index"].float().sum()
        self.log("row", total, on_step=True, on_epoch=True, reduce_fx="sum", sync_dist=True)

    def predict_step(self, batch):
        sides = batch, batch.get("control", batch)
        return [[side["index"].tolist(), side["tokens"]["ids"].tolist()] for side in sides]


def ranked(adata):
    return annfeed.tokens.Ranked({gene: n + 1 for n, gene in enumerate(adata.var_names)}, length=4)


def evaluate_tokens(path, file):
    """In 15 sets of one cell, or 19 rows, neither of which two ranks can halve."""
    adata, results = support.read(path), {}
    rows = {"control": {"number": slice(None, 4)}, "mask": slice(19)}
    sets = SetSampler(adata.obs, by="donor", set_size=1, sets_per_batch=7, **rows)
    for name, sampling in ("rows", {"mask": slice(19)}), ("sets", {"batch_sampler": sets}):
        data = make_data(path, tokens=ranked(adata), test=1.0, **sampling)
        trainer = make_trainer(strategy="ddp", devices=2)
        [metrics] = trainer.test(TokenReader(), data, verbose=False)
        results[name] = metrics["row_epoch"], trainer.predict(TokenReader(), data)
    file.write_text(json.dumps(results))


def run_rank(path, folder):
    def run(name, *callbacks, checkpoint=None, **arguments):
        rng = np.random.default_rng([rank, len(name)])
        sampling = {"batch_sampler": OwnSampler(rng=rng)} if name == "own" else {"rng": rng}
        data = make_data(path, **sampling, **arguments)
        ranks = {"strategy": "ddp", "devices": 2}
        trainer = make_trainer(Report(folder / name), *callbacks, max_epochs=2, **ranks)
        trainer.fit(Recorder(), data, ckpt_path=checkpoint)

    rank = int(os.environ["LOCAL_RANK"])
    run("whole", keep_all(folder, every_n_train_steps=1), **FIRST_DONOR)
    run("resumed", checkpoint=folder / "3.ckpt", **FIRST_DONOR)
    run("own", **FIRST_DONOR)
    evaluate_tokens(path, folder / f"tokens-{rank}.json")
    try:
        run("mismatched", holdout=0.2, holdout_seed=rank)
    except (ValueError, RuntimeError) as error:  # The first rank only sees the other one leave.
        (folder / f"error-{rank}.txt").write_text(str(error))


if __name__ == "__main__":
    fork_two_ranks(lambda: run_rank(sys.argv[1], Path(sys.argv[2])))
