"""Sparse counts to a model's input without annfeed: a plain reference, and two fast ways.

The fast ones drop genes first, compute on the stored values only, and write every batch into the
same tensor, which spares them the page faults of a new one.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

TOTAL = 1e4
Genes = NDArray[np.intp] | None  # ascending columns, or all of them


def _scales(totals: NDArray[Any]) -> NDArray[Any]:
    return TOTAL / np.where(totals == 0, 1, totals)


def reference(counts: Any, genes: Genes) -> NDArray[np.float64]:
    x = counts.toarray().astype(np.float64)
    x *= _scales(x.sum(axis=1, keepdims=True))
    return np.asarray(np.log1p(x if genes is None else x[:, genes]))


def most_variable(counts: Any, number: int) -> NDArray[np.intp]:
    """The genes with the largest variance after normalising and taking logarithms."""
    x = counts.multiply(_scales(np.asarray(counts.sum(axis=1)))).tocsr().log1p()
    means, squares = (np.ravel(each.mean(axis=0)) for each in (x, x.power(2)))
    return np.sort(np.argsort(means**2 - squares, kind="stable")[:number])


def scale_and_log(values: NDArray[np.float32], totals: NDArray[Any], repeats: Any) -> None:
    """In place, for values of which each total has that many."""
    values *= np.repeat(_scales(totals).astype(np.float32), repeats)
    # NumPy vectorises log on every processor, but not log1p, and these values are far from 0.
    values += 1
    np.log(values, out=values)


class InScipy:
    takes = None  # annbatch's `to`

    def __init__(self, rows: int, columns: int, genes: Genes) -> None:
        self._genes = genes
        self._out = np.empty((rows, columns if genes is None else len(genes)), np.float32)

    def __call__(self, x: Any) -> torch.Tensor:
        totals = np.ravel(x.sum(axis=1))
        if self._genes is not None:
            x = x[:, self._genes]
        scale_and_log(x.data, totals, np.diff(x.indptr))
        return torch.from_numpy(x.toarray(out=self._out[: len(totals)]))


class InTorch:
    takes = "torch"

    def __init__(self, rows: int, columns: int, genes: Genes) -> None:
        self._out = torch.empty(rows, columns if genes is None else len(genes))
        self._places = None
        if genes is not None:
            self._places = torch.full((columns,), -1, dtype=torch.int32)
            self._places[genes] = torch.arange(len(genes), dtype=torch.int32)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        values, columns, starts = x.values(), x.col_indices(), x.crow_indices()
        totals = torch.segment_reduce(values, "sum", offsets=starts, unsafe=True)
        if self._places is not None:
            columns = self._places.index_select(0, columns)
            kept = (columns >= 0).nonzero().view(-1)
            values, columns = values.index_select(0, kept), columns.index_select(0, kept)
            starts = torch.searchsorted(kept, starts.long())
        rows = torch.repeat_interleave(starts.diff().long())
        values.mul_((TOTAL / totals.where(totals != 0, 1)).index_select(0, rows)).log1p_()
        out = self._out[: len(totals)].zero_()
        out.view(-1).index_put_((rows.mul_(out.shape[1]).add_(columns),), values)
        return out


WAYS: dict[str, type[InScipy | InTorch]] = {"SciPy": InScipy, "torch": InTorch}
