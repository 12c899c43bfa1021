"""A GPU on the CPU, as late as CUDA's rules allow: no work runs until something waits for it.

So memory that is refilled early sends the wrong rows, and a batch that is read without waiting
holds rubbish, every time and not by chance. A copy fails unless its source is pinned.
"""

import ctypes
import threading
from collections import deque
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

import outputs
from annfeed._outputs.gpu import driver


class Stream:
    def __init__(self, lock):
        self.waiting, self._done, self._lock = deque(), 0, lock

    def put(self, step):
        with self._lock:
            self.waiting.append(step)

    def event(self):
        with self._lock:
            return SimpleNamespace(synchronize=partial(self._run, self._done + len(self.waiting)))

    def _run(self, until):
        with self._lock:
            while self._done < until:
                self._done += 1
                self.waiting.popleft()()


def rubbish(size):
    return torch.full((size,), 0x55, dtype=torch.uint8)


class Driver:
    """Asks tests/c/interposer/cuda_driver.c, which stands in for NVIDIA's driver."""

    def __init__(self, path):
        self._library = ctypes.CDLL(path)

    def holds(self, address, size):
        return bool(self._library.holds(ctypes.c_void_p(address), ctypes.c_size_t(size)))

    def counter(self, name):
        return ctypes.c_int.in_dll(self._library, name)


class SimulatedGpu:
    """Stands in for `annfeed._outputs.gpu.cuda.Device`."""

    def __init__(self, driver_path):
        lock = threading.RLock()
        self.driver, self.needs_pinned, self._pinned_copies = Driver(driver_path), True, {}
        self.side, self.loop = Stream(lock), Stream(lock)
        self.copied_bytes, self.loop_waits = 0, 0
        self.uploads = threading.Semaphore(0)
        self._thread, self._recorded = None, {}

    def install(self, monkeypatch):
        def choose(for_cupy):
            driver.pin_for(0)
            return self

        monkeypatch.setattr("annfeed._outputs.gpu.cuda.has_gpu", lambda: True)
        monkeypatch.setattr("annfeed._outputs.gpu.cuda.Device", choose)

    def adopt_thread(self):
        self._thread = threading.current_thread()

    def _check_thread(self):
        assert threading.current_thread() is self._thread is not threading.main_thread()

    def pinned_copy(self, source):
        self._check_thread()
        copy = source.clone()
        self._pinned_copies[copy.data_ptr()] = copy
        return copy

    def device_bytes(self, size):
        self._check_thread()
        return rubbish(size)

    def queue(self, steps):
        self._check_thread()
        for step in steps:
            self.side.put(self._transfer(step) if step.keywords.get("non_blocking") else step)
        if steps:
            self.uploads.release()
        return self.side.event()

    def _transfer(self, step):
        """Like a real one, it knows only the source's address, and keeps nothing alive."""
        (source,), target = step.args, step.func.__self__
        address, size = source.data_ptr(), source.nbytes
        assert (source.dtype, source.shape) == (target.dtype, target.shape)
        self.copied_bytes += size
        if address in self._pinned_copies:
            return step
        queued = ctypes.string_at(address, size)

        def run():
            if self.needs_pinned:
                assert self.driver.holds(address, size), "the source is not pinned"
            assert ctypes.string_at(address, size) == queued, "the source was refilled"
            ctypes.memmove(target.data_ptr(), address, size)

        return run

    def mark_loop(self):
        return self.loop.event()

    def hand_over(self, ready, tensors):
        self.loop.put(ready.synchronize)
        self._recorded |= {tensor.data_ptr(): tensor for tensor in tensors}

    def cupy_csr_matrix(self, first, shape=None, dtype=None):
        """As in CuPy 14.2, which reads the row pointers that it is given back from the device."""
        if len(first) == 2:
            shape, empty = first, np.zeros(0, "int32")
            first = empty.astype(dtype), empty, np.zeros(shape[0] + 1, "int32")
        else:
            self.loop_waits += 1
            self.loop.event().synchronize()
        assert first[0].dtype.char in "?fdFD"
        return SimpleNamespace(data=first[0], indices=first[1], indptr=first[2], shape=shape)

    def train(self, batches, *, keeps_up=False):
        """Queue a kernel that reads each batch, and return what they read.

        Late kernels leave copies pending when a buffer's turn comes again. Kernels that keep up
        run before any copy that they were not told to wait for.
        """
        read = []
        for batch in batches:
            for matrix in outputs.matrices_of(batch).values():
                for part in outputs.parts_of(matrix):
                    tensor = torch.as_tensor(part)
                    assert not tensor.numel() or tensor.data_ptr() in self._recorded
            self.loop.put(lambda batch=batch: read.append(outputs.on_host(batch)))
            if keeps_up:
                self.loop.event().synchronize()
        self.loop.event().synchronize()
        return read
