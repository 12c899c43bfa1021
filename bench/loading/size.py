"""The bytes that real counts take in each format."""

import tempfile
from pathlib import Path

import anndata

from bench.data import synthetic
from bench.harness import cache, disk
from bench.harness.report import Outcome, Target, table
from bench.preshuffle import shufflers

_FILE = "pbmc4k_half.h5ad"
_MOST_BYTES = 1.35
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
    """The target is for the real file, and is left out without it."""
    source, home = folder / _FILE, cache.place("")
    is_real = source.exists()
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        if not is_real:
            source = Path(scratch) / "generated.h5ad"
            synthetic.counts(_GENERATED_CELLS).write_h5ad(source)
        sizes = _measure(source, Path(scratch))
    lines = [["Format", "Bytes a non-zero"], *([name, f"{n:.3f}"] for name, n in sizes.items())]
    packed = sizes["packed"]
    target = Target(
        "packed, bytes a non-zero", f"at most {_MOST_BYTES}", f"{packed:.3f}", packed <= _MOST_BYTES
    )
    return Outcome(
        f"All files of X on disk, for {source.name}\n\n{table(lines)}",
        [target] if is_real else [],
        {"file": source.name, "bytes_a_non_zero": sizes},
    )
