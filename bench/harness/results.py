"""The JSON file of results. A run replaces what it measures and keeps the rest."""

import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any, TypedDict

from bench.harness.processes import CORES, cores

_PEERS = "annbatch", "zarrs", "cellstream", "scdataset", "lamindb", "bionemo-scdl"
_PACKAGES = "annfeed", "anndata", *_PEERS


class Profile(TypedDict):
    first_batch_seconds: float  # from before the loader is opened, after the imports
    peak_memory_bytes: int  # of all its processes, above what the imports take
    output_type: str
    rows_checked: int
    rows_wrong: int


class Measurement(TypedDict):
    format: str
    settings: str
    rate: float  # rows a second: the median over whole epochs, else over the time allowed
    least: float  # of the epochs, or of parts of the first if a slow peer ran fewer than three
    most: float
    epoch_rates: list[float]  # empty if `epoch_seconds` is extrapolated
    epoch_seconds: float
    first_batch_seconds: float  # from the start of an epoch
    waiting_share: float  # of an epoch, for the batches after the first
    blocked_share: float  # the part of that before the rows were ready; annfeed only
    read_rate: float  # bytes a second from the disk
    stolen_share: float  # of the cores' time, by a hypervisor
    cached_share: float  # of the files, at the start of an epoch
    computed: bool  # no limit could be set, so the time is at least bytes read over the limit
    rate_by_workers: dict[str, float]
    profile: Profile | None
    time: str


class Suite(TypedDict):
    """The results for one workload."""

    data: str  # names the rows and sizes, so that results for others are not mixed in
    description: str
    rows: int
    batch_bytes: int
    formats: dict[str, dict[str, float]]  # see `formats.Footprint`
    cases: dict[str, dict[str, Measurement]]
    ceilings: dict[str, dict[str, list[float]]]  # by kind and method, a figure for each round


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _machine() -> dict[str, Any]:
    versions = {
        name: next(iter(importlib.metadata.distributions(name=name)), None) for name in _PACKAGES
    }
    return {
        "processor": _processor(),
        "cores": min(CORES, cores()),
        "python": platform.python_version(),
        "versions": {name: found.version for name, found in versions.items() if found},
    }


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.machine: dict[str, Any] = json.loads(path.read_text()) if path.exists() else _machine()
        self.parts: dict[str, Any] = self.machine.pop("parts", {})
        self.suites: dict[str, Suite] = self.machine.pop("workloads", {})

    def save(self) -> None:
        self.machine = _machine()
        content = self.machine | {"workloads": self.suites, "parts": self.parts}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(content, indent=1, default=str) + "\n")
        draft.replace(self.path)
