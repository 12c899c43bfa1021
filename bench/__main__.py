"""Measures annfeed against its peers, the machine's ceilings and its targets, on two cores.

All parts run if none is named. Only `threads` uses every core.
The exit status is 1 if a target is missed.
"""

import importlib
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, replace

from bench.harness import arguments, tables
from bench.harness.processes import CORES, cores, on_cores
from bench.harness.progress import say
from bench.harness.report import Outcome
from bench.harness.results import Results
from bench.harness.workload import Sizes
from bench.loading import drop_in, random_rows, reads, size, suite, tall, threads
from bench.loading.cases import CASES, LOADERS
from bench.loading.runner import Effort
from bench.preshuffle import parts as shuffle
from bench.scale import parts as scale

# The parts that are not workloads. Each gives its own text, targets and figures.
PARTS: dict[str, Callable[[Namespace], Outcome]] = {
    "size": lambda given: size.run(given.counts),
    "load": lambda given: drop_in.run(given.counts, given.cells, given.rounds or 5),
    "random": lambda given: random_rows.run(
        _resampled(given), given.rounds or 5, keep=given.keep, rebuild=given.rebuild or ()
    ),
    "reads": lambda given: reads.run(_resampled(given), keep=given.keep),
    "tall": lambda given: tall.run(given.tall_rows, given.rounds or 3),
    "threads": lambda given: threads.run(given.cells, given.rounds or 3, given.json.parent),
    # These are imported late, since they bring torch into this process.
    "samplers": lambda given: importlib.import_module("bench.loading.samplers").run(
        given.counts, given.cells, given.rounds or 5
    ),
    "sets": lambda given: importlib.import_module("bench.loading.sets").run(
        given.counts, given.cells, given.rounds or 3
    ),
    "tokens": lambda given: importlib.import_module("bench.training.tokens").run(
        given.counts, given.cells, given.rounds or 3
    ),
    "thinning": lambda given: importlib.import_module("bench.training.stages").thinning(
        given.counts, given.cells, given.rounds or 5
    ),
    "growth": lambda given: importlib.import_module("bench.training.stages").growth(
        given.counts, given.growth_cells
    ),
    "dense": lambda given: importlib.import_module("bench.training.dense").run(
        given.counts, given.dense_cells, given.rounds or 5, keep=given.keep
    ),
    "augment": lambda given: importlib.import_module("bench.training.augment").run(
        given.data, given.image_rows, given.rounds or 3
    ),
    "fit": lambda given: importlib.import_module("bench.training.fit").run(
        given.data, given.fit_cells, given.fit_seeds, given.fit_seconds, keep=given.keep
    ),
    "mixing": lambda given: importlib.import_module("bench.mixing.study").run(
        given.data, quick=given.quick
    ),
    "remote": lambda given: importlib.import_module("bench.remote.epochs").run(
        given.counts, given.cells, given.rounds or 3, keep=given.keep
    ),
    "remote-h5ad": lambda given: importlib.import_module("bench.remote.h5ad").run(
        given.counts, given.cells, given.rounds or 3
    ),
    "statistics": lambda given: importlib.import_module("bench.statistics.genes").run(
        given.counts, given.statistics_cells, given.rounds or 5
    ),
    "scale-rows": lambda given: scale.rows(given.thin_rows, keep=given.keep),
    "scale-files": lambda given: scale.files(given.file_count),
    "scale-growth": lambda given: scale.growth(given.file_count),
    "shuffle-rate": lambda given: shuffle.rate(
        given.counts, given.shuffle_cells, given.shuffle_rounds
    ),
    "shuffle-parquet": lambda given: importlib.import_module("bench.preshuffle.parquet").run(
        given.shuffle_cells, given.shuffle_rounds
    ),
    "shuffle-choices": lambda given: shuffle.choices(
        given.counts, given.shuffle_cells, given.shuffle_rounds
    ),
    "shuffle-memory": lambda given: shuffle.memory(given.budget << 20),
    "shuffle-shapes": lambda _: importlib.import_module("bench.preshuffle.shapes").run(),
    "shuffle-scaling": lambda given: shuffle.scaling(given.budget << 20, given.shuffle_rounds),
}
ALL = [*suite.RECIPES, suite.RESAMPLED, suite.OWN_FILES, *PARTS]
QUICK = [*suite.RECIPES, "size"]
# The slowest peer would take most of a minute over its first few batches of 4,096.
QUICK_COUNTS = Sizes(batch_size=1024, chunk_size=512, preload_nchunks=8)
QUICK_CASES = [name for name in CASES if name not in ("memory", "peers-cold", "peers-limited")]


def _resampled(given: Namespace) -> suite.Origin:
    return suite.resampled(given.counts, given.cells, Sizes())


def _origin(part: str, given: Namespace) -> suite.Origin:
    sizes = {name: value for name in asdict(Sizes()) if (value := getattr(given, name))}
    if part == suite.OWN_FILES:
        return suite.own(given.files, given.x, given.obs, Sizes(**sizes))
    if part == suite.RESAMPLED:
        return suite.resampled(given.counts, given.rows or given.cells, Sizes(**sizes))
    recipe = suite.RECIPES[part]
    real = given.counts if part == "counts" else given.data / recipe.folder
    rows = given.rows or (recipe.quick_rows if given.quick else recipe.rows)
    usual = QUICK_COUNTS if given.quick and part == "counts" else recipe.sizes
    return suite.grown(part, real, rows, replace(usual, **sizes))


def _plan(given: Namespace) -> suite.Plan:
    seconds = given.seconds or (2 if given.quick else 60)
    return suite.Plan(
        cases=given.cases or (QUICK_CASES if given.quick else CASES),
        loaders=given.loaders or LOADERS,
        effort=Effort(given.rounds or 3, seconds, probe=not given.quick),
        in_turns=given.in_turns,
        keep=given.keep,
        rebuild=given.rebuild or (),
    )


def _measure(part: str, given: Namespace, results: Results) -> None:
    say(part)
    if part not in PARTS:
        with on_cores(CORES):
            suite.run(part, _origin(part, given), _plan(given), results)
        return
    with on_cores(cores() if part == "threads" else CORES):
        outcome = PARTS[part](given)
    targets = [asdict(target) for target in outcome.targets]
    results.parts[part] = outcome.figures | {"text": outcome.text, "targets": targets}
    results.save()


def main() -> int:
    given = arguments.parse(__doc__, ALL)
    results = Results(given.json)
    parts = [part for part in ALL if part in (given.parts or (QUICK if given.quick else ALL))]
    if not given.report:
        for part in parts:
            if part != suite.OWN_FILES or given.files:
                _measure(part, given, results)
        say(f"wrote {given.json}")
    print(tables.markdown(results, parts))
    if given.plot:
        importlib.import_module("bench.loading.plot").draw(results, given.plot)
    return 0 if all(target.met for _, target in tables.verdicts(results, parts)) else 1


if __name__ == "__main__":
    sys.exit(main())
