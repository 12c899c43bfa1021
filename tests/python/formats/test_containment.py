"""An input makes annfeed read no other file that the user did not mean it to."""

import hashlib
import json
import os
import pickle
import shutil
import zipfile

import anndata as ad
import h5py
import numpy as np
import pytest
import zarr

import annfeed
from annfeed.errors import RefusedError
from program import run
from shuffled import read_collection, shuffle
from support import assert_streams, make_adata, make_loader, replace_array, write
from test_hdf5_elsewhere import GRID, load, make_virtual, store, whole
from test_hdf5_external import link

KINDS = ["virtual", "link", "raw"]


@pytest.fixture
def downloads(tmp_path):
    (tmp_path / "downloads").mkdir()
    return tmp_path / "downloads"


@pytest.fixture
def private(tmp_path):
    """A folder whose name begins as that of the downloads does."""
    folder = tmp_path / "downloads-private"
    folder.mkdir()
    store(folder / "grid.h5", "x", GRID)
    GRID.tofile(folder / "grid.bin")
    return folder


def write_pointer(folder, kind, target):
    """Return a file whose X is the grid in the folder of that name."""
    path = write(make_adata(X=GRID * 0), folder)
    if kind == "virtual":
        make_virtual(path, "X", GRID.shape, GRID.dtype, whole(f"{target}/grid.h5"))
    elif kind == "link":
        link(path, "X", f"{target}/grid.h5", "x")
    else:
        with h5py.File(path, "r+") as root:
            del root["X"]
            root.create_dataset("X", GRID.shape, GRID.dtype, external=f"{target}/grid.bin")
    return path


def assert_refused(call, *words):
    with pytest.raises(RefusedError) as failure:
        call()
    for word in (*words, "allow_files="):
        assert str(word) in str(failure.value)


def assert_holds_grid(output):
    X = read_collection(output).X
    np.testing.assert_array_equal(X[np.argsort(X[:, 0])], GRID)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["absolute", "dots", "symbolic link"])
def test_a_file_outside_is_read_only_if_allowed(tmp_path, downloads, private, kind, way):
    (downloads / "below").symlink_to(private)
    names = {"absolute": private, "dots": f"../{private.name}", "symbolic link": "below"}
    path, output = write_pointer(downloads, kind, names[way]), tmp_path / "out.zarr"
    assert_refused(lambda: load(path), path, ": X: ", private / "grid.")
    assert_refused(lambda: load(path, allow_files=str(downloads)), private)
    assert_refused(lambda: shuffle([path], output), path, ": X: ", private / "grid.")
    assert annfeed.DatasetCollection(output).is_empty
    assert_streams(load(path, allow_files=[downloads / "below"]), GRID)
    shuffle([path], output, allow_files=[downloads, tmp_path])
    assert_holds_grid(output)


def test_raw_storage_needs_allowing_even_beside_the_file(private):
    path = write_pointer(private, "raw", ".")
    assert_refused(lambda: load(path), private / "grid.bin", "raw storage")
    assert_streams(load(path, allow_files=private), GRID)


def test_a_link_to_the_file_does_not_open_the_links_folder(tmp_path, downloads, private):
    (tmp_path / "data.h5ad").symlink_to(write_pointer(downloads, "virtual", private))
    assert_refused(lambda: load(tmp_path / "data.h5ad"), private)


@pytest.mark.parametrize("first", KINDS[:2])
@pytest.mark.parametrize("second", KINDS)
def test_a_chain_of_files_gets_no_further_than_its_first(downloads, private, first, second):
    shared = private.with_name("shared")
    shared.mkdir()
    middle = write_pointer(shared, second, private).rename(shared / "grid.h5")
    with h5py.File(middle, "r+") as root:
        root.move("X", "x")
    path = write_pointer(downloads, first, shared)
    assert_refused(lambda: load(path, allow_files=[shared]), path, middle, private)
    assert_streams(load(path, allow_files=[shared, private]), GRID)


def test_a_pickled_loader_keeps_what_was_allowed_and_no_more(downloads, private, monkeypatch):
    path = write_pointer(downloads, "virtual", "below")
    shutil.copytree(private, downloads / "below")
    plain = pickle.dumps(load(path))
    shutil.rmtree(downloads / "below")
    (downloads / "below").symlink_to(private)
    monkeypatch.chdir(private)
    allowing = pickle.dumps(load(path, allow_files="."))
    monkeypatch.chdir(downloads)
    assert_streams(pickle.loads(allowing), GRID)
    assert_refused(lambda: list(pickle.loads(plain)), private)


@pytest.mark.parametrize("kind", KINDS)
def test_a_callback_is_given_no_file_that_reaches_further(tmp_path, downloads, private, kind):
    path, output = write_pointer(downloads, kind, private), tmp_path / "out.zarr"
    assert_refused(lambda: shuffle([path], output, load_adata=read_x), private)
    shuffle([path], output, load_adata=read_x, allow_files=[private])
    assert_holds_grid(output)


def read_x(path):
    with h5py.File(path) as file:
        return ad.AnnData(file["X"][...])


def test_a_callback_may_read_a_linked_frame_only_from_the_files_folder(
    tmp_path, downloads, private
):
    path, output = write(make_adata(X=GRID), downloads), tmp_path / "out.zarr"
    for folder in private, downloads:
        write(make_adata(X=GRID), folder, name="notes")
    link(path, "obs", f"{private}/notes.h5ad", "obs")
    assert_refused(lambda: shuffle([path], output, load_adata=ad.read_h5ad), private)
    link(path, "obs", "notes.h5ad", "obs")
    shuffle([path], output, load_adata=ad.read_h5ad)
    assert_holds_grid(output)


@pytest.mark.parametrize("kind", KINDS)
def test_objects_that_are_backed_by_the_file_reach_no_further(tmp_path, downloads, private, kind):
    path, output = write_pointer(downloads, kind, private), tmp_path / "out.zarr"
    adata = ad.read_h5ad(path, backed="r")
    root = adata.file["/"]
    assert_refused(lambda: make_loader().add_adata(adata), private)
    assert_refused(lambda: shuffle([adata[5:]], output), private)
    assert_refused(lambda: shuffle([root], output), private)
    assert_refused(lambda: shuffle([path], output, load_adata=lambda _: adata), private)
    if kind != "link":  # which the user has followed in taking the object
        assert_refused(lambda: make_loader().add_dataset(root["X"]), private)
    for loader in (
        make_loader().add_adata(adata, allow_files=[private]),
        make_loader().add_dataset(root["X"], allow_files=[private]),
    ):
        assert_streams(pickle.loads(pickle.dumps(loader)), GRID)
    shuffle([adata], output, allow_files=[private])
    assert_holds_grid(output)


@pytest.mark.parametrize("kind", KINDS)
def test_lazy_objects_reach_no_further(tmp_path, downloads, private, kind):
    pytest.importorskip("xarray", reason="needs xarray")
    pytest.importorskip("dask.array", reason="needs Dask")
    path, output = write_pointer(downloads, kind, private), tmp_path / "out.zarr"
    with h5py.File(path, "r+") as root:
        root["X"].attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    adata = ad.experimental.read_lazy(path)
    objects = [adata, adata[5:]]
    if kind != "link":  # which the user has followed in taking the part
        file = h5py.File(path)
        objects += [ad.experimental.read_lazy(file), ad.AnnData(adata.X * 2), ad.AnnData(file["X"])]
    for each in objects:
        assert_refused(lambda each=each: shuffle([each], output), private)
    shuffle([adata], output, allow_files=[private])
    assert_holds_grid(output)


@pytest.mark.parametrize("kind", KINDS)
def test_a_group_within_a_file_is_not_copied_with_what_it_names(downloads, private, kind):
    with h5py.File(write_pointer(downloads, kind, private), "r+") as root:
        for name in "obs", "var":
            root.move(name, f"inner/{name}")
        root["inner/X"] = h5py.SoftLink("/X")
        with pytest.raises(annfeed.FormatError, match="X: its values lie in other files"):
            shuffle([root["inner"]], downloads / "out.zarr")


@pytest.mark.parametrize("command", ["info", "verify", "bench", "tune", "shuffle"])
def test_each_command_takes_allowed_folders(tmp_path, downloads, private, command):
    extra = {"shuffle": ["-o", tmp_path / "out.zarr"], "tune": ["--seconds", 2]}.get(command, [])
    call = [command, write_pointer(downloads, "raw", private), *extra]
    assert f"{private}/grid.bin: it is not read" in run(*call, status=1).stderr
    run(*call, "--allow-files", private, "--allow-files", downloads)


def test_a_data_module_takes_allowed_folders(downloads, private):
    pytest.importorskip("lightning", reason="needs lightning")
    from annfeed.lightning import DataModule

    path = write_pointer(downloads, "virtual", private)
    assert_refused(lambda: DataModule(path), private)
    assert DataModule(path, allow_files=[private]).n_obs == len(GRID)


def test_an_allowed_folder_must_exist(downloads):
    with pytest.raises(FileNotFoundError, match=r"allow_files: .*typo"):
        load(write(make_adata(), downloads), allow_files=[downloads / "typo"])


def write_store(folder):
    path = write(make_adata(X=GRID), folder, "zarr3")
    replace_array(path, "X", GRID, chunks=GRID.shape, compressors=None)
    return path


def chunk_of(path):
    (chunk,) = (file for file in (path / "X").rglob("*") if file.is_file() and file.name[0] == "0")
    return chunk


@pytest.mark.parametrize("part", ["chunk", "X", "obs"])
def test_a_link_out_of_a_store_is_followed_only_if_allowed(tmp_path, downloads, private, part):
    path, output = write_store(downloads), tmp_path / "out.zarr"
    inner = chunk_of(path) if part == "chunk" else path / part
    inner.symlink_to(inner.rename(private / "moved"))
    assert_refused(lambda: list(load(path)), path, inner.relative_to(path), private / "moved")
    assert_refused(lambda: shuffle([path], output), private / "moved")
    assert_streams(load(path, allow_files=[private]), GRID)
    shuffle([path], output, allow_files=[private])
    assert_holds_grid(output)


@pytest.mark.parametrize("is_h5ad", [False, True])
def test_a_link_out_of_a_collection_is_followed_only_if_allowed(downloads, private, is_h5ad):
    path = downloads / "atlas"
    annfeed.DatasetCollection(path, is_collection_h5ad=is_h5ad).add_adatas(make_adata(X=GRID))
    (dataset,) = path.glob("dataset_*")
    dataset.symlink_to(dataset.rename(private / "moved"))
    plain = annfeed.DatasetCollection(path, is_collection_h5ad=is_h5ad)
    assert_refused(plain.obs, private / "moved")
    assert_refused(plain.verify, private / "moved")
    allowing = annfeed.DatasetCollection(path, is_collection_h5ad=is_h5ad, allow_files=[private])
    assert allowing.verify()
    assert sum(len(batch["X"]) for batch in make_loader().use_collection(allowing)) == len(GRID)


def test_an_append_does_not_carry_over_what_a_link_leads_to(downloads, private):
    path = downloads / "atlas.zarr"
    shuffle([make_adata(X=GRID)], path)
    group = zarr.open_group(path / "dataset_0/uns", mode="r+", use_consolidated=False)
    added = group.create_array(
        "added", data=GRID.ravel() * 0 + 1, chunks=(GRID.size,), compressors=None
    )
    added.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    (path / "dataset_0/uns/added/c/0").unlink()
    (path / "dataset_0/uns/added/c/0").symlink_to(private / "grid.bin")
    assert_refused(lambda: shuffle([make_adata(X=-GRID, seed=1)], path), private / "grid.bin")
    assert len(annfeed.DatasetCollection(path).obs()) == len(GRID)


LINKED_STORES = {
    "git-annex": lambda key, digest: f".git/annex/objects/Xj/4P/SHA256E-s9--{digest}.json",
    "DVC": lambda key, digest: f"cache/files/md5/{digest[:2]}/{digest[2:32]}",
    "Hugging Face": lambda key, digest: f"blobs/{digest[:40]}",
    "cp -rs": lambda key, digest: f"original.zarr/{key}",
    "within": lambda key, digest: f"downloads/data.zarr3/.kept/{digest[:8]}",
}


@pytest.mark.parametrize("tool", LINKED_STORES)
def test_a_store_that_is_made_of_links_streams(tmp_path, downloads, private, tool):
    path = write_store(downloads)
    for file in [file for file in path.rglob("*") if file.is_file()]:
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        target = tmp_path / LINKED_STORES[tool](file.relative_to(path), digest)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.symlink_to(os.path.relpath(file.rename(target), file.parent))
    assert_streams(load(path), GRID)
    # A private file that the same tool keeps cannot be had by its usual name.
    chunk = chunk_of(path)
    (private / "kept").symlink_to((private / "grid.bin").rename(private / ("f" * 40)))
    chunk.unlink()
    chunk.symlink_to(private / "kept")
    assert_refused(lambda: list(load(path)), private)


@pytest.mark.parametrize("attribute", ["column-order", "_index"])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_name_in_a_store_does_not_lead_out_of_it(downloads, private, attribute, zipped):
    path = write_store(downloads)
    write(make_adata(X=GRID), private, "zarr3")
    name = f"../../../{private.name}/data.zarr/obs/_index"
    (path / "zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    document = json.loads((path / "obs/zarr.json").read_text())
    document["attributes"][attribute] = name if attribute == "_index" else [name]
    (path / "obs/zarr.json").write_text(json.dumps(document))
    if zipped:
        path = shutil.make_archive(path, "zip", path)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(f"obs/{name}/zarr.json", "{}")
    with pytest.raises(annfeed.AnnfeedError, match=r'has a "\.\." part'):
        shuffle([path], downloads / "out.zarr")
