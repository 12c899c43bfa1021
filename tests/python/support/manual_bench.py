"""`python -m bench` for the manual's blocks: at a tiny size, where no target is of interest."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import scipy.sparse

# A page's own options follow these, and so win.
TINY = """--quick --json build/bench/results.json --data absent --counts deep --rounds 1 --seconds 1
--rows 256 --batch-size 32 --chunk-size 16 --preload-nchunks 4
--cases warm --loaders annfeed-packed"""


def write_deep_cells(folder):
    """Growing counts from shallow cells takes ten seconds, for any number of rows."""
    folder.mkdir(exist_ok=True)
    counts = np.random.default_rng(0).integers(1, 9, (64, 1700)).astype("float32")
    anndata.AnnData(scipy.sparse.csr_matrix(counts)).write_h5ad(folder / "cells.h5ad")


def shrink_mixing_study():
    """It has no option for its size."""
    from bench.mixing import model, study

    model._GENERATED_CELLS = 600
    study._QUICK = replace(study._QUICK, rows=16_384, windows=(1024, 4096), seeds=2)


if __name__ == "__main__":
    write_deep_cells(Path("deep"))
    sys.argv[1:1] = TINY.split()
    sys.path[0] = str(Path.cwd())
    if "mixing" in sys.argv:
        shrink_mixing_study()
    try:
        runpy.run_module("bench", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        # A missed target. Failures end with that status too, but by an exception or a message.
        if ending.code != 1:
            raise
