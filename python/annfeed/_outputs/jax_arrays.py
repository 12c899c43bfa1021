"""Batches as JAX arrays: over the batch's own memory on the CPU, or sent to a GPU by JAX."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import CSR
from numpy.typing import NDArray

from annfeed._outputs.dtypes import converted, of_buffer
from annfeed._outputs.gpu import driver
from annfeed._outputs.host import Maker, dense_array, sparse_arrays

if TYPE_CHECKING:
    from annfeed._core import _Description


def has_gpu() -> bool:
    return jax.default_backend() != "cpu"


def has_64_bits() -> bool:
    return jax.dtypes.canonicalize_dtype(np.int64) == np.dtype(np.int64)


def cpu_maker(matrix: _Description) -> Maker:
    return _maker(matrix, jax.local_devices(backend="cpu")[0], make_dense=False)


class JaxSender:
    """JAX has its own copy stream, keeps a batch until its copy has ended, and orders its work
    after that. torch cannot copy for it, as torch cannot be told when JAX's kernels are done."""

    def __init__(self, outputs: dict[str, _Description], *, dense: set[str]) -> None:
        # The default device and x64 can be set for one thread, so they are read on the loop's.
        (device,) = jax.device_put(0).devices()
        driver.pin_for(device.local_hardware_id or 0)
        self._x64 = has_64_bits()
        self._makers = [
            _maker(form, device, make_dense=name in dense) for name, form in outputs.items()
        ]

    def sending(self) -> AbstractContextManager[object]:
        setting: AbstractContextManager[object] = jax.enable_x64(self._x64)
        return setting

    def send(self, matrices: list[Any], rows: int) -> list[Any]:
        return [make(buffers, rows) for make, buffers in zip(self._makers, matrices, strict=True)]

    def receive(self, sent: list[Any]) -> list[Any]:
        return sent


def _maker(matrix: _Description, device: Any, *, make_dense: bool) -> Maker:
    layout, stored, (_, *row_shape) = matrix
    dtype = _dtype(stored)

    def put(array: NDArray[Any]) -> Any:
        # JAX's own conversion would let values wrap around or overflow unnoticed.
        array = converted(array, jax.dtypes.canonicalize_dtype(array.dtype), "JAX")
        # Given a device, device_put would commit the array to it, and a step would have to follow.
        with jax.default_device(device):
            # JAX keeps the array, and so the batch, for as long as it uses the memory.
            return jax.device_put(array, may_alias=True)

    def dense(buffer: Any, rows: int) -> Any:
        if (sent := of_buffer(buffer, stored)) == stored:
            return put(dense_array(dtype, row_shape, buffer, rows))
        with jax.default_device(device):
            narrow = put(dense_array(_dtype(sent), row_shape, buffer, rows))
            return narrow.astype(jax.dtypes.canonicalize_dtype(dtype))

    def sparse(buffers: Any, rows: int) -> Any:
        parts = tuple(map(put, sparse_arrays(dtype, buffers)))
        return CSR(parts, shape=(rows, *row_shape))  # type: ignore[no-untyped-call]

    def spread(buffers: Any, rows: int) -> Any:
        *entries, indptr = (np.frombuffer(each, _dtype(each.dtype_name)) for each in buffers[:3])
        values, indices = (tuple(map(put, _head_and_tail(each))) for each in entries)
        given = jax.dtypes.canonicalize_dtype(dtype)
        with jax.default_device(device):
            return _spread(values, indices, put(indptr), row_shape[0], given)

    return dense if layout == "dense" else spread if make_dense else sparse


def _dtype(name: str) -> np.dtype[Any]:
    return np.dtype(jnp.bfloat16 if name == "bfloat16" else name)


def _head_and_tail(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Cover it by two views of one of a few lengths, since JAX compiles anew for each. They overlap
    by at most a quarter of it."""
    step = 1 << max(len(array).bit_length() - 3, 8)
    if len(array) < step:
        array = np.concatenate([array, np.zeros(step - len(array), array.dtype)])
    return array[: len(array) // step * step], array[-step:]


def _joined(views: tuple[Any, Any], count: Any) -> Any:
    """Return the `count` items that `_head_and_tail` covered, followed by zeros."""
    head, tail = views
    start = jnp.maximum(count - len(tail), 0)
    return jax.lax.dynamic_update_slice(jnp.pad(head, (0, len(tail))), tail, (start,))


@partial(jax.jit, static_argnums=(3, 4))
def _spread(values: Any, indices: Any, indptr: Any, width: int, dtype: np.dtype[Any]) -> Any:
    values = _joined(values, indptr[-1]).astype(dtype)
    indices = _joined(indices, indptr[-1]).astype(indptr.dtype)
    # An entry's row is the number of rows that end at or before it, so padding falls off the end.
    ends = jnp.zeros(len(values), indptr.dtype).at[indptr[1:]].add(1)
    entries = jnp.zeros((len(indptr) - 1, width), dtype)
    return entries.at[jnp.cumsum(ends), indices].set(values, mode="drop")
