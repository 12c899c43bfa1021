"""The warning that grouped rows make badly mixed batches; see docs/reference/mixing.md."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from annfeed import _arguments, _core
from annfeed._epoch import mixing_probes
from annfeed.errors import MixingWarning
from annfeed.samplers import RandomSampler
from annfeed.samplers._distributed import innermost
from annfeed.samplers._epoch_counter import SharedEpochCounter, current_worker

if TYPE_CHECKING:
    from annfeed._epoch.mixing_probes import Grouping
    from annfeed._inputs.join import LoaderData
    from annfeed.abc import Sampler

_PROBES = 32
_WARNED = 2**63


class MixingCheck:
    """Looks at a loader's data at its first epoch and after more is added, until it has warned."""

    def __init__(self) -> None:
        # DataLoader workers share this with their parent, and so with the next epoch's workers.
        # Its seed serves as the count of inputs that were looked at.
        self._seen = SharedEpochCounter(0)

    def check(self, data: LoaderData, sampler: Sampler) -> None:
        sampler = innermost(sampler)
        if not isinstance(sampler, RandomSampler) or current_worker().number > 0:
            return
        if self._seen.seed >= len(data.inputs):
            return
        message = None
        # This is only advice. The epoch itself reports bad arguments and damaged files.
        with suppress(Exception):
            message = _complaint(data, sampler)
        self._seen.set(_WARNED if message else len(data.inputs), 0)
        if message:
            _arguments.warn(message, MixingWarning)


def _complaint(data: LoaderData, sampler: RandomSampler) -> str | None:
    if (chunk_size := sampler._chunk_size) == 1:
        return None
    window = _plan(data, sampler).window_capacity()
    single_rows = _plan(data, sampler, batch_size=1, chunk_size=1, preload_nchunks=_PROBES)
    rows = single_rows.batch_count()
    if window >= min(_core.AMPLE_CHUNKS * chunk_size, rows):
        return None
    probed = np.frombuffer(single_rows.window_rows(0), np.int64)
    found = mixing_probes.find_groupings(data, probed, (chunk_size, window, rows))
    bad = (grouping for grouping in found if grouping.verdict.is_badly_mixed)
    worst = max(bad, key=lambda grouping: grouping.verdict.classes, default=None)
    return worst and _message(worst, chunk_size, window)


def _plan(data: LoaderData, sampler: RandomSampler, **changes: int) -> _core.Plan:
    """Return a plan over all the rows that the sampler's mask and weights allow."""
    settings = {**sampler._settings(), **changes, "num_samples": 0}
    return _core.Plan(sampler._population(data.n_obs)[0], seed=0, epoch=0, **settings)


def _message(grouping: Grouping, chunk_size: int, window: int) -> str:
    *_, classes, _, size, count = grouping.verdict
    otherwise = (
        "preshuffle without groupby"
        if grouping.by_groupby
        else "preshuffle the data with DatasetCollection.add_adatas"
    )
    return (
        f"{grouping.place}: batches will be badly mixed: the rows are grouped by "
        f"{' and '.join(map(repr, grouping.columns))}, into about {classes} classes, and "
        f"a window holds {-(-window // chunk_size)} chunk(s) of {chunk_size} rows; give "
        f"chunk_size={size} and preload_nchunks={count}, or {otherwise}"
    )
