"""The results as Markdown."""

import math
from collections.abc import Iterator
from statistics import median

from bench.data.formats import COLLECTIONS
from bench.harness.report import MB, Target, table
from bench.harness.results import Measurement, Results, Suite
from bench.loading import targets
from bench.loading.cases import CASES

LABELS = {
    "annfeed-packed": "annfeed, packed",
    "annfeed-portable": "annfeed, portable",
    "annfeed-packed-direct": "annfeed, packed, direct_io",
    "annfeed-portable-direct": "annfeed, portable, direct_io",
    "annfeed-packed-buffered": "annfeed, packed, direct_io=False",
    "annfeed-portable-buffered": "annfeed, portable, direct_io=False",
    "annfeed-drop-in": "annfeed, annbatch's collection",
    "annfeed-h5ad": "annfeed, h5ad",
    "annfeed-gzip": "annfeed, h5ad with gzip",
    "annbatch": "annbatch with zarrs",
    "annbatch-direct": "annbatch with zarrs, direct_io",
    "scdataset": "scDataset",
    "scdataset-h5ad": "scDataset, annfeed's block size",
    "scdataset-gzip": "scDataset, annfeed's block size, gzip",
    "mappedcollection": "MappedCollection",
    "scdl": "BioNeMo SCDL",
}
_CEILINGS = {
    "copy": "Copying",
    "decompress": "Decompressing portable",
    "cached": "Reading the page cache",
    "disk-packed": "Reading packed in order",
    "disk-portable": "Reading portable in order",
}
_PARTLY_CACHED = 0.01, 0.99  # as when the files do not fit in memory
# Loaders that need no preshuffle, with the case that has them in the same condition.
_IN_PLACE = [
    ("warm", "h5ad", "annfeed-h5ad"),
    *((each, f"peers-{each}", "scdataset") for each in ("warm", "cold", "limited")),
]


def by_title(suite: Suite) -> dict[str, dict[str, Measurement]]:
    """The measurements, with those of cases that share a title together."""
    merged: dict[str, dict[str, Measurement]] = {}
    for name, case in CASES.items():
        if name in suite["cases"]:
            merged.setdefault(case.title, {}).update(suite["cases"][name])
    return merged


def _epoch(measured: Measurement) -> str:
    notes = ["extrapolated"] * (not measured["epoch_rates"]) + ["computed"] * measured["computed"]
    if _PARTLY_CACHED[0] < measured["cached_share"] < _PARTLY_CACHED[1]:
        notes.append(f"only {measured['cached_share']:.0%} cached")
    return ", ".join([f"{measured['epoch_seconds']:,.2f} s", *notes])


def _rates(loaders: dict[str, Measurement]) -> str:
    heading = "Loader", "Rows/s", "Least", "Most", "Epochs", "Epoch", "Its first batch", "Disk MB/s"
    lines = [
        [
            LABELS[name],
            *(f"{rate:,.0f}" for rate in (each["rate"], each["least"], each["most"])),
            str(len(each["epoch_rates"])),
            _epoch(each),
            f"{each['first_batch_seconds']:.2f} s",
            f"{each['read_rate'] / MB:,.0f}",
        ]
        for name, each in loaders.items()
    ]
    return table([list(heading), *lines])


def _profiles(suite: Suite) -> Iterator[list[str]]:
    yield ["Loader", "Settings", "Open and first batch", "Peak memory", "Rows checked"]
    for name, measured in (item for case in suite["cases"].values() for item in case.items()):
        if profile := measured["profile"]:
            yield [
                LABELS[name],
                measured["settings"],
                f"{profile['first_batch_seconds']:.2f} s",
                f"{profile['peak_memory_bytes'] / MB:,.0f} MB",
                f"{profile['rows_checked']:,}",
            ]


def _formats(suite: Suite) -> Iterator[list[str]]:
    yield ["Format", "Rows", "On disk", "Bytes needed a row", "Time to make"]
    for name, each in suite["formats"].items():
        seconds = f"{each['build_seconds']:,.1f} s" if each["build_seconds"] else ""
        size = f"{each['bytes'] / MB:,.0f} MB", f"{each['needed_bytes'] / each['rows']:,.0f}"
        yield [name, f"{each['rows']:,}", *size, seconds]


def _payoff_epoch(suite: Suite, in_place: Measurement, preshuffled: Measurement | None) -> str:
    if preshuffled is None:
        return ""
    saved = in_place["epoch_seconds"] - preshuffled["epoch_seconds"]
    cost = suite["formats"][preshuffled["format"]]["build_seconds"]
    return f"{math.ceil(cost / saved):,}" if saved > 0 else "never"


def _payoffs(suite: Suite) -> Iterator[list[str]]:
    yield ["The epoch by which a warm preshuffle has paid off, against", *COLLECTIONS]
    for condition, case, loader in _IN_PLACE:
        in_place, rivals = suite["cases"].get(case, {}).get(loader), suite["cases"].get(condition)
        if in_place and rivals:
            found = map(rivals.get, ("annfeed-packed", "annfeed-portable", "annbatch"))
            epochs = (_payoff_epoch(suite, in_place, each) for each in found)
            yield [f"{LABELS[loader]}, {condition}", *epochs]


def _ceilings(suite: Suite) -> Iterator[list[str]]:
    yield ["Ceiling", "MB/s", "Least", "Most", "Rows/s"]
    row_bytes = suite["batch_bytes"] / suite["rows"]
    for kind in _CEILINGS:
        for method, rounds in suite["ceilings"].get(kind, {}).items():
            rates = [rate * row_bytes for rate in rounds] if kind == "decompress" else rounds
            figures = (f"{rate / MB:,.0f}" for rate in (median(rates), min(rates), max(rates)))
            rows = f"{median(rates) / row_bytes:,.0f}" if kind in ("copy", "decompress") else ""
            yield [f"{_CEILINGS[kind]}: {method}", *figures, rows]


def _suite(name: str, suite: Suite) -> Iterator[str]:
    yield f"## {name.capitalize()}\n\n{suite['description']}"
    for title, loaders in by_title(suite).items():
        yield f"### {title}\n\n{_rates(loaders)}"
    yield "### Costs and ceilings"
    for make in _profiles, _formats, _payoffs, _ceilings:
        if len(lines := list(make(suite))) > 1:
            yield table(lines)


def verdicts(results: Results, parts: list[str]) -> list[tuple[str, Target]]:
    found = []
    for part in parts:
        if part in results.suites:
            found += [(part, each) for each in targets.of_suite(part, results.suites[part])]
        elif part in results.parts:
            found += [(part, Target(**each)) for each in results.parts[part]["targets"]]
    return found


def markdown(results: Results, parts: list[str]) -> str:
    sections = [f"On {results.machine['cores']} cores of {results.machine['processor']}"]
    for part in parts:
        if part in results.suites:
            sections += _suite(part, results.suites[part])
        elif "text" in results.parts.get(part, ()):
            sections.append(f"## {part.capitalize()}\n\n{results.parts[part]['text']}")
    lines = [
        [f"{part}: {each.name}", each.wanted, each.measured, "met" if each.met else "MISSED"]
        for part, each in verdicts(results, parts)
    ]
    heading = ["Target", "Wanted", "Measured", "Result"]
    return "\n\n".join([*sections, "## Targets", table([heading, *lines])])
