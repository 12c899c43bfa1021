"""Measures annfeed's loader and preshuffler against their targets, on two cores.

The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from bench import load, report, samplers, shuffle

CORES = 2
SHUFFLE_PARTS = ["shuffle-rate", "shuffle-memory", "shuffle-scaling"]
PARTS = {"shuffle": SHUFFLE_PARTS} | {part: [part] for part in ["load", "samplers", *SHUFFLE_PARTS]}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _parts(text: str) -> list[str]:
    if text not in PARTS:
        raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(PARTS)}")
    return PARTS[text]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", type=_parts, help=f"any of {', '.join(PARTS)}; all if none is named")
    add("--cells", type=_positive, default=262_144, help="rows of the collection to load")
    add("--rounds", type=_positive, default=5, help="turns that each loader gets")
    add("--shuffle-cells", type=_positive, default=100_000, help="rows for shuffle-rate")
    add("--shuffle-rounds", type=_positive, default=3, help="turns that each shuffle gets")
    add("--budget", type=_positive, default=64, help="MiB for shuffle-memory and shuffle-scaling")
    add(
        "--counts",
        type=Path,
        default="../shared/data/counts",
        help="a folder of h5ad files to resample; without any, cells are generated",
    )
    add("--json", type=Path, default="build/bench/results.json", help="the output")
    return parser.parse_args()


def main() -> int:
    given = _parse_arguments()
    cores = sorted(os.sched_getaffinity(0))[:CORES]
    os.sched_setaffinity(0, cores)
    runs: dict[str, Callable[[], report.Outcome]] = {
        "load": lambda: load.run(given.counts, given.cells, len(cores), given.rounds),
        "samplers": lambda: samplers.run(given.counts, given.cells, given.rounds),
        "shuffle-rate": lambda: shuffle.rate(
            given.counts, given.shuffle_cells, given.shuffle_rounds
        ),
        "shuffle-memory": lambda: shuffle.memory(given.budget << 20),
        "shuffle-scaling": lambda: shuffle.scaling(given.budget << 20, given.shuffle_rounds),
    }
    chosen = {part for parts in given.parts for part in parts} or set(runs)
    outcomes = {part: run() for part, run in runs.items() if part in chosen}
    print(report.as_text(outcomes, len(cores)))
    given.json.parent.mkdir(parents=True, exist_ok=True)
    given.json.write_text(report.as_json(outcomes, len(cores)))
    print(f"\nwrote {given.json}", file=sys.stderr)
    return 0 if all(target.met for each in outcomes.values() for target in each.targets) else 1


if __name__ == "__main__":
    sys.exit(main())
