"""Peak memory on inputs of awkward shapes: long strings, many columns, uneven rows, many files."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from bench.harness.cache import cached, digest
from bench.harness.processes import isolated
from bench.harness.program import PROGRAM
from bench.harness.report import MB, Outcome, Target, table
from bench.preshuffle import shufflers

_ROWS = 30_000
_CATEGORIES = 1_000_000
_LOADER_BYTES = 200 * MB


def _texts(lengths: Iterable[int]) -> list[str]:
    rng = np.random.default_rng(0)
    return [rng.bytes(length // 2).hex() for length in lengths]


def _adata(rows: int, columns: Any = None, names: Any = None, **parts: Any) -> anndata.AnnData:
    obs = pd.DataFrame(columns, index=names or [f"cell{row}" for row in range(rows)])
    parts.setdefault("X", scipy.sparse.csr_matrix(np.ones((rows, 10), "float32")))
    return anndata.AnnData(obs=obs, **parts)


def _strings(lengths: Any) -> list[anndata.AnnData]:
    return [_adata(len(lengths), {"text": _texts(lengths)})]


def _columns() -> list[anndata.AnnData]:
    values = np.random.default_rng(0).random((10_000, 3_000))
    return [_adata(len(values), {f"c{number}": column for number, column in enumerate(values.T)})]


def _uneven_rows() -> list[anndata.AnnData]:
    lengths = np.where(np.arange(_ROWS) < 300, 100_000, 10)
    indices = np.concatenate([np.arange(length) for length in lengths])
    values = np.random.default_rng(0).random(len(indices), "float32")
    return [_adata(_ROWS, X=scipy.sparse.csr_matrix((values, indices, [0, *lengths.cumsum()])))]


def _files(count: int, genes: Callable[[int], list[str]]) -> Iterable[anndata.AnnData]:
    for number in range(count):
        var = pd.DataFrame(index=genes(number))
        X = scipy.sparse.random(100, len(var), 0.01, "csr", "float32", random_state=number)
        labels = {"sample": pd.Categorical([f"sample{number}"] * 100)}
        yield _adata(100, labels, [f"{number}-{row}" for row in range(100)], X=X, var=var)


def _own_peaks(number: int) -> list[str]:
    return [f"chr{number}:{1000 * peak}-{1000 * peak + 500}" for peak in range(5_000)]


def _many_categories() -> list[anndata.AnnData]:
    labels = pd.Categorical([f"clone{number:07}" for number in range(_CATEGORIES)])
    return [_adata(_CATEGORIES, {"clone": labels})]


_LONG = partial(_strings, [8_000] * _ROWS)
# What to write, its format, and the budget in MiB.
SHAPES: dict[str, tuple[Callable[[], Iterable[anndata.AnnData]], str, int]] = {
    "30,000 strings of 8 kB": (_LONG, "h5ad", 64),
    "the same in Zarr v2": (_LONG, "zarr2", 64),
    "the same in Zarr v3": (_LONG, "zarr3", 64),
    "30,000 names of 8 kB": (lambda: [_adata(_ROWS, names=_texts([8_000] * _ROWS))], "h5ad", 64),
    "2,000 strings of 100 kB amid short ones": (
        partial(_strings, [10] * 11_000 + [100_000] * 2_000 + [10] * 17_000),
        "h5ad",
        64,
    ),
    "200 strings of 1 MB": (partial(_strings, [1_000_000] * 200), "h5ad", 64),
    "3,000 columns": (_columns, "h5ad", 64),
    "300 rows of 100,000 values amid short ones": (_uneven_rows, "h5ad", 64),
    "1,000 inputs": (partial(_files, 1_000, lambda _: _own_peaks(0)), "h5ad", 64),
    "200 inputs of 5,000 own peaks": (partial(_files, 200, _own_peaks), "h5ad", 128),
}
_LOADED = "the loader, on 1 million categories in 20 datasets"


def _write(name: str, folder: Path) -> None:
    make, form, _ = SHAPES.get(name, (_many_categories, "h5ad", 0))
    folder.mkdir()
    for number, adata in enumerate(make()):
        path = folder / f"{number:04}.{form}"
        if form == "h5ad":
            adata.write_h5ad(path, convert_strings_to_categoricals=False)
        else:
            with anndata.settings.override(zarr_write_format=int(form[-1])):
                adata.write_zarr(path, convert_strings_to_categoricals=False)


def inputs(name: str) -> list[Path]:
    key = f"shapes-{digest(Path(__file__))}-{''.join(filter(str.isalnum, name))}"
    return sorted(cached(key, partial(isolated, _write, name)).iterdir())


def _peak(name: str, budget: int) -> int:
    paths = inputs(name)
    with tempfile.TemporaryDirectory(dir=paths[0].parents[1]) as scratch:
        output = Path(scratch) / "shuffled.zarr"
        if name != _LOADED:
            return shufflers.annfeed(paths, None, output, "--memory", f"{budget}MB")[1]
        shufflers.annfeed(paths, _CATEGORIES, output, "--dataset-size", str(_CATEGORIES // 20))
        printed = subprocess.check_output([PROGRAM, "bench", output, "--json"])
        return int(json.loads(printed)["peak_memory_bytes"])


def run() -> Outcome:
    budgets = {name: budget for name, (_, _, budget) in SHAPES.items()}
    limits = {name: 1.25 * (budget << 20) for name, budget in budgets.items()}
    limits[_LOADED] = _LOADER_BYTES
    peaks = {name: _peak(name, budgets.get(name, 0)) for name in limits}
    lines, targets = [["inputs", "memory", "peak"]], []
    for name, peak in peaks.items():
        shown, limit = f"{peak / MB:.1f} MB", limits[name]
        lines.append([name, f"{budgets[name]}MB" if name in budgets else "", shown])
        targets.append(Target(name, f"at most {limit / MB:.1f} MB", shown, peak <= limit))
    return Outcome(f"Peak memory on awkward inputs\n\n{table(lines)}", targets, {"peaks": peaks})
