"""What each part of a run found, and tables of it in Markdown."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Any

MB = 1e6
TIMES, SHARE = "{:.2f}x", "{:.1%}"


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


def _shown(figure: float, form: str) -> str:
    return "not measured" if math.isnan(figure) else form.format(figure)


def at_least(name: str, figure: float, least: float, form: str) -> Target:
    return Target(name, f"at least {form.format(least)}", _shown(figure, form), figure >= least)


def at_most(name: str, figure: float, most: float, form: str) -> Target:
    return Target(name, f"at most {form.format(most)}", _shown(figure, form), figure <= most)


def none_wrong(wrong: int, checked: int) -> Target:
    return Target("rows unlike the input's", "none", f"{wrong:,} of {checked:,}", wrong == 0)


def table(rows: list[list[str]]) -> str:
    """The first row is the heading; all columns but the first are aligned to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    lines = (
        " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (rows[0], rule, *rows[1:])
    )
    return "\n".join(f"| {line} |" for line in lines)


def rate_table(unit: str, whole: str, rates: dict[str, list[float]], rows: dict[str, int]) -> str:
    lines = [[unit, "median", "least", "most", whole]]
    for name, rounds in rates.items():
        figures = (f"{rate:,.0f}" for rate in (median(rounds), min(rounds), max(rounds)))
        lines.append([name, *figures, f"{rows[name] / median(rounds):.2f} s"])
    return table(lines)
