"""Which proteins each panel has, and a few cells that show it. By default a batch is a panel."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# totalVI fits its prior for the proteins' background to this many cells of each panel.
_CELLS_PER_PANEL = 100

Rows = NDArray[np.bool_]
# Gives the marked rows in blocks: their numbers, and their counts with NaN where there is none.
ReadProteins = Callable[[Rows], Iterable[tuple[NDArray[np.int64], NDArray[np.float32]]]]


class Survey(NamedTuple):
    sample: Rows  # random cells of each panel, and for each protein that it has, one with a count
    is_partial: NDArray[np.bool_]  # by panel and protein: some cells have a count, others NaN


def survey(panels: NDArray[np.integer[Any]], rows: Rows, read: ReadProteins, width: int) -> Survey:
    """totalVI masks a protein whose sum in a panel is 0, which the sample must get right."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(rows))
    rank = pd.Series(shuffled).groupby(panels[shuffled]).cumcount().to_numpy()
    sample = np.zeros_like(rows)
    sample[shuffled[rank < _CELLS_PER_PANEL]] = True
    is_counted, is_absent = np.zeros((2, int(panels.max()) + 1, width), bool)
    for part in filter(np.any, [sample.copy(), rows & ~sample]):
        for numbers, counts in read(part):
            sample[numbers[_note_new(is_counted, panels[numbers], counts > 0)]] = True
            _note_new(is_absent, panels[numbers], np.isnan(counts))
    return Survey(sample, is_counted & is_absent)


def _note_new(
    seen: NDArray[np.bool_], panels: NDArray[np.integer[Any]], holds: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Mark each panel and protein for which something holds; return a row for each new mark."""
    rows, proteins = np.nonzero(holds & ~seen[panels])
    pairs = np.ravel_multi_index((panels[rows], proteins), seen.shape)
    seen.flat[pairs] = True
    firsts: NDArray[np.intp] = rows[np.unique(pairs, return_index=True)[1]]
    return firsts
