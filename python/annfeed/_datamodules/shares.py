"""One rank's share of a loader, whatever its sampler."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annfeed._datamodules.turns import Turns, TurnsTracker
from annfeed._epoch import position
from annfeed._frameworks.accelerate_loader import AccelerateEpochs
from annfeed.abc import Sampler
from annfeed.loader import Loader
from annfeed.samplers import DistributedSampler, SequentialSampler
from annfeed.samplers._choice import SAMPLER_DEFAULTS
from annfeed.samplers._distributed import planned_part
from annfeed.samplers._position import Ranks

Rows = NDArray[np.bool_]


def undivided(loader: Loader) -> Sampler:
    """Return a copy of the loader's sampler, for a trainer to divide among its ranks."""
    if isinstance(loader.batch_sampler, DistributedSampler):
        raise TypeError(
            "the trainer shares the batches out among its ranks: give the sampler itself, and "
            "not a DistributedSampler"
        )
    return copy.deepcopy(loader.batch_sampler)


def with_sampler(loader: Loader, sampler: Sampler) -> Loader:
    """Return a loader with the same data and options, and a position of its own."""
    other = copy.copy(loader)
    other._engine, other._accelerate = copy.copy(loader._engine), AccelerateEpochs()
    other._batch_sampler = sampler
    if isinstance(sampler, Turns):
        other._tracker = TurnsTracker(sampler, loader.n_obs)
    else:
        other._tracker = position.track(sampler)
    other._name_rows()
    return other


def selected(loader: Loader, mask: Any) -> Rows:
    """Return which of the loader's rows a mask of any form selects."""
    sampler = SequentialSampler(1, 1, 1, mask=mask)
    sampler._serve(loader._data)
    first, end, chosen = sampler._members(loader.n_obs)
    members = np.zeros(loader.n_obs, bool)
    members[first:end] = True if chosen is None else chosen
    return members


def resize(sampler: Sampler, size: int) -> None:
    if (planned := planned_part(sampler)) is not None:
        planned._batch_size = size
    elif sampler.batch_size != size:
        try:
            sampler.batch_size = size  # type: ignore[misc]
        except AttributeError as error:
            raise TypeError(
                f"the batch size of {type(sampler).__name__} cannot be changed: give its "
                "batch_size property a setter"
            ) from error


def for_training(
    loader: Loader,
    sampler: Sampler,
    ranks: Ranks,
    from_first_rank: Callable[[Any], Any],
    allowed: Rows | None = None,
) -> Loader:
    """Return this rank's loader. All ranks must call this together."""
    if planned_part(sampler) is None:
        sampler = Turns(sampler, ranks, allowed)
    elif ranks.total == 1:
        sampler = copy.deepcopy(sampler)
    else:
        sampler = DistributedSampler(
            sampler, dist_info=lambda: ranks[:2], enforce_equal_batches=ranks.equal
        )
    share = with_sampler(loader, sampler)
    if ranks.total > 1:
        _agree(share, ranks, from_first_rank)
        share.batch_sampler.validate(share.n_obs)
    return share


def _agree(share: Loader, ranks: Ranks, from_first_rank: Callable[[Any], Any]) -> None:
    """Take the first rank's seed, and refuse other data, arguments or holdouts."""
    own = share.state_dict()
    first = from_first_rank(own)
    refusal = ValueError(
        f"rank {ranks.number} has other data, another order or another holdout than rank 0: give "
        "all ranks the same arguments and seeds"
    )
    try:
        share.load_state_dict(first)
    except ValueError as error:
        raise refusal from error
    if first["position"]["rows"] != own["position"]["rows"]:
        raise refusal


def batches_left(share: Loader) -> int:
    """Return the length of the next pass, which may be the rest of a resumed epoch."""
    if isinstance(sampler := share.batch_sampler, Turns):
        return sampler.batches_left(share.n_obs)
    planned = planned_part(sampler)
    assert planned is not None
    return planned._next_plan(share.n_obs).batch_count()


def in_order(like: Sampler, rows: Any, batch_size: int, rank: int = 0) -> SequentialSampler:
    """Return a sampler for these rows, with the windows of another."""
    settings = planned._settings() if (planned := planned_part(like)) else SAMPLER_DEFAULTS
    window = settings["chunk_size"], settings["preload_nchunks"]
    sampler = SequentialSampler(*window, batch_size, mask=rows)
    sampler.rng = np.random.default_rng(rank)  # for the draws of transforms
    sampler.set_epoch(0)
    return sampler
