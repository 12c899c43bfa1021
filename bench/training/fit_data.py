"""Labelled cells: a test set, which is taken out first, and a training set grown from the rest."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.data import counts, synthetic
from bench.data.formats import Formats
from bench.harness.cache import digest
from bench.harness.processes import on_all_cores
from bench.harness.workload import Sizes, Workload, of_files
from bench.loading.suite import Origin
from bench.training import densify

_FILE = "labelled/pbmc_facs_zheng2017.h5ad"
_CREDIT = (
    "bead-purified PBMC populations of Zheng et al. 2017 (10x Genomics public data), "
    "as `pbmc_facs` in stephenslab/fastTopics (BSD-2-Clause)"
)
_GENERATED_CELLS = 3_000
_COLUMN = "label"
_ONE_IN = 5  # cells is a test cell
_MOLECULES_KEPT = 0.8
_GENES = 2_000
_FILES = 4


@dataclass(frozen=True)
class Problem:
    genes: NDArray[np.intp]
    classes: int
    test_x: NDArray[np.float32]
    test_codes: NDArray[np.int64]


def _read(path: Path) -> anndata.AnnData:
    real = path.exists()
    cells = anndata.read_h5ad(path) if real else synthetic.counts(_GENERATED_CELLS)
    labels = pd.Categorical(np.asarray(cells.obs["celltype" if real else "cell_type"], str))
    cells.var_names_make_unique()
    return anndata.AnnData(cells.X, pd.DataFrame({_COLUMN: labels}, cells.obs_names), cells.var[[]])


def split(cells: anndata.AnnData) -> tuple[anndata.AnnData, anndata.AnnData]:
    """The training cells and the test cells, with each class shared in the same proportion."""
    draws = np.random.default_rng(0).random(cells.n_obs)
    is_test = np.zeros(cells.n_obs, bool)
    is_test[np.lexsort((draws, cells.obs[_COLUMN].cat.codes))[::_ONE_IN]] = True
    return cells[~is_test].copy(), cells[is_test].copy()


def _write_file(
    training: anndata.AnnData, folder: Path, number: int, chosen: NDArray[np.int64]
) -> None:
    """Each copy of a cell loses other molecules, so that no two are alike."""
    x = training.X[chosen]
    x.data[:] = np.random.default_rng(number).binomial(x.data.astype(np.int64), _MOLECULES_KEPT)
    x.eliminate_zeros()
    obs = training.obs.iloc[chosen].set_axis([f"{number}-{row}" for row in range(len(chosen))])
    anndata.AnnData(x, obs, training.var).write_h5ad(folder / f"{number}.h5ad")


def prepare(data: Path, rows: int, sizes: Sizes) -> tuple[Problem, Origin]:
    path = data / _FILE
    training, test = split(_read(path))
    genes, labels = densify.most_variable(training.X, _GENES), test.obs[_COLUMN].cat
    test_x = densify.reference(test.X, genes).astype(np.float32)
    problem = Problem(genes, len(labels.categories), test_x, labels.codes.to_numpy(np.int64))
    credit = _CREDIT if path.exists() else "generated cell types"

    def build(folder: Path) -> float:
        chosen = counts.resample(training.n_obs, rows, np.random.default_rng(0))
        shares = np.array_split(chosen, _FILES)
        on_all_cores(partial(_write_file, training, folder), range(_FILES), shares)
        return 0

    def open_files(formats: Formats) -> Workload:
        origin = f"grown from {training.n_obs:,} training cells of {credit}"
        return of_files(origin, formats.paths("h5ad", build), "X", _COLUMN, sizes)

    recipe = digest(__file__, counts.__file__, path if path.exists() else synthetic.__file__)
    return problem, Origin(f"fit-{rows}-{recipe}-formats", open_files)
