"""The bytes that real counts take in each format."""

from pathlib import Path

import anndata

from bench.data import counts, synthetic
from bench.harness import cache, disk
from bench.harness.report import Outcome, at_most, table
from bench.preshuffle import shufflers

_MOST_BYTES = {"": 0.88, " (an aim)": 0.75}
_GENERATED_CELLS = 2_000
_OPTIONS = {
    "packed": ["--encoding", "packed"],
    "packed, by frequency": ["--encoding", "packed", "--gene-order", "frequency"],
    "portable": [],
    "portable, by frequency": ["--gene-order", "frequency"],
}


def _measure(source: Path, scratch: Path) -> dict[str, float]:
    x = anndata.read_h5ad(source).X
    for name, options in _OPTIONS.items():
        shufflers.annfeed([source], x.shape[0], scratch / name, *options)
    shufflers.annbatch([source], scratch / "annbatch")
    formats = *_OPTIONS, "annbatch"
    return {name: disk.size((scratch / name).glob("*/X")) / x.nnz for name in formats}


def run(folder: Path) -> Outcome:
    """The targets are for the real file, and are left out without it."""
    source = folder / counts.PBMC_FILE
    is_real = source.exists()
    with cache.scratch() as scratch:
        if not is_real:
            source = scratch / "generated.h5ad"
            synthetic.counts(_GENERATED_CELLS).write_h5ad(source)
        sizes = _measure(source, scratch)
    lines = [["Format", "Bytes a non-zero"], *([name, f"{n:.3f}"] for name, n in sizes.items())]
    packed = sizes["packed, by frequency"]
    targets = [
        at_most(f"packed by frequency, bytes a non-zero{kind}", packed, most, "{:.3f}")
        for kind, most in _MOST_BYTES.items()
    ]
    return Outcome(
        f"All files of X on disk, for {source.name}\n\n{table(lines)}",
        targets if is_real else [],
        {"file": source.name, "bytes_a_non_zero": sizes},
    )
