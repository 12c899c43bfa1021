"""Tries an installed annfeed against anndata, with nothing but its declared requirements."""

import argparse
import ctypes
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

PROGRAM = Path(sys.prefix, "bin/annfeed")
ROWS = 300
# Those that annfeed uses of the libraries that every manylinux system has.
BASELINE = {"libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libstdc++", "libz"}
# Stored in the ways for which annfeed and libhdf5 must agree on addresses.
STORAGE = [
    ({}, "gzip"),
    ({"userblock_size": 1024}, "lzf"),
    ({"userblock_size": 512, "libver": ("v110", "v110")}, "gzip"),
]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def import_in_order(first, share_symbols):
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_GLOBAL if share_symbols else flags)
    importlib.import_module(first)
    assert {"annfeed", "h5py"} & sys.modules.keys() == {first}
    importlib.import_module("h5py" if first == "annfeed" else "annfeed")
    sys.setdlopenflags(flags)


def write_inputs(storage):
    import anndata
    import h5py
    import numpy as np
    import pandas as pd
    import scipy.sparse

    counts = np.random.default_rng(0).poisson(0.4, (len(storage) * ROWS, 50)).astype("float32")
    rows = np.arange(len(counts))
    obs = pd.DataFrame({"row": rows}, index=pd.Index(rows.astype(str), dtype=object))
    adata = anndata.AnnData(scipy.sparse.csr_matrix(counts), obs=obs)
    paths = [f"{number}.h5ad" for number in range(len(storage))]
    for number, (options, compression) in enumerate(storage):
        part = adata[number * ROWS : (number + 1) * ROWS].copy()
        with (
            h5py.File(paths[number], "w", **options) as file,
            anndata.settings.override(allow_write_nullable_strings=True),
        ):
            anndata.io.write_elem(file, "/", part, dataset_kwargs={"compression": compression})
    return paths, counts


def add_virtual_datasets(path):
    """Move X's arrays to another file, which the versions of libhdf5 describe differently."""
    import h5py

    with (
        h5py.File(path, "r+", libver=("earliest", "v110")) as file,
        h5py.File("X.h5", "w") as other,
    ):
        for name in list(file["X"]):
            moved = other.create_dataset(name, data=file["X"].pop(name)[...], scaleoffset=0)
            layout = h5py.VirtualLayout(moved.shape, moved.dtype)
            source = h5py.VirtualSource(moved)
            layout[::2], layout[1::2] = source[::2], source[1::2]
            file["X"].create_virtual_dataset(name, layout)


def assert_shuffled(parts, counts):
    order = []
    for X, obs in parts:
        assert (X.toarray() == counts[obs["row"]]).all()
        order += obs["row"].tolist()
    assert order != sorted(order) == list(range(len(counts)))


def assert_streams(paths, counts):
    import annfeed

    loader = annfeed.Loader(batch_size=64, chunk_size=16, preload_nchunks=8, shuffle=True, to=None)
    assert_shuffled(((batch["X"], batch["obs"]) for batch in loader.add_paths(paths)), counts)
    assert json.loads(output(PROGRAM, "bench", *paths, "--json"))["samples"] == len(counts)


def assert_anndata_reads(collection, counts):
    import anndata

    with warnings.catch_warnings(action="ignore"):  # of the unsigned indices in annbatch's layout
        adata = anndata.read_zarr(f"{collection}/dataset_0")
    assert_shuffled([(adata.X, adata.obs)], counts)


def assert_zarr_finds_the_codec(collection, counts):
    """By its entry point, in a process that has not imported annfeed."""
    code = (
        f"import sys, zarr; print(zarr.open_array('{collection}/dataset_0/X/data')[:].sum())\n"
        "assert 'annfeed.codec' in sys.modules"
    )
    assert float(output(sys.executable, "-I", "-c", code)) == counts.sum()


def assert_hidden():
    # Not zstd, of which conda-forge's Python has a copy of its own.
    for name in ["libhdf5_serial.so", "libblosc.so.1"]:
        try:
            ctypes.CDLL(name)
        except OSError:
            continue
        raise AssertionError(f"the system's {name} is within reach")


def assert_bundled_on_macos(extension):
    libraries = list((extension.parent / ".dylibs").iterdir())
    assert any(library.name.startswith("libhdf5") for library in libraries)
    for binary in [extension, *libraries]:
        needed = re.findall(r"^\t(\S+)", output("otool", "-L", binary), re.MULTILINE)
        # delocate gives each library a name of its own that starts with /DLC.
        places = "@loader_path/", "/DLC/", "/usr/lib/", "/System/"
        assert all(path.startswith(places) for path in needed), needed


def assert_bundled_on_linux(extension):
    site = extension.parents[1]
    found = dict(re.findall(r"(lib[^.]+)\S* => (\S+)", output("ldd", extension)))
    folders = {Path(found[name]).resolve().parent for name in found.keys() - BASELINE}
    assert folders == {site / "annfeed.libs"}, found
    for library in (site / "annfeed.libs").iterdir():
        assert str(library) in Path("/proc/self/maps").read_text(), library


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", help="a folder to work in")
    parser.add_argument("--first", choices=["annfeed", "h5py"], required=True, help="to import")
    parser.add_argument("--bundled", action="store_true", help="annfeed is from the wheel")
    parser.add_argument("--hidden", action="store_true", help="the system's libraries are hidden")
    arguments = parser.parse_args()
    os.chdir(tempfile.mkdtemp(dir=arguments.scratch))
    # The harsher way, which only the wheel's HDF5 is fit for: its symbols have names of their own.
    import_in_order(arguments.first, share_symbols=arguments.bundled)

    newest = [({"libver": "latest"}, "gzip")] if arguments.bundled else []
    paths, counts = write_inputs(STORAGE + newest)
    add_virtual_datasets(paths[0])
    assert_streams(paths, counts)

    sys.modules["annfeed"].DatasetCollection("package.zarr").add_adatas(paths)
    output(PROGRAM, "shuffle", *paths, "-o", "program.zarr", "--encoding", "packed")
    assert_zarr_finds_the_codec("program.zarr", counts)
    for collection in ["package.zarr", "program.zarr"]:
        assert_anndata_reads(collection, counts)
        assert_streams([collection], counts)
    if arguments.bundled:
        check = assert_bundled_on_macos if sys.platform == "darwin" else assert_bundled_on_linux
        check(Path(sys.modules["annfeed._core"].__file__).resolve())
    if arguments.hidden:
        assert_hidden()
    print(f"{arguments.first} imported first: {len(counts)} rows preshuffled and streamed exactly")


if __name__ == "__main__":
    main()
