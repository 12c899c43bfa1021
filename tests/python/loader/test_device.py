"""preload_to_gpu on a real GPU, against the batches on the CPU. `make gpu` runs these."""

import numpy as np
import pytest

import outputs
import support
from outputs import assert_same_batches, on_host, parts_of, uneven_loader
from support import make_loader

ON_GPU = {"to": "torch", "preload_to_gpu": True}
STALL_CYCLES = 20_000_000  # about 10 ms


@pytest.fixture
def cuda(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU that torch can use")
    return torch.cuda


@pytest.fixture(params=["torch", "cupy", "jax"])
def library(request):
    """The value of `to`, a test that an array is on the GPU, and the type that a matrix gets."""
    if request.param == "jax":
        jax = request.getfixturevalue("jax")
        if jax.default_backend() == "cpu":
            pytest.skip("needs a GPU that JAX can use")
        narrowed = jax.dtypes.canonicalize_dtype
        return "jax", lambda part: part.device.platform != "cpu", lambda m: narrowed(m.dtype)
    request.getfixturevalue("cuda")
    if request.param == "torch":
        return "torch", lambda part: part.is_cuda, outputs.torch_type
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    return None, lambda part: isinstance(part, cupy.ndarray), lambda matrix: matrix.dtype


def compare(library, make):
    to, is_on_gpu, dtype_of = library
    batches = list(make(to=to, preload_to_gpu=True))
    for matrix in outputs.matrices_of(batches[0]).values():
        assert all(map(is_on_gpu, parts_of(matrix)))
    assert_same_batches([on_host(b) for b in batches], [on_host(b) for b in make()], dtype_of)


@outputs.with_each_layout
@outputs.with_each_transform
def test_batches_equal_those_on_the_cpu(library, layout, arguments):
    adata = outputs.make_adata(layout)
    compare(library, lambda **where: make_loader(**arguments, **where).add_adata(adata))


@pytest.mark.parametrize("dense", [False, True])
def test_empty_repeating_and_growing_batches(library, dense):
    compare(library, lambda **where: uneven_loader(dense=dense, **where))


@pytest.mark.parametrize("dtype", outputs.VALUE_TYPES)
def test_any_type_is_made_dense(library, dtype):
    compare(library, lambda **where: uneven_loader(dtype, dense=True, **where))


@outputs.with_each_layout
@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "float32"])
def test_narrow_values_are_widened_to_the_same_bits(library, layout, dtype):
    X, _ = outputs.limit_matrix(dtype, layout)
    loader = make_loader(batch_size=4, shuffle=False, to=library[0], preload_to_gpu=True)
    outputs.assert_same_bits([on_host(batch) for batch in loader.add_dataset(X)], X)


@pytest.mark.parametrize("width", [2**16, 2**16 + 1])
@pytest.mark.parametrize("dense", [False, True])
def test_the_last_column_arrives(library, width, dense):
    X = outputs.matrix_with_last_column(width)
    compare(library, lambda **where: make_loader(dense=dense, **where).add_dataset(X))


@pytest.mark.parametrize("arguments", [{}, {"log1p": True}])
def test_the_driver_knows_the_loaders_memory_as_pinned(torch, cuda, arguments, monkeypatch):
    from annfeed._outputs.gpu.pinned import PinnedSender

    pinned, send = [], PinnedSender.send

    def spy(self, matrices, rows):
        parts = (np.frombuffer(part, np.uint8) for part in matrices[0][:3])
        pinned.extend(torch.from_numpy(part).is_pinned() for part in parts)
        return send(self, matrices, rows)

    monkeypatch.setattr(PinnedSender, "send", spy)
    list(make_loader(**arguments, **ON_GPU).add_dataset(support.make_matrix(64, 12)))
    assert pinned == [True] * 24


def test_a_fork_and_an_exit_in_the_middle_of_an_epoch(cuda):
    support.run_python("""
        import os, warnings, numpy as np, outputs, support

        X = support.make_matrix(4096, 512)
        batches = iter(support.make_loader(to="torch", preload_to_gpu=True).add_dataset(X))
        for number, batch in zip(range(200), batches):
            if number % 50 == 0:
                with warnings.catch_warnings(action="ignore"):
                    if (child := os.fork()) == 0:
                        os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            support.assert_same_matrix(outputs.to_host(batch["X"]), X[batch["index"]])
    """)


@pytest.mark.parametrize("dense", [False, True])
def test_bfloat16(cuda, dense):
    arguments = {"to": "torch", "dense": dense, "dtype": "bfloat16", "log1p": True}
    batches, expected = (
        [on_host(batch) for batch in uneven_loader(**arguments, preload_to_gpu=on_gpu)]
        for on_gpu in (True, False)
    )
    assert_same_batches(batches, expected)


@pytest.mark.parametrize("slow", ["loop", "copies"])
@pytest.mark.parametrize("own_stream", [False, True])
def test_batches_are_right_whichever_stream_lags(torch, cuda, slow, own_stream):
    from annfeed._outputs.gpu.cuda import _side_stream

    X = support.make_matrix(4096, 2048, layout="dense")
    loader = make_loader(batch_size=128, chunk_size=128, **ON_GPU).add_dataset(X)
    copies, order = [], []
    with cuda.stream(cuda.Stream() if own_stream else None):
        lagging = cuda.current_stream() if slow == "loop" else _side_stream(cuda.current_device())
        for batch in loader:
            with cuda.stream(lagging):
                cuda._sleep(STALL_CYCLES)
            copies.append(batch["X"].clone())
            order += batch["index"].tolist()
        np.testing.assert_array_equal(torch.cat(copies).cpu().numpy(), X[order])


def test_memory_does_not_grow_behind_a_slow_loop(cuda):
    X = np.ones((100 * 256, 1024), np.float32)  # 100 batches of 1 MiB
    cuda.empty_cache()
    before = cuda.memory_reserved()
    for _ in make_loader(batch_size=256, chunk_size=256, **ON_GPU).add_dataset(X):
        cuda._sleep(STALL_CYCLES)
    assert cuda.memory_reserved() - before <= 24 << 20


def test_batches_go_to_the_device_that_is_current_at_iter(cuda):
    if cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    loader = uneven_loader(dense=True, **ON_GPU)
    with cuda.device(1):
        batches = [batch["X"] for batch in loader]
    assert {X.device.index for X in batches} == {1}
    dense = np.vstack([outputs.to_host(X) for X in batches])
    np.testing.assert_array_equal(dense, outputs.uneven_matrix().toarray())


def test_a_sparse_cupy_batch_does_not_wait_for_the_gpu(cuda):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    batches = iter(uneven_loader(preload_to_gpu=True))
    next(batches)
    next(batches)
    cuda._sleep(200 * STALL_CYCLES)
    X = next(batches)["X"]
    assert not cuda.current_stream().query()
    cupy.testing.assert_array_equal(X.toarray(), outputs.uneven_matrix()[8:12].toarray())
