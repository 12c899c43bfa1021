"""The loader as a drop-in: on a collection that annbatch wrote, and its memory over many epochs."""

import hashlib
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench.data import counts
from bench.harness.measure import in_turns, rate_over, timed_pass
from bench.harness.memory import Memory, over_epochs
from bench.harness.processes import isolated
from bench.harness.report import MB, Outcome, Target, rate_table
from bench.harness.session import Session
from bench.harness.workload import Workload
from bench.loading import ceiling
from bench.loading.loaders import ANNBATCH, ANNFEED_DROP_IN

_CEILING = "decompress only"
_SECONDS_A_ROUND = 3.0


@dataclass(frozen=True)
class Results:
    workload: Workload
    rates: dict[str, list[float]]  # samples/s in each round
    fingerprints: dict[str, str]
    memory: Memory


def _targets(results: Results) -> list[Target]:
    rate = median(results.rates["annfeed"])
    speedup = rate / median(results.rates["annbatch"])
    share = rate / median(results.rates[_CEILING])
    same = len(set(results.fingerprints.values())) == 1
    peaks = results.memory.peaks
    limit = 2 * results.workload.window_bytes + 100 * MB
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
        results.memory.growth_target("its growth"),
    ]


def _memory(workload: Workload) -> Memory:
    ANNFEED_DROP_IN.import_packages()
    return over_epochs(
        lambda: partial(timed_pass, ANNFEED_DROP_IN.open(workload, 0), workload.rows)
    )


def _fingerprint(session: Session) -> str:
    """A digest of one epoch's types, values and labels, whatever the order of its rows."""
    session.open()
    sample = session.sample()
    return hashlib.sha256(sample.output_type.encode() + np.sort(sample.keys).tobytes()).hexdigest()


def run(folder: Path, cells: int, rounds: int) -> Outcome:
    workload = isolated(counts.prepare, folder, cells)
    with (
        Session(ANNFEED_DROP_IN, workload) as annfeed,
        Session(ANNBATCH, workload) as annbatch,
        ceiling.decompressor(workload) as decompress,
    ):
        sessions = {"annfeed": annfeed, "annbatch": annbatch}
        fingerprints = {name: _fingerprint(each) for name, each in sessions.items()}
        rates = in_turns(
            rounds,
            lambda: (
                {
                    name: rate_over(_SECONDS_A_ROUND, each.timed_pass)
                    for name, each in sessions.items()
                }
                | {_CEILING: decompress()["c-blosc"]}
            ),
        )
    results = Results(workload, rates, fingerprints, isolated(_memory, workload))
    table = rate_table("samples/s", "epoch", rates, dict.fromkeys(rates, cells))
    text = f"Loading {workload.description}\n{workload.sizes}, warm cache\n\n{table}"
    return Outcome(text, _targets(results), asdict(results))
