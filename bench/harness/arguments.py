"""The command line."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench.data import formats
from bench.loading.cases import CASES, LOADERS


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _names(known: Sequence[str], groups: Mapping[str, list[str]]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [each for name in text.split(",") for each in groups.get(name, [name])]
        if unknown := [name for name in names if name not in known]:
            choices = ", ".join([*known, *groups])
            raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {choices}")
        return names

    return parse


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file '{text}'")
    return Path(text)


def _add_for_workloads(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "for counts, pbmc, genotypes, variants, images and files"
    ).add_argument
    lists = {
        "--cases": ("only these", [*CASES]),
        "--loaders": ("only these", LOADERS),
        "--rebuild": ("make these anew", formats.NAMES),
    }
    for flag, (meaning, known) in lists.items():
        add(flag, type=_names(known, {}), metavar="A,B", help=f"{meaning}: {', '.join(known)}")
    add("--in-turns", action="store_true", help="steadier ratios, with all collections on disk")
    add("--keep", action="store_true", help="leave the formats in the cache, for later runs")
    add("--seconds", type=_positive, help="that a slow peer gets in each case (60)")
    add("--rows", type=_positive, help="in place of the workload's own number")
    for flag in "--batch-size", "--chunk-size", "--preload-nchunks":
        add(flag, type=_positive, metavar="N", help="in place of the workload's own")
    add("--files", type=_file, nargs="+", help="your own h5ad files, for the part 'files'")
    add("--x", default="X", help="their matrix: X or obsm/NAME (X)")
    add("--obs", default="cell_type", help="their categorical column to read (cell_type)")


def _add_for_other_parts(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for the other parts").add_argument
    users = "load, pbmc, random, reads, remote, remote-h5ad, samplers, sets, "
    users += "thinning, threads and tokens"
    add("--cells", type=_positive, default=262_144, help=f"rows for {users} (262144)")
    add("--tall-rows", type=_positive, default=20_000, help="the fewer rows for tall (20000)")
    add("--dense-cells", type=_positive, default=131_072, help="rows for dense (131072)")
    add("--image-rows", type=_positive, default=8_192, help="rows for augment (8192)")
    add("--growth-cells", type=_positive, default=16_384, help="rows for growth (16384)")
    add("--fit-cells", type=_positive, default=131_072, help="training rows for fit (131072)")
    add("--fit-seeds", type=_positive, default=5, help="fits with each loader (5)")
    add("--fit-seconds", type=_positive, default=30, help="after which a fit is given up (30)")
    add("--shuffle-cells", type=_positive, default=100_000, help="rows to preshuffle (100000)")
    add("--shuffle-rounds", type=_positive, default=3, help="turns that each shuffle gets (3)")
    add("--statistics-cells", type=_positive, default=10**6, help="rows for statistics (1000000)")
    add("--thin-rows", type=_positive, default=10**8, help="rows for scale-rows (100000000)")
    add(
        "--file-count",
        type=_positive,
        default=5000,
        help="inputs for scale-files and scale-growth (5000)",
    )
    add("--budget", type=_positive, default=64, help="MiB for shuffle-memory and -scaling (64)")


def parse(description: str | None, parts: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=description)
    add = parser.add_argument
    groups = {
        group: [part for part in parts if part.startswith(f"{group}-")]
        for group in ("scale", "shuffle")
    }
    add("parts", nargs="*", type=_names(parts, groups), help=", ".join([*parts, *groups]))
    add("--quick", action="store_true", help="small workloads, in about five minutes")
    add("--rounds", type=_positive, help="turns for each loader (3; 5 in load, samplers and dense)")
    add("--data", type=Path, default="../shared/data", help="real files; without, generated ones")
    add("--counts", type=Path, help="a folder of h5ad files to resample (counts, under --data)")
    add("--json", type=Path, help="results are merged into it (build/bench/results.json)")
    add("--report", action="store_true", help="measure nothing, and print the results so far")
    add("--plot", type=Path, help="also draw the results for counts, as SVG or PNG")
    _add_for_workloads(parser)
    _add_for_other_parts(parser)
    given = parser.parse_args()
    given.parts = [part for named in given.parts for part in named] + ["files"] * bool(given.files)
    if "files" in given.parts and not given.files and not given.report:
        parser.error("the part 'files' needs --files")
    if given.x != "X" and not given.x.startswith("obsm/"):
        parser.error("--x must be X or obsm/NAME")
    given.counts = given.counts or given.data / "counts"
    given.json = given.json or Path(f"build/bench/{'quick' if given.quick else 'results'}.json")
    return given
