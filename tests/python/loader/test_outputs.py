"""to="jax" and to="torch": their values, and that they are the engine's own memory."""

import gc
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import annfeed
import outputs
import support
from annfeed._epoch import delivery
from outputs import assert_same_batches, on_host, parts_of, uneven_loader
from support import make_loader


@pytest.fixture(params=["cpu", "sent"])
def to_jax(request, jax, monkeypatch):
    """Arguments for JAX, and for its path to a GPU with its default device in that place."""
    monkeypatch.setattr("annfeed._outputs.jax_arrays.has_gpu", lambda: True)
    return {"to": "jax", "preload_to_gpu": request.param == "sent"}


@pytest.fixture
def engine_addresses(monkeypatch):
    """For each batch, where the engine put the arrays of X and of its further matrices."""
    addresses, assemble = [], delivery.Assembler.assemble

    def spy(self, batch):
        matrices = batch[0]
        parts = (part for m in matrices for part in (m[:3] if isinstance(m, tuple) else [m]))
        addresses.append([np.frombuffer(part, np.uint8).ctypes.data for part in parts])
        return assemble(self, batch)

    monkeypatch.setattr(delivery.Assembler, "assemble", spy)
    return addresses


@outputs.with_each_layout
@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize(
    "arguments", [{}, {"dense": True}, {"dtype": "bfloat16"}, {"dense": True, "dtype": "bfloat16"}]
)
def test_nothing_is_copied(request, engine_addresses, library, layout, arguments):
    request.getfixturevalue(library)
    adata = outputs.make_adata(layout)
    loader = make_loader(to=library, arrays=outputs.EXTRAS["arrays"], **arguments).add_adata(adata)
    for number, batch in enumerate(loader):
        parts = [part for each in outputs.matrices_of(batch).values() for part in parts_of(each)]
        found = [p.data_ptr() if library == "torch" else p.unsafe_buffer_pointer() for p in parts]
        assert found == engine_addresses[number]
        assert str(batch["X"].dtype).removeprefix("torch.") == arguments.get("dtype", "float32")
        support.assert_same_matrix(outputs.to_host(batch["X"]), adata.X[batch["index"]])
    assert len(engine_addresses) == 8


@outputs.with_each_layout
def test_memory_is_reused_only_once_jax_has_let_go(jax, layout):
    X = support.make_matrix(400, 12, layout=layout)
    loader = make_loader(to="jax").add_dataset(X)
    kept = [(batch["X"], batch["index"]) for batch in loader]
    held = {parts_of(matrix)[0].unsafe_buffer_pointer() for matrix, _ in kept}
    later = [parts_of(batch["X"])[0].unsafe_buffer_pointer() for batch in loader]
    assert len(held) == 50
    assert not held & set(later)
    assert len(set(later)) < 50
    del loader
    gc.collect()
    for matrix, rows in kept:
        support.assert_same_matrix(outputs.to_host(matrix), X[rows])


@outputs.with_each_layout
@outputs.with_each_transform
def test_jax_gets_what_numpy_and_scipy_get(jax, to_jax, layout, arguments):
    adata = outputs.make_adata(layout, n_obs=32)
    batches = list(make_loader(**arguments, **to_jax).add_adata(adata))
    for matrix in outputs.matrices_of(batches[0]).values():
        assert all(isinstance(part, jax.Array) for part in parts_of(matrix))
    expected = [on_host(batch) for batch in make_loader(**arguments).add_adata(adata)]
    narrowed = jax.dtypes.canonicalize_dtype
    assert_same_batches([on_host(b) for b in batches], expected, lambda m: narrowed(m.dtype))


@pytest.mark.parametrize("dense", [False, True])
def test_jax_gets_empty_repeating_and_growing_batches(to_jax, dense):
    batches = [on_host(batch) for batch in uneven_loader(dense=dense, dtype="bfloat16", **to_jax)]
    assert_same_batches(batches, [on_host(batch) for batch in uneven_loader(dense=dense)])


def test_jax_gets_the_sparse_type_that_annbatch_gives_and_can_compute_with_it(jax, annbatch):
    X = support.make_matrix(8, 12)
    (batch,) = make_loader(shuffle=False, to="jax").add_dataset(X)
    assert type(batch["X"]) is type(annbatch.utils.convert(X, False, "jax"))
    np.testing.assert_array_equal(jax.jit(lambda matrix: matrix.todense())(batch["X"]), X.toarray())


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("stored", ["float64", "int64", "uint64"])
def test_64_bit_types_follow_the_setting_of_jax(jax, to_jax, stored, x64):
    adata = support.make_adata(16, dtype=stored)
    adata.obsm["pca"] = np.arange(32.0).reshape(16, 2)
    loader = make_loader(arrays=["obsm/pca"], codes=["label"], **to_jax).add_adata(adata)
    for enabled in not x64, x64:
        with jax.enable_x64(enabled):
            batch = next(iter(loader))
        dtypes = [str(matrix.dtype) for matrix in outputs.matrices_of(batch).values()]
        wide = [stored, "float64", "int64"]
        assert dtypes == (wide if enabled else [name.replace("64", "32") for name in wide])
        support.assert_same_matrix(outputs.to_host(batch["X"]), adata.X[batch["index"]])


def test_the_workers_narrow_float64_for_jax(jax, engine_addresses):
    adata = support.make_adata(8, dtype="float64")
    (batch,) = make_loader(to="jax", codes=["label"]).add_adata(adata)
    assert batch["X"].data.unsafe_buffer_pointer() == engine_addresses[0][0]


@pytest.mark.parametrize(
    "X",
    [
        np.int64([[1], [2**31]]),
        np.int64([[-(2**31) - 1]]),
        np.uint64([[2**32]]),
        outputs.wide_matrix(),
    ],
    ids=["large", "small", "unsigned", "index"],
)
def test_integers_beyond_32_bits_need_x64(jax, to_jax, X):
    loader = make_loader(shuffle=False, **to_jax).add_dataset(X)
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        list(loader)
    with jax.enable_x64(True):
        (batch,) = loader
    for part, expected in zip(parts_of(batch["X"]), parts_of(X), strict=True):
        np.testing.assert_array_equal(part, expected)


@pytest.mark.parametrize(
    ("values", "fits"),
    [
        ([0.1, 2**24 + 1, np.nan, -np.inf], True),
        ([-(2**24), 2**24, np.nan, np.inf], True),
        ([3, 2**24 + 1, np.nan], False),
        ([0.5, -1e39], False),
        ([0.5, 1e39j], False),
    ],
)
def test_jax_rounds_fractions_but_no_whole_number_and_nothing_to_infinity(
    jax, to_jax, values, fits
):
    adata = support.make_adata(1)
    adata.obsm["values"] = values = np.array([values])
    loader = make_loader(arrays=["obsm/values"], **to_jax).add_adata(adata)
    if fits:
        np.testing.assert_array_equal(next(iter(loader))["obsm"]["values"], values.astype("f4"))
        return
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        list(loader)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(next(iter(loader))["obsm"]["values"], values)


@pytest.mark.usefixtures("jax")
def test_a_jax_step_runs_on_the_default_device_or_where_its_weights_are():
    code = """
        import itertools, jax, numpy as np, annfeed._outputs.jax_arrays, outputs, support
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        annfeed._outputs.jax_arrays.has_gpu = lambda: True
        devices, adata = jax.devices(), outputs.make_adata(n_obs=8)
        everywhere = NamedSharding(Mesh(devices, ["copies"]), PartitionSpec())
        weights = np.arange(12, dtype="float32")
        step = jax.jit(lambda X, labels, weights: X @ weights + labels)
        for dense, sent in itertools.product([False, True], repeat=2):
            with jax.default_device(devices[1]):  # in the place of a GPU
                arguments = {"dense": dense, "preload_to_gpu": sent, "codes": ["label"]}
                (batch,) = support.make_loader(to="jax", **arguments).add_adata(adata)
                X, labels = batch["X"], batch["codes"]["label"]
                assert all(part.devices() == {devices[sent]} for part in outputs.parts_of(X))
                assert step(X, labels, weights).devices() == {devices[1]}
                result = step(X, labels, jax.device_put(weights, everywhere))
            assert result.devices() == set(devices)
            np.testing.assert_array_equal(result, adata.X[batch["index"]] @ weights + labels)
    """
    flags = "--xla_force_host_platform_device_count=2"
    support.run_python(code, XLA_FLAGS=flags, JAX_PLATFORMS="cpu")


@outputs.with_each_layout
@pytest.mark.parametrize(
    "dtype", [f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)]
)
def test_torch_can_compute_with_integers_of_any_type(torch, layout, dtype):
    largest = min(np.iinfo(dtype).max, 2**63 - 1)
    values = np.array([[0, largest], [1, 0]], dtype)
    adata = support.make_adata(X=sp.csr_matrix(values) if layout == "csr" else values)
    adata.layers["copy"] = adata.X
    (batch,) = make_loader(shuffle=False, to="torch", arrays=["layers/copy"]).add_adata(adata)
    for matrix in outputs.matrices_of(batch).values():
        dense = matrix.to_dense()
        assert (dense + (dense > largest)).tolist() == values.tolist()
        assert dense.numpy().dtype == outputs.torch_type(values)


@outputs.with_each_layout
def test_a_count_beyond_float16_is_an_error_that_names_its_row(layout, tmp_path):
    adatas = [support.make_adata(20, layout=layout, density=1, seed=seed) for seed in range(2)]
    adatas[1].X[13, 4] = 70_000
    paths = [support.write(adata, tmp_path, name=f"part{i}") for i, adata in enumerate(adatas)]
    with pytest.raises(ValueError, match=r"part1\.h5ad: X: row 13 .* for float16"):
        list(make_loader(dense=True, dtype="float16").add_paths(paths))
    batches = make_loader(dense=True, dtype="float16", log1p=True).add_paths(paths)
    assert max(batch["X"].max() for batch in batches) == np.float16(np.log1p(70_000))


def test_an_x_beyond_float32_needs_x64(to_jax):
    with pytest.raises(ValueError, match="jax_enable_x64"):
        list(make_loader(**to_jax).add_dataset(np.array([[0.5, 1e39]])))


def test_an_integer_beyond_torch_is_refused(torch):
    with pytest.raises(OverflowError, match=f"{2**63}, which does not fit in torch's int64"):
        list(make_loader(to="torch").add_dataset(np.uint64([[1, 2**63]])))


def test_without_a_gpu_for_jax_the_loader_is_refused_at_once(jax, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    with pytest.raises(RuntimeError, match="jax finds no GPU"):
        annfeed.Loader(to="jax", preload_to_gpu=True)


@pytest.mark.parametrize(
    ("missing", "arguments"),
    [("jax", {"to": "jax"}), ("torch", {"to": "torch"}), ("torch", {"preload_to_gpu": True})],
)
def test_a_missing_library_is_named(monkeypatch, missing, arguments):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=f"pip install {missing}"):
        annfeed.Loader(**arguments)
