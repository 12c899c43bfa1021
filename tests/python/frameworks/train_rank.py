"""Small training runs on two ranks: train_rank.py COLLECTION FOLDER.

One runs to its end in FOLDER/whole. In FOLDER/killed, one is killed and another resumes it.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
import torch._dynamo  # which each rank's optimizer would import for itself
import torch.distributed as dist

from annfeed import DatasetCollection, Loader
from annfeed.samplers import DistributedSampler, RandomSampler
from sampling import statuses_of_two_ranks

EPOCHS = 2
CHECKPOINT_STEPS = 4
FATAL_STEP = 14


def train_rank(path, folder, fatal_step=None):
    """Resume from the folder's checkpoint if there is one, and leave the weights there."""
    folder.mkdir(exist_ok=True)
    rank = int(os.environ["LOCAL_RANK"])
    rendezvous = folder / f"rendezvous-{fatal_step}"
    dist.init_process_group("gloo", init_method=rendezvous.as_uri(), rank=rank, world_size=2)
    collection = DatasetCollection(path, mode="r")
    train, _ = collection.split(by="donor", fractions=(0.8, 0.2))
    # The ranks' own seeds differ, and so does a resumed run's.
    resuming = (folder / "checkpoint.pt").exists()
    sampler = RandomSampler(32, 8, 128, mask=train, rng=np.random.default_rng([rank, resuming]))
    loader = Loader(batch_sampler=DistributedSampler(sampler, dist_info="torch"), to="torch")
    loader.use_collection(collection)

    torch.manual_seed(0)
    model = torch.nn.Linear(loader.n_var, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    saved = torch.load(folder / "checkpoint.pt") if resuming else {"epoch": 0, "step": 0}
    for name, part in parts.items() if resuming else ():
        part.load_state_dict(saved[name])
    parallel = torch.nn.parallel.DistributedDataParallel(model)

    step, donors = saved["step"], set()
    for epoch in range(saved["epoch"], EPOCHS):
        loader.set_epoch(epoch)
        for batch in loader:
            donors.update(batch["obs"]["donor"])
            labels = torch.tensor(batch["obs"]["cell_type"].cat.codes.to_numpy()).long()
            loss = torch.nn.functional.cross_entropy(
                parallel(batch["X"].to_dense().log1p()), labels
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if rank == 0 and step % CHECKPOINT_STEPS == 0:
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save(state | {"epoch": epoch, "step": step}, folder / "checkpoint.pt")
            if step == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)
    result = {"weights": model.weight.data, "loss": loss.item(), "donors": sorted(donors)}
    torch.save(result | {"first_step": saved["step"]}, folder / f"result-{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    path, whole, killed = sys.argv[1], Path(sys.argv[2], "whole"), Path(sys.argv[2], "killed")
    assert statuses_of_two_ranks(lambda: train_rank(path, whole)) == [0, 0]
    assert 0 not in statuses_of_two_ranks(lambda: train_rank(path, killed, FATAL_STEP))
    assert statuses_of_two_ranks(lambda: train_rank(path, killed)) == [0, 0]
