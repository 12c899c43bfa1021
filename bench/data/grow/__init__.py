"""Large workloads grown from small real files, or from generated ones where those are absent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from bench.harness.processes import on_all_cores
from bench.harness.workload import Sizes

OBS_COLUMN = "label"
_LABELS = [f"class {number}" for number in range(50)]


@dataclass(frozen=True)
class Recipe:
    folder: str  # of the real files
    rows: int
    quick_rows: int
    files: int
    # Takes the real files, of which there may be none, and gives what `draw` needs.
    learn: Callable[[list[Path]], Any]
    draw: Callable[[Any, int, np.random.Generator], Any]  # that many new rows
    sizes: Sizes
    element: str = "X"


def _write_file(recipe: Recipe, model: Any, folder: Path, number: int, rows: int) -> None:
    rng = np.random.default_rng(number)
    labels = pd.Categorical.from_codes(rng.integers(len(_LABELS), size=rows), pd.Index(_LABELS))
    obs = pd.DataFrame({OBS_COLUMN: labels}, index=[f"{number}-{row}" for row in range(rows)])
    matrix = recipe.draw(model, rows, rng)
    if recipe.element == "X":
        data = anndata.AnnData(matrix, obs)
    else:  # some peers cannot open a file without X
        obsm = {recipe.element.removeprefix("obsm/"): matrix}
        data = anndata.AnnData(np.zeros((rows, 1), np.float32), obs, obsm=obsm)
    data.write_h5ad(folder / f"{number:02}.h5ad")


def write(recipe: Recipe, sources: list[Path], rows: int, folder: Path) -> None:
    """Uncompressed h5ad files, as anndata writes them by default."""
    count = min(rows, max(2, round(recipe.files * rows / recipe.rows)))
    shares = [len(share) for share in np.array_split(np.arange(rows), count)]
    on_all_cores(partial(_write_file, recipe, recipe.learn(sources), folder), range(count), shares)
