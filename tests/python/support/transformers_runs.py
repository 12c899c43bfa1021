"""Runs of Hugging Face's Trainer that record their rows.

On two ranks: transformers_runs.py FILE COLLECTION FOLDER.
"""

import json
import os
import sys
from pathlib import Path

import torch
import transformers

import annfeed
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
        "own": make_loader(path, batch_sampler=OwnSampler(7)),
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


def run_rank(path, collection, folder):
    os.environ["RANK"] = rank = os.environ["LOCAL_RANK"]
    found = record_steps(path, folder)
    (folder / f"{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    fork_two_ranks(lambda: run_rank(*sys.argv[1:3], Path(sys.argv[3])))
