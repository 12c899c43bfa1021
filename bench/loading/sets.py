"""Sets with controls: against RandomSampler, truly random order and cell-load."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import anndata
import numpy as np
import pandas as pd

import annfeed
from annfeed.samplers import RandomSampler, SetSampler
from bench.data import counts
from bench.harness import cache
from bench.harness.measure import in_turns
from bench.harness.processes import CORES
from bench.harness.report import SHARE, TIMES, Outcome, at_least, none_wrong, rate_table
from bench.harness.workload import Sizes

_COLUMNS = ["cell_line", "drug"]
_CONTROL = "DMSO"
_SET_SIZE, _SETS_PER_BATCH = 512, 16
_LINES, _CELLS_IN_A_GROUP, _GENES = 8, 1500, 2000
# Far more than a screen has. In data of this size, a window would else need each of a few controls
# many times and decode it once, which it does not in an atlas.
_CONTROL_SHARE = 0.25
_SECONDS_A_TURN = 1.0
_PLAIN, _GROUPED = "RandomSampler", "sets, grouped"
_RANDOM, _UNGROUPED = "truly random order", "sets, not grouped"
_DENSE = f"sets, grouped, {_GENES:,} genes as dense tensors"
_PEER = "cell-load"

Epoch = Callable[[], Iterable[int]]  # the rows of each batch, with its controls


def _screen(folder: Path, cells: int) -> anndata.AnnData:
    """Resampled cells with made-up labels, sorted by them. Groups differ widely in size."""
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
    return anndata.AnnData(pool.X[rows], obs.rename(index=str), pool.var[[]])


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

    def loader(sampler: Any, data: Any, var: Any = None, **options: Any) -> annfeed.Loader:
        made = annfeed.Loader(batch_sampler=sampler, **options)
        return made.use_collection(data, obs=_COLUMNS, var=var)

    sizes = Sizes()
    in_chunks = RandomSampler(sizes.chunk_size, sizes.preload_nchunks, sizes.batch_size)
    kept = grouped.var.index[grouped.var.index.isin(genes)]
    return {
        _PLAIN: loader(in_chunks, ungrouped),
        _GROUPED: loader(_sets(grouped), grouped),
        _RANDOM: loader(RandomSampler(1, sizes.window_rows, sizes.batch_size), ungrouped),
        _UNGROUPED: loader(_sets(ungrouped), ungrouped),
        _DENSE: loader(_sets(grouped), grouped, kept, dense=True, dtype="float32", to="torch"),
    }


def _our_epoch(loader: annfeed.Loader) -> Iterator[int]:
    for batch in loader:
        yield batch["X"].shape[0] + (batch["control"]["X"].shape[0] if "control" in batch else 0)


def _peer_epoch(loader: Any) -> Iterator[int]:
    for batch in loader:
        yield len(batch["pert_cell_emb"]) + len(batch["ctrl_cell_emb"])


def _peer_epochs(screen: anndata.AnnData, genes: list[str], folder: Path) -> dict[str, Epoch]:
    """It is fastest on consecutive rows of a dense array, in a sorted and uncompressed file."""
    from cell_load.data_modules import PerturbationDataModule

    narrow = screen[:, genes].copy()
    narrow.obsm["X_hvg"] = narrow.X.toarray().astype(np.float32, copy=False)
    for name, column in narrow.obs.items():  # It cannot read nullable strings.
        narrow.obs[name] = column.cat.rename_categories(column.cat.categories.astype(object))
    narrow.obs_names, narrow.var_names = (
        names.astype(object) for names in (narrow.obs_names, narrow.var_names)
    )
    narrow.write_h5ad(folder / "screen.h5ad")
    settings = folder / "screen.toml"
    settings.write_text(f'[datasets]\nscreen = "{folder}"\n[training]\nscreen = "train"\n')
    epochs: dict[str, Epoch] = {}
    for workers, sets in (0, 1), (CORES, 1), (CORES, _SETS_PER_BATCH):
        module = PerturbationDataModule(
            str(settings),
            batch_size=sets,
            cell_sentence_len=_SET_SIZE,
            num_workers=workers,
            pert_col="drug",
            cell_type_key="cell_line",
            batch_col="plate",
            control_pert=_CONTROL,
            embed_key="X_hvg",
            should_yield_control_cells=False,
            use_consecutive_loading=True,
        )
        module.setup()
        name = f"{_PEER}, {workers} workers, {sets} set(s) a batch"
        epochs[name] = partial(_peer_epoch, module.train_dataloader())
    return epochs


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


def _rate(epoch: Epoch) -> float:
    """Over whole epochs, so that nothing is read ahead outside the time."""
    rows, start = 0, time.perf_counter()
    while time.perf_counter() - start < _SECONDS_A_TURN:
        rows += sum(epoch())
    return rows / (time.perf_counter() - start)


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    screen = _screen(folder, cells)
    commonest = np.argsort(-screen.X.getnnz(axis=0), kind="stable")[:_GENES]
    genes = screen.var_names[np.sort(commonest)].tolist()
    with cache.scratch() as scratch:
        peers = _peer_epochs(screen, genes, scratch)
        loaders = _loaders(screen, genes, scratch)
        checked = [_wrong_rows(screen, loaders[name]) for name in (_GROUPED, _UNGROUPED)]
        epochs = peers | {name: partial(_our_epoch, loader) for name, loader in loaders.items()}
        rows = {name: sum(epoch()) for name, epoch in epochs.items()}  # also starts any workers
        rates = in_turns(rounds, lambda: {name: _rate(each) for name, each in epochs.items()})
    rate = {name: median(each) for name, each in rates.items()}
    peer = max(rate[name] for name in peers)
    return Outcome(
        f"{_SETS_PER_BATCH} sets of {_SET_SIZE} from {cells:,} cells with "
        f"{screen.X.nnz / cells:,.0f} non-zeros each, counting controls; packed, warm cache. "
        f"{_PEER} reads {_GENES:,} genes from a dense array\n\n"
        + rate_table("rows/s", "epoch", rates, rows),
        [
            none_wrong(*map(sum, zip(*checked, strict=True))),
            at_least(f"{_GROUPED}, of {_PLAIN}", rate[_GROUPED] / rate[_PLAIN], 0.6, SHARE),
            at_least(f"{_UNGROUPED}, of {_RANDOM}", rate[_UNGROUPED] / rate[_RANDOM], 0.9, SHARE),
            *(
                at_least(f"{name}, against {_PEER} at its best", rate[name] / peer, 10, TIMES)
                for name in (_GROUPED, _DENSE)
            ),
        ],
        {"rates": rates},
    )
