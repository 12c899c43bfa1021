"""Repeated row names in a preshuffled collection, against anndata's obs_names_make_unique."""

import numpy as np
import pandas as pd
import pytest

import support
from shuffled import read_collection, shuffle, write_inputs


def named(names, first=0):
    """Rows that carry their number in X."""
    adata = support.make_adata(X=np.arange(first, first + len(names))[:, None], obs={})
    with support.quietly():
        adata.obs_names = pd.Index(names, dtype=adata.obs_names.dtype)
    return adata


def barcodes(count, seed):
    """Names that repeat, and that take each other's suffixes."""
    rng = np.random.default_rng(seed)
    endings = rng.choice(["", "", "-1", "-1", "-2", "-1-1", "-01", "-0"], count)
    return [f"é{b}{e}" for b, e in zip(rng.integers(0, count // 6, count), endings, strict=True)]


def made_unique(adatas):
    """Each row's name, by its number."""
    joined = support.concat(adatas)
    with support.quietly():
        joined.obs_names_make_unique()
    return names_by_number(joined)


def names_by_number(adata):
    return dict(zip(adata.X[:, 0].tolist(), adata.obs_names, strict=True))


@pytest.mark.parametrize(("memory", "threads"), [(1 << 20, 1), (1 << 30, 2)])
def test_repeated_names_are_made_unique_as_anndata_does(tmp_path, memory, threads):
    adatas = [named(barcodes(6000, seed), first=6000 * seed) for seed in range(3)]
    with support.quietly():
        shuffle(write_inputs(adatas, tmp_path), tmp_path / "out", memory=memory, threads=threads)
    assert names_by_number(read_collection(tmp_path / "out")) == made_unique(adatas)


def test_an_append_renames_only_new_rows(tmp_path):
    old = named(["cell"] * 300 + barcodes(300, 0))
    new = named(["cell"] * 200 + ["cell-7", "cell-301"] + barcodes(300, 1), first=600)
    paths = write_inputs([old, new], tmp_path)
    with support.quietly():
        shuffle(paths[:1], tmp_path / "out")
        before = read_collection(tmp_path / "out")
        shuffle(paths[1:], tmp_path / "out")
    after = names_by_number(read_collection(tmp_path / "out"))
    assert after == made_unique([before, new])
    assert after.items() >= made_unique([old]).items()


def test_missing_names_become_empty_and_unique(tmp_path):
    adata = named(list("abcd"))
    adata.obs.index = pd.Index(["x", None, "", None], dtype="string")
    collection = shuffle(write_inputs([adata], tmp_path), tmp_path / "out.zarr", shuffle=False)
    assert list(collection.obs().index) == ["x", "", "-1", "-2"]
