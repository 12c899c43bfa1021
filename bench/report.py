"""What each part of a run found, as tables and as JSON."""

import importlib.metadata
import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.loaders import CONTENDERS

MB = 1e6


@dataclass(frozen=True)
class Target:
    name: str
    wanted: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Outcome:
    text: str
    targets: list[Target]
    figures: dict[str, Any]


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def rate_table(unit: str, whole: str, rates: dict[str, list[float]], rows: dict[str, int]) -> str:
    lines = [[unit, "median", "least", "most", whole]]
    for name, rounds in rates.items():
        figures = (f"{rate:,.0f}" for rate in (median(rounds), min(rounds), max(rounds)))
        lines.append([name, *figures, f"{rows[name] / median(rounds):.2f} s"])
    return table(lines)


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def as_text(outcomes: dict[str, Outcome], cores: int) -> str:
    verdicts = [["target", "wanted", "measured", "result"]] + [
        [f"{part}: {each.name}", each.wanted, each.measured, "met" if each.met else "MISSED"]
        for part, outcome in outcomes.items()
        for each in outcome.targets
    ]
    texts = [outcome.text for outcome in outcomes.values()]
    return "\n\n".join([f"On {cores} cores of {_processor()}", *texts, table(verdicts)])


def as_json(outcomes: dict[str, Outcome], cores: int) -> str:
    packages = [package for contender in CONTENDERS for package in contender.packages]
    parts = {
        part: outcome.figures | {"targets": [asdict(target) for target in outcome.targets]}
        for part, outcome in outcomes.items()
    }
    machine = {
        "processor": _processor(),
        "cores": cores,
        "python": platform.python_version(),
        "versions": {package: importlib.metadata.version(package) for package in packages},
    }
    return json.dumps(machine | {"parts": parts}, indent=2, default=str) + "\n"
