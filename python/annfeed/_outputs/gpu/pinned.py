"""Batches to a GPU through torch: the order of copies, narrow types widened, sparse made dense."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from annfeed._outputs import dtypes, host

if TYPE_CHECKING:
    from annfeed._core import _Description
    from annfeed._outputs.gpu.cuda import Device

_TRANSFERS = 2  # one is queued while the device reads the other
# torch cannot index every type, so values are moved as any type of their size.
_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


class _Matrix(NamedTuple):
    shape: tuple[int, ...]
    parts: list[torch.Tensor]  # one if dense; else values, indices and row pointers


class _Sent(NamedTuple):
    matrices: list[_Matrix]
    ready: Any


class _Transfer(NamedTuple):
    matrices: list[Any]  # Once nothing refers to these, the loader fills their memory again.
    done: Any


class _Upload:
    """Allocates a batch on the device, and lists the steps that will fill it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.steps: list[Callable[[], object]] = []

    def copy(self, buffer: Any, dtype_name: str) -> torch.Tensor:
        source = torch.from_numpy(np.frombuffer(buffer, np.uint8))
        target = self._device.device_bytes(len(source))
        if len(source):
            if isinstance(buffer, bytearray):  # A column is small, and not in the batch's memory.
                source = self._device.pinned_copy(source)
            self.steps.append(partial(target.copy_, source, non_blocking=True))
        return target.view(getattr(torch, dtype_name))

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
        self._transfers: deque[_Transfer] = deque()
        self._earlier_steps: Any = None  # the event after the loop's work on earlier batches

    @contextmanager
    def sending(self) -> Iterator[None]:
        self._device.adopt_thread()
        try:
            yield
        finally:
            self._device.queue([]).synchronize()
            self._transfers.clear()

    def send(self, matrices: list[Any], rows: int) -> _Sent:
        if len(self._transfers) == _TRANSFERS:
            self._transfers[0].done.synchronize()
            self._transfers.popleft()
        if self._earlier_steps is not None:
            # A loop that only queues work would otherwise fill the GPU with waiting batches.
            self._earlier_steps.synchronize()
        upload = _Upload(self._device)
        named = zip(self._outputs, matrices, strict=True)
        placed = [self._place(upload, name, buffers, rows) for name, buffers in named]
        # If a step fails, its traceback keeps the matrices until `sending` has waited.
        done = self._device.queue(upload.steps)
        self._transfers.append(_Transfer(matrices, done))
        return _Sent(placed, done)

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
        indices, indptr = (upload.copy(buffer, buffer.dtype_name) for buffer in buffers[1:3])
        parts = [values, upload.convert(indices, indptr.dtype), indptr]
        return _Matrix(shape, parts if sparse else [upload.make_dense(shape, parts)])

    def _place_values(
        self, upload: _Upload, buffer: Any, stored: str, *, sparse: bool
    ) -> torch.Tensor:
        """They travel as stored, or narrower. To check them on the device, we would wait."""
        if self._for_cupy:
            library, given = "CuPy", dtypes.for_sparse_cupy(stored) if sparse else stored
        else:
            library, given = "torch", dtypes.for_torch(stored)
        sent = dtypes.of_buffer(buffer, stored)
        if given != stored == sent:
            dtypes.check_fits(np.frombuffer(buffer, stored), np.dtype(given), library)
        return upload.convert(upload.copy(buffer, sent), getattr(torch, given))
