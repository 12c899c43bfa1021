"""Parquet files shaped like Tahoe-100M's and X-Atlas's, and the AnnData that they stand for."""

import numpy as np
import pandas as pd
import pytest

import support

pa = pytest.importorskip("pyarrow", reason="needs pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

GENES = 40
FIRST_TOKEN = 3
NAMES = {FIRST_TOKEN + column: f"G{column}" for column in range(GENES)}


def make_cells(rows=60, seed=0, dtype="float32"):
    obs = pd.DataFrame(
        {
            "drug": pd.Categorical([f"drug{row % 3}" for row in range(rows)]),
            "dose": np.arange(rows),
        },
        index=[f"cell{seed}-{row}" for row in range(rows)],
    )
    cells = support.make_adata(rows, GENES, genes=list(NAMES.values()), seed=seed, dtype=dtype)
    cells.obs = obs
    return cells


def as_table(cells, first_token=FIRST_TOKEN, marker=True):
    """Every other row has its tokens in a random order."""
    rng = np.random.default_rng(0)
    genes, values = [], []
    for number, row in enumerate(cells.X):
        order = rng.permutation(row.nnz) if number % 2 else np.arange(row.nnz)
        genes.append([1] * marker + (row.indices[order] + first_token).tolist())
        values.append([-2] * marker + row.data[order].tolist())
    return pa.table(
        {
            "genes": pa.array(genes, pa.list_(pa.int64())),
            "expressions": pa.array(values, pa.list_(pa.from_numpy_dtype(cells.X.dtype))),
            "drug": pa.array(cells.obs["drug"].tolist(), pa.string()),
            "dose": cells.obs["dose"].to_numpy(),
            "barcode": pa.array(cells.obs_names.tolist(), pa.string()),
        }
    )


def write(table, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **{"row_group_size": 16} | options)
    return path


def write_study(folder, files=3):
    """Return the cells of all files."""
    parts = [make_cells(seed=seed) for seed in range(files)]
    for number, cells in enumerate(parts):
        write(as_table(cells), folder / f"train-{number}.parquet")
    return support.concat(parts)
