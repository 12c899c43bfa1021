"""A real two-process torch.distributed run, on the loopback interface."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import shuffled
import support
from sampling import run_two_ranks


def five_donors(folder):
    """The Kang data where it is at hand, else generated cells of the same kind."""
    real = support.REAL_DATA / "labelled" / "kang_5donors.h5ad"
    if real.exists():
        return real
    kinds = np.arange(8000) % 4
    obs = {
        "donor": pd.Categorical([f"d{row // 1600}" for row in range(8000)]),
        "cell_type": pd.Categorical(kinds),
    }
    X = support.make_matrix(8000, 40).tolil()
    X[np.arange(8000), kinds] = 1e6
    return support.write(support.make_adata(X=X.tocsr(), obs=obs), folder)


def test_a_killed_run_resumes_to_the_weights_of_an_uninterrupted_one(torch, tmp_path):
    path = tmp_path / "cells.zarr"
    collection = shuffled.shuffle([five_donors(tmp_path)], path)
    script = Path(__file__).with_name("train_rank.py")
    run_two_ranks(script, path, tmp_path, PYTHONPATH=os.pathsep.join(sys.path))

    held_out = set(collection.obs(["donor"])["donor"][collection.split("donor", (0.8, 0.2))[1]])
    assert len(held_out) == 1
    for rank in range(2):
        whole, resumed = (
            torch.load(tmp_path / run / f"result-{rank}.pt") for run in ("whole", "killed")
        )
        assert (whole["first_step"], resumed["first_step"]) == (0, 12)
        assert torch.equal(whole["weights"], resumed["weights"])
        assert whole["loss"] < np.log(4) / 2
        assert len(whole["donors"]) == 4
        assert held_out.isdisjoint(whole["donors"])
