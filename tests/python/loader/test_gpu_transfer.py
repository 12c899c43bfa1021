"""What travels to a simulated GPU: narrow types, straight from the loader's pinned memory."""

import numpy as np
import pytest
import scipy.sparse as sp

import annfeed
import outputs
import support
from outputs import assert_same_batches, on_host
from support import make_loader

ON_GPU = {"to": "torch", "preload_to_gpu": True}
IN_ORDER = {"batch_size": 4, "shuffle": False}
POINTER_BYTES = 5 * 4  # of a batch of four rows


@outputs.with_each_layout
@pytest.mark.parametrize("dtype", outputs.COUNT_TYPES)
def test_each_batch_travels_in_the_narrowest_type_that_keeps_its_bits(gpu, layout, dtype):
    X, sizes = outputs.limit_matrix(dtype, layout)
    read = gpu.train(make_loader(**IN_ORDER, **ON_GPU).add_dataset(X))
    outputs.assert_same_bits(read, X)
    assert {batch["X"].dtype for batch in read} == {np.dtype(outputs.torch_type(X))}
    if layout == "dense":
        assert gpu.copied_bytes == sum(sizes) * 4 * X.shape[1]
    else:
        entries = sum(outputs.ROW_LENGTHS)
        assert gpu.copied_bytes == sum((size + 2) * entries + POINTER_BYTES for size in sizes)


@pytest.mark.parametrize(("width", "index_bytes"), [(2**16, 2), (2**16 + 1, 4)])
def test_indices_travel_as_uint16_while_the_width_allows(gpu, torch, width, index_bytes):
    X = outputs.matrix_with_last_column(width)
    loader = make_loader(shuffle=False, **ON_GPU).add_dataset(X)
    (read,) = gpu.train(loader)
    assert read["X"].indices.tolist() == X.indices.tolist()
    assert gpu.copied_bytes == 4 * (1 + index_bytes) + 3 * 4
    assert next(iter(loader))["X"].col_indices().dtype == torch.int32


def test_repeats_are_summed_before_the_type_is_chosen(gpu):
    X = sp.csr_matrix((np.float32([200, 200, 40_000, 40_000]), [1, 1, 0, 0], [0, 2, 4]), (2, 2))
    read = gpu.train(make_loader(batch_size=1, shuffle=False, **ON_GPU).add_dataset(X))
    assert [batch["X"].data.tolist() for batch in read] == [[400], [80_000]]


@pytest.mark.parametrize("encoding", ["portable", "packed"])
@pytest.mark.parametrize(
    ("largest", "arguments"),
    [(300, {}), (70_000, {}), (300, {"normalize_total": 1e4, "log1p": True})],
)
def test_large_windows_equal_those_on_the_cpu(gpu, encoding, largest, arguments, tmp_path):
    """Windows of over 8 MiB take streaming stores."""
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(rng.poisson(2, (2048, 700)).astype(np.float32))
    X.data[[5, 600_000]] = 256, largest
    adata = support.make_adata(X=X)
    path = tmp_path / "cells.zarr"
    annfeed.DatasetCollection(path).add_adatas([adata], encoding=encoding, rng=rng)
    sizes = {"batch_size": 256, "chunk_size": 256, "preload_nchunks": 8, "threads": 3}
    for genes in None, list(adata.var_names[::-2]):
        loader, reference = (
            make_loader(**sizes, **arguments, **where).add_paths(path, var=genes)
            for where in (ON_GPU, {"to": "torch"})
        )
        assert_same_batches(gpu.train(loader), [on_host(batch) for batch in reference])


def test_transformed_values_travel_as_they_are_beside_narrow_indices(gpu):
    X = support.make_matrix(16, 200)
    gpu.train(make_loader(log1p=True, dense=True, **IN_ORDER, **ON_GPU).add_dataset(X))
    assert gpu.copied_bytes == X.nnz * (4 + 2) + 4 * POINTER_BYTES


@outputs.with_each_layout
@pytest.mark.parametrize("arguments", [{}, {"log1p": True}])
def test_memory_is_pinned_once_and_unpinned_with_the_loader(gpu, layout, arguments):
    X = support.make_matrix(320, 12, layout=layout)
    loader = make_loader(chunk_size=8, preload_nchunks=1, **arguments, **ON_GPU).add_dataset(X)
    for _ in range(3):
        assert len(gpu.train(loader)) == 40  # each a window of its own
    assert 0 < gpu.driver.counter("registrations").value <= 12
    del loader
    assert gpu.driver.counter("registered").value == 0


def test_batches_arrive_also_if_the_driver_refuses_to_pin(gpu):
    gpu.driver.counter("refuses").value = 1
    with pytest.raises(AssertionError, match="not pinned"):
        gpu.train(outputs.uneven_loader(**ON_GPU))
    gpu.side.waiting.clear()
    gpu.loop.waiting.clear()
    gpu.needs_pinned = False
    read = gpu.train(outputs.uneven_loader(**ON_GPU))
    assert_same_batches(read, [on_host(batch) for batch in outputs.uneven_loader()])


@pytest.fixture
def jax_sources(jax, cuda_driver, monkeypatch):
    """Whether each array that JAX is given to send is pinned, with its type."""
    from simulated_gpu import Driver

    sources, driver, device_put = [], Driver(cuda_driver), jax.device_put

    def spy(array, **arguments):
        if isinstance(array, np.ndarray):
            sources.append((driver.holds(array.ctypes.data, array.nbytes), array.dtype.name))
        return device_put(array, **arguments)

    monkeypatch.setattr("annfeed._outputs.jax_arrays.has_gpu", lambda: True)
    monkeypatch.setattr(jax, "device_put", spy)
    return sources


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(
    ("layout", "dense", "sent"),
    [
        ("csr", True, {"uint8", "uint16", "float32", "int32"}),
        ("dense", False, {"uint8", "uint16", "float32"}),
        ("csr", False, {"float32", "int32"}),
    ],
)
def test_jax_sends_from_pinned_memory_and_widens_what_is_dense(jax_sources, layout, dense, sent):
    X, _ = outputs.limit_matrix("float32", layout)
    loader = make_loader(to="jax", preload_to_gpu=True, dense=dense, **IN_ORDER).add_dataset(X)
    read = [on_host(batch) for batch in loader]
    outputs.assert_same_bits(read, outputs.limit_matrix("float32", "dense")[0] if dense else X)
    assert {batch["X"].dtype.name for batch in read} == {"float32"}
    assert set(jax_sources) == {(True, name) for name in sent}
