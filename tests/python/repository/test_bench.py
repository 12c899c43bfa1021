"""What the benchmark's verdicts rest on: its checks of values, its inputs and its arithmetic."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import annfeed
import support

ROOT = Path(__file__).parents[3]
WITHOUT_PEERS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["annbatch", "matplotlib", "psutil", "torch", "zarrs"]))
from bench.data import counts
from bench.loading import threads
counts._GENERATED_CELLS, threads._SECONDS_A_TURN = 64, 0.001
runpy.run_module("bench", run_name="__main__")
"""


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"bench.{name}")


def test_rows_in_another_gene_order_are_checked_by_name(bench, tmp_path):
    values, source, output = bench("data.values"), tmp_path / "a.h5ad", tmp_path / "a.zarr"
    counts = np.random.default_rng(0).poisson(np.linspace(0.1, 2, 30), (50, 30))
    x = scipy.sparse.csr_matrix(counts.astype("float32"))
    support.make_adata(X=x, obs={"kind": pd.Categorical(["a"] * 50)}).write_h5ad(source)
    annfeed.DatasetCollection(output).add_adatas(source, gene_order="frequency")
    loader = annfeed.Loader(batch_size=50, chunk_size=50, preload_nchunks=1, to=None)
    (batch,) = loader.add_paths(output)
    by_name = values.in_source_order(batch["X"], values.source_columns(output, source))
    assert values.count_strangers(values.row_hashes(by_name), values.row_hashes(x)) == 0
    assert values.count_strangers(values.row_hashes(batch["X"]), values.row_hashes(x)) == 50


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("array", ["X", "X/data", "X/indices"])
def test_a_tall_chunk_is_compressed_and_spans_all_rows(bench, tmp_path, suffix, array):
    path = tmp_path / f"tall.{suffix}"
    bench("loading.tall")._write(path, 3000, sparse=array != "X")
    if suffix == "h5ad":
        with h5py.File(path) as file:
            assert file[array].compression
            assert file[array].chunks[0] == file[array].shape[0]
    else:
        stored = zarr.open_array(path / array, mode="r")
        assert stored.compressors
        assert stored.chunks[0] == stored.shape[0]


@pytest.mark.parametrize(
    ("rates", "stored", "measured", "met"),
    [
        ({"": 95, "-direct": 100, "-buffered": 50}, 2e9, "95.0%", True),
        ({"": 80, "-direct": 80, "-buffered": 100}, 2e9, "80.0%", False),
        ({"": 95, "-direct": 100}, 2e9, "not measured", False),
        ({"": 95, "-direct": 100, "-buffered": 50}, 2e8, "not measured", False),
    ],
)
def test_the_default_is_held_to_the_better_io_beyond_memory(bench, rates, stored, measured, met):
    case = {f"annfeed-packed{kind}": {"rate": n, "profile": None} for kind, n in rates.items()}
    suite = {"rows": 10, "batch_bytes": 80, "ceilings": {}, "cases": {"memory": case}}
    suite["formats"] = {"packed": {"needed_bytes": stored}}
    targets = bench("loading.targets").of_suite("counts", suite)
    (target,) = (each for each in targets if each.name.startswith("beyond memory, packed"))
    assert (target.measured, target.met) == (measured, met)


def test_threads_runs_without_peers_or_real_data(tmp_path):
    results = tmp_path / "results.json"
    options = f"threads --cells 256 --rounds 1 --data absent --json {results}".split()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", WITHOUT_PEERS, *options]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    measured = json.loads(results.read_text())["parts"]["threads"]
    assert measured["threads"][-1] == len(os.sched_getaffinity(0))
    assert [len(rates) for rates in measured["rates"].values()] == [len(measured["threads"])] * 4
