"""Epochs and a shuffle of a gzip h5ad with small chunks in S3, with and without a delay."""

import contextlib
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import anndata
import h5py

from bench.data import counts, values
from bench.harness import cache
from bench.harness.measure import in_turns
from bench.harness.processes import isolated
from bench.harness.report import Outcome, rate_table, table
from bench.harness.session import Session
from bench.harness.workload import Sizes, Workload, of_files
from bench.loading.loaders import ANNFEED_PORTABLE
from bench.remote import epochs, seaweed

_CHUNK_VALUES = 4_000  # as in CELLxGENE's files
_KEY = "h5ad/cells.h5ad"


def _write(path: Path, sources: list[Path], cells: int) -> None:
    counts.write_h5ad(plain := path.with_name("plain.h5ad"), sources, cells)
    adata = anndata.read_h5ad(plain)
    plain.unlink()
    anndata.AnnData(obs=adata.obs, var=adata.var).write_h5ad(path, compression="gzip")
    with h5py.File(path, "r+") as file:
        storage = {"chunks": (_CHUNK_VALUES,), "compression": "gzip", "compression_opts": 1}
        anndata.io.write_elem(file, "X", adata.X, dataset_kwargs=storage)


def _shuffle_seconds(port: int, output: Path) -> float:
    import annfeed

    start = time.perf_counter()
    annfeed.DatasetCollection(output).add_adatas(
        f"s3://{seaweed.BUCKET}/{_KEY}", storage_options=seaweed.options(port), encoding="packed"
    )
    return time.perf_counter() - start


def _measure(source: Workload, port: int, rounds: int) -> Outcome:
    reference = isolated(values.keys_of_file, source, source.paths[0])
    with epochs.proxies(port) as ports, contextlib.ExitStack() as stack:
        contenders = epochs.near_and_far(replace(ANNFEED_PORTABLE, name="h5ad"), _KEY, ports)
        sessions = {each.name: stack.enter_context(Session(each, source)) for each in contenders}
        samples = epochs.sampled(sessions)
        rates = in_turns(
            rounds, lambda: {name: each.timed_pass().rate for name, each in sessions.items()}
        )
        shuffles = [
            isolated(_shuffle_seconds, each, source.paths[0].with_name(f"{each}.zarr"))
            for each in ports
        ]
    starts = {
        name: [each.open_seconds, samples[name].first_batch_seconds, seconds]
        for (name, each), seconds in zip(sessions.items(), shuffles, strict=True)
    }
    lines = [[name, *(f"{each:.2f}" for each in seconds)] for name, seconds in starts.items()]
    text = [
        f"{source.description}; {source.sizes}.",
        rate_table("cells/s", "epoch", rates, dict.fromkeys(rates, source.rows)),
        table([["seconds", "to open", "first batch", "to preshuffle"], *lines]),
    ]
    targets = [epochs.values_target(samples, reference), epochs.share_target("h5ad", rates)]
    return Outcome("\n\n".join(text), targets, {"rates": rates, "starts": starts})


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    with seaweed.running() as port, tempfile.TemporaryDirectory(dir=cache.place("")) as scratch:
        path = Path(scratch, Path(_KEY).name)
        isolated(_write, path, list(folder.glob(counts.PBMC_FILE)), cells)
        seaweed.upload(path.parent, Path(_KEY).parent.name, port)
        origin = f"one h5ad file with gzip chunks of {_CHUNK_VALUES:,} values"
        return _measure(of_files(origin, (path,), "X", counts.COLUMN, Sizes()), port, rounds)
