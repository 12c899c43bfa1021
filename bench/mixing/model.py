"""The cells and the classifier of the shuffle-quality study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from bench.data import synthetic

_REAL = Path("labelled/pbmc_facs_zheng2017.h5ad")
_GENERATED_CELLS = 3_000
_GENERATED_DEPTH = 0.02  # with all their molecules, no order of them would cost any accuracy
_TEST_SHARE = 0.2
_GENES = 1_000
_COMPONENTS = 50
_LEARNING_RATE = 0.01
_TEST_EVERY = 7  # steps; odd, so that the tests fall on every place in a window


@dataclass(frozen=True)
class Part:
    features: NDArray[np.float32]
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class Cells:
    origin: str
    classes: list[str]
    train: Part
    test: Part


def read(data: Path) -> Cells:
    if (data / _REAL).exists():
        return prepare(_REAL.name, anndata.read_h5ad(data / _REAL), "celltype")
    adata = synthetic.counts(_GENERATED_CELLS)
    adata.X.data[:] = np.random.default_rng(0).binomial(adata.X.data.astype(int), _GENERATED_DEPTH)
    return prepare("generated cells", adata, "cell_type")


def prepare(origin: str, adata: anndata.AnnData, column: str) -> Cells:
    """Sets a fifth of each class aside first; all else is learnt from the other cells."""
    labels = adata.obs[column].cat.codes.to_numpy(np.int64)
    rng = np.random.default_rng(0)
    is_test = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        is_test[rng.choice(members, round(_TEST_SHARE * len(members)), replace=False)] = True
    features = _features(adata.X, ~is_test)
    train, test = (Part(features[rows], labels[rows]) for rows in (~is_test, is_test))
    return Cells(origin, list(adata.obs[column].cat.categories), train, test)


def _features(counts: Any, is_train: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Whitened principal components of the most variable log-normalised genes, and a constant."""
    counts = scipy.sparse.csr_array(counts)
    logs = (scipy.sparse.diags_array(1e4 / counts.sum(axis=1)) @ counts).log1p()
    train = logs[is_train]
    variances = train.power(2).mean(axis=0) - train.mean(axis=0) ** 2
    genes = logs[:, np.argsort(-variances)[:_GENES]].toarray()
    genes -= genes[is_train].mean(axis=0)
    spreads, axes = np.linalg.eigh(np.cov(genes[is_train], rowvar=False))
    components = genes @ (axes[:, -_COMPONENTS:] / np.sqrt(spreads[-_COMPONENTS:]))
    return np.column_stack([components, np.ones(len(genes))]).astype(np.float32)


def entropy(labels: NDArray[np.int64]) -> float:
    """The mean over the batches, which are the rows of `labels`, in bits."""
    classes = labels.max() + 1
    places = labels + classes * np.arange(len(labels))[:, None]
    shares = np.bincount(places.ravel()) / labels.shape[1]
    shares = shares[shares > 0]
    return float((shares * np.log2(1 / shares)).sum() / len(labels))


def accuracy(cells: Cells, batches: NDArray[np.integer]) -> float:
    """Trains softmax regression by Adam on batches of training cells' numbers. Returns the mean
    test accuracy over the second half of the steps, in percent."""
    weights = np.zeros((len(cells.classes), cells.train.features.shape[1]), np.float32)
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    places, scores = np.arange(batches.shape[1]), []
    for step, batch in enumerate(batches, start=1):
        features = cells.train.features.take(batch, axis=0)
        errors = weights @ features.T
        errors = np.exp(errors - errors.max(axis=0))
        errors /= errors.sum(axis=0)
        errors[cells.train.labels.take(batch), places] -= 1
        gradient = errors @ features / len(batch)
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        rate = _LEARNING_RATE * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * mean / (np.sqrt(square) + 1e-8)
        if 2 * step > len(batches) and step % _TEST_EVERY == 0:
            guesses = (cells.test.features @ weights.T).argmax(axis=1)
            scores.append(np.mean(guesses == cells.test.labels))
    return 100 * float(np.mean(scores))
