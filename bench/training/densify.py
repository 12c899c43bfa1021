"""Sparse counts to a model's input without annfeed: a plain reference, and two fast ways.

The fast ones drop genes first, compute on the stored values only, and write every batch into the
same tensor, which spares them the page faults of a new one. At full width they clear only the last
batch's values, so a consumer may neither keep nor change a batch, as it may annfeed's.
"""

from typing import Any

import numpy as np
import scipy.sparse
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


def _places(columns: int, genes: NDArray[np.intp]) -> NDArray[np.int32]:
    """The new column of each old one, or -1."""
    places = np.full(columns, -1, np.int32)
    places[genes] = np.arange(len(genes))
    return places


class InScipy:
    takes = None  # annbatch's `to`
    writes_all = False

    def __init__(self, rows: int, columns: int, genes: Genes) -> None:
        self._places = None if genes is None else _places(columns, genes)
        self._out = np.zeros((rows, columns if genes is None else len(genes)), np.float32)
        self._written = np.empty(0, np.intp)

    def __call__(self, x: Any) -> torch.Tensor:
        totals, out = np.ravel(x.sum(axis=1)), self._out[: x.shape[0]]
        if self._places is not None:  # faster than SciPy's own indexing
            columns = self._places.take(x.indices)
            kept = np.flatnonzero(columns >= 0)
            arrays = x.data.take(kept), columns.take(kept), np.searchsorted(kept, x.indptr)
            x = scipy.sparse.csr_matrix(arrays, out.shape)
        lengths = np.diff(x.indptr)
        scale_and_log(x.data, totals, lengths)
        if self._places is not None or self.writes_all:
            return torch.from_numpy(x.toarray(out=out))
        flat = self._out.reshape(-1)
        flat[self._written] = 0
        self._written = np.repeat(np.arange(len(out)) * out.shape[1], lengths)
        self._written += x.indices
        flat[self._written] = x.data
        return torch.from_numpy(out)


class InTorch:
    takes = "torch"

    def __init__(self, rows: int, columns: int, genes: Genes) -> None:
        self._places = None if genes is None else torch.from_numpy(_places(columns, genes))
        self._out = torch.zeros(rows, columns if genes is None else len(genes))
        self._written = torch.empty(0, dtype=torch.int64)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        values, columns, starts = x.values(), x.col_indices(), x.crow_indices()
        totals = torch.segment_reduce(values, "sum", offsets=starts, unsafe=True)
        flat = self._out.view(-1)
        if self._places is None:
            flat.index_put_((self._written,), flat.new_zeros(()))
        else:
            flat.zero_()
            columns = self._places.index_select(0, columns)
            kept = (columns >= 0).nonzero().view(-1)
            values, columns = values.index_select(0, kept), columns.index_select(0, kept)
            starts = torch.searchsorted(kept, starts.long())
        rows = torch.repeat_interleave(starts.diff().long())
        values.mul_((TOTAL / totals.where(totals != 0, 1)).index_select(0, rows)).log1p_()
        self._written = rows.mul_(self._out.shape[1]).add_(columns)
        flat.index_put_((self._written,), values)
        return self._out[: len(totals)]


class InScipyWhole(InScipy):
    """Writes every value of each batch, as annfeed does, so that the consumer may change it."""

    writes_all = True


WAYS: dict[str, type[InScipy | InTorch]] = {"SciPy": InScipy, "torch": InTorch}
WHOLE_WAYS: dict[str, type[InScipy | InTorch]] = {"SciPy, every value written": InScipyWhole}
