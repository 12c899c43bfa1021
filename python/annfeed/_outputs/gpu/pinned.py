"""Batches to a GPU through torch: pinned buffers, the order of copies, and sparse made dense."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from annfeed._outputs import dtypes, host

if TYPE_CHECKING:
    from annfeed._core import _Description
    from annfeed._outputs.gpu.cuda import Device

_BUFFERS = 2  # one is filled while the device reads the other
_ALIGNMENT = 256
# torch cannot index every type, so values are moved as any type of their size.
_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


class _Matrix(NamedTuple):
    shape: tuple[int, ...]
    parts: list[torch.Tensor]  # one if dense; else values, indices and row pointers


class _Sent(NamedTuple):
    matrices: list[_Matrix]
    ready: Any


@dataclass
class _Buffer:
    memory: torch.Tensor | None = None
    last_read: Any = None  # the event after which the device has done with it

    def wait(self) -> None:
        if self.last_read is not None:
            self.last_read.synchronize()

    def fill(self, device: Device, arrays: list[Any]) -> list[torch.Tensor]:
        """Copy the bytes of each array in, and return their places."""
        sources = [np.frombuffer(array, np.uint8) for array in arrays]
        sizes = (math.ceil(len(source) / _ALIGNMENT) * _ALIGNMENT for source in sources)
        *starts, size = accumulate(sizes, initial=0)
        self.wait()
        if self.memory is None or len(self.memory) < size:
            # torch would round up to a power of two anyway, and batches vary in size.
            self.memory = device.pinned_bytes(1 << (size - 1).bit_length())
        places = []
        for start, source in zip(starts, sources, strict=True):
            places.append(self.memory[start : start + len(source)])
            # NumPy lets go of the GIL too, and does not take the loop's OpenMP threads.
            np.copyto(places[-1].numpy(), source)
        return places


class _Upload:
    """Allocates a batch on the device, and lists the steps that will fill it."""

    def __init__(self, device: Device, pinned: list[torch.Tensor]) -> None:
        self._device, self._pinned = device, iter(pinned)
        self.steps: list[Callable[[], object]] = []

    def copy_next(self, dtype: torch.dtype) -> torch.Tensor:
        source = next(self._pinned)
        target = self._device.device_bytes(len(source))
        self.steps.append(partial(target.copy_, source, non_blocking=True))
        return target.view(dtype)

    def convert(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if values.dtype == dtype:
            return values
        target = self._device.device_bytes(len(values) * dtype.itemsize).view(dtype)
        self.steps.append(partial(target.copy_, values))
        return target

    def make_dense(self, shape: tuple[int, ...], parts: list[torch.Tensor]) -> torch.Tensor:
        dtype = parts[0].dtype
        target = self._device.device_bytes(math.prod(shape) * dtype.itemsize)
        self.steps.append(partial(_spread, target, shape, *parts))
        return target.view(dtype).view(shape)


def _spread(
    target: torch.Tensor,
    shape: tuple[int, ...],
    values: torch.Tensor,
    indices: torch.Tensor,
    indptr: torch.Tensor,
) -> None:
    """Write rows that are free of repeats. Nothing here makes the host wait for the device."""
    entries = target.view(_BY_SIZE[values.itemsize]).view(shape).zero_()
    if len(values):
        rows = torch.repeat_interleave(indptr.diff(), output_size=len(values))
        entries.index_put_((rows, indices), values.view(entries.dtype))


def _to_cupy(matrix: _Matrix) -> Any:
    import cupy
    import cupyx.scipy.sparse

    parts = tuple(cupy.from_dlpack(part) for part in matrix.parts)
    if len(parts) == 1:
        return parts[0]
    if matrix.parts[1].dtype == torch.int64:
        raise OverflowError(
            "this batch is too large for the 32-bit indices of CuPy's sparse matrices: lower "
            "batch_size, or give to='torch'"
        )
    # Given the parts, the constructor would wait for the GPU in order to check the row pointers.
    result = cupyx.scipy.sparse.csr_matrix(matrix.shape, dtype=parts[0].dtype)
    result.data, result.indices, result.indptr = parts
    result.has_canonical_format = True
    return result


def _to_torch(make_csr: Callable[..., Any], matrix: _Matrix) -> Any:
    if len(matrix.parts) == 1:
        return matrix.parts[0]
    values, indices, indptr = matrix.parts
    return make_csr(indptr, indices, values, size=matrix.shape, device=values.device)


class PinnedSender:
    """The `Sender` for torch and CuPy. Only the thread that sends ever waits for the device."""

    def __init__(
        self, device: Device, outputs: dict[str, _Description], *, dense: set[str], for_cupy: bool
    ) -> None:
        self._device, self._outputs = device, outputs
        self._dense, self._for_cupy = dense, for_cupy
        self._wrap = _to_cupy if for_cupy else partial(_to_torch, host.torch_csr_maker())
        self._buffers: deque[_Buffer] = deque()
        self._earlier_steps: Any = None  # the event after the loop's work on earlier batches

    @contextmanager
    def sending(self) -> Iterator[None]:
        self._device.adopt_thread()
        self._buffers.extend(_Buffer() for _ in range(_BUFFERS))
        try:
            yield
        finally:
            while self._buffers:
                self._buffers.pop().wait()

    def send(self, matrices: list[Any], rows: int) -> _Sent:
        self._buffers.rotate()
        buffer = self._buffers[0]
        arrays = [a for each in matrices for a in (each[:3] if isinstance(each, tuple) else [each])]
        upload = _Upload(self._device, buffer.fill(self._device, arrays))
        if self._earlier_steps is not None:
            # A loop that only queues work would otherwise fill the GPU with waiting batches.
            self._earlier_steps.synchronize()
        named = zip(self._outputs, matrices, strict=True)
        placed = [self._place(upload, name, buffers, rows) for name, buffers in named]
        buffer.last_read = self._device.queue(upload.steps)
        return _Sent(placed, buffer.last_read)

    def receive(self, sent: _Sent) -> list[Any]:
        self._earlier_steps = self._device.mark_loop()
        self._device.hand_over(sent.ready, [part for each in sent.matrices for part in each.parts])
        return [self._wrap(matrix) for matrix in sent.matrices]

    def _place(self, upload: _Upload, name: str, buffers: Any, rows: int) -> _Matrix:
        layout, stored, (_, *row_shape) = self._outputs[name]
        shape = rows, *row_shape
        if layout == "dense":
            values = self._place_values(upload, buffers, stored, sparse=False)
            return _Matrix(shape, [values.view(shape)])
        sparse = name not in self._dense
        values = self._place_values(upload, buffers[0], stored, sparse=sparse)
        index_dtype = torch.int64 if buffers[3] else torch.int32
        parts = [values, upload.copy_next(index_dtype), upload.copy_next(index_dtype)]
        return _Matrix(shape, parts if sparse else [upload.make_dense(shape, parts)])

    def _place_values(
        self, upload: _Upload, buffer: Any, stored: str, *, sparse: bool
    ) -> torch.Tensor:
        """They travel as stored. Checking them on the device would mean a wait for it."""
        if self._for_cupy:
            library, given = "CuPy", dtypes.for_sparse_cupy(stored) if sparse else stored
        else:
            library, given = "torch", dtypes.for_torch(stored)
        if given != stored:
            dtypes.check_fits(np.frombuffer(buffer, stored), np.dtype(given), library)
        return upload.convert(upload.copy_next(getattr(torch, stored)), getattr(torch, given))
