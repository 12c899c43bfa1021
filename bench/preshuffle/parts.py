"""The preshuffler: its rate against annbatch's, its peak memory, and how its time grows."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import anndata
import numpy as np
import zarr

from bench.data.values import row_hashes
from bench.harness.measure import in_turns
from bench.harness.processes import isolated
from bench.harness.report import MB, Outcome, Target, rate_table, table
from bench.loading.loaders import use_zarrs
from bench.preshuffle import inputs as shuffle_inputs
from bench.preshuffle import shufflers
from bench.preshuffle.inputs import Inputs

_ROWS_A_READ = 8192


@dataclass(frozen=True)
class Run:
    rate: float  # rows/s
    peak: int  # resident bytes


@contextlib.contextmanager
def _output(inputs: Inputs) -> Iterator[Path]:
    """On the inputs' disk, as the usual folder for temporary files may be in memory."""
    with tempfile.TemporaryDirectory(dir=inputs.paths[0].parents[1]) as scratch:
        yield Path(scratch) / "shuffled.zarr"


def _run_annfeed(inputs: Inputs, output: Path, *options: str) -> Run:
    seconds, peak = shufflers.annfeed(inputs.paths, inputs.rows, output, *options)
    return Run(inputs.rows / seconds, peak)


def _fingerprint(collection: Path) -> str:
    """A digest of the rows that anndata reads, whatever the order of rows and genes."""
    use_zarrs()
    rows: list[tuple[str, str, int]] = []
    gene_lists = set()
    for _, dataset in zarr.open_group(collection, mode="r").groups():
        obs: Any = anndata.io.read_elem(dataset["obs"])
        var: Any = anndata.io.read_elem(dataset["var"])
        genes, places = np.unique(var.index.to_numpy(str), return_inverse=True)
        gene_lists.add(tuple(genes.tolist()))
        x: Any = anndata.io.sparse_dataset(dataset["X"])
        hashes: list[int] = []
        for start in range(0, len(obs), _ROWS_A_READ):
            block = x[start : start + _ROWS_A_READ]
            block.indices = places[block.indices]
            hashes += row_hashes(block).tolist()
        rows += zip(obs.index, obs["cell_type"], hashes, strict=True)
    return hashlib.sha256(repr((sorted(gene_lists), sorted(rows))).encode()).hexdigest()


def rate(folder: Path, cells: int, rounds: int) -> Outcome:
    inputs = isolated(shuffle_inputs.studies, folder, cells)
    for path in inputs.paths:
        path.read_bytes()  # so that the first turn finds the page cache as the others do
    turns = {
        "annfeed": lambda output: _run_annfeed(inputs, output).rate,
        "annbatch": lambda output: inputs.rows / shufflers.annbatch(inputs.paths, output),
    }
    fingerprints: dict[str, str] = {}

    def take_turn(name: str) -> float:
        with _output(inputs) as output:
            measured = turns[name](output)
            if name not in fingerprints:
                fingerprints[name] = isolated(_fingerprint, output)
            return measured

    rates = in_turns(rounds, lambda: {name: take_turn(name) for name in turns})
    speedup = median(rates["annfeed"]) / median(rates["annbatch"])
    same = len(set(fingerprints.values())) == 1
    return Outcome(
        f"Preshuffling {inputs.description}\n"
        "default settings, warm cache; only annfeed's time includes syncing to disk\n\n"
        + rate_table("rows/s", "time", rates, dict.fromkeys(rates, cells))
        + f"\n\nannfeed is {speedup:.2f} times as fast",
        [Target("values and obs", "the same", "the same" if same else "different", same)],
        {"inputs": inputs.description, "rates": rates, "fingerprints": fingerprints},
    )


def choices(folder: Path, cells: int, rounds: int) -> Outcome:
    inputs = isolated(shuffle_inputs.studies, folder, cells)
    by_obs = ["--rename-obs", "cell_type=label", "--where", "pct_mito<20"]
    by_obs += ["--exclude", "doublet=true"]
    for number, path in enumerate(inputs.paths):
        by_obs += ["--assign", f"{path}:study=study{number}"]
    by_counts = ["--min-genes", "200", "--min-counts", "500"]
    genes = ["--var-names", "symbol", "--repeated-genes", "sum", "--dtype", "float32"]
    turns = {
        "plain": [],
        "conditions and columns": by_obs,
        "and thresholds": by_obs + by_counts,
        "and genes": by_obs + by_counts + genes,
    }

    def take_turn(options: list[str]) -> float:
        with _output(inputs) as output:
            return inputs.rows / shufflers.annfeed(inputs.paths, None, output, *options)[0]

    take_turn([])  # fills the page cache
    rates = in_turns(rounds, lambda: {name: take_turn(turns[name]) for name in turns})
    ratio = median(rates["plain"]) / median(rates["and genes"])
    return Outcome(
        f"Choosing and harmonising {inputs.description}\n\n"
        + rate_table("rows read/s", "time", rates, dict.fromkeys(rates, cells)),
        [Target("time with all choices", "at most 1.15x", f"{ratio:.2f}x", ratio <= 1.15)],
        {"inputs": inputs.description, "rates": rates},
    )


def _run_within(budget: int, inputs: Inputs) -> Run:
    with _output(inputs) as output:
        return _run_annfeed(inputs, output, "--memory", str(budget))


def memory(budget: int) -> Outcome:
    limit = 1.25 * budget
    lines, targets, peaks = [["layout", "rows", "decoded", "time", "peak"]], [], {}
    for layout in shuffle_inputs.LAYOUTS:
        inputs = shuffle_inputs.repeated(layout, 2 * budget, times=10)
        run = _run_within(budget, inputs)
        peaks[layout] = run.peak
        peak, seconds = f"{run.peak / MB:.1f} MB", f"{inputs.rows / run.rate:.2f} s"
        lines.append([layout, f"{inputs.rows:,}", inputs.description, seconds, peak])
        targets.append(Target(layout, f"at most {limit / MB:.1f} MB", peak, run.peak <= limit))
    title = f"Preshuffling at least 20 times a budget of {budget >> 20} MiB ({budget / MB:.1f} MB)"
    return Outcome(f"{title}\n\n{table(lines)}", targets, {"budget": budget, "peaks": peaks})


def scaling(budget: int, rounds: int) -> Outcome:
    small, large = (shuffle_inputs.repeated("csr", 2 * budget, times) for times in (1, 10))
    sizes = {f"{inputs.rows:,} rows": inputs for inputs in (small, large)}
    rates = in_turns(
        rounds, lambda: {name: _run_within(budget, inputs).rate for name, inputs in sizes.items()}
    )
    rows = {name: inputs.rows for name, inputs in sizes.items()}
    short, long = (rows[name] / median(rates[name]) for name in sizes)
    return Outcome(
        f"Preshuffling {small.description} and {large.description} of CSR in {budget >> 20} MiB\n\n"
        + rate_table("rows/s", "time", rates, rows),
        [
            Target(
                "time for 10x the rows", "at most 12x", f"{long / short:.2f}x", long <= 12 * short
            )
        ],
        {"budget": budget, "rates": rates},
    )
