"""What torch and JAX know about the ranks of a distributed run."""

import importlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from annfeed._private_apis import frameworks


class Backend(NamedTuple):
    ranks: Callable[[], tuple[int, int]]  # this one, and how many
    first_ranks_seed: Callable[[int], int]


def _torch_ranks() -> tuple[int, int]:
    distributed = importlib.import_module("torch.distributed")
    if not distributed.is_initialized():
        raise RuntimeError("call torch.distributed.init_process_group before making the sampler")
    return distributed.get_rank(), distributed.get_world_size()


_torch_exchanges = itertools.count()


def _torch_seed(seed: int) -> int:
    # Through the rendezvous store, as a broadcast under NCCL needs each rank's device to be set.
    store = frameworks.torch_store(prefixed=True)
    key = f"annfeed/seed/{next(_torch_exchanges)}"
    if _torch_ranks()[0] == 0:
        # A store can outlive a restart, and other ranks may have read the old seed by now.
        store.compare_set(key, "", str(seed))
    return int(store.get(key))


def _jax_ranks() -> tuple[int, int]:
    jax = importlib.import_module("jax")
    if not jax.distributed.is_initialized():
        raise RuntimeError("call jax.distributed.initialize before making the sampler")
    return jax.process_index(), jax.process_count()


def _jax_seed(seed: int) -> int:
    hosts = importlib.import_module("jax.experimental.multihost_utils")
    halves = hosts.broadcast_one_to_all(np.array([seed], np.uint64).view(np.uint32))
    return int(np.array(halves, np.uint32).view(np.uint64)[0])


BACKENDS = {"torch": Backend(_torch_ranks, _torch_seed), "jax": Backend(_jax_ranks, _jax_seed)}
