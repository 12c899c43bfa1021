"""The rules for tokens in plain NumPy, a cell at a time, and cases to hold annfeed to them."""

import hashlib

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

import support
from annfeed.tokens import Binned, Expressed, Ranked, Sampled

SPECIALS = {"first": [2, 1], "last": [3], "pad": 7, "pad_value": -2}
BOTH = {"normalize_total": 1e4, "log1p": True}


def generated(rows=60, width=700, seed=0):
    """Rows from empty to full, of small counts, large counts and fractions."""
    rng = np.random.default_rng(seed)
    X = rng.geometric(0.4, (rows, width)) * (rng.random((rows, width)) < rng.random((rows, 1)) ** 2)
    X = X.astype(np.float32)
    X[::5] *= rng.integers(1, 5000, X[::5].shape)
    X[1::5] *= rng.random(X[1::5].shape)
    X[:4], X[1, 9], X[2], X[3, :51] = 0, 4, 3, np.arange(1, 52)
    return support.make_adata(rows, width, X=sp.csr_matrix(X))


def published(path, rows=60):
    adata = ad.read_h5ad(path, backed="r")
    return ad.AnnData(adata.X[:rows], var=adata.var[[]])


def vocabulary_for(adata, seed=0):
    """Ids out of order, some shared, for most genes; and for most ids divisors, some equal."""
    rng = np.random.default_rng(seed)
    names = adata.var_names.unique()
    ids = rng.permutation(len(names)) + 10
    ids[::7] = rng.choice(ids, len(ids[::7]))
    by_id = rng.lognormal(size=len(names) + 10)
    by_id[::3], by_id[::11] = rng.integers(1, 4, len(by_id[::3])), np.nan
    kept = rng.random(len(names)) < 0.9
    return dict(zip(names[kept], ids[kept], strict=True)), pd.Series(by_id[ids], names).dropna()


def cells(adata, vocabulary, X=None):
    """Yield each cell's ids, in the order of the columns, and their summed values."""
    column_ids = np.array([vocabulary.get(name, -1) for name in adata.var_names])
    for row in support.dense(adata.X if X is None else X):
        columns = np.flatnonzero((row != 0) & (column_ids >= 0))
        ids, firsts, places = np.unique(column_ids[columns], True, True)
        order = np.argsort(firsts)
        yield ids[order], np.bincount(places, row[columns].astype(np.float64))[order]


def ranked(ids, values, divisors=None):
    keys = values if divisors is None else values / divisors[ids]
    order = np.lexsort((ids, -keys))[: np.count_nonzero(~np.isnan(keys))]
    return ids[order], values[order]


def edges_around(values, bins):
    """Return for each value how many edges lie below it, and how many not above it."""
    edges = np.quantile(values, np.linspace(0, 1, bins - 1)) if len(values) else []
    return np.searchsorted(edges, values, "left"), np.searchsorted(edges, values, "right")


def laid_out(sequences, rule):
    """Cut each, and add special tokens and padding."""
    sequences = [*sequences]
    shape, first, last = (len(sequences), rule.length), rule.first, rule.last
    ids, mask = np.full(shape, rule.pad, np.int64), np.zeros(shape, bool)
    values = np.full(shape, rule.pad_value, np.float32)
    for row, (own_ids, own_values) in enumerate(sequences):
        count = min(len(own_ids), rule.length - len(first) - len(last))
        line = [*first, *own_ids[:count], *last]
        ids[row, : len(line)], mask[row, : len(line)] = line, True
        values[row, len(first) : len(first) + count] = own_values[:count]
    return {"ids": ids, "mask": mask, "values": values}


def joined(batches):
    batches = [batch["tokens"] for batch in batches]
    return {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}


def loader_of(adata, rule, **arguments):
    arguments = {"batch_size": 50, "shuffle": False} | arguments
    return support.make_loader(tokens=rule, **arguments).add_adata(adata)


def tokens_of(adata, rule, **arguments):
    return joined(loader_of(adata, rule, **arguments))


def every_rule(adata, length):
    vocabulary, divisors = vocabulary_for(adata)
    return [
        Ranked(vocabulary, length, divide_by=divisors, **SPECIALS),
        Ranked(vocabulary, length, ties="random", fill=True),
        Binned(vocabulary, length, **SPECIALS),
        Expressed(vocabulary, length, fill=True),
        Sampled(vocabulary, length, **SPECIALS),
    ]


def checksum(paths):
    """Of every rule's tokens, in batches small enough for the cache and too large for it."""
    digest = hashlib.sha256()
    for adata in generated(), *map(published, paths):
        for rule in *every_rule(adata, 99), *every_rule(adata, 15_003)[:1]:
            for array in tokens_of(adata, rule, batch_size=60, **BOTH).values():
                digest.update(array)
    return digest.hexdigest()
