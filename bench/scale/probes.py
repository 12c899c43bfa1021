"""What is measured at scale, each in a fresh process whose whole peak memory counts."""

import importlib
import json
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.scale.thin_rows import Design, Tally

BATCH_SIZE = 4096


def _annfeed() -> Any:
    """Without torch, which annfeed imports if it is there: that alone can take 500 MB."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    return importlib.import_module("annfeed")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak: int  # resident bytes


@dataclass(frozen=True)
class Data:
    paths: list[Path]
    one_by_one: bool = False  # with a call of add_paths for each

    def open(self) -> Any:
        rng = np.random.default_rng(0)
        loader = _annfeed().Loader(
            batch_size=BATCH_SIZE, shuffle=True, codes=["cell_type"], rng=rng
        )
        for paths in self.paths if self.one_by_one else [self.paths]:
            loader.add_paths(paths, var="union")
        return loader


def peak_memory() -> int:
    """Of this process alone: getrusage would count its parent's from before the exec."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _since(start: float) -> Timing:
    return Timing(time.perf_counter() - start, peak_memory())


def _start() -> float:
    _annfeed()
    return time.perf_counter()


def imports() -> Timing:
    start = time.perf_counter()
    _annfeed()
    return _since(start)


def first_batch(data: Data, state: str | None = None) -> tuple[Timing, str]:
    """From before opening; and the batch's first name."""
    start = _start()
    loader = data.open()
    if state:
        loader.load_state_dict(json.loads(state))
    batch = next(iter(loader))
    return _since(start), batch["obs"].index[0]


def epoch(data: Data, whole: bool = True) -> tuple[Timing, str, str]:
    """From before opening; the state half-way, as JSON; and the first name after that."""
    start = _start()
    loader = data.open()
    middle, state, name = len(loader) // 2, json.dumps(loader.state_dict()), ""
    for number, batch in enumerate(loader):
        if number == middle - 1:
            state = json.dumps(loader.state_dict())
        if number == middle:
            name = batch["obs"].index[0]
            if not whole:
                break
    return _since(start), state, name


def is_exact(data: Data, design: Design) -> bool:
    tally = Tally(design)
    for batch in data.open():
        tally.add(batch)
    return tally.is_exact()


def preshuffle(inputs: list[Path], output: Path) -> Timing:
    start = _start()
    _annfeed().DatasetCollection(output).add_adatas(inputs)
    return _since(start)
