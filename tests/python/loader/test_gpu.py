"""preload_to_gpu on a simulated device: values, order, saved positions and stopping."""

import sys
import threading
from importlib.machinery import ModuleSpec
from itertools import islice
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import outputs
import support
from outputs import assert_same_batches, on_host, uneven_loader
from sampling import seeded
from support import make_loader
from test_resume import N_OBS, SAMPLERS, Counting

ON_GPU = {"to": "torch", "preload_to_gpu": True}


@pytest.fixture
def cupy(gpu, monkeypatch):
    """CuPy's two entry points, over NumPy."""
    module = ModuleType("cupy")
    module.__spec__, module.from_dlpack = ModuleSpec("cupy", None), np.from_dlpack
    scipy = SimpleNamespace(sparse=SimpleNamespace(csr_matrix=gpu.cupy_csr_matrix))
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(scipy=scipy))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", scipy.sparse)


def numbered(sampler, **arguments):
    loader = annfeed.Loader(batch_sampler=sampler, threads=1, return_index=True, **arguments)
    return loader.add_dataset(np.arange(N_OBS)[:, None])


def sending_threads():
    return [thread for thread in threading.enumerate() if thread.name == "annfeed-gpu"]


@outputs.with_each_layout
@outputs.with_each_transform
def test_batches_equal_those_on_the_cpu(gpu, layout, arguments, tmp_path):
    adata = outputs.make_adata(layout)
    path = support.write(adata, tmp_path)
    loader, reference = (
        make_loader(**arguments, **where).add_paths(path).add_adata(adata) for where in (ON_GPU, {})
    )
    assert_same_batches(gpu.train(loader), [on_host(batch) for batch in reference])
    for batch, expected in zip(loader, reference, strict=True):
        pd.testing.assert_frame_equal(batch["obs"], expected["obs"])
        np.testing.assert_array_equal(batch["index"], expected["index"])


@pytest.mark.parametrize("dtype", outputs.VALUE_TYPES)
@pytest.mark.parametrize("dense", [False, True])
def test_any_type_arrives_from_empty_repeating_and_growing_batches(gpu, dtype, dense):
    read = gpu.train(uneven_loader(dtype, dense=dense, **ON_GPU))
    expected = [on_host(batch) for batch in uneven_loader(dtype, dense=dense)]
    assert_same_batches(read, expected, outputs.torch_type)


@pytest.mark.parametrize("dense", [False, True])
def test_bfloat16_arrives(gpu, torch, dense):
    arguments = {"dense": dense, "dtype": "bfloat16", "log1p": True}
    loader = uneven_loader(**arguments, **ON_GPU)
    expected = [on_host(batch) for batch in uneven_loader(**arguments, to="torch")]
    assert_same_batches(gpu.train(loader), expected)
    assert next(iter(loader))["X"].dtype == torch.bfloat16


@outputs.with_each_layout
@pytest.mark.parametrize("keeps_up", [False, True], ids=["refilled early", "read early"])
def test_nothing_is_touched_before_its_copy_has_finished(gpu, layout, keeps_up):
    X = support.make_matrix(64, 12, layout=layout)
    read = gpu.train(make_loader(dense=True, **ON_GPU).add_dataset(X), keeps_up=keeps_up)
    assert_same_batches(read, [on_host(batch) for batch in make_loader(dense=True).add_dataset(X)])


def test_one_batch_is_sent_ahead_and_only_once_the_loop_has_caught_up(gpu):
    loader = numbered(SAMPLERS["sequential"](None), **ON_GPU)
    batches, steps_run = iter(loader), []
    for number in range(5):
        next(batches)
        for _ in range(1 if number else 2):
            assert gpu.uploads.acquire(timeout=60)
        assert loader.stats()["batches"] == number + 2
        assert steps_run == list(range(number))
        gpu.loop.put(lambda number=number: steps_run.append(number))
    batches.close()
    assert not gpu.uploads.acquire(blocking=False)


class Irregular(Counting):
    """Requests of no batches, one and several."""

    def _sample(self, n_obs):
        for request in super()._sample(n_obs):
            count = [1, 0, 1, 3][self.position["request"] - 1]
            yield request | {"splits": list(np.arange(9).reshape(3, 3)[:count])}


class Mixed(Counting):
    shuffle = True


RESUMABLE = SAMPLERS | {"irregular": lambda rng: Irregular(), "mixed": Mixed}


def history(loader, epochs):
    """Return the state before each epoch and after each batch, with that batch's rows."""
    events = []
    for _ in range(epochs):
        events.append(([], loader.state_dict()))
        events += [(batch["index"].tolist(), loader.state_dict()) for batch in loader]
    return [*events, ([], loader.state_dict())]


@pytest.mark.parametrize("make", RESUMABLE.values(), ids=RESUMABLE)
def test_states_count_only_the_batches_handed_out(gpu, make):
    expected = history(numbered(make(seeded())), 2)
    assert history(numbered(make(seeded()), **ON_GPU), 2) == expected
    for taken in 1, 2, 4:
        loader, resumed, reference = (numbered(make(seeded()), **on) for on in (ON_GPU, ON_GPU, {}))
        batches = iter(loader)  # kept open, as a single batch would else be a look
        assert len(list(islice(batches, taken))) == taken
        assert loader.state_dict() == expected[taken][1]
        for each in resumed, reference:
            each.load_state_dict(loader.state_dict())
        assert history(resumed, 1) == history(reference, 1)


def until_error(loader, error):
    rows = []
    with pytest.raises(error):
        rows.extend(batch["index"].tolist() for batch in loader)
    assert rows
    assert not sending_threads()
    return rows, loader.state_dict()


def test_an_error_in_a_file_comes_with_its_own_batch(gpu, tmp_path):
    adata = support.make_adata(density=1)
    path = support.write(adata, tmp_path)
    support.replace_array(path, "X/indices", np.where(np.arange(2000) == 1600, 99, adata.X.indices))
    loader, reference = (make_loader(shuffle=False, **on).add_paths(path) for on in (ON_GPU, {}))
    error = annfeed.CorruptDataError
    assert until_error(loader, error) == until_error(reference, error)


def test_an_error_in_a_sampler_comes_no_sooner_than_on_the_cpu(gpu):
    class Failing(Counting):
        def _sample(self, n_obs):
            assert threading.current_thread() is threading.main_thread()
            yield from islice(super()._sample(n_obs), 3)
            raise KeyError

    loader, reference = numbered(Failing(), **ON_GPU), numbered(Failing())
    assert until_error(loader, KeyError) == until_error(reference, KeyError)


def test_an_error_on_the_device_comes_with_its_own_batch(gpu, monkeypatch):
    allocations = iter([gpu.device_bytes] * 6)  # each batch narrow, and widened

    def run_out(size):
        if allocate := next(allocations, None):
            return allocate(size)
        raise MemoryError

    monkeypatch.setattr(gpu, "device_bytes", run_out)
    rows, state = until_error(numbered(SAMPLERS["sequential"](None), **ON_GPU), MemoryError)
    assert len(rows) == state["position"]["batches"] == 3


@pytest.mark.parametrize("ending", ["exhaust", "close", "drop", "interrupt"])
def test_no_thread_or_copy_outlives_the_iterator(gpu, ending):
    batches = iter(make_loader(**ON_GPU).add_adata(support.make_adata()))
    kept = next(batches)
    assert sending_threads()
    assert gpu.side.waiting
    if ending == "exhaust":
        list(batches)
    elif ending == "close":
        batches.close()
    elif ending == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            batches.throw(KeyboardInterrupt)
    else:
        del batches
    assert not sending_threads()
    assert not gpu.side.waiting
    support.assert_same_matrix(outputs.to_host(kept["X"]), support.make_adata().X[kept["index"]])


def test_an_iterator_from_before_a_fork_fails_rather_than_hangs(gpu, monkeypatch):
    batches = iter(uneven_loader(**ON_GPU))
    next(batches)
    monkeypatch.setattr("annfeed._outputs.gpu.prefetcher.os", SimpleNamespace(getpid=lambda: -1))
    with pytest.raises(RuntimeError, match="forked"):
        next(batches)


@pytest.mark.parametrize(
    ("stored", "given"), [("float32", "float32"), ("uint16", "float32"), ("int32", "float64")]
)
@pytest.mark.parametrize("dense", [False, True])
def test_cupy_gets_sparse_values_in_a_type_that_it_has(gpu, cupy, stored, given, dense):
    read = gpu.train(uneven_loader(stored, dense=dense, preload_to_gpu=True))
    expected = [on_host(batch) for batch in uneven_loader(stored, dense=dense)]
    assert_same_batches(read, expected, lambda _: stored if dense else given)


def test_the_loop_does_not_wait_for_the_device_to_get_a_sparse_cupy_batch(gpu, cupy):
    assert len(gpu.train(uneven_loader(preload_to_gpu=True))) == 4
    assert gpu.loop_waits == 0


@pytest.mark.parametrize(
    ("to", "dtype", "largest"), [("torch", "uint64", 2**63 - 1), (None, "int64", 2**53)]
)
def test_an_integer_arrives_exactly_or_not_at_all(gpu, cupy, to, dtype, largest):
    X = sp.csr_matrix(np.array([[largest], [largest + 1]], dtype))
    loader = make_loader(batch_size=1, shuffle=False, to=to, preload_to_gpu=True).add_dataset(X)
    (read,) = gpu.train(islice(loader, 1))
    assert int(read["X"].data[0]) == largest
    with pytest.raises(OverflowError, match=f"{largest + 1}, which does not fit"):
        list(loader)


def test_cupy_gets_float16_only_when_dense(gpu, cupy):
    arguments = {"dtype": "float16", "preload_to_gpu": True}
    assert next(iter(uneven_loader(dense=True, **arguments)))["X"].dtype == np.float16
    with pytest.raises(ValueError, match="CuPy has no sparse float16"):
        iter(uneven_loader(**arguments))


def test_64_bit_indices_reach_torch_and_are_refused_for_cupy(gpu, cupy):
    X = outputs.wide_matrix()
    (read,) = gpu.train(make_loader(shuffle=False, **ON_GPU).add_dataset(X))
    assert read["X"].indices.tolist() == X.indices.tolist()
    with pytest.raises(OverflowError, match="32-bit indices"):
        list(make_loader(preload_to_gpu=True).add_dataset(X))


def test_without_cupy_the_error_says_what_to_do(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r"CuPy is not installed.*to='torch'"):
        annfeed.Loader(preload_to_gpu=True)


@pytest.mark.parametrize("to", [None, "torch"])
def test_without_a_gpu_the_loader_is_refused_at_once(torch, monkeypatch, to):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(RuntimeError, match="torch finds no GPU"):
        annfeed.Loader(preload_to_gpu=True, to=to)


def test_data_loader_workers_are_refused(gpu, torch, monkeypatch):
    worker = SimpleNamespace(id=0, num_workers=1, dataset=None)
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: worker)
    with pytest.raises(RuntimeError, match="num_workers=0"):
        iter(uneven_loader(**ON_GPU))
