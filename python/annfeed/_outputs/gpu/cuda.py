"""All that torch asks of CUDA for us. The tests put a simulation in the place of `Device`."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import torch

from annfeed._outputs.gpu import driver

# torch uses a stream when a batch is freed, which may be after CuPy would have destroyed it.
_CUPY_STREAMS: dict[int, Any] = {}


def has_gpu() -> bool:
    # Unlike is_available, this does not start CUDA, after which a process could not fork its ranks.
    return torch.cuda.device_count() > 0


@cache
def _side_stream(index: int) -> Any:
    """One for all epochs, since torch reuses freed memory only on the stream that allocated it."""
    return torch.cuda.Stream(index)  # type: ignore[no-untyped-call]


def _event_on(stream: Any) -> Any:
    # A thread that waits for a blocking event sleeps, and does not spin.
    event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
    event.record(stream)
    return event


class Device:
    """The GPU that is current when this is made, with a side stream beside the loop's."""

    def __init__(self, *, for_cupy: bool) -> None:
        self._index = torch.cuda.current_device()
        self._side = _side_stream(self._index)
        self._for_cupy = for_cupy
        driver.pin_for(self._index)

    # For the thread that sends.

    def adopt_thread(self) -> None:
        """The current device and stream are each thread's own, and a new one starts on GPU 0."""
        torch.cuda.set_device(self._index)
        torch.cuda.set_stream(self._side)

    def pinned_copy(self, source: torch.Tensor) -> torch.Tensor:
        """torch reuses this memory only after the copies that were queued from it."""
        return source.pin_memory()

    def device_bytes(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", self._index))

    def queue(self, steps: Iterable[Callable[[], object]]) -> Any:
        """Put torch operations on the side stream, and return the event that follows them."""
        for step in steps:
            step()
        return _event_on(self._side)

    # For the loop's thread.

    def mark_loop(self) -> Any:
        """Return the event that follows the work that the loop has queued so far."""
        return _event_on(self._loop_stream())

    def hand_over(self, ready: Any, tensors: Iterable[torch.Tensor]) -> None:
        """Make the loop's stream, but not its thread, wait for tensors of the side stream."""
        stream = self._loop_stream()
        stream.wait_event(ready)
        for tensor in tensors:
            # Or a later batch could get its memory while the loop's kernels still read it.
            tensor.record_stream(stream)

    def _loop_stream(self) -> Any:
        if not self._for_cupy:
            return torch.cuda.current_stream(self._index)
        import cupy

        stream = cupy.cuda.get_current_stream()
        if address := stream.ptr:
            _CUPY_STREAMS[address] = stream
            return torch.cuda.ExternalStream(address, self._index)  # type: ignore[no-untyped-call]
        return torch.cuda.default_stream(self._index)
