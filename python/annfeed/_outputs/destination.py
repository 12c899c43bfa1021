"""Which library gets the batches, and whether on a GPU. Each is imported only when chosen."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from annfeed._outputs import host
from annfeed._outputs.gpu.prefetcher import Sender
from annfeed.samplers._epoch_counter import current_worker

if TYPE_CHECKING:
    from annfeed._core import _Description


class Destination(NamedTuple):
    to: str | None
    on_gpu: bool

    def check(self) -> None:
        if self.to not in (None, "torch", "jax"):
            raise ValueError(f"to must be None, 'torch' or 'jax', not {self.to!r}")
        if self.to is not None and find_spec(self.to) is None:
            raise ImportError(f"to={self.to!r} needs {self.to}: pip install {self.to}")
        if not self.on_gpu:
            return
        if self.to is None and find_spec("torch") is None:
            raise ImportError("preload_to_gpu=True needs torch: pip install torch")
        if not self._has_gpu():
            raise RuntimeError(
                f"preload_to_gpu=True, but {self.to or 'torch'} finds no GPU: check the driver, "
                "CUDA_VISIBLE_DEVICES and that its build has CUDA, or give preload_to_gpu=False"
            )
        if self.to is None and find_spec("cupy") is None:
            raise ImportError(
                "preload_to_gpu=True with to=None gives CuPy arrays, but CuPy is not installed: "
                "install the build for your CUDA, such as cupy-cuda13x, or give to='torch'"
            )

    def _has_gpu(self) -> bool:
        if self.to == "jax":
            from annfeed._outputs import jax_arrays

            return jax_arrays.has_gpu()
        from annfeed._outputs.gpu import cuda

        return cuda.has_gpu()

    def lacks_64_bits(self) -> bool:
        if self.to != "jax":
            return False
        from annfeed._outputs import jax_arrays

        return not jax_arrays.has_64_bits()

    def widens(self, *, has_sparse_output: bool) -> bool:
        """Whether batches may come in narrow types. To widen a sparse one, JAX would compile anew
        for each number of non-zeros."""
        return self.on_gpu and not (self.to == "jax" and has_sparse_output)

    def maker(self, matrix: _Description) -> host.Maker:
        if self.on_gpu:
            return lambda received, rows: received
        if self.to != "jax":
            return host.matrix_maker(matrix, self.to)
        from annfeed._outputs import jax_arrays

        return jax_arrays.cpu_maker(matrix)

    def sender(self, outputs: dict[str, _Description], *, dense: set[str]) -> Sender | None:
        """Return what sends an epoch to the current GPU; `dense` names outputs to densify."""
        if not self.on_gpu:
            return None
        if current_worker().total:
            raise RuntimeError(
                "preload_to_gpu=True does not work in DataLoader workers: give num_workers=0, as "
                "the loader has threads of its own, or preload_to_gpu=False"
            )
        if self.to == "jax":
            from annfeed._outputs import jax_arrays

            return jax_arrays.JaxSender(outputs, dense=dense)
        from annfeed._outputs.gpu import cuda, pinned

        for_cupy = self.to is None
        device = cuda.Device(for_cupy=for_cupy)
        return pinned.PinnedSender(device, outputs, dense=dense, for_cupy=for_cupy)
