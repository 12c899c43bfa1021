"""Runs the cases of one workload, and records each as soon as it is measured."""

import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from bench.data import counts, grow, synthetic
from bench.data.formats import Formats
from bench.data.grow.cells import COUNTS
from bench.data.grow.genotypes import GENOTYPES, VARIANTS
from bench.data.grow.images import IMAGES
from bench.harness import disk
from bench.harness.cache import digest
from bench.harness.processes import cores, isolated
from bench.harness.progress import say
from bench.harness.results import Results, Suite
from bench.harness.session import Session
from bench.harness.workload import Sizes, Workload, of_files
from bench.loading import ceiling
from bench.loading.cases import CASES, Case
from bench.loading.loaders import Contender
from bench.loading.runner import Effort, Runner

RECIPES = {"counts": COUNTS, "genotypes": GENOTYPES, "variants": VARIANTS, "images": IMAGES}
RESAMPLED = "pbmc"
OWN_FILES = "files"
_PROBE_BATCH = 512
# annbatch lies between the two that are compared with it, since the machine's speed drifts.
_ORDER = "packed", "annbatch", "portable", "h5ad", "gzip", "scdl"
Ceilings = dict[str, Callable[[], dict[str, float]]]


@dataclass(frozen=True)
class Plan:
    cases: Collection[str]
    loaders: Collection[str]
    effort: Effort
    in_turns: bool  # across formats, which must then exist together
    keep: bool
    rebuild: Collection[str]


@dataclass(frozen=True)
class Origin:
    """Where a workload's h5ad files come from."""

    name: str  # changes with their rows
    open: Callable[[Formats], Workload]


def grown(name: str, real: Path, rows: int, sizes: Sizes) -> Origin:
    recipe, sources = RECIPES[name], sorted(real.glob("*.h5ad"))
    code = [*sorted(Path(grow.__file__).parent.glob("*.py")), Path(synthetic.__file__)]
    origin = f"grown from {', '.join(file.name for file in sources)}" if sources else "generated"

    def build(folder: Path) -> float:
        grow.write(recipe, sources, rows, folder)
        return 0

    def open_files(formats: Formats) -> Workload:
        paths = formats.paths("h5ad", build)
        return of_files(origin, paths, recipe.element, grow.OBS_COLUMN, sizes)

    return Origin(f"{name}-{rows}-{digest(*code, *sources)}-formats", open_files)


def resampled(real: Path, rows: int, sizes: Sizes) -> Origin:
    """Cells of one real study, as they are, or generated ones if it is absent."""
    sources = list(real.glob(counts.PBMC_FILE))
    origin = f"resampled from {counts.PBMC_FILE if sources else 'generated counts'}"

    def build(folder: Path) -> float:
        isolated(counts.write_h5ad, folder / "cells.h5ad", sources, rows)
        return 0

    def open_files(formats: Formats) -> Workload:
        return of_files(origin, formats.paths("h5ad", build), "X", counts.COLUMN, sizes)

    recipe = digest(counts.__file__, *(sources or [synthetic.__file__]))
    return Origin(f"{RESAMPLED}-{rows}-{recipe}-formats", open_files)


def own(paths: list[Path], element: str, obs_column: str, sizes: Sizes) -> Origin:
    origin = ", ".join(path.name for path in paths)
    workload = of_files(origin, tuple(map(Path.resolve, paths)), element, obs_column, sizes)
    identity = repr([(path, path.stat().st_mtime_ns) for path in workload.paths]) + element
    name = hashlib.sha256((identity + obs_column).encode()).hexdigest()[:8]
    return Origin(f"{OWN_FILES}-{name}-formats", lambda _: workload)


@contextlib.contextmanager
def _ceilings(name: str, stored: dict[str, Workload]) -> Iterator[Ceilings]:
    """Those that take turns with the loaders whose targets depend on them."""
    with contextlib.ExitStack() as stack:
        ceilings: Ceilings = {}
        for encoding in ("packed", "portable") if name == "cold" else ():
            if encoding in stored:
                paths = stored[encoding].paths
                ceilings[f"disk-{encoding}"] = partial(disk.sequential_rates, paths)
        if name == "warm" and "packed" in stored:
            ceilings["copy"] = partial(ceiling.copy_rates, stored["packed"])
        if name == "warm" and "portable" in stored:
            ceilings["decompress"] = stack.enter_context(ceiling.decompressor(stored["portable"]))
            paths = stored["portable"].paths
            ceilings["cached"] = lambda: {"portable": disk.cached_rate(paths, cores())}
        yield ceilings


def _probe(contender: Contender, stored: Workload, case: Case, effort: Effort) -> dict[int, float]:
    """In a process of its own, and with batches small enough that a probe is short."""
    if not (contender.uses_workers and effort.probe):
        return {}
    sizes = replace(stored.sizes, batch_size=min(stored.sizes.batch_size, _PROBE_BATCH))
    with Session(contender, replace(stored, sizes=sizes), case.condition) as session:
        return Runner(session, case, effort).probe()


def _run_case(
    name: str, case: Case, source: Workload, formats: Formats, effort: Effort, suite: Suite
) -> None:
    reference, stored = formats.keys(source), {}
    sizes = replace(source.sizes, batch_size=case.batch_size or source.sizes.batch_size)
    for format in dict.fromkeys(each.format for each in case.contenders):
        stored[format] = replace(formats.workload(source, format), sizes=sizes)
        suite["formats"][format] = asdict(formats.footprint(source, format))
    with contextlib.ExitStack() as stack:
        runners = {}
        for each in case.contenders:
            say(f"{name}: preparing {each.name}")
            probes = _probe(each, stored[each.format], case, effort)
            session = stack.enter_context(Session(each, stored[each.format], case.condition))
            if case.condition == "memory" and not session.throttled:
                say(f"{name}: left out, since no control group can be made here")
                return
            runners[each.name] = Runner(session, case, effort)
            runners[each.name].prepare(reference, probes)
        ceilings = stack.enter_context(_ceilings(name, stored))
        suite["ceilings"] |= {kind: {} for kind in ceilings}
        for number in range(1, effort.rounds + 1):
            say(f"{name}: round {number} of {effort.rounds}")
            for runner in runners.values():
                runner.take_turn()
            for kind, measure in ceilings.items():
                for method, rate in measure().items():
                    suite["ceilings"][kind].setdefault(method, []).append(rate)
        measured = {loader: runner.measurement() for loader, runner in runners.items()}
    suite["cases"].setdefault(name, {}).update(measured)


def _chosen(name: str, source: Workload, plan: Plan) -> list[tuple[str, Case]]:
    like_counts = name in ("counts", OWN_FILES) and source.element == "X"

    def takes_part(contender: Contender) -> bool:
        reads_it = contender.reads_anything or (source.sparse and source.element == "X")
        return reads_it and contender.name in plan.loaders

    if name == RESAMPLED:  # Its cells repeat, so that its sizes on disk would mislead.
        plan = replace(plan, cases={"warm"}.intersection(plan.cases), in_turns=True)
    cases = [
        (key, replace(case, contenders=tuple(filter(takes_part, case.contenders))))
        for key, case in CASES.items()
        if key in plan.cases and (like_counts or not case.counts_only)
    ]
    if not plan.in_turns:
        cases = [(key, case.only(format)) for format in _ORDER for key, case in cases]
    return [(key, case) for key, case in cases if case.contenders]


def _record(name: str, origin: Origin, source: Workload, results: Results) -> Suite:
    data = f"{origin.name}, {source.sizes}"
    if name not in results.suites or results.suites[name]["data"] != data:
        results.suites[name] = Suite(
            data=data,
            description=f"{source.description}; {source.sizes}",
            rows=source.rows,
            batch_bytes=source.batch_bytes,
            formats={},
            cases={},
            ceilings={},
        )
    return results.suites[name]


def run(name: str, origin: Origin, plan: Plan, results: Results) -> None:
    by_frequency = name in ("counts", RESAMPLED)
    with Formats(origin.name, keep=plan.keep, by_frequency=by_frequency) as formats:
        for format in plan.rebuild:
            formats.delete(format)
        source = origin.open(formats)
        say(f"{name}: {source.description}")
        suite, remaining = _record(name, origin, source, results), _chosen(name, source, plan)
        while remaining:
            _run_case(*remaining.pop(0), source, formats, plan.effort, suite)
            results.save()
            needed = (each.format for _, case in remaining for each in case.contenders)
            formats.release({"h5ad", "keys", *needed})
