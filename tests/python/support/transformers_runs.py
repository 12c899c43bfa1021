"""Runs of Hugging Face's Trainer that record their rows.

On two ranks: transformers_runs.py FILE COLLECTION FOLDER.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import annfeed
from annfeed.samplers import SetSampler
from annfeed.transformers import Trainer
from sampling import OwnSampler, fork_two_ranks


class Linear(torch.nn.Module):
    """Row i adds 1 to `visits[i]` if its gradient counts, under plain gradient descent."""

    def __init__(self, rows):
        super().__init__()
        self.visits = torch.nn.Parameter(torch.zeros(rows))
        self.seen = []

    def forward(self, X, index, labels=None):
        if self.training:
            self.seen.append(index.tolist())
        loss = -self.visits[index].sum() if self.training else index.float().mean()
        return {"loss": loss, "logits": X.to_dense()}


def make_loader(path, **arguments):
    defaults = {} if "batch_sampler" in arguments else {"shuffle": True, "chunk_size": 5}
    options = {"to": "torch", "return_index": True, "codes": ["donor"]} | defaults | arguments
    return annfeed.Loader(**options).add_paths(path)


def make_trainer(loader, folder, *, kind=Trainer, given=None, **arguments):
    defaults = {
        "per_device_train_batch_size": 6,
        "per_device_eval_batch_size": 7,
        "num_train_epochs": 2,
        "save_strategy": "no",
        "optim": "sgd",
        "learning_rate": 1,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
    }
    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, disable_tqdm=True, **defaults | arguments
    )
    return kind(Linear(loader.n_obs), arguments, train_dataset=loader, **given or {})


def record_steps(path, folder):
    """The last step of an epoch has a short batch on one rank, or a batch for one rank only."""
    found = {}
    for name, loader in {
        "even": make_loader(path, mask=slice(3, None)),
        "odd": make_loader(path, mask=slice(8, None)),
        "own": make_loader(path, batch_sampler=OwnSampler(7, rng=np.random.default_rng())),
    }.items():
        common = {"per_device_train_batch_size": 7 if name == "own" else 6}
        whole = make_trainer(loader, folder / name, **common, save_strategy="steps", save_steps=2)
        whole.train()
        resumed = make_trainer(loader, folder / name, **common)
        resumed.train(str(folder / name / "checkpoint-4"))
        predicted = whole.predict(loader)
        found[name] = {
            "visits": [trainer.model.visits.tolist() for trainer in (whole, resumed)],
            "seen": [trainer.model.seen for trainer in (whole, resumed)],
            "predictions": predicted.predictions.tolist(),
            "loss": predicted.metrics["test_loss"],
        }
    return found


def record_sets(path, folder):
    """There are seven sets of nine, so one rank has a batch more."""
    obs = pd.DataFrame({"group": np.arange(60) // 9})
    sampler = SetSampler(obs, by="group", set_size=9, sets_per_batch=1)
    loader = make_loader(path, batch_sampler=sampler)
    trainer = make_trainer(loader, folder, per_device_train_batch_size=9)
    trainer.train()
    return trainer.model.visits.tolist(), trainer.predict(loader).predictions.tolist()


def record_geneformer(collection, folder):
    """The example, in full and resumed from within its first epoch."""
    found = {}
    for name, checkpoint in ("whole", None), ("resumed", str(folder / "checkpoint-3")):
        trainer = geneformer.make_trainer(annfeed.DatasetCollection(collection), folder, epochs=2)
        trainer.args.save_steps = 3
        cells, collate = [], trainer.data_collator

        def recording(rows, cells=cells, collate=collate):
            cells.append([row["input_ids"].tolist() for row in rows])
            return collate(rows)

        trainer.data_collator = recording
        trainer.train(checkpoint)
        weights = torch.nn.utils.parameters_to_vector(trainer.model.parameters())
        found[name] = {"cells": cells.copy(), "weights": weights.tolist()}
        found[name]["loss"] = trainer.evaluate()["eval_loss"]
    return found


def run_rank(path, collection, folder):
    os.environ["RANK"] = rank = os.environ["LOCAL_RANK"]
    found = record_steps(path, folder)
    found["sets"] = record_sets(path, folder)
    geneformer.main([collection, str(folder / "main"), "--epochs", "1"])
    found["geneformer"] = record_geneformer(collection, folder / "geneformer")
    (folder / f"{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[3]))
    from examples import geneformer

    fork_two_ranks(lambda: run_rank(*sys.argv[1:3], Path(sys.argv[3])))
