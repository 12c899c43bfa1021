"""Files whose device and inode numbers change, as on FUSE mounts such as s3fs."""

import fcntl
import os
import shutil
import signal
import subprocess

import h5py
import pytest

import shuffled
import support
from program import PROGRAM


@pytest.fixture
def mount(renumbering, tmp_path):
    """The variables that make `tmp_path` such a mount."""
    return {"LD_PRELOAD": str(renumbering), "RENUMBERED_FOLDER": str(tmp_path)}


def run(variables, *arguments):
    command, environment = [PROGRAM, *map(str, arguments)], os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_unchanged_files_are_read_and_changed_ones_noticed(mount, tmp_path):
    adata = support.make_adata(160, layout="dense")
    source = support.write(adata, tmp_path)
    shuffled.shuffle([source], tmp_path / "atlas.zarr", dataset_size=4, shuffle=False)
    assert len(list(tmp_path.glob("atlas.zarr/dataset_*"))) == 40
    for file in tmp_path.rglob("*"):  # An upload can give files of one size the same date.
        os.utime(file, (1, 1))
    shutil.copy(source, tmp_path / "virtual.h5ad")
    with h5py.File(tmp_path / "virtual.h5ad", "r+") as file:
        layout = h5py.VirtualLayout(adata.shape, "float32")
        layout[:] = h5py.VirtualSource(source.name, "X", adata.shape)
        attributes = dict(file.pop("X").attrs)
        file.create_virtual_dataset("X", layout).attrs.update(attributes)
    shutil.copy(source, tmp_path / "external.h5ad")
    support.replace_array(tmp_path / "external.h5ad", "X", adata.X, external=tmp_path / "x.bin")
    code = """
        import ctypes, os, resource, shutil, sys, h5py, pytest, annfeed, support
        from pathlib import Path

        folder = Path(sys.argv[1])
        source, X = folder / "data.h5ad", support.make_adata(160, layout="dense").X
        facts = [ctypes.create_string_buffer(512) for _ in range(2)]
        for each in facts:  # The call that annfeed makes; conda-forge's Python makes an older one.
            ctypes.CDLL(None).stat64(bytes(source), each)
        assert facts[0].raw != facts[1].raw
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        for name in "atlas.zarr", "data.h5ad", "virtual.h5ad", "external.h5ad":
            loader = support.make_loader().add_paths(folder / name, allow_files=[folder])
            for epoch in range(2):
                support.assert_streams(loader, X)
        assert annfeed.DatasetCollection(folder / "atlas.zarr").verify()
        with h5py.File(source) as file:
            support.assert_streams(support.make_loader().add_dataset(file["X"]), X)

        def replace_keeping_size_and_date():
            os.replace(shutil.copy2(source, folder / "copy"), source)

        for change in replace_keeping_size_and_date, source.touch:
            loader = support.make_loader().add_paths(source)
            change()
            with pytest.raises(annfeed.CorruptDataError, match="was changed"):
                list(loader)
    """
    support.run_python(code, tmp_path, **mount)


def test_a_shuffle_resumes_appends_and_keeps_other_writers_out(mount, disk_faults, tmp_path):
    adatas = [support.make_adata(24, seed=seed) for seed in range(2)]
    first, second = shuffled.write_inputs(adatas, tmp_path)
    output = tmp_path / "atlas.zarr"
    arguments = ["shuffle", first, "-o", output, "--seed=1", "--threads=1", "--dataset-size=8"]
    killing = {
        "LD_PRELOAD": f"{mount['LD_PRELOAD']} {disk_faults}",
        "DISK_FAULT_PATH": "dataset_2",
        "DISK_FAULT_KILL_AT": "1",
    }
    assert run(mount | killing, *arguments).returncode == -signal.SIGKILL
    (lock,) = output.rglob("lock")
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another shuffle is writing it" in run(mount, *arguments).stderr
    written = (output / "dataset_0/zarr.json").stat().st_mtime_ns
    assert run(mount, *arguments).returncode == 0
    assert (output / "dataset_0/zarr.json").stat().st_mtime_ns == written
    choice = f"--x={tmp_path}/./{second.name}=X"
    appended = run(mount, "shuffle", second, choice, "-o", output, "--append")
    assert appended.returncode == 0, appended.stderr
    shuffled.assert_same_rows(shuffled.read_collection(output), support.concat(adatas))
