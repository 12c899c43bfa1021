"""`annfeed tune`, run as a user runs it. The search itself is tested in C."""

import os
import re
import resource
import shutil

import h5py
import numpy as np
import pytest

import annfeed
from program import cells_of, run, run_json
from support import assert_streams, make_adata, replace_array, write

QUICK = ("--seconds", 1)
MIB = 2**20


@pytest.fixture(scope="module")
def adata():
    adata = make_adata(3000, 20)
    adata.obsm["images"] = np.arange(3000 * 12, dtype="uint16").reshape(3000, 3, 4)
    return adata


@pytest.fixture(scope="module")
def h5ad(adata, tmp_path_factory):
    path = write(adata, tmp_path_factory.mktemp("tune"))
    replace_array(path, "obsm/images", adata.obsm["images"], chunks=(50, 3, 2), compression="gzip")
    replace_array(path, "X/data", adata.X.data, chunks=(600,), compression="lzf")
    return path


@pytest.fixture(scope="module")
def genotypes(tmp_path_factory):
    """Rows of a megabyte, which take no room on disk since none is written."""
    path = write(make_adata(4000, 1), tmp_path_factory.mktemp("wide"))
    with h5py.File(path, "r+") as file:
        calls = file["obsm"].create_dataset("calls", (4000, MIB), "uint8", chunks=(1, MIB))
        calls.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    return path


def test_the_last_line_is_a_loader_that_streams_the_data(adata, h5ad):
    result = run("tune", h5ad, "--batch-size", 100, *QUICK)
    assert result.stderr == ""
    line = result.stdout.splitlines()[-1]
    loader = eval(line.replace(")", ", return_index=True)"), {"annfeed": annfeed})
    assert len(loader.add_paths([h5ad])) == 30
    assert_streams(loader, adata.X)

    (chosen,) = (row.split() for row in result.stdout.splitlines() if row.endswith("chosen"))
    assert "chunk_size={}, preload_nchunks={}, threads={},".format(*chosen) in line
    cells = cells_of(result.stdout)
    assert cells["page cache"][0].startswith("warm: the data fits in memory")
    assert cells["limited by"][0] in {"reading", "decoding"}


def test_json_suggests_a_trial_near_the_fastest(adata, h5ad):
    found = run_json("tune", h5ad, h5ad, "--x", "obsm/images", "--batch-size", 7, *QUICK)
    assert (found["rows"], found["trial_rows"], found["cold"]) == (6000, 6000, False)
    assert found["stored_chunk_rows"] == 50
    assert "samples_per_second_with_direct_io" not in found
    arguments, trials = found["arguments"], found["trials"]
    tuned = ("chunk_size", "preload_nchunks", "threads")
    (chosen,) = (trial for trial in trials if all(trial[key] == arguments[key] for key in tuned))
    assert found["samples_per_second"] == chosen["samples_per_second"] > 0
    assert chosen["samples_per_second"] >= 0.899 * max(t["samples_per_second"] for t in trials)

    loader = annfeed.Loader(**arguments, return_index=True)
    images = np.concatenate([adata.obsm["images"]] * 2)
    assert_streams(loader.add_paths([h5ad, h5ad], x="obsm/images"), images)


def test_cold_trials_can_be_asked_for(adata, h5ad):
    found = run_json("tune", h5ad, "--cold", *QUICK)
    assert found["cold"]
    direct = found["samples_per_second_with_direct_io"]
    is_advised = any("direct_io=True" in line for line in found["advice"])
    assert is_advised == (0.9 * direct > found["samples_per_second"])
    assert found["stored_chunk_rows"] == int(600 / (adata.X.nnz / 3000))
    assert found["arguments"]["chunk_size"] * found["arguments"]["preload_nchunks"] >= 4096
    assert all(trial["megabytes_per_second"] > 0 for trial in found["trials"] if trial["steady"])


def test_wide_rows_get_windows_within_the_limit(genotypes):
    options = ("--x", "obsm/calls", "--batch-size", 4, "--memory", "1GB", "--cold")
    found = run_json("tune", genotypes, *options, *QUICK)
    for trial in found["trials"]:
        assert trial["preload_nchunks"] >= 32
        assert 2 * trial["chunk_size"] * trial["preload_nchunks"] + 48 <= 1024
    assert 32 * MIB <= found["peak_memory_bytes"] <= 1024 * MIB


def test_data_too_large_for_memory_is_tried_cold(genotypes, tmp_path):
    path = shutil.copy(genotypes, tmp_path)
    os.truncate(path, 4000 * MIB)
    options = ("--x", "obsm/calls", "--batch-size", 4, "--memory", "200MB", *QUICK)
    limit = (resource.RLIMIT_AS, (4000 * MIB, 4000 * MIB))
    found = run_json("tune", path, *options, preexec_fn=lambda: resource.setrlimit(*limit))
    assert found["cold"]
    assert "too large" in found["cache_reason"]


def test_a_packed_collection_is_not_told_to_be_shuffled(h5ad, tmp_path):
    run("shuffle", h5ad, "-o", tmp_path / "packed.zarr", "--encoding", "packed")
    found = run_json("tune", tmp_path / "packed.zarr", *QUICK)
    assert found["rows"] == 3000
    assert not any("annfeed shuffle" in line for line in found["advice"])


def test_too_little_memory_is_an_error_that_says_how_much_is_needed(genotypes):
    result = run("tune", genotypes, "--x", "obsm/calls", "--batch-size", 1000, status=1)
    assert result.stdout == ""
    assert "Raise --memory, or lower --batch-size" in result.stderr
    needed = int(re.search(r"two windows of 1,000 rows .* need (\d+) MB", result.stderr)[1])
    assert 3000 * MIB < needed * 1e6 < 3100 * MIB


def test_damage_met_in_a_trial_is_reported_once(adata, tmp_path):
    path = write(adata, tmp_path)
    with h5py.File(path, "r+") as file:
        file["X/indices"][5000] = 999
    result = run("tune", path, *QUICK, status=1)
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert str(path) in result.stderr


def test_bad_input_is_named(h5ad, tmp_path):
    assert "absent.h5ad" in run("tune", tmp_path / "absent.h5ad", status=1).stderr
    assert "layers/absent" in run("tune", h5ad, "--x", "layers/absent", status=1).stderr
    assert "no rows" in run("tune", write(make_adata(0), tmp_path), status=1).stderr
    assert "--memory takes a size" in run("tune", h5ad, "--memory", "lots", status=2).stderr
    assert "--seconds takes a whole" in run("tune", h5ad, "--seconds", 0, status=2).stderr
