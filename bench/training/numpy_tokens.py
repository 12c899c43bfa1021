"""Ways to make a sparse batch's tokens in NumPy. Each gives all three arrays, by the same rule."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annfeed.tokens import Binned, Ranked, Tokenizer

Array = NDArray[Any]
Cells = Iterator[tuple[Array, Array]]  # the ids and values of each
Way = Callable[[Any, Any], Cells]  # from a rule, whose tables are arrays, and a CSR matrix

_TIE_BITS = 16  # for an id, and as many for a place in the row


def _by_lexsort(rule: Any, X: Any) -> Cells:
    ids, keys = rule.vocabulary.take(X.indices), -X.data / rule.divide_by.take(X.indices)
    for start, end in pairwise(X.indptr.tolist()):
        order = np.lexsort((ids[start:end], keys[start:end])) + start
        yield ids.take(order), X.data.take(order)


def _by_packed_keys(rule: Any, X: Any) -> Cells:
    """NumPy sorts plain integers with vector instructions. This keeps 32 bits of each quotient."""
    keys = ~(X.data / rule.divide_by.take(X.indices)).astype(np.float32).view(np.uint32)
    words = keys.astype(np.uint64) << np.uint64(2 * _TIE_BITS)
    words |= (rule.vocabulary << _TIE_BITS).view(np.uint64).take(X.indices)
    places = np.arange(1 << _TIE_BITS, dtype=np.uint64)
    for start, end in pairwise(X.indptr.tolist()):
        row = words[start:end] | places[: end - start]
        row.sort()
        parts = row.view(np.uint16)
        yield parts[1::4], X.data[start:end].take(parts[::4])


def _binned(rule: Any, X: Any, edges_of: Callable[[Array, Array], Array]) -> Cells:
    rng, shares = np.random.default_rng(), np.linspace(0, 1, rule.bins - 1)
    ids, draws = rule.vocabulary.take(X.indices), rng.random(X.nnz, np.float32)
    room = rule.length - len(rule.first)
    for start, end in pairwise(X.indptr.tolist()):
        values = X.data[start:end]
        edges = edges_of(values, shares)
        kept = rng.permutation(end - start)[:room] if end - start > room else slice(None)
        counts = values[kept].astype(np.intp)
        each = np.arange(edges[-1] + 1)
        below, up_to = edges.searchsorted(each, "left"), edges.searchsorted(each, "right")
        spans = (up_to - below).take(counts) * draws[start:end][: len(counts)]
        yield ids[start:end][kept], below.take(counts) + np.ceil(spans)


def _by_quantile(rule: Any, X: Any) -> Cells:
    return _binned(rule, X, np.quantile)


def _by_sort(rule: Any, X: Any) -> Cells:
    def edges_of(values: Array, shares: Array) -> Array:
        return np.interp(shares * (len(values) - 1), np.arange(len(values)), np.sort(values))

    return _binned(rule, X, edges_of)


WAYS: dict[type[Tokenizer], dict[str, Way]] = {
    Ranked: {"lexsort": _by_lexsort, "packed keys": _by_packed_keys},
    Binned: {"quantile": _by_quantile, "sort": _by_sort},
}


def tokens(rule: Tokenizer, cells: Iterable[tuple[Array, Array]], rows: int) -> dict[str, Array]:
    shape, first, last = (rows, rule.length), [*rule.first], [*rule.last]
    ids, mask = np.full(shape, rule.pad, np.int64), np.zeros(shape, bool)
    values = np.full(shape, rule.pad_value, np.float32)
    ids[:, : len(first)] = first
    for row, (own_ids, own_values) in enumerate(cells):
        end = min(len(first) + len(own_ids), rule.length - len(last))
        ids[row, len(first) : end] = own_ids[: end - len(first)]
        values[row, len(first) : end] = own_values[: end - len(first)]
        ids[row, end : end + len(last)] = last
        mask[row, : end + len(last)] = True
    return {"ids": ids, "mask": mask, "values": values}
