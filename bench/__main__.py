"""Measures annfeed against annbatch and against decompression alone, on two cores.

The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
from pathlib import Path

from bench import ceiling, counts, measure, report
from bench.loaders import ANNFEED, CONTENDERS
from bench.measure import isolated
from bench.workload import Workload

CORES = 2
SECONDS_A_ROUND = 3.0
MEMORY_EPOCHS = 20


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--cells", type=_positive, default=262_144, help="rows of the collection")
    parser.add_argument("--rounds", type=_positive, default=5, help="turns that each loader gets")
    parser.add_argument(
        "--counts",
        type=Path,
        default="../shared/data/counts",
        help="a folder of h5ad files to resample; without any, cells are generated",
    )
    parser.add_argument("--json", type=Path, default="build/bench/results.json", help="the output")
    return parser.parse_args()


def _measure_rates(workload: Workload, cores: int, rounds: int) -> dict[str, list[float]]:
    """In turns, so that a slow spell of the machine falls on all alike."""
    rates: dict[str, list[float]] = {}
    for number in range(1, rounds + 1):
        turn = {
            each.name: isolated(measure.samples_per_second, each, workload, SECONDS_A_ROUND)
            for each in CONTENDERS
        }
        turn[ceiling.NAME] = ceiling.samples_per_second(workload, cores)
        for name, rate in turn.items():
            rates.setdefault(name, []).append(rate)
        figures = ", ".join(f"{name} {rate:,.0f}" for name, rate in turn.items())
        print(f"round {number} of {rounds}: {figures}", file=sys.stderr)
    return rates


def main() -> int:
    arguments = _parse_arguments()
    workload = isolated(counts.prepare, arguments.counts, arguments.cells)
    cores = sorted(os.sched_getaffinity(0))[:CORES]
    os.sched_setaffinity(0, cores)
    results = report.Results(
        workload=workload,
        cores=len(cores),
        fingerprints={
            each.name: isolated(measure.fingerprint, each, workload) for each in CONTENDERS
        },
        rates=_measure_rates(workload, len(cores), arguments.rounds),
        memory=isolated(measure.memory, ANNFEED, workload, MEMORY_EPOCHS),
    )
    print(report.as_text(results))
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(report.as_json(results))
    print(f"\nwrote {arguments.json}", file=sys.stderr)
    return 0 if all(target.met for target in report.targets(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
