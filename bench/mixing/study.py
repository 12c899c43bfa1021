"""How well batches are mixed, and what that does to a classifier, for each layout of the data.

It measures no times. docs/reference/mixing.md has the method and the results.
"""

import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import mean, stdev, variance

import numpy as np
from numpy.typing import NDArray

from bench.harness.progress import say
from bench.harness.report import Outcome, Target, table
from bench.mixing import model, orders
from bench.mixing.model import Cells
from bench.mixing.orders import LAYOUTS, PRESHUFFLED

MEASURES = "entropy", "accuracy"
# "Within noise": at every setting and for both measures, the mean over the seeds is within this
# many standard errors of the uniform shuffle's. By chance, the 36 comparisons of a full run break
# that less than once in a hundred runs.
_STANDARD_ERRORS = 4
_HARM = 1.0  # points of accuracy, whose loss the loader must warn of


@dataclass(frozen=True)
class Design:
    rows: int = 524_288
    batch_size: int = 512
    chunk_sizes: tuple[int, ...] = (32, 64, 128, 256, 512, 1024)
    windows: tuple[int, ...] = (1024, 4096, 16_384)
    seeds: int = 5


_QUICK = Design(rows=131_072, chunk_sizes=(32, 512), windows=(1024, 16_384))


@dataclass
class Trial:
    """One layout and setting, with an entry for each seed."""

    layout: str
    window: int = 0
    chunk_size: int = 0
    entropy: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)
    warned: bool = False

    def score(self, cells: Cells, batches: NDArray[np.int32]) -> None:
        self.entropy.append(model.entropy(cells.train.labels[batches]))
        self.accuracy.append(model.accuracy(cells, batches))


def measure(cells: Cells, design: Design, folder: Path) -> tuple[Trial, list[Trial]]:
    """Returns the uniform shuffle's trial, and the loader's."""
    grown = orders.grow(cells, design.rows)
    files = orders.write_sorted(cells, grown, folder)
    uniform, counts = Trial("uniform"), np.bincount(grown)
    trials = [
        Trial(layout, window, chunk_size)
        for window in design.windows
        for chunk_size in design.chunk_sizes
        for layout in LAYOUTS
    ]
    for seed in range(design.seeds):
        say(f"mixing: seed {seed + 1} of {design.seeds}")
        order = np.random.default_rng([seed, 2]).permutation(grown)
        uniform.score(cells, order.reshape(-1, design.batch_size))
        paths = orders.layouts(files, design.rows, seed, folder)
        for trial in trials:
            batches, warned = orders.epoch(
                paths[trial.layout], design.batch_size, trial.chunk_size, trial.window, seed
            )
            if not np.array_equal(np.bincount(batches.ravel()), counts):
                raise SystemExit(f"{trial}: the epoch did not hold the rows that were written")
            trial.score(cells, batches)
            trial.warned |= warned
    return uniform, trials


def _noise_target(name: str, uniform: Trial, preshuffled: list[Trial]) -> Target:
    """The variance among seeds is pooled, as five of them alone give a poor estimate."""
    reference, *others = (getattr(trial, name) for trial in (uniform, *preshuffled))
    error = (mean(map(variance, [reference, *others])) * 2 / len(reference)) ** 0.5
    gap = max(abs(mean(values) - mean(reference)) for values in others)
    return Target(
        f"preshuffled {name}, largest gap to a uniform shuffle",
        f"at most {_STANDARD_ERRORS} standard errors",
        f"{gap:.2g}; a standard error is {error:.2g}",
        gap <= _STANDARD_ERRORS * error,
    )


def targets(uniform: Trial, trials: list[Trial]) -> list[Target]:
    preshuffled = [trial for trial in trials if trial.layout == PRESHUFFLED]
    harmed = [trial for trial in trials if mean(uniform.accuracy) - mean(trial.accuracy) > _HARM]
    missed = sum(not trial.warned for trial in harmed)
    alarms = sum(trial.warned for trial in preshuffled)
    return [
        *(_noise_target(name, uniform, preshuffled) for name in MEASURES),
        Target(
            f"settings that lose over {_HARM:g} point of accuracy without a warning",
            "none",
            f"{missed} of {len(harmed)}",
            not missed,
        ),
        Target("preshuffled settings that warn", "none", str(alarms), not alarms),
    ]


def _cells_of(trial: Trial) -> list[str]:
    accuracy = f"{mean(trial.accuracy):.2f} ± {stdev(trial.accuracy):.2f}"
    return [f"{mean(trial.entropy):.3f}", accuracy + " (warns)" * trial.warned]


def _text(cells: Cells, design: Design, uniform: Trial, trials: list[Trial]) -> str:
    rows: dict[tuple[int, int], list[str]] = {}
    for trial in trials:
        sizes = trial.window, trial.chunk_size, trial.window // trial.chunk_size
        rows.setdefault(sizes[:2], [f"{size:,}" for size in sizes]).extend(_cells_of(trial))
    units = [f"{layout}, {unit}" for layout in LAYOUTS for unit in ("bits", "%")]
    bits, percent = _cells_of(uniform)
    return (
        f"Label entropy in batches of {design.batch_size}, and test accuracy, over {design.seeds} "
        f"seeds. {cells.origin}: {len(cells.classes)} classes, {len(cells.test.labels):,} test "
        f"cells, and {len(cells.train.labels):,} others grown to {design.rows:,} rows. "
        f"A uniform shuffle gives {bits} bits and {percent} %.\n\n"
        + table([["window", "chunk_size", "preload_nchunks", *units], *rows.values()])
    )


def run(data: Path, *, quick: bool) -> Outcome:
    cells, design = model.read(data), _QUICK if quick else Design()
    with tempfile.TemporaryDirectory() as folder:
        uniform, trials = measure(cells, design, Path(folder))
    return Outcome(
        _text(cells, design, uniform, trials),
        targets(uniform, trials),
        {"uniform": asdict(uniform), "trials": [asdict(trial) for trial in trials]},
    )
