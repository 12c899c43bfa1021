"""The shuffle-quality study, on a few generated cells."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import support


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    return importlib.import_module("bench.mixing.study")


def labelled_counts():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 4
    counts = rng.poisson(rng.lognormal(1, 0.3, (4, 60))[labels]).astype(np.float32)
    return support.make_adata(X=counts, obs={"kind": pd.Categorical(labels.astype(str))})


def test_entropy_is_scipys(study):
    labels = np.random.default_rng(0).integers(6, size=(20, 9))
    expected = np.mean([scipy.stats.entropy(np.bincount(row), base=2) for row in labels])
    assert study.model.entropy(labels) == pytest.approx(expected)


def test_no_test_cell_shapes_the_training_features(study):
    adata = labelled_counts()
    cells = study.model.prepare("", adata, "kind")
    assert np.bincount(cells.test.labels).tolist() == [20] * 4
    leaves_training_alone = []
    for row in range(20):
        changed = adata.copy()
        changed.X[row, 0] += 100
        features = study.model.prepare("", changed, "kind").train.features
        leaves_training_alone.append(np.array_equal(features, cells.train.features))
    assert 0 < sum(leaves_training_alone) < 10


def test_the_criterion_passes_a_preshuffled_collection_and_fails_grouped_rows(study, tmp_path):
    cells = study.model.prepare("", labelled_counts(), "kind")
    design = study.Design(rows=8192, batch_size=64, chunk_sizes=(128,), windows=(256,), seeds=3)
    uniform, trials = study.measure(cells, design, tmp_path)
    assert min(uniform.accuracy) > 70  # chance is 25
    assert [target.met for target in study.targets(uniform, trials[:1])] == [True] * 4
    for trial in trials[1:]:
        entropy, *_ = study.targets(uniform, [replace(trial, layout=study.PRESHUFFLED)])
        assert not entropy.met
