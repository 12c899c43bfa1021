"""Lightning runs that record their rows. On two ranks: lightning_runs.py FILE FOLDER."""

import json
import os
import sys
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from annfeed.lightning import DataModule
from sampling import OwnSampler, fork_two_ranks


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


def keep_all(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, **when)


class Report(lightning.Callback):
    def __init__(self, prefix):
        self.prefix = prefix

    def on_train_end(self, trainer, model):
        seen = {"trained": model.trained, "validated": model.validated}
        Path(f"{self.prefix}-{trainer.global_rank}.json").write_text(json.dumps(seen))


def run_rank(path, folder):
    def fit(name, *callbacks, checkpoint=None, **arguments):
        rng = np.random.default_rng([rank, len(name)])
        sampling = {"batch_sampler": OwnSampler(rng=rng)} if name == "own" else {"rng": rng}
        data = make_data(path, **sampling, **arguments)
        ranks = {"strategy": "ddp", "devices": 2}
        trainer = make_trainer(Report(folder / name), *callbacks, max_epochs=2, **ranks)
        trainer.fit(Recorder(), data, ckpt_path=checkpoint)

    rank = int(os.environ["LOCAL_RANK"])
    donors = {"holdout": ["d0"], "holdout_by": "donor"}
    fit("whole", keep_all(folder, every_n_train_steps=1), **donors)
    fit("resumed", checkpoint=folder / "3.ckpt", **donors)
    fit("own", **donors)
    try:
        fit("mismatched", holdout=0.2, holdout_seed=rank)
    except (ValueError, RuntimeError) as error:  # The first rank only sees the other one leave.
        (folder / f"error-{rank}.txt").write_text(str(error))


if __name__ == "__main__":
    fork_two_ranks(lambda: run_rank(sys.argv[1], Path(sys.argv[2])))
