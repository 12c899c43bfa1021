"""HDF5 arrays in external storage, and links to other files."""

import io
import os
import shutil
from pathlib import Path

import h5py
import pytest

import annfeed
from program import run
from shuffled import assert_same_rows, read_collection, shuffle
from support import assert_streams, make_adata, read, replace_array, write
from test_hdf5_elsewhere import (
    GRID,
    arrays_of,
    assert_fails,
    assert_streams_as_h5py_reads,
    load,
    make_rich,
    scatter,
    whole,
    write_grid,
)


def move_out(path, prefix=""):
    """Put each array's bytes in three stretches of two files, cut in the middle of an item."""
    for number, (name, values) in enumerate(arrays_of(path).items()):
        third = values.nbytes // 3 + 1
        first, second = f"{prefix}{number}a.bin", f"{prefix}{number}b.bin"
        stretches = [(first, third + 5, third), (second, 3, third), (first, 0, third + 5)]
        if values.dtype == object:
            Path(first).touch()  # libhdf5 reads before it writes strings.
            stretches = [(first, 7, h5py.h5f.UNLIMITED)]
        replace_array(path, name, values, external=stretches)


@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("absolute", [False, True])
def test_external_storage_streams_and_is_shuffled(tmp_path, monkeypatch, layout, absolute):
    path = write(make_rich(3000, 200, layout=layout), tmp_path)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        move_out(path, f"{tmp_path}/" if absolute else "")
        expected = read(path)
    assert_streams(load(path, allow_files=tmp_path), expected.X, expected.obs)
    run("verify", path, "--allow-files", tmp_path)
    shuffle([path], tmp_path / "out.zarr", allow_files=tmp_path)
    assert_same_rows(read_collection(tmp_path / "out.zarr"), expected)


def test_an_external_file_that_is_not_as_written_is_an_error(tmp_path):
    path = write(make_adata(X=GRID), tmp_path)
    raw = tmp_path / "x.bin"
    replace_array(path, "X", GRID, external=str(raw))
    loader = load(path, allow_files=tmp_path)
    os.truncate(raw, GRID.nbytes - 1)
    with pytest.raises(annfeed.AnnfeedError, match=r"x\.bin: .*changed, replaced or deleted"):
        list(loader)
    assert_fails(
        annfeed.CorruptDataError, path, ": X: ", f"{raw}: it is cut short", allow_files=tmp_path
    )
    raw.unlink()
    assert_fails(FileNotFoundError, path, ": X: ", f"{raw}: no such file")
    os.mkfifo(raw)
    assert_fails(annfeed.FormatError, path, ": X: ", f"{raw}: it is not a regular file")


def test_an_external_name_that_could_mean_two_files_is_refused(tmp_path, monkeypatch):
    path = write(make_adata(X=GRID), tmp_path)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    replace_array(path, "X", GRID, external="x.bin")
    assert_streams_as_h5py_reads(path, allow_files=".")
    shutil.copy("x.bin", tmp_path)
    assert_fails(annfeed.FormatError, path, ": X: ", "could also mean x.bin")


def link(path, name, file, target):
    with h5py.File(path, "a") as root:
        root.pop(name, None)
        root[name] = h5py.ExternalLink(str(file), target)


@pytest.mark.parametrize(
    "names", [["X", "obs", "var"], ["X/data", "X/indptr", "obs/note", "obs/label/codes"]]
)
def test_links_to_other_files_are_followed(tmp_path, names):
    (tmp_path / "below").mkdir()
    adata = make_rich(seed=1)
    scatter(write(adata, tmp_path / "below", name="far"), [".", "a.h5"])
    link(tmp_path / "below/near.h5", "cells", "far.h5ad", "/")
    path = write(adata, tmp_path)
    for name in names:
        link(path, name, "below/near.h5", f"cells/{name}")
    expected = read(path)
    assert_streams(load(path), adata.X, expected.obs)
    assert "virtual" in run("info", path).stdout
    run("verify", path)
    shuffle([path], tmp_path / "out.zarr")
    assert_same_rows(read_collection(tmp_path / "out.zarr"), expected)


@pytest.mark.parametrize(
    ("file", "target", "kind", "cause"),
    [
        ("gone.h5", "obs", FileNotFoundError, "gone.h5: no such file"),
        ("other.h5ad", "gone", annfeed.FormatError, "other.h5ad: gone: the link's target is"),
        ("data.h5ad", "obs", annfeed.FormatError, "links go round"),
        ("pipe", "obs", annfeed.FormatError, "pipe: it is not a regular file"),
    ],
)
def test_a_broken_link_is_an_error_and_no_absent_element(tmp_path, file, target, kind, cause):
    path = write(make_adata(), tmp_path)
    shutil.copy(path, tmp_path / "other.h5ad")
    os.mkfifo(tmp_path / "pipe")
    link(path, "obs", file, target)
    assert_fails(kind, path, ": obs: in a linked file: ", cause)


def test_a_reference_in_a_linked_file_is_not_taken_for_one_in_ours(tmp_path):
    path = write(make_adata(), tmp_path)
    other = shutil.copy(path, tmp_path / "other.h5ad")
    with h5py.File(other, "r+") as root:
        root["obs/number"].attrs["categories"] = root["obs/_index"].ref
    link(path, "obs", other, "obs")
    assert_fails(annfeed.FormatError, path, "other.h5ad: obs/number", "refers to another element")


@pytest.mark.parametrize("kind", ["virtual", "external", "link"])
def test_a_file_that_is_not_given_by_path_names_no_others(tmp_path, kind):
    path = write_grid(tmp_path, whole(tmp_path / "grid.h5"))
    if kind == "external":
        replace_array(path, "X", GRID, external=str(tmp_path / "x.bin"))
    if kind == "link":
        write(make_adata(X=GRID), tmp_path)
        link(path, "layers/X", tmp_path / "grid.h5", "X")
    with (
        h5py.File(io.BytesIO(path.read_bytes())) as root,
        pytest.raises(annfeed.FormatError, match=r"X: .* only from a file on a local disk"),
    ):
        shuffle([root], tmp_path / "out.zarr")
