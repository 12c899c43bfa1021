"""The README's plot: the rates on counts, a panel for each condition."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bench.harness.results import Measurement, Results
from bench.harness.tables import LABELS, by_title
from bench.loading.cases import CASES

_LOADERS = "annfeed-packed", "annfeed-portable", "annbatch", "scdataset", "scdl", "mappedcollection"
_OURS, _OTHERS, _INK = "#1f6feb", "#9aa4af", "#24292f"
_STYLE: Any = {
    "font.size": 10,
    "text.color": _INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "annfeed",  # so that the same figures give the same file
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}


def _panel(axes: Any, title: str, loaders: list[str], measured: dict[str, Measurement]) -> None:
    shown = {row: measured[name] for row, name in enumerate(loaders) if name in measured}
    for row, each in shown.items():
        axes.barh(row, each["rate"], 0.68, color=_OURS if "annfeed" in loaders[row] else _OTHERS)
        axes.plot([each["least"], each["most"]], [row, row], color=_INK, linewidth=0.8)
        rounded = float(f"{each['rate']:.3g}")
        label = f"{rounded:,.0f}" + "*" * (not each["epoch_rates"])
        axes.annotate(label, (each["most"], row), (4, 0), textcoords="offset points", va="center")
    computed = any(each["computed"] for each in shown.values())
    axes.set_title(title + " (computed)" * computed, loc="left", fontsize=10, fontweight="bold")
    axes.set(xticks=[], xlim=(0, 1.45 * max(each["most"] for each in shown.values())))
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set_color(_OTHERS)


def draw(results: Results, path: Path) -> None:
    suite = results.suites.get("counts")
    measured = by_title(suite) if suite else {}
    titles = [CASES[name].title for name in ("warm", "cold", "limited")]
    panels = {
        title: measured[title] for title in titles if set(measured.get(title, ())) & {*_LOADERS}
    }
    if not suite or not panels:
        raise SystemExit(f"{results.path} has no results to plot: run the part 'counts'")
    loaders = [name for name in _LOADERS if any(name in panel for panel in panels.values())]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((1.8 + 2.5 * len(panels), 0.9 + 0.3 * len(loaders)), layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, panel) in zip(row, panels.items(), strict=True):
            _panel(axes, title, loaders, panel)
        row[0].set_yticks(range(len(loaders)), [LABELS[name] for name in loaders])
        row[0].invert_yaxis()
        figure.supxlabel(
            f"Cells a second on {results.machine['cores']} cores, from {suite['rows']:,} cells. "
            "Each panel has its own scale; lines show the spread. * Part of an epoch.",
            fontsize=9,
        )
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
