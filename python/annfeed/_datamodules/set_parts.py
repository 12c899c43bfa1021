"""The rows of a SetSampler, divided among training, validation and testing, and among ranks."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from annfeed._datamodules.shares import Rows
from annfeed.samplers import SetSampler
from annfeed.samplers._position import Ranks
from annfeed.samplers._sets import FALLBACK, GROUP, MATCH


def with_controls(sampler: SetSampler, parts: Sequence[Rows]) -> list[Rows]:
    """Lend each part controls for the cells that its own do not match, from the first that can.

    So a control that is held out is trained on only if training could not do without it.
    """
    classes, roles = sampler._classes_of_rows(len(parts[0])), sampler._roles
    is_control = roles[:, GROUP] < 0
    present = [np.bincount(classes[part], minlength=len(roles)) > 0 for part in parts]
    completed = []
    for own, rows in zip(present, parts, strict=True):
        unmatched, held = own & ~is_control, own & is_control
        for pools in roles[:, MATCH], roles[:, FALLBACK]:
            unmatched &= ~np.isin(pools, pools[held & (pools >= 0)])
            for offered, lender in zip(present, parts, strict=True):
                lent = offered & is_control & (pools >= 0) & np.isin(pools, pools[unmatched])
                if lent.any():
                    rows, held = rows | (lender & lent[classes]), held | lent
                    unmatched &= ~np.isin(pools, pools[lent])
        completed.append(rows)
    return completed


def share_of_rank(
    groups: NDArray[np.int32], rows: Rows, size: int, ranks: Ranks
) -> tuple[Rows, int]:
    """Return the rows of an equal share of the sets, to within one, and the number of all sets."""
    cells = np.flatnonzero(rows & (groups >= 0))
    cells = cells[np.argsort(groups[cells], kind="stable")]
    lengths = np.bincount(groups[cells])
    counts, ends = -(-lengths // size), np.cumsum(lengths)
    owners = np.repeat(np.arange(len(lengths)), counts)
    if len(owners) < ranks.total:
        raise ValueError(
            f"{len(owners)} set(s) to evaluate are too few for {ranks.total} ranks: hold out more "
            "cells, lower set_size, or use fewer ranks"
        )
    firsts = (ends - lengths)[owners]
    starts = firsts + size * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    own = np.array_split(np.arange(len(owners)), ranks.total)[ranks.number]
    first, last = own[0], own[-1]
    # A share that begins with a group's last set gets the cells to fill that up.
    start = min(starts[first], max(ends[owners[first]] - size, firsts[first]))
    share = rows & (groups < 0)
    share[cells[start : min(starts[last] + size, ends[owners[last]])]] = True
    return share, len(owners)


def fixed(like: SetSampler, rows: Rows, ranks: Ranks, seed: int = 0) -> SetSampler:
    """Return a sampler of this rank's batches of the sets of these rows, the same in every pass."""
    sampler = copy.deepcopy(like)
    sampler.mask, sampler.rng = rows, np.random.default_rng(seed)
    sampler._drop_last, sampler._ranks = False, ranks
    sampler.set_epoch(0)
    return sampler
