"""The user's `transform`, which runs ahead of the loop."""

import gc
import os
import pickle
import threading
import weakref
from contextlib import suppress
from itertools import count, islice

import numpy as np
import pytest

import annfeed
import support
from support import make_adata, make_loader

ADATA = make_adata(60)


def rows_of(batch):
    return batch["index"].tolist()


def load(transform=rows_of, **arguments):
    return make_loader(transform=transform, **arguments).add_adata(ADATA)


def expected():
    return [rows_of(batch) for batch in load(None)]


def is_running():
    return any(thread.name == "annfeed-transform" for thread in threading.enumerate())


class OneBatchAtATime(annfeed.abc.Sampler):
    batch_size, shuffle, first, fails_at = 4, False, 0, None

    def n_batches(self, n_obs):
        return n_obs // 4

    def validate(self, n_obs):
        pass

    def _sample(self, n_obs):
        while self.first < n_obs:
            assert threading.current_thread() is threading.main_thread()
            if self.first == self.fails_at:
                raise KeyError("no more")
            self.first += 4
            yield {"requests": [slice(self.first - 4, self.first)], "splits": [np.arange(4)]}

    def state_dict(self):
        return {"first": self.first}

    def load_state_dict(self, state):
        self.first = state["first"]


def load_custom(sampler=None):
    sampler = sampler or OneBatchAtATime()
    loader = annfeed.Loader(batch_sampler=sampler, return_index=True, transform=rows_of)
    return loader.add_adata(ADATA)


def test_the_loop_gets_whatever_it_returns_in_order():
    assert list(load()) == list(pickle.loads(pickle.dumps(load()))) == expected()
    assert list(load(lambda batch: None)) == [None] * 8
    arrays = list(load(lambda batch: batch["X"].toarray()))
    np.testing.assert_array_equal(np.vstack(arrays), ADATA.X[np.concatenate(expected())].toarray())
    assert not is_running()
    with pytest.raises(TypeError, match="transform must be a function"):
        load("log1p")


def test_it_runs_one_batch_ahead_on_another_thread():
    calls, threads = threading.Semaphore(0), set()

    def note(batch):
        threads.add(threading.current_thread())
        calls.release()

    loader = load(note)
    batches = iter(loader)
    next(batches)
    assert [calls.acquire(timeout=wait) for wait in (60, 60, 0)] == [True, True, False]
    assert threads.isdisjoint({threading.current_thread()})
    assert (loader.stats()["rows"], loader.stats()["batches"]) == (8, 1)
    del batches
    gc.collect()
    assert not is_running()


@pytest.mark.parametrize("make", [load, load_custom])
def test_the_position_is_that_of_the_results_handed_out(make):
    whole = list(make())
    for taken in 2, 5, len(whole) - 1:
        loader, resumed = make(), make()
        batches = iter(loader)
        first = list(islice(batches, taken))
        resumed.load_state_dict(loader.state_dict())
        assert first + list(resumed) == whole


def test_an_error_comes_at_its_batch_which_a_resumed_run_repeats():
    numbers, got = count(), []
    loader = load(lambda batch: (rows_of(batch), 1 / (next(numbers) - 3))[0])
    with pytest.raises(ZeroDivisionError):
        got.extend(loader)
    assert not is_running()
    resumed = load()
    resumed.load_state_dict(loader.state_dict())
    assert (got, list(resumed)) == (expected()[:3], expected()[3:])
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(load(lambda batch: next(iter(()))))


def test_an_error_of_the_sampler_costs_no_earlier_batch():
    def before_the_error(transform):
        sampler, got = OneBatchAtATime(), []
        sampler.fails_at = 40
        loader = annfeed.Loader(batch_sampler=sampler, transform=transform).add_adata(ADATA)
        with pytest.raises(KeyError, match="no more"):
            got.extend(loader)
        return len(got)

    assert before_the_error(len) == before_the_error(None) > 0


def test_a_result_is_not_kept():
    batches = iter(load(lambda batch: batch["X"].toarray()))
    first = weakref.ref(next(batches))
    next(batches)
    assert first() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_cannot_go_on_with_an_iterator():
    batches = iter(load())
    next(batches)
    if (child := os.fork()) == 0:
        with suppress(RuntimeError):
            next(batches)
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert list(batches) == expected()[1:]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_apply_it(torch):
    batches = torch.utils.data.DataLoader(load(), batch_size=None, num_workers=2)
    assert sorted(batches) == sorted(expected())


def test_it_gets_the_batch_on_the_gpu(gpu):
    def queue_step(batch):
        read = []
        gpu.loop.put(lambda: read.append(batch["X"].clone()))
        return batch["index"], read

    results = list(load(queue_step, to="torch", preload_to_gpu=True, dense=True))
    gpu.loop.event().synchronize()
    assert [rows.tolist() for rows, _ in results] == expected()
    for rows, [values] in results:
        support.assert_same_matrix(values.numpy(), ADATA.X[rows])


def test_its_thread_has_the_loop_s_stream(torch, monkeypatch):
    class Stream:
        device = 3

    own = threading.local()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: own.stream)
    monkeypatch.setattr(torch.cuda, "set_stream", lambda stream: setattr(own, "stream", stream))
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(own, "device", device))
    own.stream = Stream()
    assert set(load(lambda batch: (own.device, own.stream))) == {(3, own.stream)}


def test_its_thread_has_the_loop_s_jax_settings(jax):
    with jax.enable_x64(True):
        loader = load(lambda batch: batch["X"] * 2, to="jax", dense=True, dtype="float64")
        assert {str(result.dtype) for result in loader} == {"float64"}
