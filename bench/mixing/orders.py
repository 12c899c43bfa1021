"""The orders of the shuffle-quality study, from the real preshuffler and loader.

X has one column, the number of the training cell that a row repeats. The order of rows does not
depend on what they hold, and so an epoch takes milliseconds.
"""

import contextlib
import io
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import annfeed
from annfeed._epoch import mixing_probes
from annfeed.errors import MixingWarning
from bench.mixing.model import Cells

PRESHUFFLED, GROUPED, SORTED = LAYOUTS = "preshuffled", "groupby", "sorted files"
_COLUMN = "cell_type"
_DATASETS = 4


def grow(cells: Cells, rows: int) -> NDArray[np.int32]:
    """The training cell of each row, drawn with replacement."""
    return np.random.default_rng(0).integers(len(cells.train.labels), size=rows, dtype=np.int32)


def write_sorted(cells: Cells, grown: NDArray[np.int32], folder: Path) -> list[Path]:
    """An h5ad file for each class."""
    paths = []
    for label in range(len(cells.classes)):
        rows = np.flatnonzero(cells.train.labels[grown] == label)
        column = pd.Categorical.from_codes(np.full(len(rows), label), cells.classes)
        obs = pd.DataFrame({_COLUMN: column}, index=rows.astype(str))
        paths.append(folder / f"class{label}.h5ad")
        anndata.AnnData(grown[rows, None], obs=obs).write_h5ad(paths[-1])
    return paths


def layouts(files: list[Path], rows: int, seed: int, folder: Path) -> dict[str, list[Path]]:
    found = {SORTED: files}
    for layout, groupby in (PRESHUFFLED, None), (GROUPED, _COLUMN):
        found[layout] = [folder / f"{layout}-{seed}.zarr"]
        with contextlib.redirect_stderr(io.StringIO()):  # its progress
            annfeed.DatasetCollection(found[layout][0]).add_adatas(
                files,
                groupby=groupby,
                dataset_size=rows // _DATASETS,
                n_obs_per_chunk=1024,
                rng=np.random.default_rng([seed, 0]),
                threads=1,
            )
    return found


def epoch(
    paths: list[Path], batch_size: int, chunk_size: int, window: int, seed: int
) -> tuple[NDArray[np.int32], bool]:
    """The cells of each batch, and whether the loader warned of their mixing."""
    mixing_probes._SECONDS = float("inf")  # so that a busy machine does not change the outcome
    loader = annfeed.Loader(
        batch_size=batch_size,
        chunk_size=chunk_size,
        preload_nchunks=window // chunk_size,
        shuffle=True,
        rng=np.random.default_rng([seed, 1]),
        codes=[_COLUMN],
        threads=1,
    ).add_paths(paths, obs=[])
    with warnings.catch_warnings(record=True, action="always") as caught:
        batches = np.stack([batch["X"][:, 0] for batch in loader])
    return batches, any(each.category is MixingWarning for each in caught)
