"""Preshuffling Parquet shaped like Tahoe-100M's, against pyarrow and the same rows in h5ad."""

import tempfile
from pathlib import Path
from statistics import median

import anndata
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import annfeed
from bench.data import synthetic
from bench.harness.cache import cached, digest
from bench.harness.measure import in_turns
from bench.harness.processes import CORES, isolated
from bench.harness.progress import timed
from bench.harness.report import TIMES, Outcome, at_most, none_wrong, rate_table

_FILES = 4
_POOL_CELLS = 4_000
_GROUP_ROWS = 1_000
_FIRST_TOKEN, _MARKER, _MARKER_VALUE = 3, 1, -2
_LABELS = {"drug": 95, "sample": 96, "cell_line_id": 50, "moa-fine": 26, "plate": 1}


def _table(cells: anndata.AnnData) -> pa.Table:
    x = cells.X
    starts = (x.indptr + np.arange(len(x.indptr))).astype(np.int32)
    tokens = np.insert(x.indices.astype(np.int64) + _FIRST_TOKEN, x.indptr[:-1], _MARKER)
    values = np.insert(x.data, x.indptr[:-1], _MARKER_VALUE)
    lists = {"genes": tokens, "expressions": values}
    return pa.table(
        {name: pa.ListArray.from_arrays(starts, items) for name, items in lists.items()}
        | {name: column.tolist() for name, column in cells.obs.reset_index().items()}
    )


def _write(folder: Path, rows: int) -> None:
    folder.mkdir()
    pool, rng = synthetic.counts(_POOL_CELLS), np.random.default_rng(0)
    for number, share in enumerate(np.array_split(np.arange(rows), _FILES)):
        cells = anndata.AnnData(pool.X[rng.integers(_POOL_CELLS, size=len(share))], var=pool.var)
        # Files that shared cells would be compared with each other, as real ones are not.
        cells.X.data[:] = rng.permutation(cells.X.data)
        cells.obs_names = [f"cell-{row}" for row in share]
        cells.obs_names.name = "barcode"
        for name, count in _LABELS.items():
            cells.obs[name] = [f"{name}-{code}" for code in rng.integers(count, size=len(share))]
        pq.write_table(_table(cells), folder / f"{number}.parquet", row_group_size=_GROUP_ROWS)
        cells.write_h5ad(folder / f"{number}.h5ad")


def _read(paths: list[Path]) -> None:
    for path in paths:
        pq.read_table(path)


def _measure(folder: Path, cells: int, rounds: int) -> tuple[dict[str, list[float]], int]:
    """The rates of each way, and how many rows differ between the two collections."""
    pa.set_cpu_count(CORES)
    paths = sorted(folder.glob("*.parquet"))
    names = {_FIRST_TOKEN + column: f"gene{column}" for column in range(synthetic.GENES)}
    sources = {
        "Parquet": [annfeed.Parquet(paths, names=names, obs_names="barcode")],
        "h5ad": sorted(folder.glob("*.h5ad")),
    }
    samples = {}

    def shuffle(name: str) -> float:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            collection = annfeed.DatasetCollection(Path(scratch) / "shuffled.zarr")
            rng = np.random.default_rng(0)
            seconds = timed(lambda: collection.add_adatas(sources[name], rng=rng))
            if name not in samples:
                x = anndata.io.sparse_dataset(next(iter(collection))["X"])
                samples[name] = x[:_GROUP_ROWS]
            return seconds

    def take_turns() -> dict[str, float]:
        seconds = {"pyarrow": timed(lambda: _read(paths))} | {
            name: shuffle(name) for name in sources
        }
        return {name: cells / each for name, each in seconds.items()}

    rates = in_turns(rounds, take_turns)
    return rates, int(np.count_nonzero((samples["Parquet"] != samples["h5ad"]).sum(axis=1)))


def run(cells: int, rounds: int) -> Outcome:
    name = f"parquet-{cells}-{digest(__file__, synthetic.__file__)}"
    folder = cached(name, lambda path: isolated(_write, path, cells))
    rates, wrong = isolated(_measure, folder, cells, rounds)
    seconds = {name: cells / median(each) for name, each in rates.items()}
    beyond = (seconds["Parquet"] - seconds["pyarrow"]) / seconds["h5ad"]
    return Outcome(
        f"Preshuffling {cells:,} generated cells in {_FILES} warm files; pyarrow only reads\n\n"
        + rate_table("rows/s", "time", rates, dict.fromkeys(rates, cells)),
        [
            at_most("time beyond pyarrow's, over that from h5ad", beyond, 1.25, TIMES),
            none_wrong(wrong, min(cells, _GROUP_ROWS)),
        ],
        {"rates": rates},
    )
