"""The loader against annbatch's, and against decompression alone."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from bench import ceiling, counts, measure
from bench.loaders import ANNBATCH, ANNFEED, CONTENDERS
from bench.measure import Memory, in_turns, isolated
from bench.report import MB, Outcome, Target, rate_table
from bench.workload import Workload

_SECONDS_A_ROUND = 3.0
_MEMORY_EPOCHS = 20
# Windows differ in size, so the largest yet, and with it the peak, can still rise a little.
_GROWTH_ALLOWED = 10 * MB


@dataclass(frozen=True)
class Results:
    workload: Workload
    rates: dict[str, list[float]]  # samples/s in each round
    fingerprints: dict[str, str]
    memory: Memory


def _targets(results: Results) -> list[Target]:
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


def _take_turns(workload: Workload, cores: int) -> dict[str, float]:
    rates = {
        each.name: isolated(measure.samples_per_second, each, workload, _SECONDS_A_ROUND)
        for each in CONTENDERS
    }
    return rates | {ceiling.NAME: ceiling.samples_per_second(workload, cores)}


def run(folder: Path, cells: int, cores: int, rounds: int) -> Outcome:
    workload = isolated(counts.prepare, folder, cells)
    results = Results(
        workload=workload,
        fingerprints={
            each.name: isolated(measure.fingerprint, each, workload) for each in CONTENDERS
        },
        rates=in_turns(rounds, lambda: _take_turns(workload, cores)),
        memory=isolated(measure.memory, ANNFEED, workload, _MEMORY_EPOCHS),
    )
    text = (
        f"Loading {workload.description}\n"
        f"batch {workload.batch_size}, {workload.chunk_size} x {workload.preload_nchunks}, "
        f"warm cache\n\n"
        + rate_table("samples/s", "epoch", results.rates, dict.fromkeys(results.rates, cells))
    )
    return Outcome(text, _targets(results), asdict(results))
