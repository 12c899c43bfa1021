"""The bytes that an epoch reads, over those that are stored, at each number of threads."""

from typing import Any

from bench.data.formats import Formats
from bench.harness import disk
from bench.harness.processes import forked
from bench.harness.report import Outcome, at_most, table
from bench.harness.workload import Workload
from bench.loading.loaders import annfeed_loader
from bench.loading.suite import Origin

_THREADS = 1, 2, 4, 8, 16, 32, 64, 128


def _bytes_read(workload: Workload, others: dict[str, Any]) -> int:
    loader = annfeed_loader(workload, **others)
    for _ in loader:
        pass
    return int(loader.stats()["bytes_read"])


def read_over_stored(workload: Workload, **others: Any) -> float:
    """For one epoch in a new process, which has nothing left over from another."""
    parts = workload.element, f"obs/{workload.obs_column}"
    stored = disk.size(path for part in parts for path in workload.paths[0].glob(f"*/{part}"))
    with forked() as process:
        return process.submit(_bytes_read, workload, others).result() / stored


def run(origin: Origin, *, keep: bool) -> Outcome:
    with Formats(origin.name, keep=keep, by_frequency=True) as formats:
        packed = formats.workload(origin.open(formats), "packed")
        ratios = {threads: read_over_stored(packed, threads=threads) for threads in _THREADS}
    lines = [["Threads", *map(str, ratios)], ["Read", *(f"{n:.3f}" for n in ratios.values())]]
    title = f"packed, bytes read over stored, the most with 1 to {_THREADS[-1]} threads"
    return Outcome(
        f"Bytes read over stored, packed by frequency: {packed.description}; {packed.sizes}\n\n"
        + table(lines),
        [at_most(title, max(ratios.values()), 1.04, "{:.3f}x")],
        {"read_over_stored": ratios},
    )
