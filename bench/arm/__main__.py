"""Counts the instructions that loading takes on aarch64, with the NEON and the portable kernels.

`make bench-arm` builds what this runs. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from bench.data import counts
from bench.harness import cache
from bench.harness.report import SHARE, at_most, table
from bench.preshuffle import shufflers

_EMULATOR = "build/arm/emulate", "-plugin", "build/bench/libbench_counter.so"
_PROGRAM = "build/arm/bench_epochs"
_MOST_OF_PORTABLE = 0.5
_ENCODINGS = {"packed": ["--encoding", "packed", "--gene-order", "frequency"], "portable": []}
_CASES = {
    "A packed collection": ("packed", "sparse"),
    "A portable collection": ("portable", "sparse"),
    "Normalised dense batches, from packed": ("packed", "dense"),
    "Normalised dense batches, from portable": ("portable", "dense"),
}


def _instructions(kernels: str, collection: Path, epochs: int, layout: str) -> int:
    command = [*_EMULATOR, _PROGRAM, str(collection), str(epochs), layout]
    return int(subprocess.check_output(command, env=os.environ | {"ANNFEED_KERNELS": kernels}))


def _of_an_epoch(kernels: str, collection: Path, layout: str) -> int:
    """Without starting the program and opening the collection."""
    return _instructions(kernels, collection, 1, layout) - _instructions(
        kernels, collection, 0, layout
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--file",
        type=Path,
        default=Path("../shared/data/counts", counts.PBMC_FILE),
        help="an h5ad file of a few thousand cells; without it, generated ones",
    )
    file = parser.parse_args().file
    cells = counts.read_pool([file] if file.exists() else [])
    lines = [["Instructions a non-zero", "Portable", "NEON", "Share", "Target"]]
    all_met = True
    with cache.scratch() as scratch:
        cells.write_h5ad(scratch / "cells.h5ad")
        for encoding, options in _ENCODINGS.items():
            shufflers.annfeed(
                [scratch / "cells.h5ad"], cells.n_obs, scratch / encoding, *options, "--seed", "0"
            )
        for name, (encoding, layout) in _CASES.items():
            portable, neon = (
                _of_an_epoch(kernels, scratch / encoding, layout) / cells.X.nnz
                for kernels in ("portable", "neon")
            )
            target = at_most(name, neon / portable, _MOST_OF_PORTABLE, SHARE)
            verdict = f"{target.wanted}: {'met' if target.met else 'missed'}"
            lines.append([name, f"{portable:.1f}", f"{neon:.1f}", target.measured, verdict])
            all_met &= target.met
    origin = file.name if file.exists() else "generated counts"
    print(f"{origin}: {cells.n_obs:,} cells, {cells.n_vars:,} genes, {cells.X.nnz:,} non-zeros\n")
    print(table(lines))
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
