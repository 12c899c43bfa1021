"""HDF5 arrays whose values lie elsewhere, in virtual datasets."""

import os

import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
from program import run
from shuffled import assert_same_obs, assert_same_rows, read_collection, shuffle
from support import assert_streams, make_adata, make_loader, read, write

V110 = {"libver": ("earliest", "v110")}
GRID = np.arange(60 * 12, dtype="float32").reshape(60, 12)
ALL = np.s_[...]


def load(path, **arguments):
    return make_loader(batch_size=64, chunk_size=25).add_paths([path], **arguments)


def assert_fails(kind, path, *words, **arguments):
    with pytest.raises(kind) as failure:
        list(load(path, **arguments))
    for word in (str(path), *words):
        assert word in str(failure.value)


def store(path, name, values, **storage):
    with h5py.File(path, "a", **V110) as root:
        root.create_dataset(name, data=values, **storage)


def make_virtual(path, name, shape, dtype, mappings, fill=None):
    """Each mapping is (region, file, dataset, its shape, its region). Attributes are kept."""
    layout = h5py.VirtualLayout(shape, dtype)
    for region, file, dataset, source_shape, source_region in mappings:
        source = h5py.VirtualSource(str(file), dataset, source_shape)
        layout[region] = source if source_region is ALL else source[source_region]
    with h5py.File(path, "a", **V110) as root:
        attributes = dict(root.pop(name).attrs) if name in root else {}
        root.create_virtual_dataset(name, layout, fill).attrs.update(attributes)


def arrays_of(path):
    with h5py.File(path) as root:
        names = []
        root.visit(names.append)
        return {
            name: root[name][...]
            for name in names
            if isinstance(root[name], h5py.Dataset) and root[name].shape
        }


def scatter(path, files, **storage):
    """Move each array of a file into the files so named, in unequal parts."""
    for name, values in arrays_of(path).items():
        edges = [0, len(values) // 3, len(values)]
        mappings = []
        for file, first, end in zip(files, edges, edges[1:], strict=False):
            part, dataset = values[first:end], f"uns/parts/{name}/{first}-{end}"
            store(path if file == "." else path.parent / file, dataset, part, **storage)
            mappings.append((np.s_[first:end], file, dataset, part.shape, ALL))
        make_virtual(path, name, values.shape, values.dtype, mappings)


def make_rich(n_obs=300, n_var=20, **matrix):
    obs = {
        "label": pd.Categorical(np.random.default_rng(0).choice(["B", "NK", "T"], n_obs)),
        "number": np.arange(n_obs),
        "flag": np.arange(n_obs) % 3 == 0,
        "note": [f"{'é' * (row % 7)}{row}" * (row % 5) for row in range(n_obs)],
    }
    return make_adata(n_obs, n_var, obs=obs, **matrix)


def write_grid(folder, mappings, dtype="float32", fill=None, **storage):
    """Return a file whose X, of GRID's shape, is virtual; "grid.h5" holds GRID as "x"."""
    store(folder / "grid.h5", "x", GRID, **storage)
    path = write(make_adata(X=GRID), folder)
    make_virtual(path, "X", GRID.shape, dtype, mappings, fill)
    return path


def whole(file="grid.h5", dataset="x"):
    return [(ALL, file, dataset, GRID.shape, ALL)]


def assert_streams_as_h5py_reads(path, **arguments):
    with h5py.File(path) as root:
        X = root["X"][...]
    assert_streams(load(path, **arguments), X.astype(X.dtype.newbyteorder("=")))
    return X


@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("where", ["same", "relative", "absolute"])
def test_a_file_of_virtual_datasets_streams(tmp_path, layout, compression, where):
    adata = make_rich(layout=layout)
    path = write(adata, tmp_path)
    (tmp_path / "below").mkdir()
    files = {
        "same": [".", "."],
        "relative": ["a.h5", "below/../below/b.h5"],
        "absolute": [tmp_path / "below/a.h5", tmp_path / "b.h5"],
    }
    scatter(path, files[where], compression=compression)
    assert_streams(load(path), adata.X, read(path).obs)


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_virtual_datasets_of_many_chunks_are_shuffled_and_verified(tmp_path, layout):
    adata = make_rich(3000, 200, layout=layout)
    path = write(adata, tmp_path)
    expected = read(path)
    scatter(path, ["a.h5", "b.h5"], compression="lzf")
    assert_streams(load(path), adata.X, expected.obs)
    assert "virtual" in run("info", path).stdout
    run("verify", path)
    shuffle([path], tmp_path / "out.zarr")
    result = read_collection(tmp_path / "out.zarr")
    assert_same_rows(result, expected)
    assert_same_obs(result, expected)
    (tmp_path / "b.h5").unlink()
    failure = run("verify", path, status=1)
    assert "b.h5: no such file" in failure.stdout + failure.stderr


REGIONS = {
    "gaps": [(np.s_[5:20], np.s_[40:55]), (np.s_[30:31, 2:5], np.s_[0:1, 0:3])],
    "columns": [(np.s_[:, :5], np.s_[:, 7:]), (np.s_[:, 5:], np.s_[:, :7])],
    "interleaved": [(np.s_[::2], np.s_[:30]), (np.s_[1::2], np.s_[30:])],
    "strided": [(np.s_[3:23, 1::3], np.s_[::3, 2:10:2])],
    "blocks": [(np.s_[:12], h5py.MultiBlockSlice(start=1, stride=7, count=4, block=3))],
    "listed rows": [(np.s_[[0, 1, 7, 30, 59], :], np.s_[[2, 9, 10, 11, 40], :])],
    "listed columns": [(np.s_[:, 2:6], np.s_[:, [0, 1, 5, 11]])],
    "reshaped": [(np.s_[:10, :6], np.s_[20:25])],
    "overlapping": [(np.s_[:40], np.s_[20:]), (np.s_[10:30, 3:], np.s_[:20, :9])],
    "empty": [(np.s_[5:5], np.s_[7:7]), (np.s_[:9], np.s_[1:10])],
    "none": [],
}


@pytest.mark.parametrize("regions", REGIONS)
@pytest.mark.parametrize("storage", [{}, {"chunks": (7, 5), "compression": "gzip"}])
def test_regions_are_mapped_as_by_h5py(tmp_path, regions, storage):
    mappings = [(to, "grid.h5", "x", GRID.shape, source) for to, source in REGIONS[regions]]
    assert_streams_as_h5py_reads(write_grid(tmp_path, mappings, fill=-1, **storage))


def test_random_regions_over_many_chunks_are_mapped_as_by_h5py(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.random((400, 900))
    store(tmp_path / "values.h5", "x", values, chunks=(9, 70))

    def rows(count):
        if rng.random() < 0.5:
            return sorted(rng.choice(400, count, replace=False).tolist())
        step = int(rng.integers(1, 400 // count + 1))
        first = int(rng.integers(400 - (count - 1) * step))
        return slice(first, first + (count - 1) * step + 1, step)

    mappings = [
        ((rows(count), np.s_[1::3]), "values.h5", "x", values.shape, (rows(count), np.s_[:600:2]))
        for count in rng.integers(2, 150, 12).tolist()
    ]
    path = write(make_adata(X=values), tmp_path)
    make_virtual(path, "X", values.shape, values.dtype, mappings, 7)
    assert_streams_as_h5py_reads(path)


def test_images_stacked_from_files_stream(tmp_path):
    images = np.random.default_rng(0).random((20, 3, 5, 7), dtype="float32")
    for row, image in enumerate(images):
        store(tmp_path / f"{row}%.h5", "image", image, chunks=(2, 2, 4))
    path = write(make_adata(20), tmp_path)
    mappings = [(row, f"{row}%%.h5", "image", images.shape[1:], ALL) for row in range(20)]
    make_virtual(path, "obsm/images", images.shape, images.dtype, mappings)
    assert_streams(load(path, x="obsm/images"), images)


@pytest.mark.parametrize("dtype", [h5py.string_dtype(), "S4"])
def test_unmapped_strings_are_the_fill_value(tmp_path, dtype):
    path = write(make_rich(3000, 2), tmp_path)
    store(tmp_path / "notes.h5", "x", np.array([b"a", b"", b"long"] * 20, dtype))
    make_virtual(
        path, "obs/number", (3000,), dtype, [(np.s_[990:1110:2], "notes.h5", "x", 60, ALL)]
    )
    with h5py.File(path, "r+") as root:
        root["obs/number"].attrs["encoding-type"] = "string-array"
    expected = read(path)
    assert set(expected.obs["number"]) == {"a", "", "long"}
    assert_streams(load(path), expected.X, expected.obs)


@pytest.mark.parametrize(
    ("source", "virtual"), [("u2", "i8"), (">i4", "f4"), ("f8", "f4"), ("f4", ">f8"), ("f2", "f4")]
)
def test_sources_of_another_type_are_converted(tmp_path, source, virtual):
    store(tmp_path / "other.h5", "x", (GRID / 3).astype(source))
    assert_streams_as_h5py_reads(write_grid(tmp_path, whole("other.h5"), virtual))


def test_a_source_that_would_be_clipped_is_refused(tmp_path):
    path = write_grid(tmp_path, whole(), "uint8")
    assert_fails(annfeed.FormatError, path, "grid.h5: x", "(float32) may not fit", "(uint8)")


def test_sources_are_found_where_libhdf5_finds_them(tmp_path, monkeypatch):
    for folder in ["made", "links", "work"]:
        (tmp_path / folder).mkdir()
    path = write_grid(tmp_path / "made", whole(tmp_path / "made/grid.h5"))
    path = path.parent.rename(tmp_path / "moved") / path.name
    # But not by the last part of an absolute name, which another file may share.
    assert_fails(FileNotFoundError, path, "made/grid.h5: no such file")
    make_virtual(path, "X", GRID.shape, GRID.dtype, whole())
    (tmp_path / "links/data.h5ad").symlink_to(path)
    assert (assert_streams_as_h5py_reads(tmp_path / "links/data.h5ad") == GRID).all()
    monkeypatch.chdir(tmp_path / "work")
    store("grid.h5", "x", -GRID)
    assert (assert_streams_as_h5py_reads(path) == GRID).all()
    (path.parent / "grid.h5").unlink()
    assert (assert_streams_as_h5py_reads(path, allow_files=".") == -GRID).all()


def test_a_missing_source_is_an_error_and_no_fill_value(tmp_path):
    path = write_grid(tmp_path, whole("gone.h5"))
    assert_fails(FileNotFoundError, path, ": X: ", f"{tmp_path}/gone.h5: no such file")
    (tmp_path / "gone.h5").symlink_to("gone.h5")
    assert_fails(OSError, path, ": X: ", f"{tmp_path}/gone.h5", "symbolic links")
    make_virtual(path, "X", GRID.shape, GRID.dtype, whole(dataset="gone"))
    assert_fails(annfeed.FormatError, path, ": X: ", "grid.h5: gone: ", "it is missing")


@pytest.mark.parametrize(
    ("region", "cause"), [(ALL, "708 items for a region of 720"), (np.s_[0:60:1], "outside")]
)
def test_a_source_that_has_shrunk_is_an_error(tmp_path, region, cause):
    store(tmp_path / "short.h5", "x", GRID[:-1])
    path = write_grid(tmp_path, [(ALL, "short.h5", "x", GRID.shape, region)])
    assert_fails(annfeed.CorruptDataError, path, "short.h5: x", cause)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (lambda path: path.write_bytes(b"text" * 1000), "HDF5 cannot read it"),
    ],
)
def test_a_source_that_is_no_hdf5_file_is_an_error(tmp_path, make, cause):
    path = write_grid(tmp_path, whole("odd"))
    make(tmp_path / "odd")
    assert_fails(annfeed.AnnfeedError, path, f"{tmp_path}/odd: ", cause)


@pytest.mark.parametrize("changed", ["grid.h5", "data.h5ad"])
def test_a_source_or_mapping_that_changes_while_open_is_an_error(tmp_path, changed):
    loader = load(write_grid(tmp_path, whole()))
    list(loader)
    store(tmp_path / changed, "more", GRID)
    with pytest.raises(annfeed.AnnfeedError, match=f"{changed}: .*changed, replaced or deleted"):
        list(loader)


def test_virtual_datasets_nest_to_a_limit(tmp_path):
    path = write_grid(tmp_path, whole())
    for depth in range(1, 9):
        below = whole("nest.h5", f"x{depth - 1}") if depth > 1 else whole()
        make_virtual(tmp_path / "nest.h5", f"x{depth}", GRID.shape, GRID.dtype, below)
    make_virtual(path, "X", GRID.shape, GRID.dtype, whole("nest.h5", "x7"))
    assert_streams(load(path), GRID)
    make_virtual(path, "X", GRID.shape, GRID.dtype, whole("nest.h5", "x8"))
    assert_fails(annfeed.FormatError, path, "nested more than 8 deep")


@pytest.mark.parametrize("file", [".", "loop.h5"])
def test_a_cycle_is_an_error(tmp_path, file):
    make_virtual(tmp_path / "loop.h5", "X", GRID.shape, GRID.dtype, whole("data.h5ad", "X"))
    path = write_grid(tmp_path, whole(file, "X"))
    assert_fails(annfeed.CorruptDataError, path, "among its own sources")


def test_mappings_that_multiply_are_refused(tmp_path):
    path = write_grid(tmp_path, whole("nest.h5", "x5") * 50)
    for depth in range(1, 6):
        below = whole(".", f"x{depth - 1}") if depth > 1 else whole()
        make_virtual(tmp_path / "nest.h5", f"x{depth}", GRID.shape, GRID.dtype, below * 50)
    assert_fails(annfeed.FormatError, path, "more than 100000 mappings")


def test_too_many_mappings_are_refused_before_libhdf5_decodes_them(tmp_path):
    path = write_grid(tmp_path, whole())
    content = bytearray(path.read_bytes())
    count = content.index(b"grid.h5") - 8
    content[count : count + 8] = (100_001).to_bytes(8, "little")
    path.write_bytes(content)
    assert_fails(annfeed.AnnfeedError, path, ": X: ", "more than 100000")


@pytest.mark.parametrize("kind", ["unlimited", "not the same columns"])
def test_other_regions_are_refused(tmp_path, kind):
    path = write_grid(tmp_path, whole())
    space = h5py.h5s.create_simple(GRID.shape, (h5py.h5s.UNLIMITED, 12))
    if kind == "unlimited":
        space.select_hyperslab((0, 0), (1, 1), block=(h5py.h5s.UNLIMITED, 12))
    else:
        space.select_hyperslab((0, 0), (5, 5))
        space.select_hyperslab((3, 3), (5, 5), op=h5py.h5s.SELECT_OR)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"grid.h5", b"x", space)
    with h5py.File(path, "r+", **V110) as root:
        del root["X"]
        h5py.h5d.create(root.id, b"X", h5py.h5t.NATIVE_FLOAT, space, creation)
    assert_fails(annfeed.FormatError, path, ": X: ", kind, "write it again")


@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize("part", ["mappings", "free space", "name"])
def test_a_damaged_heap_is_refused_before_libhdf5_reads_it(tmp_path, libver, part):
    store(tmp_path / "grid.h5", "x", GRID)
    path = write(make_adata(X=GRID), tmp_path)
    with h5py.File(path, "r+", libver=(libver, "v110")) as root:
        del root["X"]
        if part == "name":
            root.create_dataset("X", data=GRID, external=[(tmp_path / "x.bin", 0xABCD, 9999)])
        else:
            layout = h5py.VirtualLayout(GRID.shape, GRID.dtype)
            layout[:] = h5py.VirtualSource("grid.h5", "x", GRID.shape)
            root.create_virtual_dataset("X", layout)
    assert_streams(load(path, allow_files=tmp_path), GRID)
    content = bytearray(path.read_bytes())
    if part == "name":
        content[content.index((0xABCD).to_bytes(8, "little")) - 4] = 0x7F
    elif part == "mappings":
        content[content.index(b"grid.h5") - 8] = 0x7F  # Their number.
    else:
        start = content.index(b"grid.h5") - 9
        end = start + -(-int.from_bytes(content[start - 8 : start], "little") // 8) * 8
        content[end : end + 16] = bytes(16)
    path.write_bytes(content)
    cause = "name of an external file" if part == "name" else "list of its sources"
    assert_fails(annfeed.CorruptDataError, path, ": X: ", cause)
