"""Sets with controls: against RandomSampler, truly random order and cell-load."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import annfeed
from annfeed.samplers import RandomSampler, SetSampler
from bench.data import counts
from bench.harness import cache
from bench.harness.measure import in_turns
from bench.harness.processes import CORES
from bench.harness.report import SHARE, TIMES, Outcome, at_least, none_wrong, rate_table
from bench.harness.workload import Sizes

_COLUMNS = ["cell_line", "drug"]
_CONTROL, _KEY = "DMSO", "X_hvg"
_SET_SIZE, _SETS_PER_BATCH = 512, 16
_LINES, _CELLS_IN_A_GROUP, _GENES = 8, 1500, 2000
# Far more than a screen has. In data of this size, a window would else need each of a few controls
# many times and decode it once, which it does not in an atlas.
_CONTROL_SHARE = 0.25
_SECONDS_A_TURN = 1.0
_PLAIN, _GROUPED = "RandomSampler", "sets, grouped"
_RANDOM, _UNGROUPED = "truly random order", "sets, not grouped"
_ARRAY = "sets, grouped, from the dense array"
_CHOSEN = "sets, grouped, its genes taken from X"
_PEER = "cell-load"


def _screen(folder: Path, cells: int) -> tuple[anndata.AnnData, list[str]]:
    """Resampled cells with made-up labels, sorted by them; and the genes of their dense array."""
    pool, rng = counts.read_pool(sorted(folder.glob("*.h5ad"))), np.random.default_rng(0)
    shares = rng.lognormal(
        size=max(int(cells * (1 - _CONTROL_SHARE)) // _LINES // _CELLS_IN_A_GROUP, 2)
    )
    shares = np.append(_CONTROL_SHARE, (1 - _CONTROL_SHARE) * shares / shares.sum())
    drugs = [_CONTROL, *(f"drug {number}" for number in range(1, len(shares)))]
    labels = {
        "cell_line": rng.choice([f"line {number}" for number in range(_LINES)], cells),
        "drug": rng.choice(drugs, cells, p=shares),
        "plate": "1",
    }
    obs = pd.DataFrame(labels, dtype="category").sort_values(_COLUMNS, ignore_index=True)
    rows = counts.resample(pool.n_obs, cells, rng)
    screen = anndata.AnnData(pool.X[rows], obs.rename(index=str), pool.var[[]])
    commonest = np.sort(np.argsort(-pool.X.getnnz(axis=0), kind="stable")[:_GENES])
    screen.obsm[_KEY] = pool.X[:, commonest].astype(np.float32).toarray()[rows]
    return screen, pool.var_names[commonest].tolist()


def _sets(collection: annfeed.DatasetCollection) -> SetSampler:
    return SetSampler(
        collection.obs(_COLUMNS),
        by=_COLUMNS,
        set_size=_SET_SIZE,
        sets_per_batch=_SETS_PER_BATCH,
        control={"drug": _CONTROL},
        match=["cell_line"],
    )


def _loaders(screen: anndata.AnnData, genes: list[str], folder: Path) -> dict[str, annfeed.Loader]:
    grouped, ungrouped = (
        annfeed.DatasetCollection(folder / name).add_adatas(
            [screen], groupby=groupby, encoding="packed", gene_order="frequency"
        )
        for name, groupby in (("grouped.zarr", _COLUMNS), ("ungrouped.zarr", None))
    )

    def loader(sampler: Any, data: Any, x: str = "X", var: Any = None, **options: Any) -> Any:
        made = annfeed.Loader(batch_sampler=sampler, **options)
        return made.use_collection(data, x=x, obs=_COLUMNS, var=var)

    sizes = Sizes()
    in_chunks = RandomSampler(sizes.chunk_size, sizes.preload_nchunks, sizes.batch_size)
    kept = grouped.var.index[grouped.var.index.isin(genes)]
    return {
        _PLAIN: loader(in_chunks, ungrouped),
        _GROUPED: loader(_sets(grouped), grouped),
        _RANDOM: loader(RandomSampler(1, sizes.window_rows, sizes.batch_size), ungrouped),
        _UNGROUPED: loader(_sets(ungrouped), ungrouped),
        _ARRAY: loader(_sets(grouped), grouped, f"obsm/{_KEY}", to="torch"),
        _CHOSEN: loader(_sets(grouped), grouped, var=kept, dense=True, dtype="float32", to="torch"),
    }


def _our_rate(loader: annfeed.Loader) -> float:
    """Over whole epochs, with what their starts cost."""
    before, start = loader.stats()["rows"], time.perf_counter()
    while time.perf_counter() - start < _SECONDS_A_TURN:
        for _ in loader:
            pass
    return (loader.stats()["rows"] - before) / (time.perf_counter() - start)


def _peer_rate(loader: Any) -> float:
    """Over a part of an epoch, after its first batch, since a whole one can take minutes."""
    batches = iter(loader)
    next(batches)
    rows, start = 0, time.perf_counter()
    for batch in batches:
        rows += len(batch["pert_cell_emb"]) + len(batch["ctrl_cell_emb"])
        if time.perf_counter() - start > _SECONDS_A_TURN:
            break
    return rows / (time.perf_counter() - start)


def _peer_loaders(screen: anndata.AnnData, folder: Path) -> dict[str, Any]:
    """It is fastest on consecutive rows of a dense array, in a sorted and uncompressed file."""
    from cell_load.data_modules import PerturbationDataModule

    empty = scipy.sparse.csr_matrix(screen.obsm[_KEY].shape, dtype=np.float32)
    narrow = anndata.AnnData(empty, screen.obs.copy(), obsm={_KEY: screen.obsm[_KEY]})
    for name, column in narrow.obs.items():  # It cannot read nullable strings.
        narrow.obs[name] = column.cat.rename_categories(column.cat.categories.astype(object))
    narrow.obs_names, narrow.var_names = (
        names.astype(object) for names in (narrow.obs_names, narrow.var_names)
    )
    narrow.write_h5ad(folder / "screen.h5ad")
    settings = folder / "screen.toml"
    settings.write_text(f'[datasets]\nscreen = "{folder}"\n[training]\nscreen = "train"\n')
    loaders = {}
    for workers, sets in (CORES, 1), (0, _SETS_PER_BATCH), (0, 1):
        module = PerturbationDataModule(
            str(settings),
            batch_size=sets,
            cell_sentence_len=_SET_SIZE,
            num_workers=workers,
            pert_col="drug",
            cell_type_key="cell_line",
            batch_col="plate",
            control_pert=_CONTROL,
            embed_key=_KEY,
            should_yield_control_cells=False,
            use_consecutive_loading=True,
        )
        module.setup()
        name = f"{_PEER}, {workers} workers, {sets} set(s) a batch"
        loaders[name] = module.train_dataloader()
        # This forks its workers, which would later make our buffers be copied on their next use.
        next(iter(loaders[name]))
    return loaders


def _wrong_rows(screen: anndata.AnnData, loader: annfeed.Loader) -> tuple[int, int]:
    """Of a first batch: the rows with other values than the input's or a wrong control, and all."""
    batch = next(iter(loader))
    cells, controls = batch["obs"], batch["control"]["obs"]
    wrong = (cells["cell_line"].array != controls["cell_line"].array) | (
        controls["drug"].array != _CONTROL
    )
    for side in batch, batch["control"]:
        rows = screen.obs_names.get_indexer(side["obs"].index)
        expected = screen.X[rows][:, screen.var_names.get_indexer(side["var"].index)]
        wrong |= (side["X"] != expected).getnnz(axis=1) > 0
    return int(wrong.sum()), len(wrong)


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    screen, genes = _screen(folder, cells)
    with cache.scratch() as scratch:
        peers = _peer_loaders(screen, scratch)
        loaders = _loaders(screen, genes, scratch)
        checked = [_wrong_rows(screen, loaders[name]) for name in (_GROUPED, _UNGROUPED)]
        for loader in loaders.values():
            for _ in loader:  # so that it has its buffers
                pass
        turns: dict[str, Callable[[], float]] = {
            **{name: partial(_peer_rate, loader) for name, loader in peers.items()},
            **{name: partial(_our_rate, loader) for name, loader in loaders.items()},
        }
        rates = in_turns(rounds, lambda: {name: turn() for name, turn in turns.items()})
        in_sets = 2 * len(loaders[_GROUPED]) * _SET_SIZE * _SETS_PER_BATCH
    rows = dict.fromkeys(rates, in_sets) | {_PLAIN: cells, _RANDOM: cells}
    rate = {name: median(each) for name, each in rates.items()}
    peer = max(rate[name] for name in peers)
    return Outcome(
        f"{_SETS_PER_BATCH} sets of {_SET_SIZE} from {cells:,} cells with "
        f"{screen.X.nnz / cells:,.0f} non-zeros each, counting controls; packed, warm cache. "
        f"{_PEER} reads a dense array of {_GENES:,} genes in obsm\n\n"
        + rate_table("rows/s", "epoch", rates, rows),
        [
            none_wrong(*map(sum, zip(*checked, strict=True))),
            at_least(f"{_GROUPED}, of {_PLAIN}", rate[_GROUPED] / rate[_PLAIN], 0.6, SHARE),
            at_least(f"{_UNGROUPED}, of {_RANDOM}", rate[_UNGROUPED] / rate[_RANDOM], 0.9, SHARE),
            *(
                at_least(f"{name}, against {_PEER} at its best", rate[name] / peer, 10, TIMES)
                for name in (_GROUPED, _ARRAY)
            ),
        ],
        {"rates": rates},
    )
