"""Streams shuffled batches from a file, or from generated counts, and shows the rate."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import annfeed
from bench import synthetic
from bench.cache import cached


def generate(cells: int) -> Path:
    def write(path: Path) -> None:
        print(f"Generating counts for {cells:,} cells ...", flush=True)
        synthetic.counts(cells).write_h5ad(path)

    return cached(f"demo-{cells}.h5ad", write)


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
            stream(generate(arguments.cells), epochs=3)
    except (annfeed.AnnfeedError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
