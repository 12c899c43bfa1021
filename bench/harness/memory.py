"""Peak memory over many epochs. Measure it in a process of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.harness.report import MB, Target, at_most

_EPOCHS = 20
# Windows differ in size, so the largest yet, and with it the peak, can still rise a little.
_GROWTH_ALLOWED_MB = 10


@dataclass(frozen=True)
class Memory:
    interpreter: int  # resident bytes after the imports
    peaks: list[int]  # the most bytes above that, up to the end of each epoch

    def growth_target(self, name: str) -> Target:
        growth = (self.peaks[-1] - self.peaks[1]) / MB
        return at_most(f"{name} from epoch 2 to {_EPOCHS}", growth, _GROWTH_ALLOWED_MB, "{:.1f} MB")


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def over_epochs(open_epochs: Callable[[], Callable[[], object]]) -> Memory:
    """`open_epochs` gives a function that runs one epoch."""
    interpreter = _status_bytes("VmRSS")
    epoch, peaks = open_epochs(), []
    for _ in range(_EPOCHS):
        epoch()
        peaks.append(_status_bytes("VmHWM") - interpreter)
    return Memory(interpreter, peaks)
