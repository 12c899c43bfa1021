"""Judges a run against the targets, and writes it as a table and as JSON."""

import importlib.metadata
import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from bench import ceiling
from bench.loaders import ANNBATCH, ANNFEED, CONTENDERS
from bench.measure import Memory
from bench.workload import Workload

MB = 1e6
# Windows differ in size, so the largest yet, and with it the peak, can still rise a little.
_GROWTH_ALLOWED = 10 * MB


@dataclass(frozen=True)
class Results:
    workload: Workload
    cores: int
    rates: dict[str, list[float]]  # samples/s in each round
    fingerprints: dict[str, str]
    memory: Memory


@dataclass(frozen=True)
class Target:
    name: str
    wanted: str
    measured: str
    met: bool


def targets(results: Results) -> list[Target]:
    rate = median(results.rates[ANNFEED.name])
    speedup = rate / median(results.rates[ANNBATCH.name])
    share = rate / median(results.rates[ceiling.NAME])
    same = len(set(results.fingerprints.values())) == 1
    peaks = results.memory.peaks
    limit = 2 * results.workload.window_bytes + 100 * MB
    growth = peaks[-1] - peaks[1]
    return [
        Target("values and obs", "the same", "the same" if same else "different", same),
        Target("rate against annbatch", "at least 3x", f"{speedup:.2f}x", speedup >= 3),
        Target("rate against the ceiling", "at least 70%", f"{share:.1%}", share >= 0.7),
        Target(
            "peak memory: two windows + 100 MB",
            f"at most {limit / MB:.0f} MB",
            f"{peaks[-1] / MB:.0f} MB",
            peaks[-1] <= limit,
        ),
        Target(
            f"its growth from epoch 2 to {len(peaks)}",
            f"at most {_GROWTH_ALLOWED / MB:.0f} MB",
            f"{growth / MB:.1f} MB",
            growth <= _GROWTH_ALLOWED,
        ),
    ]


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def as_text(results: Results) -> str:
    workload = results.workload
    rates = [["samples/s", "median", "least", "most", "epoch"]]
    for name, rounds in results.rates.items():
        figures = (f"{rate:,.0f}" for rate in (median(rounds), min(rounds), max(rounds)))
        rates.append([name, *figures, f"{workload.rows / median(rounds):.2f} s"])
    verdicts = [["target", "wanted", "measured", "result"]] + [
        [target.name, target.wanted, target.measured, "met" if target.met else "MISSED"]
        for target in targets(results)
    ]
    return (
        f"{workload.description}\n"
        f"batch {workload.batch_size}, {workload.chunk_size} x {workload.preload_nchunks}, "
        f"warm cache, {results.cores} cores of {_processor()}\n\n"
        f"{_table(rates)}\n\n{_table(verdicts)}"
    )


def as_json(results: Results) -> str:
    packages = [package for contender in CONTENDERS for package in contender.packages]
    document = asdict(results) | {
        "targets": [asdict(target) for target in targets(results)],
        "processor": _processor(),
        "python": platform.python_version(),
        "versions": {package: importlib.metadata.version(package) for package in packages},
    }
    return json.dumps(document, indent=2, default=str) + "\n"
