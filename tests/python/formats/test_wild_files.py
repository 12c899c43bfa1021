"""Files from ten years of writers give anndata's values: streamed, preshuffled and described."""

import os
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import support
from annfeed import _core
from annfeed._obs import tables
from program import run, run_json
from shuffled import shuffle

WILD = support.REAL_DATA / "wild"
# h5mu files have tests of their own.
CASES = [
    pytest.param(path, id=path.name) for path in sorted(WILD.glob("*")) if path.suffix != ".h5mu"
]
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"no real data at {WILD}"))


def read_repaired(folder):
    """anndata refuses anndataR's factors: they have no `ordered`, and their codes count from 1."""
    root = zarr.open_group(folder, mode="r+")
    del root["uns"]
    root["obs/leiden"].attrs["ordered"] = False
    root["obs/leiden/codes"][:] -= 1
    # Unlike read_zarr, this does not choose zarrs, which fails on Fortran order.
    adata = ad.io.read_elem(root)
    adata.var = adata.var.infer_objects()
    return adata


def read_with_anndata(path, folder):
    with support.quietly():
        if path.suffix != ".zip":
            return support.read(path)
        shutil.unpack_archive(path, folder)
        if path.name.startswith("anndataR"):
            return read_repaired(folder / "example.zarr")
        return support.read(folder)


def elements_of(adata):
    """Return the matrices and the data frames that have a row for each cell."""
    found = {"X": adata.X, "raw/X": adata.raw and adata.raw.X}
    for group in "layers", "obsm":
        found |= {f"{group}/{key}": value for key, value in getattr(adata, group).items() if key}
    frames = {name: value for name, value in found.items() if isinstance(value, pd.DataFrame)}
    return {
        name: value.tocsr() if sp.issparse(value) else value
        for name, value in found.items()
        if value is not None and name not in frames
    }, frames


def read_all(path, x):
    loader = support.make_loader(batch_size=4096, chunk_size=4096, shuffle=False)
    (batch,) = loader.add_paths(path, x=x)
    return batch


def check_description(path, adata, matrices):
    (info,) = run_json("info", path)
    described = {
        matrix["element"]: (tuple(matrix["shape"]), matrix["dtype"]) for matrix in info["matrices"]
    }
    assert described == {name: (value.shape, value.dtype.name) for name, value in matrices.items()}
    assert info["rows"] == adata.n_obs
    assert [column["name"] for column in info["obs"]] == list(adata.obs)
    run("verify", path)


def check_streaming(path, adata, matrices):
    for name, expected in matrices.items():
        loader = support.make_loader(batch_size=400, chunk_size=17, preload_nchunks=30)
        support.assert_streams(loader.add_paths(path, x=name), expected, adata.obs)
        if not name.startswith("obsm/"):
            var = adata.raw.var if name == "raw/X" else adata.var
            pd.testing.assert_frame_equal(loader.var, var, check_column_type=False)


def check_preshuffling(path, adata, matrices, frames, output):
    obs = shuffle(path, output).obs().drop(columns="src_path")
    rows = adata.obs_names.get_indexer(obs.index)
    assert sorted(rows) == list(range(adata.n_obs))
    pd.testing.assert_frame_equal(obs, adata.obs.iloc[rows], check_column_type=False)
    for name, expected in matrices.items():
        stored = read_all(output, name)["X"]
        support.assert_same_matrix(stored, expected[rows])
        assert stored.dtype == expected.dtype
    for name, expected in frames.items():
        stored = ad.io.read_elem(zarr.open_group(output / "dataset_0" / name, mode="r"))
        pd.testing.assert_frame_equal(stored, expected.iloc[rows], check_column_type=False)
    assert annfeed.DatasetCollection(output).verify().problems == []


def check_file_without_matrices(path, adata, output):
    for use in lambda: read_all(path, "X"), lambda: shuffle(path, output):
        with pytest.raises(annfeed.FormatError, match=r"X: there is no such matrix.*it has: none"):
            use()
    obs = tables.read_table(_core.File(os.fsencode(path)).open_obs(None))
    pd.testing.assert_frame_equal(obs, adata.obs, check_column_type=False)


@pytest.mark.filterwarnings("ignore::annfeed.errors.MixingWarning")
@pytest.mark.parametrize("path", CASES or [ABSENT])
def test_a_wild_file_gives_what_anndata_reads(path, tmp_path):
    if path.name == "scanpy_pbmc68k_reduced.zarr.zip" and support.IS_OLD_ZARR:
        pytest.skip("this zarr cannot read the file's records")
    adata = read_with_anndata(path, tmp_path / "unzipped")
    matrices, frames = elements_of(adata)
    check_description(path, adata, matrices)
    if matrices:
        check_streaming(path, adata, matrices)
        check_preshuffling(path, adata, matrices, frames, tmp_path / "out.zarr")
    else:
        check_file_without_matrices(path, adata, tmp_path / "out.zarr")


def test_an_h5sc_file_of_images_is_streamed_and_preshuffled(tmp_path):
    adata = support.make_adata(30, 3)
    adata.X = None
    images = np.random.default_rng(0).random((30, 3, 8, 8)).astype("float16")
    adata.obsm["single_cell_images"] = images
    path = support.write(adata, tmp_path)
    element = "obsm/single_cell_images"
    support.replace_array(path, element, images, chunks=(1, 1, 8, 8), compression="lzf")
    case = path.rename(tmp_path / "single_cells.h5sc"), adata, {element: images}
    check_description(*case)
    check_streaming(*case)
    check_preshuffling(*case, {}, tmp_path / "out.zarr")
