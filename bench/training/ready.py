"""Loaders whose batches are ready for a model, and a check of what they deliver."""

import importlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import anndata
import h5py
import numpy as np
import pandas as pd
import torch

import annfeed
from bench.data import values
from bench.harness.report import Target
from bench.harness.workload import Workload
from bench.loading import loaders
from bench.loading.loaders import Feed
from bench.training import densify
from bench.training.densify import Genes

_BATCHES_CHECKED = 6  # enough that every loader has used a buffer twice
_ROWS_CHECKED = 64  # of each
_TOLERANCE = 1e-5


class Ready(NamedTuple):
    x: torch.Tensor  # dense, normalised, log-transformed float32
    codes: torch.Tensor  # of the labels
    rows: Any  # their numbers in the loader's own format


def feed(workload: Workload, epoch: Any) -> Feed:
    return Feed(epoch, workload.sizes.window_rows, str(workload.sizes), lambda batch: batch[:2])


def open_annfeed(workload: Workload, _workers: int, *, genes: Genes, seed: int = 0) -> Feed:
    column, names = workload.obs_column, None
    if genes is not None:
        names = annfeed.Loader().add_paths(workload.paths, obs=[]).var.index[genes]
    loader = annfeed.Loader(
        **loaders.arguments(workload, seed, to="torch", return_index=True),
        dense=True,
        dtype="float32",
        normalize_total=densify.TOTAL,
        log1p=True,
        codes=[column],
    ).add_paths(workload.paths, obs=[], var=names)

    def epoch() -> Iterator[Ready]:
        for batch in loader:
            yield Ready(batch["X"], batch["codes"][column], batch["index"])

    return feed(workload, epoch)


def open_annbatch(
    workload: Workload, _workers: int, *, way: str, genes: Genes, seed: int = 0
) -> Feed:
    ways = densify.WAYS | densify.WHOLE_WAYS
    finish = ways[way](workload.sizes.batch_size, workload.row_shape[0], genes)
    loader = loaders.annbatch_loader(
        workload, seed, row_names=False, to=finish.takes, return_index=True
    )

    def epoch() -> Iterator[Ready]:
        for batch in loader:
            codes = batch["obs"][workload.obs_column].array.codes.astype(np.int64)
            yield Ready(finish(batch["X"]), torch.from_numpy(codes), batch["index"])

    return feed(workload, epoch)


def open_mapped_collection(workload: Workload, workers: int, **request: Any) -> Feed:
    peer = importlib.import_module("bench.loading.peers.mapped_ready")  # lamindb is slow to import
    opened: Feed = peer.open_feed(workload, workers, **request)
    return opened


@dataclass(frozen=True)
class Agreement:
    rows: int
    largest_difference: float
    wrong_labels: int


def _row_names(workload: Workload) -> "pd.Index[Any]":
    if workload.paths[0].is_dir():
        collection = annfeed.DatasetCollection(workload.paths[0], mode="r")
        return collection.obs([workload.obs_column]).index
    return _places(workload).index


def _places(source: Workload) -> pd.DataFrame:
    """By each row's name: its file, its number there, and the code of its label."""
    frames = []
    for number, path in enumerate(source.paths):
        with h5py.File(path) as file:
            obs = anndata.io.read_elem(file["obs"])
        codes = obs[source.obs_column].cat.codes
        frames.append(pd.DataFrame({"file": number, "row": np.arange(len(obs)), "code": codes}))
    return pd.concat(frames)


def _sample(opened: Feed) -> Ready:
    parts = []
    for x, codes, rows in itertools.islice(opened.epoch(), _BATCHES_CHECKED):
        if (x.layout, x.dtype, x.is_contiguous()) != (torch.strided, torch.float32, True):
            raise RuntimeError(f"a batch is {x.layout} {x.dtype} with strides {x.stride()}")
        some = np.linspace(0, len(x) - 1, _ROWS_CHECKED).astype(int)
        parts.append((x[some], codes[some], torch.as_tensor(rows[some])))
    return Ready(*map(torch.cat, zip(*parts, strict=True)))


def compare(opened: Feed, stored: Workload, source: Workload, genes: Genes) -> Agreement:
    """Some delivered rows against the rows of those names in the h5ad inputs, in float64."""
    x, codes, rows = (each.numpy() for each in _sample(opened))
    places = _places(source).loc[_row_names(stored)[rows]]
    differences = []
    for number, path in enumerate(source.paths):
        if (here := places["file"].to_numpy() == number).any():
            with h5py.File(path) as file:
                counts = values.backed(file["X"])[places["row"].to_numpy()[here]]
            differences.append(np.abs(x[here] - densify.reference(counts, genes)).max())
    return Agreement(len(x), float(np.max(differences)), int((codes != places["code"]).sum()))


def agreement_target(name: str, found: list[Agreement]) -> Target:
    difference = float(np.max([each.largest_difference for each in found]))
    wrong, rows = sum(each.wrong_labels for each in found), sum(each.rows for each in found)
    return Target(
        name,
        f"within {_TOLERANCE:.0e}, no wrong label",
        f"within {difference:.0e}, {wrong} wrong in {rows:,} rows",
        difference <= _TOLERANCE and not wrong,
    )
