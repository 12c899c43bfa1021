"""Loaders over rows that hold their own numbers."""

import os
import signal
import sys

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


def fork_two_ranks(run):
    """For a script, which ends here. By forking, it imports torch only once."""
    children = []
    for rank in range(2):
        if (child := os.fork()) == 0:
            os.environ["LOCAL_RANK"] = str(rank)
            signal.alarm(150)
            run()
            os._exit(0)
        children.append(child)
    statuses = [os.waitpid(child, 0)[1] for child in children]
    sys.exit(any(statuses))


def batches_of(batches):
    return [np.asarray(batch["X"])[:, 0].tolist() for batch in batches]


def rows_of(batches):
    return [row for batch in batches_of(batches) for row in batch]


def seeded(seed=0):
    return np.random.default_rng(seed)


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
