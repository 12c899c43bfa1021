"""What a batch is made of, and whose it is."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import support
from annfeed import _core
from support import assert_streams, make_adata, make_loader, make_matrix, order_of, write


def owner_of(array):
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array


def test_a_batch_has_annbatchs_keys_and_types(tmp_path):
    adata = make_adata()
    batch = next(iter(make_loader().add_paths(write(adata, tmp_path))))
    assert list(batch) == ["X", "obs", "var", "index"]
    assert type(batch["X"]) is sp.csr_matrix
    assert batch["X"].indices.dtype == batch["X"].indptr.dtype == np.int32
    assert batch["index"].dtype == np.int64
    assert list(batch["var"].index) == list(adata.var_names)


def test_what_was_not_given_or_asked_for_is_none():
    batch = next(iter(annfeed.Loader().add_dataset(np.ones((3, 2)))))
    assert batch["X"].shape == (1, 2)
    assert (batch["obs"], batch["var"], batch["index"]) == (None, None, None)


def test_a_sparse_batch_is_a_whole_scipy_matrix():
    X = make_matrix(30, 9)
    batch = next(iter(make_loader(shuffle=False).add_dataset(X)))["X"]
    assert repr(batch) == repr(X[:8])
    support.assert_same_matrix(pickle.loads(pickle.dumps(batch)), X[:8])
    support.assert_same_matrix(batch @ batch.T, X[:8] @ X[:8].T)
    support.assert_same_matrix(sp.vstack([batch[2:, ::2]] * 2), sp.vstack([X[2:8, ::2]] * 2))


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_x_lies_in_the_librarys_buffers(layout):
    for batch in make_loader().add_dataset(make_matrix(50, 20, layout=layout)):
        X = batch["X"]
        for array in [X.data, X.indices, X.indptr] if layout == "csr" else [X]:
            assert type(owner_of(array)) is _core.Buffer
            assert array.ctypes.data % 64 == 0
            assert array.flags.writeable
        assert batch["index"].flags.owndata


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_torch_batches_equal_the_rows_and_share_the_buffers(torch, layout, monkeypatch):
    X = make_matrix(50, 20, layout=layout)
    shared = set()
    from_numpy = torch.from_numpy

    def note_address(array):
        assert type(owner_of(array)) is _core.Buffer
        shared.add(array.ctypes.data)
        return from_numpy(array)

    monkeypatch.setattr(torch, "from_numpy", note_address)
    for batch in list(make_loader(to="torch").add_dataset(X)):
        tensor = batch["X"]
        assert tensor.layout == (torch.sparse_csr if layout == "csr" else torch.strided)
        assert tensor.dtype == torch.float32
        np.testing.assert_array_equal(tensor.to_dense().numpy(), support.dense(X[batch["index"]]))
        parts = [tensor]
        if layout == "csr":
            parts = [tensor.values(), tensor.col_indices(), tensor.crow_indices()]
        assert {part.data_ptr() for part in parts} <= shared


def test_sparse_float16_is_widened_for_scipy():
    X = make_matrix(30, 9, dtype="float16")
    assert_streams(make_loader().add_dataset(X), make_matrix(30, 9, dtype="float32"))


def test_sparse_float16_is_kept_for_torch(torch):
    loader = make_loader(to="torch", shuffle=False).add_dataset(make_matrix(8, 9, dtype="float16"))
    [batch] = loader
    assert batch["X"].dtype == torch.float16
    np.testing.assert_array_equal(batch["X"].values().numpy(), make_matrix(8, 9).data)


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_batches_outlive_their_loader_and_later_epochs(layout, file_format, tmp_path):
    adata = make_adata(200, layout=layout)
    loader = make_loader().add_paths(write(adata, tmp_path, file_format))
    batches = list(loader)
    for batch in loader:
        (batch["X"].data if layout == "csr" else batch["X"])[...] = -1
    del loader, batch
    gc.collect()
    assert_streams(batches, adata.X, adata.obs)


@pytest.mark.parametrize("stored", [True, False])
def test_writing_to_a_batch_changes_nothing_else(stored, tmp_path):
    adata = make_adata(40)
    expected = adata.copy()
    loader = make_loader()
    loader.add_paths(write(adata, tmp_path)) if stored else loader.add_adata(adata)
    first, *others = loader
    first["X"].data[:] = 0
    first["index"][:] = 0
    first["obs"].iloc[:, 1] = -1
    first["obs"].loc[:, "label"] = "B"
    first["obs"]["new"] = 1
    first["obs"].index.name = first["obs"].columns.name = "renamed"
    assert first["obs"]["number"].tolist() == [-1] * 8
    support.assert_batches_hold(others, expected.X, expected.obs)
    assert_streams(loader, expected.X, expected.obs)


def test_an_iterator_holds_no_batch_that_it_has_handed_out():
    batches = iter(make_loader().add_adata(make_adata(layout="dense")))
    batch = next(batches)
    labels = batch["obs"], batch["index"]
    matrix = weakref.ref(batch["X"])
    del batch
    assert matrix() is None
    assert len(labels[0]) == len(labels[1]) == 8


def test_names_that_are_not_utf8_are_escaped(tmp_path):
    path = write(make_adata(2, obs={"note": ["first", "MARKER"]}), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"MARKER", b"caf\xe9\xff!"))
    [batch] = make_loader(shuffle=False).add_paths(path)
    assert batch["obs"]["note"].tolist() == ["first", r"caf\xe9\xff!"]
    assert batch["obs"]["note"].dtype == pd.Series(["text"]).dtype


def test_the_order_depends_on_neither_threads_nor_format(tmp_path):
    adata = make_adata(300)
    orders = [order_of(make_loader(threads=1).add_adata(adata))]
    for file_format in support.FORMATS:
        path = write(adata, tmp_path, file_format)
        orders += [order_of(make_loader(threads=threads).add_paths(path)) for threads in (1, 4)]
    assert orders[0] != sorted(orders[0])
    assert all(order == orders[0] for order in orders)


def test_the_portable_kernels_give_the_same_batches(tmp_path):
    paths = [
        write(make_adata(150, 300, dtype=dtype, seed=seed), tmp_path, file_format)
        for seed, (dtype, file_format) in enumerate(
            zip(["float32", "uint16", "int8"], support.FORMATS, strict=True)
        )
    ]
    support.replace_array(paths[1], "X/indices", support.read(paths[1]).X.indices.astype("u2"))
    output = support.run_python(
        """
        import sys, annfeed, support
        expected = support.concat([support.read(path) for path in sys.argv[1:]])
        batches = list(support.make_loader().add_paths(sys.argv[1:]))
        support.assert_streams(batches, expected.X, expected.obs)
        print(annfeed._core.KERNELS, support.order_of(batches))
        """,
        *paths,
        ANNFEED_KERNELS="portable",
    )
    batches = list(make_loader().add_paths(paths))
    assert_streams(batches, support.concat([support.read(path) for path in paths]).X)
    assert output == f"portable {order_of(batches)}"


def test_stats_count_what_was_handed_out_and_read(tmp_path):
    adata = make_adata(100)
    loader = make_loader(threads=3).add_paths(write(adata, tmp_path))
    assert loader.stats()["rows"] == 0
    list(loader), list(loader)
    stats = loader.stats()
    assert stats.keys() == annfeed.types.LoaderStats.__annotations__.keys()
    assert (stats["rows"], stats["batches"], stats["threads"]) == (200, 26, 3)
    assert stats["bytes_read"] >= adata.X.data.nbytes + adata.X.indices.nbytes
    assert stats["limited_by"] in ("consumer", "reading", "decoding")


@pytest.mark.parametrize("dense", [False, True])
def test_stats_and_state_leave_out_batches_that_were_only_made(dense):
    adata = make_adata(200)
    loader = make_loader(batch_size=4, preload_nchunks=20, dense=dense).add_adata(adata)
    batches = iter(loader)
    for _ in range(3):
        next(batches)
    assert (loader.stats()["rows"], loader.stats()["batches"]) == (12, 3)
    resumed = make_loader(batch_size=4, preload_nchunks=20).add_adata(adata)
    resumed.load_state_dict(loader.state_dict())
    assert order_of(resumed) == order_of(batches)
