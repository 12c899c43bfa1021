"""Draws the shuffle-quality study, as SVG or PNG, from the results of the part `mixing`."""

import argparse
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.harness.results import Results
from bench.loading.plot import _INK, _OURS, _STYLE
from bench.mixing.orders import GROUPED, PRESHUFFLED, SORTED

_LINES = {
    PRESHUFFLED: ("preshuffled collection", _OURS, "o"),
    GROUPED: ("groupby collection", "#d97706", "s"),
    SORTED: ("label-sorted files", "#8250df", "^"),
}
_AXES = {"entropy": "Label entropy of a batch (bits)", "accuracy": "Test accuracy (%)"}


def _panel(axes: Any, measure: str, uniform: list[float], trials: list[dict[str, Any]]) -> None:
    for layout, (label, colour, marker) in _LINES.items():
        own = [trial for trial in trials if trial["layout"] == layout]
        sizes, values = [trial["chunk_size"] for trial in own], [trial[measure] for trial in own]
        axes.fill_between(
            sizes, np.min(values, 1), np.max(values, 1), color=colour, alpha=0.18, linewidth=0
        )
        axes.plot(sizes, np.mean(values, 1), color=colour, marker=marker, markersize=4, label=label)
    axes.axhline(np.mean(uniform), color=_INK, linestyle="--", linewidth=1, label="uniform shuffle")
    axes.set_xscale("log")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(sizes, [f"{size}\n{trials[0]['window'] // size}" for size in sizes])
    axes.spines[["top", "right"]].set_visible(False)


def draw(figures: dict[str, Any], path: Path) -> None:
    windows = sorted({trial["window"] for trial in figures["trials"]})
    with matplotlib.rc_context(_STYLE):
        figure = Figure((0.6 + 2.9 * len(windows), 6), layout="constrained")
        grid = figure.subplots(len(_AXES), len(windows), sharex="col", sharey="row", squeeze=False)
        for column, window in zip(grid.T, windows, strict=True):
            trials = [trial for trial in figures["trials"] if trial["window"] == window]
            column[0].set_title(f"Windows of {window:,} rows", fontsize=10, fontweight="bold")
            for axes, measure in zip(column, _AXES, strict=True):
                _panel(axes, measure, figures["uniform"][measure], trials)
        for axes, label in zip(grid[:, 0], _AXES.values(), strict=True):
            axes.set_ylabel(label)
        entries = grid[0, 0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=4, frameon=False)
        figure.supxlabel(
            "chunk_size, and below it preload_nchunks. Bands span the seeds.", fontsize=10
        )
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.mixing.plot", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("plot", type=Path)
    given = parser.parse_args()
    parts = Results(given.results).parts
    if "mixing" not in parts:
        raise SystemExit(f"{given.results} has no results to plot: run the part 'mixing'")
    draw(parts["mixing"], given.plot)


if __name__ == "__main__":
    main()
