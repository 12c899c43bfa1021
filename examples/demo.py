"""Preshuffles generated studies and streams the result, or streams a file of yours."""

import argparse
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import annfeed
from bench.data import synthetic
from bench.harness.cache import cached, digest
from bench.harness.program import PROGRAM

STUDIES = ["blood.h5ad", "marrow.h5ad", "spleen.h5ad"]


def generate(cells: int) -> Path:
    def write(folder: Path) -> None:
        print(f"Generating {len(STUDIES)} studies of {cells:,} cells in all ...", flush=True)
        folder.mkdir()
        for name, study in zip(STUDIES, synthetic.studies(cells, len(STUDIES)), strict=True):
            study.write_h5ad(folder / name)

    return cached(f"demo-{cells}-{digest(synthetic.__file__)}", write)


def show(folder: Path, why: str, *arguments: str) -> None:
    print(f"\n# {why}\n$ annfeed {shlex.join(arguments)}", flush=True)
    subprocess.run([PROGRAM, *arguments], cwd=folder, check=True)


def preshuffle(folder: Path) -> Path:
    atlas = folder / "atlas.zarr"
    shutil.rmtree(atlas, ignore_errors=True)
    print(f"The studies are in {folder}")
    mixing = ["--mixing", "cell_type"]
    show(folder, "Each study is sorted by cell type.", "info", STUDIES[0], *mixing)
    show(
        folder, "Their genes differ, and are joined by name.", "shuffle", *STUDIES, "-o", atlas.name
    )
    show(folder, "Now any run of rows is a fair sample.", "info", atlas.name, *mixing)
    print()
    return atlas


def stream(path: Path, epochs: int) -> None:
    loader = annfeed.Loader(batch_size=4096, shuffle=True, rng=np.random.default_rng(0), to=None)
    loader.add_paths([path])
    print(f"Streaming {path}, shuffled", flush=True)
    batch = None
    for epoch in range(1, epochs + 1):
        rows, start = 0, time.perf_counter()
        for batch in tqdm(loader, unit="batch", leave=False, disable=None):
            rows += batch["X"].shape[0]  # a training step would go here
        seconds = time.perf_counter() - start
        print(f"  epoch {epoch}: {rows:,} rows in {seconds:.2f} s, {rows / seconds:,.0f} samples/s")
    if batch is not None:
        x = batch["X"]
        print(f"The last batch: X is a {type(x).__name__} of {x.dtype} with shape {x.shape}")
        print(f"and obs has the columns {list(batch['obs'].columns)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="an h5ad file, Zarr store or collection")
    parser.add_argument("--cells", type=int, default=50_000, help="how many to generate")
    arguments = parser.parse_args()
    try:
        if arguments.file:
            stream(arguments.file.expanduser(), epochs=1)
        else:
            stream(preshuffle(generate(arguments.cells)), epochs=3)
    except (annfeed.AnnfeedError, OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
