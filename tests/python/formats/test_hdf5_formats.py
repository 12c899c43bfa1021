"""The ways that HDF5 can store an AnnData, and the ways that such a file can go wrong."""

import os
import shutil

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
from support import (
    assert_streams,
    make_adata,
    make_loader,
    quietly,
    read,
    replace_array,
    run_python,
    write,
)

FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "lzf": {"compression": "lzf"},
    "shuffle": {"shuffle": True},
    "shuffle+lzf": {"shuffle": True, "compression": "lzf"},
}
FILES = {
    "default": {},
    "v108": {"libver": ("v108", "v108")},
    "v110": {"libver": ("v110", "v110")},
    "user block": {"userblock_size": 1024},
    "v110+user block": {"libver": ("v110", "v110"), "userblock_size": 512},
    "tracked order": {"track_order": True},
}


def write_with(folder, adata, file=None, **storage):
    path = folder / "data.h5ad"
    with (
        quietly(),
        ad.settings.override(allow_write_nullable_strings=True),
        h5py.File(path, "w", **file or {}) as root,
    ):
        ad.io.write_elem(root, "/", adata, dataset_kwargs=storage)
    return path


def load(path):
    return make_loader(batch_size=64, chunk_size=25).add_paths([path])


def assert_streams_as_anndata_reads(path):
    expected = read(path)
    assert_streams(load(path), expected.X, expected.obs)


def assert_fails(kind, path, *words):
    with pytest.raises(kind) as failure:
        list(load(path))
    for word in (str(path), *words):
        assert word in str(failure.value)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("filters", FILTERS)
def test_sparse_files_stream(tmp_path, file, filters):
    path = write_with(tmp_path, make_adata(300), FILES[file], **FILTERS[filters])
    assert_streams_as_anndata_reads(path)


@pytest.mark.parametrize("file", FILES)
def test_many_small_chunks_stream(tmp_path, file):
    path = write_with(tmp_path, make_adata(1000), FILES[file], chunks=(1,))
    assert_streams_as_anndata_reads(path)


def test_the_newest_format_streams_or_is_refused_as_too_new(tmp_path):
    path = write_with(tmp_path, make_adata(300), {"libver": "latest"}, compression="gzip")
    try:
        assert_streams_as_anndata_reads(path)
    except annfeed.FormatError as error:
        if h5py.version.hdf5_version_tuple < (2,) or "too new for HDF5 1." not in str(error):
            raise


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Zstd", {}),
        ("LZ4", {}),
        ("Blosc", {}),
        ("Blosc", {"cname": "zstd", "shuffle": 2}),
        *(("Blosc", {"cname": inner}) for inner in ["blosclz", "lz4hc", "snappy", "zlib"]),
    ],
)
def test_plugin_filters_stream(tmp_path, name, settings):
    plugins = pytest.importorskip("hdf5plugin", reason="needs hdf5plugin")
    path = write(make_adata(300), tmp_path)
    matrix = read(path).X
    for part in ["data", "indices", "indptr"]:
        replace_array(
            path,
            f"X/{part}",
            getattr(matrix, part),
            chunks=(200,),
            **getattr(plugins, name)(**settings),
        )
    assert_streams_as_anndata_reads(path)


def test_chunks_that_lzf_gave_up_on_stream(tmp_path):
    X = np.random.default_rng(0).integers(0, 256, (200, 30), dtype="uint8")
    X[50:100] = 1
    path = write(make_adata(X=X), tmp_path)
    replace_array(path, "X", X, chunks=(10, 30), compression="lzf")
    with h5py.File(path) as root:
        assert {root["X"].id.get_chunk_info(i).filter_mask for i in range(20)} == {0, 1}
    assert_streams_as_anndata_reads(path)


def test_big_endian_arrays_stream(tmp_path):
    adata = make_adata(300)
    path = write(adata, tmp_path)
    replace_array(path, "X/data", adata.X.data.astype(">f4"), shuffle=True, compression="gzip")
    replace_array(path, "X/indices", adata.X.indices.astype(">i4"))
    replace_array(path, "X/indptr", adata.X.indptr.astype(">i8"), chunks=(7,))
    replace_array(path, "obs/number", np.arange(300, dtype=">i8"))
    assert_streams(load(path), adata.X, adata.obs)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("chunks", [None, (7, 400), (64, 33)])
def test_dense_matrices_stream(tmp_path, dtype, chunks):
    adata = make_adata(300, 400, layout="dense", dtype=dtype)
    path = write(adata, tmp_path)
    replace_array(path, "X", adata.X, chunks=chunks, fletcher32=chunks is not None)
    assert_streams_as_anndata_reads(path)


@pytest.mark.parametrize("file", ["default", "v110"])
@pytest.mark.parametrize("chunks", [None, (8, 2, 4, 3)])
def test_images_stream(tmp_path, file, chunks):
    images = np.random.default_rng(0).random((100, 3, 5, 7), dtype="float32")
    path = write_with(tmp_path, make_adata(100), FILES[file])
    with h5py.File(path, "r+", **FILES[file]) as root:
        root.create_dataset("obsm/images", data=images, chunks=chunks)
    assert_streams(make_loader().add_paths([path], x="obsm/images"), images)


@pytest.mark.parametrize("file", ["default", "v110"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_unwritten_tiles_are_the_fill_value(tmp_path, file, compression):
    path = write_with(tmp_path, make_adata(100, layout="dense"), FILES[file])
    with h5py.File(path, "r+", **FILES[file]) as root:
        attributes = dict(root.pop("X").attrs)
        X = root.create_dataset(
            "X", (100, 20), "f4", chunks=(4, 3), fillvalue=-1, compression=compression
        )
        X.attrs.update(attributes)
        X[60:90, 5:] = 2
        X[10:30:7, :4] = 3
    assert_streams_as_anndata_reads(path)


@pytest.mark.parametrize("filters", FILTERS)
def test_strings_of_any_length_stream(tmp_path, filters):
    notes = pd.Series(
        ["", "Zürich", "x" * 70_000] + [f"note {'é' * (i % 50)}" for i in range(2497)]
    )
    path = write_with(tmp_path, make_adata(2500, 3, obs={"note": notes}), **FILTERS[filters])
    assert_streams_as_anndata_reads(path)


def varied_tiles(dtype):
    """In tiles of 16 x 8: zeros, a constant, a narrow range, a wide one, and noise."""
    rng = np.random.default_rng(0)
    X = (rng.random((100, 20)) * 100).astype(dtype)
    X[:16], X[16:32], X[40:44] = 0, 9, 3
    limits = np.iinfo(dtype) if X.dtype.kind in "iu" else np.finfo(dtype)
    X[48, 0], X[49, 0], X[70, 9] = limits.min, limits.max, limits.max // 8
    if X.dtype.kind != "u":
        X[80:] -= 50
    return X


def assert_tiles_stream(folder, file, X, **storage):
    path = write_with(folder, make_adata(100), FILES[file])
    with h5py.File(path, "r+", **FILES[file]) as root:
        tiles = root.create_dataset("obsm/tiles", X.shape, X.dtype, chunks=(16, 8), **storage)
        tiles[:96] = X[:96]
    with h5py.File(path) as root:
        expected = root["obsm/tiles"][...].astype(X.dtype.newbyteorder("="))
    assert_streams(make_loader().add_paths([path], x="obsm/tiles"), expected)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        *((dtype, 0) for dtype in ["i1", "u2", "i4", ">i4", "i8", "u8"]),
        *[("u1", 8), (">u2", 16), ("i4", 5), ("f4", 0), ("f4", 3), (">f4", 2), ("f8", 11)],
    ],
)
@pytest.mark.parametrize(
    ("file", "storage"),
    [
        ("default", {}),
        ("default", {"compression": "lzf", "fillvalue": 3}),
        ("v110", {"compression": "gzip", "shuffle": True}),
    ],
)
def test_scaleoffset_streams(tmp_path, dtype, scale, file, storage):
    assert_tiles_stream(tmp_path, file, varied_tiles(dtype), scaleoffset=scale, **storage)


def test_a_scaleoffset_chunk_that_misstates_its_size_is_an_error(tmp_path):
    adata = make_adata()
    path = write(adata, tmp_path)
    replace_array(path, "X/indices", adata.X.indices, chunks=(100,), scaleoffset=0)
    assert_streams_as_anndata_reads(path)
    with h5py.File(path, "r+") as root:
        stored = root["X/indices"].id.read_direct_chunk((200,))[1]
        root["X/indices"].id.write_direct_chunk((200,), bytes([31]) + stored[1:])
    assert_fails(annfeed.CorruptDataError, path, "X/indices", "chunk 2")


def test_an_unknown_filter_is_named(tmp_path):
    adata = make_adata()
    path = write(adata, tmp_path)
    replace_array(path, "X/data", adata.X.data, compression=40000, allow_unknown_filter=True)
    assert_fails(annfeed.FormatError, path, "X/data", "filter 40000 (unnamed)", "write it again")


@pytest.mark.parametrize(("name", "number"), [("BZip2", 307)])
def test_plugin_filters_with_other_framings_are_named(tmp_path, name, number):
    plugins = pytest.importorskip("hdf5plugin", reason="needs hdf5plugin")
    adata = make_adata()
    path = write(adata, tmp_path)
    replace_array(path, "X/data", adata.X.data, **getattr(plugins, name)())
    assert_fails(annfeed.FormatError, path, "X/data", f"filter {number} ({name.lower()})")


@pytest.mark.parametrize(
    ("storage", "cause"), [({"fletcher32": True}, "fletcher32"), ({"compression": "gzip"}, "zlib")]
)
def test_a_damaged_chunk_is_an_error(tmp_path, storage, cause):
    adata = make_adata()
    path = write(adata, tmp_path)
    replace_array(path, "X/data", adata.X.data, chunks=(100,), **storage)
    with h5py.File(path, "r+") as root:
        stored = bytearray(root["X/data"].id.read_direct_chunk((200,))[1])
        stored[len(stored) // 2] ^= 0x10
        root["X/data"].id.write_direct_chunk((200,), bytes(stored))
    assert_fails(annfeed.CorruptDataError, path, "X/data", "chunk 2", cause)


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.9999])
def test_a_cut_file_says_so(tmp_path, kept):
    path = write(make_adata(), tmp_path)
    os.truncate(path, int(path.stat().st_size * kept))
    assert_fails(annfeed.CorruptDataError, path, "cut short")


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def replace(path):
    write(make_adata(seed=1), path.parent, name="new").replace(path)


def rewrite(path):
    write(make_adata(200, seed=1), path.parent)


@pytest.mark.parametrize("file", ["default", "v110"])
@pytest.mark.parametrize("change", [cut, replace, rewrite, os.remove])
def test_a_file_that_changes_while_open_is_an_error(tmp_path, file, change):
    path = write_with(tmp_path, make_adata(), FILES[file])
    loader = load(path)
    list(loader)
    change(path)
    with pytest.raises(annfeed.AnnfeedError, match="changed, replaced or deleted") as failure:
        list(loader)
    assert str(path) in str(failure.value)
    if change in (replace, rewrite):
        assert_streams_as_anndata_reads(path)


def test_h5py_can_write_to_a_file_that_a_loader_has_open(tmp_path):
    path = write(make_adata(), tmp_path)
    loader = load(path)
    list(loader)
    with h5py.File(path, "r+") as root:
        root["X/data"][:10] = 1000
    assert_streams_as_anndata_reads(path)


def test_a_file_that_h5py_has_open_for_writing_streams(tmp_path):
    path = write_with(tmp_path, make_adata(), FILES["v110"])
    with h5py.File(path, "r+", **FILES["v110"]):
        assert_streams(load(path), make_adata().X)


def test_another_hdf5_in_the_place_of_ours_is_not_blamed_on_the_file(tmp_path):
    code = """
        import os, sys
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_GLOBAL)
        import h5py
        sys.setdlopenflags(flags)
        import annfeed
        try:
            print(annfeed.Loader().add_paths(sys.argv[1]).n_obs)
        except annfeed.errors.StorageError as error:
            print(error)
    """
    printed = run_python(code, write(make_adata(7), tmp_path))
    theirs = "{}.{}".format(*h5py.version.hdf5_version_tuple)
    assert printed == "7" or f"gives it {theirs}; load h5py without RTLD_GLOBAL" in printed


def test_more_files_than_descriptors(tmp_path):
    first = write_with(tmp_path, make_adata(4, 5), FILES["v110"])
    for number in range(1, 400):
        shutil.copy(first, tmp_path / f"{number}.h5ad")
    code = """
        import pathlib, resource, sys
        import scipy.sparse as sp
        from support import assert_streams, make_loader, read

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        paths = sorted(pathlib.Path(sys.argv[1]).iterdir())
        X = sp.vstack([read(paths[0]).X] * len(paths), format="csr")
        assert_streams(make_loader(batch_size=500, preload_nchunks=200).add_paths(paths), X)
        print(X.shape[0])
    """
    assert run_python(code, tmp_path) == "1600"
