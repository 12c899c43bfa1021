"""Loaders over rows that hold their own numbers."""

import gc
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

import annfeed
from annfeed.abc import Sampler
from annfeed.samplers import DistributedSampler


def numbered_loader(sampler, n_obs, parts=1):
    datasets = np.array_split(np.arange(n_obs)[:, None], parts)
    return annfeed.Loader(batch_sampler=sampler, threads=1).add_datasets(datasets)


def rank_loaders(sampler, n_obs, total, **arguments):
    return [
        numbered_loader(
            DistributedSampler(sampler, dist_info=lambda rank=rank: (rank, total), **arguments),
            n_obs,
        )
        for rank in range(total)
    ]


@contextmanager
def shutting_down_workers():
    """An error leaves a DataLoader to the garbage collector, which takes 5 s for each worker."""
    gc.disable()  # so all new objects stay in its first generation
    try:
        yield
    finally:
        for each in gc.get_objects(0):
            if hasattr(type(each), "_shutdown_workers"):
                each._shutdown_workers()
        gc.enable()


def statuses_of_two_ranks(run):
    """For a script. By forking, it imports torch only once."""
    gc.freeze()
    children = []
    for rank in range(2):
        if (child := os.fork()) == 0:
            os.environ["LOCAL_RANK"] = str(rank)
            signal.alarm(150)
            run()
            os._exit(0)
        children.append(child)
    return [os.waitpid(child, 0)[1] for child in children]


def fork_two_ranks(run):
    """The script ends here."""
    sys.exit(any(statuses_of_two_ranks(run)))


def run_two_ranks(script, *arguments, **environment):
    """Run a script that forks two ranks, with a place on this machine for them to meet."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [sys.executable, script, *arguments],
        env=os.environ | meeting | {"OMP_NUM_THREADS": "1"} | environment,
        check=True,
        timeout=200,
    )


def batches_of(batches):
    return [np.asarray(batch["X"])[:, 0].tolist() for batch in batches]


def rows_of(batches):
    return [row for batch in batches_of(batches) for row in batch]


def seeded(seed=0):
    return np.random.default_rng(seed)


class OwnSampler(Sampler):
    """As a user might write it: it counts its own passes, and has no state to save."""

    batch_size, shuffle = None, True

    def __init__(self, batch_size=6, *, rng=None, obeys_mask=True, uses_rng=True):
        self.batch_size, self.rng, self.passes = batch_size, rng, 0
        self.obeys_mask, self.uses_rng = obeys_mask, uses_rng

    def rows(self, n_obs):
        return np.arange(n_obs)[self.mask if self.obeys_mask else slice(None)]

    def n_batches(self, n_obs):
        return -(-len(self.rows(n_obs)) // self.batch_size)

    def validate(self, n_obs):
        pass

    def _sample(self, n_obs):
        self.passes += 1
        rng = np.random.default_rng(self.rng if self.uses_rng else None)
        rows, window = np.roll(rng.permutation(self.rows(n_obs)), self.passes), 3 * self.batch_size
        for start in range(0, len(rows), window):
            yield {"requests": rows[start : start + window]}


class Scripted(Sampler):
    """Yields the requests that it is given, and notes how far it got."""

    batch_size = 4
    shuffle = False

    def __init__(self, *requests):
        self.requests = requests
        self.asked = 0
        self.closed = False

    def n_batches(self, n_obs):
        return 1

    def validate(self, n_obs):
        if n_obs < 10:
            raise ValueError("too few rows")

    def _sample(self, n_obs):
        try:
            for request in self.requests:
                self.asked += 1
                yield request
        finally:
            self.closed = True
