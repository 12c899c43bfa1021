"""Short runs on two real ranks: rank_scenes.py INIT_METHOD SCENE...

Each rank writes what each scene returned, or its error, to RANK.json.
"""

import json
import os
import sys
from itertools import islice
from pathlib import Path

import accelerate
import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from annfeed.samplers import DistributedSampler, RandomSampler
from sampling import fork_two_ranks, numbered_loader, rows_of, seeded, shutting_down_workers

N_OBS = 400


def shared(seed=0, *, dist_info=None, **arguments):
    sampler = RandomSampler(7, 3, 10, rng=seeded(seed), **arguments)
    dist_info = dist_info or (lambda: (dist.get_rank(), 2))
    return numbered_loader(DistributedSampler(sampler, dist_info=dist_info), N_OBS)


def in_workers(loader, **arguments):
    return DataLoader(loader, batch_size=None, num_workers=2, timeout=100, **arguments)


def in_step(batches):
    """Return the rows, with a collective operation for each batch, as in training."""
    return [row for batch in batches if not dist.barrier() for row in rows_of([batch])]


def one_looks(rank):
    loader = shared(rank, dist_info="torch")
    if rank == 1:
        next(iter(loader))
    return [in_step(loader), in_step(loader)]


def one_looks_through_workers(rank):
    batches = in_workers(shared())
    if rank == 0:
        next(iter(batches))
    return [in_step(batches), in_step(batches)]


def one_evaluates(rank):
    loader, epochs = shared(), []
    for epoch in range(3):
        if rank == 0:
            rows_of(loader)
            rows_of(numbered_loader(RandomSampler(7, 3, 10), N_OBS))
        loader.set_epoch(epoch)
        epochs.append(in_step(loader))
    return epochs


def one_runs_ahead(rank):
    loader = shared()
    return [rows_of(loader) for _ in range(3)]


def seeds_differ(rank):
    return rows_of(shared(rank))


def seeds_differ_in_workers(rank):
    return rows_of(in_workers(shared(rank)))


def epochs_differ_in_persistent_workers(rank):
    loader = shared()
    batches = in_workers(loader, persistent_workers=True)
    in_step(batches)
    loader.set_epoch(1 + rank)
    return rows_of(batches)


def epochs_differ(rank):
    loader = shared()
    loader.set_epoch(rank)
    return rows_of(loader)


def masks_differ(rank):
    return rows_of(shared(mask=np.arange(N_OBS) % 2 == rank))


def one_resumes(rank):
    first, loader = shared(), shared()
    rows_of(islice(first, 3))
    dist.barrier()
    if rank == 0:
        loader.load_state_dict(first.state_dict())
    return rows_of(loader)


def one_makes_an_extra_pass(rank):
    loader = shared()
    if rank == 0:
        rows_of(loader)
    return in_step(loader)


def one_makes_an_extra_pass_through_workers(rank):
    batches = in_workers(shared())
    if rank == 0:
        rows_of(batches)
    return in_step(batches)


def one_stops_early(rank, wrap=lambda loader: loader):
    """No collective operation tells which passes belong together, as in an evaluation."""
    batches = wrap(shared())
    if rank == 0:
        rows_of(islice(batches, 8))
    return rows_of(batches)


def one_stops_early_through_workers(rank):
    return one_stops_early(rank, in_workers)


def one_looks_at_a_short_pass_of_persistent_workers(rank):
    batches = in_workers(shared(), persistent_workers=True, prefetch_factor=10)
    first = in_step(batches)
    if rank == 0:
        next(iter(batches))
    return [first, in_step(batches)]


def persistent_workers_keep_in_step(rank):
    other, batches = shared(rank), in_workers(shared(), persistent_workers=True)
    return [in_step(batches) for _ in range(3) if len(other)]


def seeds_differ_in_workers_under_a_file_store(rank):
    dist.destroy_process_group()
    dist.init_process_group("gloo", Path("store").absolute().as_uri(), rank=rank, world_size=2)
    return seeds_differ_in_workers(rank)


def only_x(batches):
    return {"X": torch.as_tensor(batches[0]["X"])}


def prepared(loader, dispatch, **arguments):
    settings = accelerate.DataLoaderConfiguration(dispatch_batches=dispatch)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    return accelerator.prepare(DataLoader(loader, collate_fn=only_x, **arguments))


def unshared(rng=None):
    return numbered_loader(RandomSampler(7, 3, 10, rng=rng), N_OBS)


def prepared_distributed(rank, dispatch):
    return rows_of(prepared(shared(), dispatch))


def prepared_unseeded(rank, dispatch):
    batches = prepared(unshared(), dispatch)
    return [rows_of(batches), rows_of(batches)]


def prepared_seeded_by_rank(rank, dispatch):
    return [rows_of(prepared(unshared(seeded(rank)), dispatch))]


def prepared_resumed(rank, dispatch):
    loader, resumed = unshared(seeded(1)), unshared()
    batches = prepared(loader, dispatch)
    rows_of(batches), rows_of(batches)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    both = batches, prepared(resumed, dispatch)
    return [[rows_of(each), rows_of(each)] for each in both]


def prepared_resumed_midway(rank, dispatch):
    loader, resumed = unshared(seeded(1)), unshared()
    loader.set_epoch(3)
    seen = rows_of(islice(loader, 4))
    resumed.load_state_dict(loader.state_dict())
    return [seen[rank::2] + rows_of(prepared(resumed, dispatch))]


def uneven():
    return numbered_loader(RandomSampler(7, 3, 10), N_OBS + 1)


def prepared_uneven(rank, dispatch):
    return rows_of(prepared(uneven(), dispatch))


def prepared_uneven_with_drop_last(rank, dispatch):
    return rows_of(prepared(uneven(), dispatch, drop_last=True))


def prepared_saved_midway(rank, dispatch):
    loader = unshared()
    next(iter(batches := prepared(loader, dispatch)))
    return loader.state_dict(), len(batches)


def run_rank(init_method, scenes):
    rank = int(os.environ["LOCAL_RANK"])
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    dist.init_process_group("gloo", init_method=init_method, rank=rank, world_size=2)
    results = {}
    for scene in scenes:
        name, *mode = scene.split()
        with shutting_down_workers():
            try:
                results[scene] = globals()[name](rank, *(word == "dispatched" for word in mode))
            except (ValueError, RuntimeError) as error:
                results[scene] = str(error)
            dist.barrier()
    Path(f"{rank}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    fork_two_ranks(lambda: run_rank(sys.argv[1], sys.argv[2:]))
